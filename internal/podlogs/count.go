package podlogs

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/mask"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// The first maxEntry bytes of an entry are masked, and the first maxKind of the result are kept.
	maxEntry, maxKind = 1000, 200
	// maxKinds and maxFailures bound what a pod can make Serin keep between two polls. Further ones count under one name.
	maxKinds, maxFailures = 50, 50
	otherKinds            = "(other kinds)"
)

// Filter says which lines count. It is stored in the plan.
type Filter struct {
	// Ignore has regular expressions for entries.
	Ignore []string `json:"ignore,omitempty"`
	// ProbePaths is a regular expression for the paths that no user calls.
	ProbePaths string `json:"probePaths,omitempty"`
}

// Kind is the entries that read the same once they are masked.
type Kind struct {
	ID, Text string
	Trace    bool
	Count    int64
}

// Counts is what a container has logged.
type Counts struct {
	Kinds []Kind
	// Requests are users' access lines. Failures has those that were errors or 4xx, with their paths masked.
	Requests     judge.Tally
	ClientErrors int64
	Failures     []spec.FailedRequests
	// AccessLines counts those of probes and scrapes too. NamesKubelet is set if one had the kubelet's user agent.
	AccessLines  int64
	NamesKubelet bool
}

// A counter masks what it keeps, so nothing that leaves this package has a line as it was printed.
type counter struct {
	parser
	Counts
	ignore []*regexp.Regexp
	probed *regexp.Regexp
	redact func(string) string
	// masked caches the masked text of lines that differ only in their numbers and ids.
	masked map[string]string
}

// newCounter panics on an invalid pattern. Those that users give have been validated.
func newCounter(filter Filter, redact func(string) string) *counter {
	c := &counter{probed: regexp.MustCompile("^(?:" + filter.ProbePaths + ")$"), redact: redact, masked: map[string]string{}}
	for _, pattern := range filter.Ignore {
		c.ignore = append(c.ignore, regexp.MustCompile(pattern))
	}
	c.parser = parser{onEntry: c.countEntry, onRequest: c.countRequest}
	return c
}

func (c *counter) countEntry(e entry) {
	if slices.ContainsFunc(c.ignore, func(pattern *regexp.Regexp) bool { return pattern.MatchString(e.text) }) {
		return
	}
	text := c.kindOf(e)
	find := func() int {
		return slices.IndexFunc(c.Kinds, func(k Kind) bool { return k.Text == text && k.Trace == e.trace })
	}
	if find() < 0 && c.hasNoRoomFor(e) {
		text = otherKinds
	}
	if find() < 0 {
		id := sha256.Sum256(fmt.Append(nil, e.trace, text))
		c.Kinds = append(c.Kinds, Kind{ID: fmt.Sprintf("%.5x", id), Text: text, Trace: e.trace})
	}
	c.Kinds[find()].Count++
}

// hasNoRoomFor keeps room for traces, which weigh more than error lines.
func (c *counter) hasNoRoomFor(e entry) bool {
	return len(c.Kinds) >= 2*maxKinds || len(c.Kinds) >= maxKinds && !e.trace
}

// leadingTime is what is left of a line's date once that is masked.
var leadingTime = regexp.MustCompile(`^(?:[\[(]?<\*>[\])]?[\s:,+-]*)+`)

func (c *counter) kindOf(e entry) string {
	key := mask.Numbers(shorten(e.text))
	if _, known := c.masked[key]; !known {
		if !e.trace && c.hasNoRoomFor(e) {
			return otherKinds
		}
		if len(c.masked) >= 4*maxKinds {
			clear(c.masked)
		}
		c.masked[key] = words.Line(leadingTime.ReplaceAllString(mask.Kind(shorten(c.redact(e.text))), ""), maxKind)
	}
	return c.masked[key]
}

// shorten cuts between words, since half of a token may no longer look like one.
func shorten(text string) string {
	text, _, _ = strings.Cut(strings.TrimSpace(text), "\n")
	if len(text) <= maxEntry {
		return text
	}
	return text[:strings.LastIndexByte(text[:maxEntry], ' ')+1] + "…"
}

func (c *counter) countRequest(served request) {
	c.AccessLines++
	c.NamesKubelet = c.NamesKubelet || served.isFrom(kubeletAgent)
	path, _, _ := strings.Cut(served.path, "?")
	if c.probed.MatchString(path) || served.isFrom(machineAgents...) {
		return
	}
	c.Requests.Requests++
	switch {
	case served.failed():
		c.Requests.Bad++
	case served.refused():
		c.ClientErrors++
	default:
		return
	}
	failure := spec.FailedRequests{Status: strconv.Itoa(served.status), Route: mask.Path(shorten(c.redact(path))), Count: 1}
	if len(c.Failures) >= maxFailures && indexOf(c.Failures, failure) < 0 {
		failure.Route = ""
	}
	c.Failures = AddFailure(c.Failures, failure)
}

func indexOf(failures []spec.FailedRequests, like spec.FailedRequests) int {
	return slices.IndexFunc(failures, func(f spec.FailedRequests) bool { return f.Status == like.Status && f.Route == like.Route })
}

// AddFailure adds a failure to the list, or adds its count to that of one with the same status and route.
func AddFailure(failures []spec.FailedRequests, more spec.FailedRequests) []spec.FailedRequests {
	i := indexOf(failures, more)
	if i < 0 {
		return append(failures, more)
	}
	failures[i].Count += more.Count
	return failures
}

// Quote makes a log line safe to show: it stays readable, without its tokens and addresses.
func Quote(line string) string {
	line = strings.TrimRight(ansi.Strip(line), " \r\n")
	if read := readFields(line); isJSON(line) || read.level() != "" { // otherwise its message would be masked as a quoted part
		found, _ := read.entry()
		line = cmp.Or(found.text, line)
	}
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	return indent + mask.Secrets(shorten(line))
}

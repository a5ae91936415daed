// Package metrics finds and reads request counters and histograms: in pods, in Prometheus, and those of a gateway.
package metrics

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

const (
	countSuffix, sumSuffix, bucketSuffix = "_count", "_sum", "_bucket"
	processStart                         = "process_start_time_seconds"
	// Of a native histogram's bounds, only those within this range of seconds are kept.
	minBound, maxBound = 0.0009, 70
)

// Match is a label matcher, as label=~"pattern" is in PromQL.
type Match struct {
	Label   model.LabelName `json:"label"`
	Pattern string          `json:"pattern"`
}

// Family is one library's way of counting requests.
type Family struct {
	Requests string `json:"requests"`
	// Durations is the name of a histogram or a summary, without its suffixes. It is empty if the pods have neither.
	Durations string `json:"durations,omitempty"`
	// PerSecond is how many of its unit make a second. If it is 0, the name tells.
	PerSecond float64 `json:"perSecond,omitempty"`
	// MeanOnly is set if it has no buckets, and Native if it has no classic ones.
	MeanOnly bool `json:"meanOnly,omitempty"`
	Native   bool `json:"native,omitempty"`

	// A series counts as errors if any of Errors matches, or else as client errors if any of ClientErrors does. If there are Successes and
	// none of them matches either, its status is unknown, and it counts as errors.
	Errors       []Match `json:"errors"`
	ClientErrors []Match `json:"clientErrors,omitempty"`
	Successes    []Match `json:"successes,omitempty"`
	// A series does not count at all if any of Ignored matches, or if it has a label of Only with another value.
	Ignored []Match `json:"ignored,omitempty"`
	Only    []Match `json:"only,omitempty"`
	// Route is the label that says what was called.
	Route model.LabelName `json:"route,omitempty"`

	// Exceptions counts the requests that raised one, where Requests leaves those out.
	Exceptions string `json:"exceptions,omitempty"`
	// InFlight is a gauge of unfinished requests. Started is a counter of begun ones, from which the same can be computed.
	InFlight string `json:"inFlight,omitempty"`
	Started  string `json:"started,omitempty"`

	// Compared are read from the same page, so that they cost no scrape of their own and match its requests.
	Compared []Compared `json:"compared,omitempty"`

	// Meaning says in words what counts as an error.
	Meaning string `json:"-"`
}

// created names the metric in which the Python and Java clients say when each series of Requests began.
func (f Family) created() string {
	return strings.TrimSuffix(strings.TrimSuffix(f.Requests, "_total"), countSuffix) + "_created"
}

// CountsInFlight reports whether the pods say how many requests they have not finished.
func (f Family) CountsInFlight() bool { return f.InFlight+f.Started != "" }

// names are all that a Counter reads.
func (f Family) names() []string {
	names := []string{f.Requests, f.created(), processStart, f.Exceptions, f.InFlight, f.Started}
	if f.Durations != "" {
		names = append(names, f.Durations+bucketSuffix, f.Durations+sumSuffix, f.Durations+countSuffix)
	}
	names = append(names, f.comparedNames()...)
	return slices.DeleteFunc(sortedSet(names), func(name string) bool { return name == "" })
}

// Counter adds up the series of one pod.
type Counter struct {
	Family
	failed, refused, succeeded, ignored, kept labelTests
	compared                                  []labelTests
}

// Counter panics on an invalid pattern. Those that users give have been validated.
func (f Family) Counter() Counter {
	var compared []labelTests
	for _, metric := range f.Compared {
		compared = append(compared, compile(metric.Only))
	}
	return Counter{f, compile(f.Errors), compile(f.ClientErrors), compile(f.Successes), compile(f.Ignored), compile(f.Only), compared}
}

type labelTests []struct {
	label   model.LabelName
	pattern *regexp.Regexp
}

func fullMatch(pattern string) *regexp.Regexp { return regexp.MustCompile("^(?:" + pattern + ")$") }

func compile(matches []Match) labelTests {
	compiled := make(labelTests, len(matches))
	for i, match := range matches {
		compiled[i].label, compiled[i].pattern = match.Label, fullMatch(match.Pattern)
	}
	return compiled
}

// first returns the value of the first label that matches.
func (m labelTests) first(series *model.Sample) (value string, matched bool) {
	for _, match := range m {
		if value, has := series.Metric[match.label]; has && match.pattern.MatchString(string(value)) {
			return string(value), true
		}
	}
	return "", false
}

// all passes over a label that the series does not have.
func (m labelTests) all(series *model.Sample) bool {
	for _, match := range m {
		if value, has := series.Metric[match.label]; has && !match.pattern.MatchString(string(value)) {
			return false
		}
	}
	return true
}

type outcome int

const (
	success outcome = iota
	clientError
	serverError
)

// classify returns the outcome that a series of Requests counts, and the status that shows it.
func (c Counter) classify(series *model.Sample) (_ outcome, status string) {
	if status, failed := c.failed.first(series); failed {
		return serverError, status
	}
	if status, refused := c.refused.first(series); refused {
		return clientError, status
	}
	if _, succeeded := c.succeeded.first(series); succeeded || len(c.succeeded) == 0 {
		return success, ""
	}
	return serverError, cmp.Or(string(series.Metric[c.succeeded[0].label]), "no status")
}

func (c Counter) counts(series *model.Sample) bool {
	const largest = 1 << 53
	_, ignored := c.ignored.first(series)
	return series.Value >= 0 && series.Value < largest && !ignored && c.kept.all(series)
}

func countOf(series *model.Sample) int64 { return int64(math.Round(float64(series.Value))) }

// Count fills in a sample's counters. It takes a series that is absent for zero, as libraries add one at its first request.
func (c Counter) Count(series model.Vector, sample *judge.Sample) {
	created := c.created()
	for _, s := range series {
		switch name := nameOf(s); {
		case name == processStart && s.Value > 0 && s.Value < math.MaxUint32:
			sample.Process.Started = float64(s.Value)
		case name == created && s.Value > 0 && s.Value < math.MaxUint32:
			sample.Process.FirstSeries = min(cmp.Or(sample.Process.FirstSeries, math.Inf(1)), float64(s.Value))
		case !c.counts(s):
		case name == c.Requests:
			c.countRequests(s, sample)
		case name == c.Exceptions:
			sample.Errors.Requests += countOf(s)
			sample.Errors.Bad += countOf(s)
		case name == c.InFlight, name == c.Started:
			sample.InFlight += countOf(s)
		}
	}
	if c.Started != "" {
		sample.InFlight = max(sample.InFlight-sample.Errors.Requests, 0)
	}
	sample.Durations, sample.Compared = c.durations(series), c.measures(series)
}

func (c Counter) countRequests(series *model.Sample, sample *judge.Sample) {
	sample.Errors.Requests += countOf(series)
	switch answer, _ := c.classify(series); answer {
	case serverError:
		sample.Errors.Bad += countOf(series)
	case clientError:
		sample.ClientErrors += countOf(series)
	case success:
	}
}

func (c Counter) durations(series model.Vector) (durations judge.Histogram) {
	perSecond, within := cmp.Or(c.PerSecond, unitInName(c.Durations).PerSecond(), 1), map[float64]int64{}
	for _, s := range series {
		suffix, isOfDurations := strings.CutPrefix(nameOf(s), c.Durations)
		if !isOfDurations || !c.counts(s) {
			continue
		}
		bound, err := strconv.ParseFloat(string(s.Metric[model.BucketLabel]), 64)
		bound /= perSecond
		switch {
		case suffix == sumSuffix:
			durations.Sum += float64(s.Value) / perSecond
		case c.MeanOnly && suffix == countSuffix:
			durations.Count += countOf(s)
		case c.MeanOnly, suffix != bucketSuffix, err != nil:
		case math.IsInf(bound, 1):
			durations.Count += countOf(s)
		case bound > 0 && (!c.Native || bound > minBound && bound < maxBound):
			within[bound] += countOf(s)
		}
	}
	durations.Bounds = slices.Sorted(maps.Keys(within))
	for _, bound := range durations.Bounds {
		durations.Within = append(durations.Within, within[bound])
	}
	return durations
}

// failures lists the series that are errors or client errors. Their statuses and routes are as the pod gave them.
func (c Counter) failures(series model.Vector) (failures []spec.FailedRequests) {
	for _, s := range series {
		switch answer, status := c.classify(s); {
		case !c.counts(s) || countOf(s) == 0:
		case nameOf(s) == c.Exceptions:
			failures = append(failures, spec.FailedRequests{Status: "exception", Count: countOf(s)})
		case nameOf(s) == c.Requests && answer != success:
			failures = append(failures, spec.FailedRequests{Status: status, Route: string(s.Metric[c.Route]), Count: countOf(s)})
		}
	}
	return failures
}

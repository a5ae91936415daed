package metrics

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/probes"
)

const (
	// othersScrapes is a guess at how many scrapes a second a pod gets from others than Serin.
	othersScrapes = 0.1
	// cacheTime is a little longer than OpenTelemetry's exporter for .NET repeats a page.
	cacheTime = 350 * time.Millisecond
	// These say how many calls are made at once. A probe may cost the pod more than a scrape does.
	scrapesAtOnce, probesAtOnce, processesAsked = 16, 8, 6
)

// Overhead is the probes and scrapes that pods count as requests, with no label to tell them apart.
type Overhead struct {
	Scrapes bool
	// Probes is how many come in a second.
	Probes float64
	// Unsure is set if Serin could not test whether they are counted.
	Unsure bool
}

// ApplyTo tells the judge to subtract them.
func (o Overhead) ApplyTo(rules *judge.Rules) {
	rules.Probes, rules.OverheadIsUnsure = o.Probes, o.Unsure && (o.Scrapes || o.Probes > 0)
	if o.Scrapes {
		rules.Overhead = othersScrapes
	}
}

// assumedOverhead tells from the labels alone which scrapes and probes the family may count as users' requests.
func assumedOverhead(family Family, series model.Vector, pod *corev1.Pod) (_ Overhead, suspectProbes []probes.Probe) {
	if isOfMesh(family.Requests) { // Istio's agent calls the application itself, and Linkerd labels probes
		return Overhead{}, nil
	}
	suspectProbes, series = probes.Of(pod.Spec), page{series: series}.byName()[family.Requests]
	hasPaths := slices.ContainsFunc(labelValues(series)[family.Route], func(route string) bool { return strings.HasPrefix(route, "/") })
	switch {
	case grpcName.MatchString(string(family.Route)):
		suspectProbes = probes.Unlabelled(suspectProbes)
	case hasPaths:
		counter := family.Counter()
		suspectProbes = slices.DeleteFunc(suspectProbes, func(probe probes.Probe) bool { return !counter.mayCountProbe(probe, series) })
	default:
		return Overhead{Scrapes: true, Probes: probes.PerSecond(suspectProbes), Unsure: true}, suspectProbes
	}
	return Overhead{Probes: probes.PerSecond(suspectProbes), Unsure: true}, suspectProbes
}

// mayCountProbe reports whether a probe may be counted as a user's request, although the series have paths. If it has no series of its own,
// it may be answered before any route matches, or be labelled with only the end of its path, as under a mounted router.
func (c Counter) mayCountProbe(probe probes.Probe, series model.Vector) (may bool) {
	path := strings.Trim(probe.Path, "/")
	if path == "" {
		return true
	}
	for _, s := range series {
		label := string(s.Metric[c.Route])
		route := strings.Trim(label, "/")
		if route == path {
			return false
		}
		answer, _ := c.classify(s)
		may = may || answer == success && c.counts(s) && (label == "" || strings.HasSuffix(path, "/"+route))
	}
	return may
}

// An experiment calls one of stable's pods, to see how its counter reacts.
type experiment struct {
	scraper Scraper
	pod     *corev1.Pod
}

// processes reports whether several processes answer on the port, and whether nothing on the page tells them apart.
func (t experiment) processes(ctx context.Context, first judge.Sample) (several, mixed bool) {
	samples := make([]judge.Sample, processesAsked+1)
	failures := make([]error, len(samples))
	read := func(i int) {
		samples[i].Pod = t.pod.Name
		_, failures[i] = t.scraper.count(ctx, &samples[i])
	}
	var scraping sync.WaitGroup
	for i := range processesAsked { // at once, or a kept connection would lead to the same process each time
		scraping.Go(func() { read(i) })
	}
	scraping.Wait()
	read(processesAsked)
	last := samples[processesAsked]
	for i, sample := range samples {
		if failures[i] != nil || sample.Errors.Requests == 0 && sample.Process == (judge.Process{}) {
			continue
		}
		fell := first.Process.Is(sample.Process) && sample.FellBelow(first) ||
			failures[processesAsked] == nil && last.Errors.Requests > 0 && last.Process.Is(sample.Process) && last.FellBelow(sample)
		several, mixed = several || fell || !first.Process.Is(sample.Process), mixed || fell
	}
	return several, mixed
}

// overhead tests whether scrapes are counted, and which of the probes are.
func (t experiment) overhead(ctx context.Context, probed []probes.Probe) Overhead {
	read := t.reader(ctx)
	scrapeOnce := func() { _, _ = t.scraper.count(ctx, &judge.Sample{Pod: t.pod.Name}) } // one that fails shows no rise
	if isCounted(scrapesAtOnce, scrapeOnce, read) {
		return Overhead{Scrapes: true, Probes: probes.PerSecond(probed)}
	}
	var found Overhead
	counts := map[kube.Endpoint]bool{}
	for _, probe := range slices.DeleteFunc(probed, func(probe probes.Probe) bool { return probe.Startup }) {
		if _, tried := counts[probe.At]; !tried {
			at := probe.At
			at.Forward = t.scraper.Endpoint.Forward
			canSend := at.Port != 0 && t.sendProbe(ctx, at) == nil
			found.Unsure = found.Unsure || !canSend
			counts[probe.At] = !canSend || isCounted(probesAtOnce, func() { _ = t.sendProbe(ctx, at) }, read)
		}
		if counts[probe.At] {
			found.Probes += probe.PerSecond
		}
	}
	return found
}

func (t experiment) sendProbe(ctx context.Context, at kube.Endpoint) error {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	response, err := t.scraper.Caller.Get(ctx, t.pod.Name, at, "*/*")
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// reader returns a function that reads the pod's request count. That waits out the cache that an OpenTelemetry page may come from.
func (t experiment) reader(ctx context.Context) func() int64 {
	var previous uint32
	mayBeCached := strings.HasPrefix(t.scraper.Counter.Requests, "http_server_") &&
		strings.Contains(t.scraper.Counter.Requests, "_duration")
	return func() int64 {
		sample := judge.Sample{Pod: t.pod.Name}
		read, _ := t.scraper.count(ctx, &sample) // one that fails shows no rise
		if mayBeCached && read.checksum == previous {
			time.Sleep(cacheTime)
			sample = judge.Sample{Pod: t.pod.Name}
			read, _ = t.scraper.count(ctx, &sample)
		}
		previous = read.checksum
		return sample.Errors.Requests
	}
}

// isCounted reports whether each call is counted as a request. A wrong no would let scrapes or probes prove a canary that no user calls. A
// wrong yes makes a quiet service take several times as long for its proof.
func isCounted(atOnce int, call func(), read func() (requests int64)) bool {
	const inTurn = 3
	before := read()
	for range inTurn {
		call()
		after := read()
		if after <= before {
			return false
		}
		before = after
	}
	// Users' requests come unevenly, and can tip one comparison either way. So two of three decide.
	once := func() (rose bool) {
		rose, before = outrunsAPause(before, atOnce, call, read)
		return rose
	}
	if first, second := once(), once(); first == second {
		return first
	}
	return once()
}

// outrunsAPause compares the count's rise over many calls with its rise over an equally long pause, to rule out users' requests.
func outrunsAPause(before int64, atOnce int, call func(), read func() (requests int64)) (outruns bool, after int64) {
	began := time.Now()
	var calling sync.WaitGroup
	for range atOnce {
		calling.Go(call)
	}
	calling.Wait()
	took := time.Since(began)
	afterMany := read()
	time.Sleep(took)
	after = read()
	return (afterMany-before)-(after-afterMany) > int64(atOnce/2), after
}

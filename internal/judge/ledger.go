package judge

import (
	"slices"
	"time"
)

const (
	// newPodFor is how long after it became ready a canary pod's counters are still taken to be all news.
	newPodFor = 2 * time.Minute
	// forgetAfter is longer than newPodFor, so that a pod that comes back is never counted from zero twice.
	forgetAfter = 3 * time.Minute
	// mostProcesses of a pod are remembered, which bounds the size of a heartbeat.
	mostProcesses = 12
	// loadSeconds is how far back a pod's request rate looks.
	loadSeconds = 5.0
)

// An entry is how far one process of a pod has been counted.
type entry struct {
	Sample
	// Owed is how many probes and scrapes have yet to be taken off the pod's requests.
	Owed float64 `json:"owed,omitempty"`
	// Load is the pod's recent requests a second.
	Load float64 `json:"load,omitempty"`
	// Mixed is set once its counters have fallen with no restart, as they do when several processes answer in turn.
	Mixed bool `json:"mixed,omitempty"`
}

// A rise is what one pod did between two samples.
type rise struct {
	Sample
	// from is when its process was last read, and seconds is how long ago its pod was.
	from    time.Time
	seconds float64
	// unsure of its requests may have been probes and scrapes.
	unsure int64
	// mixed rises can show harm, and prove nothing.
	mixed bool
}

// ledger counts each request once. Prometheus scrapes each pod at another moment, so it holds new samples
// back until every pod has one. A poll then covers about the same seconds on both sides.
type ledger struct {
	// Counted has each pod's latest entry last.
	Counted []entry `json:"counted,omitempty"`
	// Waiting is the oldest sample that is being held back.
	Waiting entry `json:"waiting,omitzero"`
	// Interval is the latest time between two samples of one pod.
	Interval time.Duration `json:"interval,omitempty"`
	// SeveralProcesses is set once a pod has answered from more than one. Some of its requests may then never be seen.
	SeveralProcesses bool `json:"severalProcesses,omitempty"`
}

// settle returns nothing while it waits.
func (l *ledger) settle(rules Rules, reading Reading) (rises []rise) {
	if !l.complete(reading) {
		return nil
	}
	l.Waiting = entry{}
	for _, sample := range reading.Samples {
		latest := l.find(sample.Pod)
		switch {
		case latest < 0:
			rises = append(rises, l.open(rules, sample)...)
		case sample.At.After(l.Counted[latest].At):
			rises = append(rises, l.advance(rules, latest, sample))
		}
	}
	l.forget(reading)
	return rises
}

// open returns a rise only for a new canary pod, all of whose requests are news.
func (l *ledger) open(rules Rules, sample Sample) []rise {
	if rules.hasOverhead() { // nothing tells how many of its requests so far were probes
		l.Counted = append(l.Counted, entry{Sample: sample, Owed: owedAtFirst})
		return nil
	}
	l.Counted = append(l.Counted, entry{Sample: sample})
	age := sample.At.Sub(sample.ReadySince)
	if !sample.Canary || sample.WholeSide || age >= newPodFor {
		return nil
	}
	return []rise{rise{Sample: sample, from: sample.ReadySince, seconds: max(age.Seconds(), 0)}.withoutEarlyProbes()}
}

// advance counts what the sample's process has done since it was last read.
func (l *ledger) advance(rules Rules, latest int, sample Sample) rise {
	last := l.Counted[latest]
	l.Interval = sample.At.Sub(last.At)
	next, risen := entry{Sample: sample}, rise{Sample: sample.since(sample), from: last.At}
	own := slices.IndexFunc(l.Counted, func(e entry) bool { return e.Pod == sample.Pod && e.Process.Is(sample.Process) })
	if own >= 0 {
		before := l.Counted[own]
		switch {
		case !sample.FellBelow(before.Sample):
			next.Restarts, next.Mixed = before.Restarts, before.Mixed // Prometheus shows a restart later than the pod's status does
			risen.Sample, risen.from = sample.since(before.Sample), before.At
		case sample.Restarts == before.Restarts && !sample.WholeSide:
			// The highest counts stay. Counting on from the lower ones would count the gap between two processes at each climb.
			next.Sample, next.Mixed = before.Sample, true
			next.At = sample.At
		}
		l.SeveralProcesses = l.SeveralProcesses || own != latest || next.Mixed
		l.Counted = slices.Delete(l.Counted, own, own+1)
	}
	risen.seconds, risen.mixed = l.Interval.Seconds(), next.Mixed
	risen, next.Owed = risen.withoutEarlyProbes().withoutOverhead(rules, last.Owed)
	next.Load = smoothLoad(last.Load, risen)
	l.Counted = append(l.Counted, next)
	return risen
}

func smoothLoad(load float64, risen rise) float64 {
	latest := float64(risen.Errors.Requests) / risen.seconds
	if load == 0 {
		return latest
	}
	return load + min(risen.seconds/loadSeconds, 1)*(latest-load)
}

// forget drops the pods and processes that have gone. A process that comes back is only counted from then on.
func (l *ledger) forget(reading Reading) {
	var kept []entry
	processes := map[string]int{}
	for _, e := range slices.Backward(l.Counted) {
		isRead := processes[e.Pod] == 0 && slices.ContainsFunc(reading.Samples, func(s Sample) bool { return s.Pod == e.Pod })
		if isRead || reading.At.Sub(e.At) <= forgetAfter && processes[e.Pod] < mostProcesses {
			kept = append(kept, e)
			processes[e.Pod]++
		}
	}
	slices.Reverse(kept)
	l.Counted = kept
}

// find returns the place of the pod's latest entry, or -1.
func (l *ledger) find(pod string) int {
	for i, e := range slices.Backward(l.Counted) {
		if e.Pod == pod {
			return i
		}
	}
	return -1
}

// complete gives up on the pods that are behind once another has been scraped twice.
func (l *ledger) complete(reading Reading) bool {
	all := true
	for _, sample := range reading.Samples {
		i := l.find(sample.Pod)
		switch {
		case sample.Pod == l.Waiting.Pod && sample.At.After(l.Waiting.At):
			return true
		case i >= 0 && !sample.At.After(l.Counted[i].At):
			all = false
		case l.Waiting.Pod == "" || l.find(l.Waiting.Pod) < 0 && i >= 0:
			l.Waiting = entry{Sample: Sample{Pod: sample.Pod, At: sample.At}}
		}
	}
	if !slices.ContainsFunc(reading.Samples, func(sample Sample) bool { return sample.Pod == l.Waiting.Pod }) {
		l.Waiting = entry{}
	}
	return all
}

// since needs a sample that has not fallen below the earlier one.
func (s Sample) since(before Sample) Sample {
	s.Errors = Tally{s.Errors.Requests - before.Errors.Requests, s.Errors.Bad - before.Errors.Bad}
	s.ClientErrors -= before.ClientErrors
	switch {
	case before.Durations.Count == 0:
	case slices.Equal(s.Durations.Bounds, before.Durations.Bounds):
		s.Durations = s.Durations.plus(-1, before.Durations)
	default:
		s.Durations = Histogram{}
	}
	return s
}

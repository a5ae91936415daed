package judge

import (
	"slices"
	"time"
)

const (
	// A canary pod that is first read within newPodFor of becoming ready is counted from zero.
	newPodFor = 2 * time.Minute
	// forgetAfter is longer than newPodFor, so that a pod that comes back is never counted from zero twice.
	forgetAfter = 3 * time.Minute
	// maxProcesses of a pod are remembered, which bounds the size of a heartbeat.
	maxProcesses = 12
	// loadSeconds is how far back a pod's request rate looks.
	loadSeconds = 5.0
)

// A lastSample is how far one process of a pod has been counted.
type lastSample struct {
	Sample
	// ToSubtract is how many probes and scrapes have yet to be subtracted from the pod's requests.
	ToSubtract float64 `json:"owed,omitempty"`
	// Load is the pod's recent requests a second.
	Load float64 `json:"load,omitempty"`
	// Mixed is set once its counters have fallen with no restart, as they do when several processes answer in turn.
	Mixed bool `json:"mixed,omitempty"`
}

// An increase is what one pod's counters gained between two samples, as with PromQL's increase().
type increase struct {
	Sample
	// from is when its process was last read, and seconds is how long ago its pod was.
	from    time.Time
	seconds float64
	// unsure is how many of its requests may have been probes and scrapes.
	unsure int64
	// mixed is as in lastSample. Such an increase can show harm, but proves nothing.
	mixed bool
}

// beganBeforeReadyFor reports that some of its requests may have come before its pod had been ready for so long.
func (r increase) beganBeforeReadyFor(duration time.Duration) bool {
	return r.from.Before(r.ReadySince.Add(duration))
}

// podCounters turns samples into increases, so that each request counts once. Prometheus scrapes each pod at a different moment, so new
// samples are held back until every pod has one. A poll then covers about the same seconds on both sides.
type podCounters struct {
	// Counted has one for each process. Of a pod's, the latest comes last.
	Counted []lastSample `json:"counted,omitempty"`
	// Waiting is the oldest sample that is being held back.
	Waiting lastSample `json:"waiting,omitzero"`
	// Interval is the latest time between two samples of one pod.
	Interval time.Duration `json:"interval,omitempty"`
	// SeveralProcesses is set once a pod has answered from more than one. Some of its requests may then never be seen.
	SeveralProcesses bool `json:"severalProcesses,omitempty"`
}

// increases returns nothing while it holds samples back.
func (l *podCounters) increases(rules Rules, reading Reading) (increases []increase) {
	if !l.complete(reading) {
		return nil
	}
	l.Waiting = lastSample{}
	for _, sample := range reading.Samples {
		latest := l.find(sample.Pod)
		switch {
		case latest < 0:
			increases = append(increases, l.addPod(rules, sample)...)
		case sample.At.After(l.Counted[latest].At):
			increases = append(increases, l.advance(rules, latest, sample))
		}
	}
	l.forget(reading)
	return increases
}

// addPod returns an increase only for a new canary pod, all of whose requests belong to this rollout.
func (l *podCounters) addPod(rules Rules, sample Sample) []increase {
	if rules.hasOverhead() { // nothing tells how many of its requests so far were probes
		l.Counted = append(l.Counted, lastSample{Sample: sample, ToSubtract: owedAtFirst})
		return nil
	}
	l.Counted = append(l.Counted, lastSample{Sample: sample})
	age := sample.At.Sub(sample.ReadySince)
	if !sample.Canary || sample.WholeSide || age >= newPodFor {
		return nil
	}
	return []increase{increase{Sample: sample, from: sample.ReadySince, seconds: max(age.Seconds(), 0)}.withoutEarlyProbes()}
}

// advance counts what the sample's process has done since it was last read.
func (l *podCounters) advance(rules Rules, latest int, sample Sample) increase {
	last := l.Counted[latest]
	l.Interval = sample.At.Sub(last.At)
	next, gain := lastSample{Sample: sample}, increase{Sample: sample.since(sample), from: last.At}
	own := slices.IndexFunc(l.Counted, func(e lastSample) bool { return e.Pod == sample.Pod && e.Process.Is(sample.Process) })
	if own >= 0 {
		before := l.Counted[own]
		switch {
		case !sample.FellBelow(before.Sample):
			next.Restarts, next.Mixed = before.Restarts, before.Mixed // Prometheus shows a restart later than the pod's status does
			gain.Sample, gain.from = sample.since(before.Sample), before.At
		case sample.Restarts == before.Restarts && !sample.WholeSide:
			// The highest counts stay. Counting on from the lower ones would count the gap between two processes at each climb.
			next.Sample, next.Mixed = before.Sample, true
			next.At = sample.At
		}
		l.SeveralProcesses = l.SeveralProcesses || own != latest || next.Mixed
		l.Counted = slices.Delete(l.Counted, own, own+1)
	}
	gain.seconds, gain.mixed = l.Interval.Seconds(), next.Mixed
	gain, next.ToSubtract = gain.withoutEarlyProbes().withoutOverhead(rules, last.ToSubtract)
	next.Load = smoothLoad(last.Load, gain)
	l.Counted = append(l.Counted, next)
	return gain
}

func smoothLoad(load float64, gain increase) float64 {
	latest := float64(gain.Errors.Requests) / gain.seconds
	if load == 0 {
		return latest
	}
	return load + min(gain.seconds/loadSeconds, 1)*(latest-load)
}

// forget drops the pods and processes that have gone. A process that comes back is only counted from then on.
func (l *podCounters) forget(reading Reading) {
	var kept []lastSample
	processes := map[string]int{}
	for _, e := range slices.Backward(l.Counted) {
		isRead := processes[e.Pod] == 0 && slices.ContainsFunc(reading.Samples, func(s Sample) bool { return s.Pod == e.Pod })
		if isRead || reading.At.Sub(e.At) <= forgetAfter && processes[e.Pod] < maxProcesses {
			kept = append(kept, e)
			processes[e.Pod]++
		}
	}
	slices.Reverse(kept)
	l.Counted = kept
}

// find returns the index of the pod's latest sample, or -1.
func (l *podCounters) find(pod string) int {
	for i, e := range slices.Backward(l.Counted) {
		if e.Pod == pod {
			return i
		}
	}
	return -1
}

// complete reports whether every pod has a new sample. It stops waiting for the others once one pod has been scraped twice.
func (l *podCounters) complete(reading Reading) bool {
	all := true
	for _, sample := range reading.Samples {
		i := l.find(sample.Pod)
		switch {
		case sample.Pod == l.Waiting.Pod && sample.At.After(l.Waiting.At):
			return true
		case i >= 0 && !sample.At.After(l.Counted[i].At):
			all = false
		case l.Waiting.Pod == "" || l.find(l.Waiting.Pod) < 0 && i >= 0:
			l.Waiting = lastSample{Sample: Sample{Pod: sample.Pod, At: sample.At}}
		}
	}
	if !slices.ContainsFunc(reading.Samples, func(sample Sample) bool { return sample.Pod == l.Waiting.Pod }) {
		l.Waiting = lastSample{}
	}
	return all
}

// since needs a sample that has not fallen below the earlier one.
func (s Sample) since(before Sample) Sample {
	s.Errors = Tally{s.Errors.Requests - before.Errors.Requests, s.Errors.Bad - before.Errors.Bad}
	s.ClientErrors -= before.ClientErrors
	s.Compared = measuresSince(s.Compared, before.Compared)
	switch {
	case before.Durations.Count == 0:
	case slices.Equal(s.Durations.Bounds, before.Durations.Bounds):
		s.Durations = s.Durations.plus(-1, before.Durations)
	default:
		s.Durations = Histogram{}
	}
	return s
}

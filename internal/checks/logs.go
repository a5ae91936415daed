package checks

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// Only podsFollowed pods of each side are followed, since each container costs a connection to its kubelet.
	podsFollowed = 4
	// maxBacklog is how far back a log is read, for a new pod or after a break.
	maxBacklog = 30 * time.Second
	logsPause  = 250 * time.Millisecond
	// samplesKept is longer than the judge remembers a pod, so that the counters of a pod that comes back never seem to fall.
	samplesKept               = 5 * time.Minute
	failuresKept, kindsQuoted = 20, 3
)

type logsMemory struct {
	judge.Logs
	Cursors []podlogs.Cursor `json:"cursors,omitempty"`
	// Samples has each pod's access lines so far, as if they were its counters. Failures are the canary's.
	Samples  []judge.Sample        `json:"samples,omitempty"`
	Failures []spec.FailedRequests `json:"failures,omitempty"`
	Polled   time.Time             `json:"polled,omitzero"`
	// Sampled is set once access lines have come faster than Serin reads.
	Sampled bool `json:"sampled,omitempty"`
}

// A logsReader feeds the logs check, and the checks that count requests in access lines.
type logsReader struct {
	*env
	indexes  []int
	index    int
	follower *podlogs.Follower
}

func openLogs(e *env, indexes []int) reader {
	follower := &podlogs.Follower{Open: e.access.logOpener(e.plan.Variables.Namespace), Filter: e.plan.Logs.Filter, Redact: e.access.Redact}
	e.closers = append(e.closers, follower.Close)
	return logsReader{env: e, indexes: indexes, index: e.plan.indexOf(spec.CheckLogs), follower: follower}
}

func (l logsReader) memory() *logsMemory { return l.state.Memory[l.index].Logs }

// pause follows that of the requests' source. A poll makes no call, and only takes what the streams have brought.
func (l logsReader) pause() time.Duration {
	switch pause := l.state.Traffic.Pause(); {
	case l.plan.primary() == FromLogs:
		return min(pause, logsPause)
	case l.result(l.index).memory.InDoubt:
		return logsPause
	default:
		return max(pause, logsPause)
	}
}

func (l logsReader) prepare(now time.Time, view readyPods) readFunc {
	pods := view.oldest(podsFollowed)
	var cursors []podlogs.Cursor
	for _, pod := range slices.Concat(pods.Canary, pods.Stable) {
		for _, container := range followedIn(pod.Spec, *l.plan.Checks[l.index].Logs) {
			cursors = append(cursors, l.cursorOf(pod, container, slices.Contains(pods.Canary, pod), now))
		}
	}
	return func(ctx context.Context) (func() error, error) {
		batches, at := l.follower.Poll(ctx, cursors), time.Now()
		return func() error { return l.record(at, view.split, pods, batches) }, nil
	}
}

// cursorOf starts a new canary pod's log from when it became ready, since it served no user before that.
func (l logsReader) cursorOf(pod *corev1.Pod, container string, isCanary bool, now time.Time) podlogs.Cursor {
	cursors := l.memory().Cursors
	i := slices.IndexFunc(cursors, func(c podlogs.Cursor) bool { return c.Pod == pod.Name && c.Container == container })
	cursor, ready := podlogs.Cursor{Pod: pod.Name, Container: container, Polled: now}, health.ReadySince(pod)
	switch {
	case i >= 0 && now.Sub(cursors[i].Polled) < maxBacklog:
		return cursors[i]
	case i < 0 && isCanary && now.Sub(ready) < maxBacklog:
		cursor.Timestamp, cursor.Polled = ready, ready
	}
	return cursor
}

func (l logsReader) record(at time.Time, split judge.Split, pods metrics.Pods, batches []podlogs.Batch) error {
	memory := l.memory()
	seconds := min(at.Sub(memory.Polled), maxBacklog).Seconds()
	if memory.Polled.IsZero() {
		seconds = logsPause.Seconds()
	}
	memory.Polled, memory.Cursors = at, nil
	for _, batch := range batches {
		memory.Cursors = append(memory.Cursors, batch.Cursor)
		if batch.Sampled {
			l.state.warn("a pod logs faster than Serin reads, so only samples of its log were judged")
		}
	}
	if l.plan.Logs.AccessContainer != "" {
		l.countRequests(at, split, pods, batches)
	}
	memory.Observe(l.plan.Logs.Rules, l.podLogs(at, pods, batches), split, seconds)
	l.setLogEvidence()
	l.judgeCounted(FromLogs, l.indexes)
	l.judgeLogs(l.result(l.index), len(pods.Canary) > 0)
	return unreadable(pods, batches)
}

func ofPod(batches []podlogs.Batch, pod string) []podlogs.Batch {
	return slices.DeleteFunc(slices.Clone(batches), func(batch podlogs.Batch) bool { return batch.Cursor.Pod != pod })
}

// unreadable returns an error if any canary pod's log cannot be read, or if no stable pod's can.
func unreadable(pods metrics.Pods, batches []podlogs.Batch) error {
	failureOf := func(pod *corev1.Pod) error {
		for _, batch := range ofPod(batches, pod.Name) {
			if batch.Err != nil {
				return fmt.Errorf("the log of pod %s cannot be read: %w", pod.Name, batch.Err)
			}
		}
		return nil
	}
	for _, pod := range pods.Canary {
		if err := failureOf(pod); err != nil {
			return err
		}
	}
	if len(pods.Stable) == 0 || slices.ContainsFunc(pods.Stable, func(pod *corev1.Pod) bool { return failureOf(pod) == nil }) {
		return nil
	}
	return failureOf(pods.Stable[0])
}

func (l logsReader) podLogs(at time.Time, pods metrics.Pods, batches []podlogs.Batch) (logs []judge.PodLog) {
	for _, pod := range pods.Samples() {
		log := judge.PodLog{Canary: pod.Canary, Age: at.Sub(pod.ReadySince), Load: l.state.Traffic.Load(pod.Pod)}
		for i, batch := range ofPod(batches, pod.Pod) {
			// If a pod's containers were followed for different times, take the time that favours the canary.
			if i == 0 || pod.Canary == (batch.Seconds > log.Seconds) {
				log.Seconds = batch.Seconds
			}
			for _, kind := range batch.Kinds {
				entry := judge.LogKind{ID: kind.ID, Trace: kind.Trace, Stable: kind.Count}
				if pod.Canary {
					entry.Text, entry.Canary, entry.Stable = kind.Text, kind.Count, 0
				}
				log.Entries = append(log.Entries, entry)
			}
		}
		logs = append(logs, log)
	}
	return logs
}

func (l logsReader) describeTraces() string {
	canary, stable := l.memory().Traces()
	if l.plan.Baking {
		return fmt.Sprintf("the pods logged %s, and the old ones %s beside the canary", count(canary, "stack trace"), words.Number(stable))
	}
	return fmt.Sprintf("canary logged %s, stable %s", count(canary, "stack trace"), words.Number(stable))
}

func (l logsReader) notableKinds() []judge.LogKind {
	return firstN(l.memory().Notable(l.plan.Logs.Rules), kindsQuoted)
}

func (l logsReader) setLogEvidence() {
	memory := l.memory()
	if l.state.ServingSince.IsZero() {
		return
	}
	evidence := spec.Evidence{Witness: spec.WitnessLogs, Source: "the pods' logs", Summary: l.describeTraces()}
	if l.plan.Logs.AccessContainer != "" {
		evidence.Canary, evidence.Stable = seenIn(l.statsOf(FromLogs).Traffic)
		evidence.Failures = slices.Clone(largest(memory.Failures, failuresShown))
		evidence.Summary += "; in access lines, canary " + describeSeen(evidence.Canary) + "; stable " + describeSeen(evidence.Stable)
	}
	evidence.Canary.Traces, evidence.Stable.Traces = memory.Traces()
	for _, kind := range l.notableKinds() {
		evidence.LogKinds = append(evidence.LogKinds, spec.LogKind{Text: kind.Text, Canary: kind.Canary, Stable: kind.Stable})
	}
	l.state.setEvidence(evidence)
}

// judgeLogs needs no proof, since a silent log shows nothing either way.
func (l logsReader) judgeLogs(r result, canaryServes bool) {
	memory, numbers := l.memory(), l.describeTraces()
	access, isSecondary := l.statsOf(FromLogs), r.memory.Traffic != nil // as the primary source, other checks judge the access lines
	notableKinds := l.notableKinds()
	switch {
	case memory.Harmful() && len(notableKinds) > 0:
		r.fail(numbers + ": " + notableKinds[0].Text)
	case memory.Harmful():
		r.fail(numbers)
	case isSecondary && access.Harmful():
		r.fail("in access lines, " + access.describeHarm())
	case memory.Doubtful():
		r.doubt(numbers + "; watching whether more come")
	case isSecondary && access.Doubtful():
		r.doubt("in access lines, " + errorShare(access).describe(access.Errors.Total) + lookingAgain)
	case !canaryServes:
		r.waive("no canary pod is ready yet")
	default:
		r.pass(numbers)
	}
	endsStep := !l.goal.Due.IsZero() && !l.goal.Due.After(memory.Polled)
	if endsStep && len(notableKinds) > 0 && r.status.State == spec.CheckPassing {
		l.state.warn("the canary logged kinds of error that stable did not: the evidence quotes them")
	}
}

// countRequests adds up each pod's access lines, and gives the totals to the judge as if they were the pod's counters.
func (l logsReader) countRequests(at time.Time, split judge.Split, pods metrics.Pods, batches []podlogs.Batch) {
	memory, read := l.memory(), judge.Reading{At: at, Split: split}
	for _, sample := range pods.Samples() {
		own := ofPod(batches, sample.Pod)
		i := slices.IndexFunc(own, func(batch podlogs.Batch) bool { return batch.Cursor.Container == l.plan.Logs.AccessContainer })
		if i < 0 || own[i].Err != nil {
			continue
		}
		read.Samples, memory.Sampled = append(read.Samples, memory.add(sample, own[i], at)), memory.Sampled || own[i].Sampled
	}
	memory.Samples = slices.DeleteFunc(memory.Samples, func(sample judge.Sample) bool { return at.Sub(sample.At) > samplesKept })
	if memory.Sampled {
		read.Split = judge.Split{}
	}
	stats := l.statsOf(FromLogs)
	stats.Observe(stats.rules, read)
}

// add returns the pod's sample with the batch's access lines added to its earlier ones.
func (m *logsMemory) add(sample judge.Sample, batch podlogs.Batch, at time.Time) judge.Sample {
	i := slices.IndexFunc(m.Samples, func(earlier judge.Sample) bool { return earlier.Pod == sample.Pod })
	if i < 0 {
		i, m.Samples = len(m.Samples), append(m.Samples, judge.Sample{})
	}
	earlier := m.Samples[i]
	sample.At, sample.EarlyProbes, sample.ClientErrors = at, 0, earlier.ClientErrors+batch.ClientErrors
	sample.Errors = judge.Tally{Requests: earlier.Errors.Requests + batch.Requests.Requests, Bad: earlier.Errors.Bad + batch.Requests.Bad}
	m.Samples[i] = sample
	if sample.Canary {
		for _, failure := range batch.Failures {
			failure.Route = words.Line(failure.Route, maxRoute)
			m.Failures = podlogs.AddFailure(m.Failures, failure)
		}
		m.Failures = largest(m.Failures, failuresKept)
	}
	return sample
}

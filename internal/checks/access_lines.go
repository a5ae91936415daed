package checks

import (
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/podlogs"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	// samplesKept is longer than the judge remembers a pod, so that the counters of a pod that comes back never seem to fall.
	samplesKept  = 5 * time.Minute
	failuresKept = 20
)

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
	if c := l.statsOf(FromLogs); len(read.Samples) > 0 {
		c.Observe(c.rules, read)
	}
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

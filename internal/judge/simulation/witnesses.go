package simulation

import (
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
)

const gatewayInterval = 15 * time.Second

// witnesses are all that can fail a release by default: the pods' metrics, their access lines and traces, and a gateway.
type witnesses struct {
	metrics, access, gateway judge.Traffic
	logs                     judge.Logs

	warmup                time.Duration
	logRules              judge.LogRules
	polled, gatewayPolled time.Time
	trickling, baking     bool
	compared              []judge.CompareRule
}

func newWitnesses(warmup time.Duration, startIsKnown bool) witnesses {
	w := witnesses{warmup: warmup, logRules: judge.LogRules{Warmup: warmup, StartIsKnown: startIsKnown}, polled: epoch.Add(-startTime)}
	if startIsKnown {
		w.logRules.AtStart = []string{"starting"}
	}
	return w
}

func (w *witnesses) nextStep() {
	w.metrics.NextStep()
	w.access.NextStep()
	w.gateway.NextStep()
	w.logs.NextStep()
}

func (w *witnesses) startBake() {
	w.metrics, w.access, w.gateway, w.logs, w.baking = w.metrics.AsPast(), w.access.AsPast(), w.gateway.AsPast(), w.logs.AsPast(), true
	w.nextStep()
}

func (w *witnesses) restartStep() {
	w.metrics.RestartStep()
	w.access.RestartStep()
	w.gateway.RestartStep()
}

func (w *witnesses) observe(s *service, share float64) {
	at := epoch.Add(s.now)
	s.canary.sample.At, s.stable.sample.At = at, at
	samples, split := []judge.Sample{s.stable.sample}, judge.Split{Share: share, StablePods: 1, Trickling: w.trickling}
	if s.now >= 0 {
		samples, split.CanaryPods = append(samples, s.canary.sample), 1
	}
	if w.baking {
		samples, split.StablePods = samples[1:], 0
	}
	reading, second := judge.Reading{At: at, Samples: samples, Split: split}, judge.Rules{Warmup: w.warmup, Secondary: true}
	w.metrics.Observe(judge.Rules{Warmup: w.warmup, MaxMissing: judge.MaxMissing, Compared: w.compared}, reading)
	if at.Sub(w.gatewayPolled) >= gatewayInterval {
		w.gateway.Observe(second, reading)
		w.gatewayPolled = at
	}
	for i := range samples {
		samples[i].Durations = judge.Histogram{}
	}
	w.access.Observe(second, reading)
	w.readLogs(s, share, at.Sub(w.polled).Seconds())
	w.polled = at
}

func (w *witnesses) readLogs(s *service, share, seconds float64) {
	split := judge.Split{Share: share, StablePods: stablePods}
	if s.now >= 0 {
		split.CanaryPods = canaryPods(share)
	}
	if w.baking {
		split.StablePods = 0
	}
	var pods []judge.PodLog
	for _, one := range []struct {
		*side
		pods int
	}{{&s.canary, split.CanaryPods}, {&s.stable, split.StablePods}} {
		pod := judge.PodLog{Canary: one.sample.Canary, Age: one.sample.At.Sub(one.sample.ReadySince), Seconds: seconds}
		pod.Load = w.metrics.Load(one.sample.Pod) / float64(max(one.pods, 1))
		pod.Entries = one.takeTraces()
		for range one.pods {
			pods, pod.Entries = append(pods, pod), nil
		}
	}
	w.logs.Observe(w.logRules, pods, split, seconds)
}

func (s *side) takeTraces() (entries []judge.LogKind) {
	add := func(id string, count *int64) {
		entry := judge.LogKind{ID: id, Trace: true, Stable: *count}
		if s.sample.Canary {
			entry.Canary, entry.Stable = *count, 0
		}
		if *count > 0 {
			entries, *count = append(entries, entry), 0
		}
	}
	add("usual", &s.usual)
	add("starting", &s.starting)
	add("panic", &s.panics)
	return entries
}

func (w *witnesses) harmful() bool {
	return len(w.metrics.Compared) > 0 && w.metrics.Compared[0].Harmful ||
		w.metrics.Harmful() || w.metrics.Missing.Lost || w.access.Harmful() || w.gateway.Harmful() || w.logs.Harmful()
}

func (w *witnesses) inDoubt() bool {
	m := &w.metrics
	return len(m.Compared) > 0 && m.Compared[0].Doubtful(w.compared[0]) || m.Doubtful() || m.Mean.Doubtful() || m.Missing.Doubtful() ||
		m.Missing.Fell() || w.access.Doubtful() || w.gateway.Doubtful() || w.gateway.Mean.Doubtful() || w.logs.Doubtful()
}

func (w *witnesses) satisfied(last bool) bool {
	m := &w.metrics
	if w.inDoubt() || last && m.ClientErrors.Doubtful() || last && len(m.Compared) > 0 && !m.Compared[0].Satisfied(w.compared[0]) {
		return false
	}
	return m.Errors.Satisfied(last) && m.Latency.Satisfied(last) && (!last || m.Missing.Proven() || m.Missing.Unprovable())
}

func (w *witnesses) hopeless(last bool) bool {
	return w.metrics.Missing.Unexplained() && (last || w.metrics.Missing.Doubtful())
}

package judge

import "slices"

const (
	// A request is slow if it takes longer than this quantile of stable's, rounded up to a bucket bound.
	slowQuantile, minForQuantile = 0.95, 20
	// No request is slow within minSlow seconds: a cold cache or a busy node adds as much, and no user notices.
	minSlow = 0.01
)

// latencyTests compare the share of slow requests and the mean latency with stable's, and check the user's limit.
type latencyTests struct {
	Latency      Comparison `json:"latency"`
	LatencyLimit Limit      `json:"latencyLimit,omitzero"`
	Mean         Mean       `json:"mean,omitzero"`
	// SlowBound is the bound, in seconds, beyond which a request counts as slow. It is 0 until stable has had enough requests.
	SlowBound float64 `json:"slow,omitempty"`
	// Warm is set once a canary pod's latency counts.
	Warm bool `json:"warm,omitempty"`
	// StableDurations sets Slow for the next step.
	StableDurations Histogram `json:"stableDurations,omitzero"`
}

func (l *latencyTests) chooseSlow() {
	stable := l.StableDurations
	if stable.Count < minForQuantile || len(stable.Bounds) == 0 {
		return
	}
	if slow := stable.boundFrom(max(stable.boundAbove(slowQuantile), minSlow)); slow != l.SlowBound {
		l.SlowBound, l.Latency.Total, l.Latency.Baseline = slow, Sides{}, stable.slowerThan(slow)
	}
	l.StableDurations = Histogram{}
}

func (l *latencyTests) addLatency(rules Rules, increases []increase, seconds float64, inStep, stableIsIdle bool) {
	increases = slices.DeleteFunc(slices.Clone(increases), func(r increase) bool { return r.beganBeforeReadyFor(rules.Warmup) })
	var timings Timings
	for _, r := range increases {
		if r.Canary {
			timings.Canary = timings.Canary.plus(r.Durations.timing())
		} else {
			timings.Stable = timings.Stable.plus(r.Durations.withoutQuick(r.unsure).timing())
			l.StableDurations = l.StableDurations.plus(1, r.Durations)
		}
	}
	if slices.ContainsFunc(increases, func(r increase) bool { return r.Canary }) {
		slowerThan := func(bound float64) poll {
			return pollOf(increases, func(r increase) Tally { return r.Durations.slowerThan(bound) })
		}
		l.Warm = true
		l.Latency.add(rules.scale(slowTest), slowerThan(l.SlowBound), seconds, inStep)
		l.Mean.add(rules.scale(meanTest), timings, seconds, stableIsIdle)
		if rules.MaxLatency > 0 {
			l.LatencyLimit.add(slowerThan(rules.MaxLatency).forHarm.Canary, rules.MaxSlowRate, seconds, rules.againstPast)
		}
	}
	if l.SlowBound == 0 {
		l.chooseSlow()
	}
}

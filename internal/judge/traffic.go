package judge

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// A request is slow beyond the bucket bound next above this quantile of stable's.
	slowQuantile, fewestForQuantile = 0.95, 20
	// No request is slow within leastSlow seconds: a cold cache or a busy node adds as much, and no user notices.
	leastSlow = 0.01

	// Pods are read often for a while after traffic moves, when a bad release shows, and most often when a verdict may be near.
	hurriedPause, quickPause, usualPause = 100 * time.Millisecond, 250 * time.Millisecond, time.Second
	quickFor                             = 10 * time.Second
)

// Rules are what the plan has settled about judging traffic. Zero means no limit.
type Rules struct {
	Warmup time.Duration `json:"warmup"`
	// Overhead is set if the pods count each scrape as a request. It is their probes and others' scrapes a second.
	Overhead float64 `json:"overhead,omitempty"`
	// Probes is set if they count only their probes, and is how many come in a second.
	Probes float64 `json:"probes,omitempty"`
	// OverheadIsUnsure is set if Serin could not try whether they do.
	OverheadIsUnsure bool `json:"overheadIsUnsure,omitempty"`
	// Second is set for a witness beside the one that gives the proof.
	Second bool `json:"second,omitempty"`
	// MostMissing is the part of its requests that a canary must be shown not to lose. If it is 0, they are not looked for.
	MostMissing float64 `json:"mostMissing,omitempty"`

	MaxErrorRate float64 `json:"maxErrorRate,omitempty"`
	// At most MaxSlowRate of requests may take longer than the bucket bound MaxLatency, in seconds.
	MaxLatency  float64 `json:"maxLatency,omitempty"`
	MaxSlowRate float64 `json:"maxSlowRate,omitempty"`
}

// Traffic judges the requests that one witness counts. Its state can be stored as JSON.
type Traffic struct {
	Errors       Comparison   `json:"errors"`
	Latency      Comparison   `json:"latency"`
	ErrorLimit   Limit        `json:"errorLimit,omitzero"`
	LatencyLimit Limit        `json:"latencyLimit,omitzero"`
	Mean         Mean         `json:"mean,omitzero"`
	ClientErrors ClientErrors `json:"clientErrors,omitzero"`
	Missing      Missing      `json:"missing,omitzero"`
	// Slow is the bound, in seconds, beyond which a request counts as slow. It is 0 until stable has shown its own.
	Slow float64 `json:"slow,omitempty"`
	// Warm is set once a canary pod's latency counts.
	Warm bool `json:"warm,omitempty"`
	// Step has the requests of the present step, and StepSeconds how long they took to come.
	Step        Sides   `json:"step"`
	StepSeconds float64 `json:"stepSeconds"`

	Series Series `json:"series,omitzero"`
	Ledger ledger `json:"ledger"`
	// StableDurations sets Slow for the next step.
	StableDurations Histogram `json:"stableDurations,omitzero"`
	// These are on the source's clock. StepBegan and Moved are zero until the next reading sets them.
	StepBegan time.Time `json:"stepBegan,omitzero"`
	Moved     time.Time `json:"moved,omitzero"`
	Polled    time.Time `json:"polled,omitzero"`
	Read      time.Time `json:"read,omitzero"`
}

// NextStep must also be called before the first.
func (t *Traffic) NextStep() {
	t.Errors.nextStep()
	t.Latency.nextStep()
	t.Mean.nextStep()
	t.ClientErrors.All.nextStep()
	t.ClientErrors.OtherPods.nextStep()
	t.RestartStep()
	t.chooseSlow()
}

// RestartStep drops what the step has measured towards its end. Evidence of harm holds at any weight, and stays.
func (t *Traffic) RestartStep() {
	t.Errors.restartStep()
	t.Latency.restartStep()
	t.Missing.restartStep()
	t.Mean.StepRequests = 0
	t.Step, t.StepSeconds, t.ErrorLimit.Step, t.LatencyLimit.Step = Sides{}, 0, Tally{}, Tally{}
	t.StepBegan, t.Moved = time.Time{}, time.Time{}
}

// Harmful reports that the canary's errors, 4xx or latency are worse than tolerated. It is final.
func (t *Traffic) Harmful() bool {
	return t.Errors.Harmful() || t.ClientErrors.Harmful || t.Latency.Harmful() || t.Mean.Harmful
}

// Doubtful reports a bad second of errors or of slow requests.
func (t *Traffic) Doubtful() bool { return t.Errors.Doubtful() || t.Latency.Doubtful() }

// TrafficMoves makes the polls quick again.
func (t *Traffic) TrafficMoves() { t.Moved = time.Time{} }

// Pause is how long to wait before the next reading.
func (t *Traffic) Pause() time.Duration {
	doubtful := t.Doubtful() || t.ErrorLimit.Doubtful() || t.LatencyLimit.Doubtful() || t.ClientErrors.OtherPods.Doubtful()
	switch moved := t.Moved.IsZero() || t.Read.Sub(t.Moved) < quickFor; {
	case doubtful, moved && t.Errors.Alarm.opening():
		return hurriedPause
	case moved:
		return quickPause
	default:
		return usualPause
	}
}

// Load is the recent requests a second of a pod, or 0 if it is not read.
func (t *Traffic) Load(pod string) float64 {
	if i := t.Ledger.find(pod); i >= 0 {
		return t.Ledger.Counted[i].Load
	}
	return 0
}

// HasCounted reports whether the process that gave a sample has counted requests before.
func (t *Traffic) HasCounted(sample Sample) bool {
	return slices.ContainsFunc(t.Ledger.Counted, func(e entry) bool {
		isOfProcess := sample.Process.Started == 0 || e.Process == sample.Process ||
			e.Process.FirstSeries == 0 && e.Process.Is(sample.Process)
		return e.Pod == sample.Pod && e.Restarts == sample.Restarts && isOfProcess && e.Errors.Requests > 0
	})
}

// MixedPod names a pod whose counters have fallen with no restart, and so prove nothing.
func (t *Traffic) MixedPod() string {
	if i := slices.IndexFunc(t.Ledger.Counted, func(e entry) bool { return e.Mixed }); i >= 0 {
		return t.Ledger.Counted[i].Pod
	}
	return ""
}

// Overdue reports that a source has stopped following a pod, so that its last sample says nothing of the present.
func (t *Traffic) Overdue(pod string, readySince time.Time, reading Reading) bool {
	const slack, discovery, longestUsualInterval = 10 * time.Second, time.Minute, time.Minute
	// Some stores answer as of half a minute ago. The newest sample of any pod shows how far behind this one is.
	const longestDelay = 45 * time.Second
	now := reading.At.Add(-longestDelay)
	latest := readySince.Add(discovery)
	if i := t.Ledger.find(pod); i >= 0 {
		latest = t.Ledger.Counted[i].At
	}
	for _, sample := range reading.Samples {
		if sample.Pod == pod {
			latest = sample.At
		}
		if sample.At.After(now) {
			now = sample.At
		}
	}
	return now.Sub(latest) > 2*cmp.Or(t.Ledger.Interval, longestUsualInterval)+slack
}

// Observe takes a reading. One that it has seen before adds nothing.
func (t *Traffic) Observe(rules Rules, reading Reading) {
	if t.Read = reading.At; t.StepBegan.IsZero() {
		t.StepBegan = reading.At
	}
	if t.Moved.IsZero() {
		t.Moved = reading.At
	}
	if t.Polled.IsZero() {
		t.learnStable(reading)
	}
	rises := t.Ledger.settle(rules, reading)
	if len(rises) == 0 {
		return
	}
	seconds := reading.At.Sub(t.Polled).Seconds()
	t.Series.add(t.Polled, rises)
	t.Polled = reading.At
	t.addPoll(rules, rises, reading, max(seconds, hurriedPause.Seconds()/2))
}

// learnStable starts from what stable's pods have done in their lives, for a first step that leaves them no requests.
func (t *Traffic) learnStable(reading Reading) {
	t.Polled = reading.At
	for _, sample := range reading.Samples {
		if !sample.Canary {
			t.Errors.Remembered = t.Errors.Remembered.plus(sample.Errors)
			t.StableDurations = t.StableDurations.plus(1, sample.Durations)
			t.Mean.remember(sample.Durations.timing())
			t.ClientErrors.All.Remembered = t.ClientErrors.All.Remembered.plus(countClientErrors(rise{Sample: sample}))
			t.ClientErrors.OtherPods.Remembered = t.ClientErrors.All.Remembered
		}
	}
	t.chooseSlow()
}

func (t *Traffic) chooseSlow() {
	stable := t.StableDurations
	if stable.Count < fewestForQuantile || len(stable.Bounds) == 0 {
		return
	}
	if slow := stable.boundFrom(max(stable.boundAbove(slowQuantile), leastSlow)); slow != t.Slow {
		t.Slow, t.Latency.Total, t.Latency.Remembered = slow, Sides{}, stable.slowerThan(slow)
	}
	t.StableDurations = Histogram{}
}

func (t *Traffic) addPoll(rules Rules, rises []rise, reading Reading, seconds float64) {
	inStep := !slices.ContainsFunc(rises, func(r rise) bool { return r.Canary && r.from.Before(t.StepBegan) })
	errors := pollOf(rises, func(r rise) Tally { return r.Errors })
	if inStep {
		t.Step, t.StepSeconds = t.Step.plus(errors.shown), t.StepSeconds+seconds
	}
	t.Errors.add(rules.scale(errorsTest), errors, seconds, inStep)
	if rules.MaxErrorRate > 0 {
		t.ErrorLimit.add(errors.forHarm.Canary, rules.MaxErrorRate, seconds)
	}
	t.ClientErrors.add(rules.scale(clientErrorsTest), rises, reading.Split, seconds)
	t.addLatency(rules, rises, seconds, inStep)
	if rules.MostMissing > 0 && reading.Split.known() && !t.Ledger.SeveralProcesses {
		settled := inStep &&
			!slices.ContainsFunc(rises, func(r rise) bool { return r.Canary && r.from.Before(r.ReadySince.Add(settleTime)) })
		t.Missing.add(rules, rises, reading, seconds, settled)
	}
}

func (t *Traffic) addLatency(rules Rules, rises []rise, seconds float64, inStep bool) {
	rises = slices.DeleteFunc(slices.Clone(rises), func(r rise) bool { return r.from.Before(r.ReadySince.Add(rules.Warmup)) })
	var timings Timings
	for i, r := range rises {
		if r.Canary {
			timings.Canary = timings.Canary.plus(r.Durations.timing())
			continue
		}
		// A scanner's 404s are quick, and would make the side that has no scanner look slow.
		rises[i].Durations = r.Durations.withoutQuick(t.ClientErrors.surplus(r))
		timings.Stable = timings.Stable.plus(rises[i].Durations.withoutQuick(r.unsure).timing())
		t.StableDurations = t.StableDurations.plus(1, rises[i].Durations)
	}
	if slices.ContainsFunc(rises, func(r rise) bool { return r.Canary }) {
		slowerThan := func(bound float64) poll {
			return pollOf(rises, func(r rise) Tally { return r.Durations.slowerThan(bound) })
		}
		t.Warm = true
		t.Latency.add(rules.scale(slowTest), slowerThan(t.Slow), seconds, inStep)
		t.Mean.add(rules.scale(meanTest), timings, seconds, t.Errors.Alone())
		if rules.MaxLatency > 0 {
			t.LatencyLimit.add(slowerThan(rules.MaxLatency).forHarm.Canary, rules.MaxSlowRate, seconds)
		}
	}
	if t.Slow == 0 {
		t.chooseSlow()
	}
}

// Forecast says how long it would take for so many more requests to come, at the rate at which these did in this step.
// Soonest allows for a rate that is low only by chance. Likely is 0 if none came.
func (t *Traffic) Forecast(came, more int64) (soonest, likely time.Duration) {
	const longest = 365 * 24 * 3600
	after := func(requests float64) time.Duration {
		return time.Duration(min(float64(more)*t.StepSeconds/requests, longest) * float64(time.Second))
	}
	if came > 0 {
		likely = after(float64(came))
	}
	return after(float64(came) + 3*math.Sqrt(float64(came)) + 3), likely
}

package judge

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// Pods are read often just after traffic moves, when a bad release shows, and most often when a verdict may be near.
	urgentPause, quickPause, usualPause = 100 * time.Millisecond, 250 * time.Millisecond, time.Second
	quickFor                            = 10 * time.Second
)

// Rules are what the plan has settled about judging traffic. Zero means no limit.
type Rules struct {
	Warmup time.Duration `json:"warmup"`
	// Overhead is set if the pods count scrapes as requests. It is how many a second come from others than Serin.
	Overhead float64 `json:"overhead,omitempty"`
	// Probes is set if they count probes as requests, and is how many come in a second.
	Probes float64 `json:"probes,omitempty"`
	// OverheadIsUnsure is set if Serin could not test whether they do.
	OverheadIsUnsure bool `json:"overheadIsUnsure,omitempty"`
	// Secondary is set for any witness but the one that gives the proof.
	Secondary bool `json:"second,omitempty"`
	// MaxMissing is the part of its requests that a canary must be shown not to lose. If it is 0, they are not looked for.
	MaxMissing float64 `json:"mostMissing,omitempty"`

	MaxErrorRate float64 `json:"maxErrorRate,omitempty"`
	// At most MaxSlowRate of requests may take longer than the bucket bound MaxLatency, in seconds.
	MaxLatency  float64 `json:"maxLatency,omitempty"`
	MaxSlowRate float64 `json:"maxSlowRate,omitempty"`

	Compared []CompareRule `json:"compared,omitempty"`

	// againstPast is as in Traffic.
	againstPast bool
}

// Traffic judges the requests that one witness counts. It is stored as JSON, in which the embedded structs' keys stay flat.
type Traffic struct {
	Errors       Comparison   `json:"errors"`
	ErrorLimit   Limit        `json:"errorLimit,omitzero"`
	ClientErrors ClientErrors `json:"clientErrors,omitzero"`
	Missing      Missing      `json:"missing,omitzero"`
	latencyTests
	stepProgress
	// Compared has one for each of Rules.Compared, from the first poll on.
	Compared []Compared `json:"compared,omitempty"`
	// AgainstPast is set for a bake.
	AgainstPast bool `json:"againstPast,omitempty"`

	Series     Series      `json:"series,omitzero"`
	Counters   podCounters `json:"ledger"`
	StableLoad stableLoad  `json:"stableLoad,omitzero"`
	// These are on the source's clock: when traffic last moved, the last reading with new samples, and the last reading of all.
	Moved  time.Time `json:"moved,omitzero"`
	Polled time.Time `json:"polled,omitzero"`
	Read   time.Time `json:"read,omitzero"`
}

// stepProgress has the requests of the present step, and how long they took to come.
type stepProgress struct {
	Step        Sides   `json:"step"`
	StepSeconds float64 `json:"stepSeconds"`
	// StepBegan is on the source's clock, so it is zero until the step's first reading.
	StepBegan time.Time `json:"stepBegan,omitzero"`
}

// NextStep must also be called before the first step.
func (t *Traffic) NextStep() {
	t.Errors.nextStep()
	t.Latency.nextStep()
	t.Mean.nextStep()
	t.ClientErrors.All.nextStep()
	t.ClientErrors.OtherPods.nextStep()
	t.RestartStep()
	t.chooseSlow()
}

// RestartStep drops the step's progress towards its proof. Evidence of harm is valid at any weight, so it stays.
func (t *Traffic) RestartStep() {
	t.Errors.restartStep()
	t.Latency.restartStep()
	t.Missing.restartStep()
	t.Mean.StepRequests, t.ErrorLimit.Step, t.LatencyLimit.Step = 0, Tally{}, Tally{}
	t.stepProgress, t.Moved = stepProgress{}, time.Time{}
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
		return urgentPause
	case moved, t.suspicious():
		return quickPause
	default:
		return usualPause
	}
}

// Load is the recent requests a second of a pod, or 0 if it is not read.
func (t *Traffic) Load(pod string) float64 {
	if i := t.Counters.find(pod); i >= 0 {
		return t.Counters.Counted[i].Load
	}
	return 0
}

// HasCounted reports whether the process that gave a sample has counted requests before.
func (t *Traffic) HasCounted(sample Sample) bool {
	return slices.ContainsFunc(t.Counters.Counted, func(e lastSample) bool {
		isOfProcess := sample.Process.Started == 0 || e.Process == sample.Process ||
			e.Process.FirstSeries == 0 && e.Process.Is(sample.Process)
		return e.Pod == sample.Pod && e.Restarts == sample.Restarts && isOfProcess && e.Errors.Requests > 0
	})
}

// MixedPod names a pod whose counters have fallen with no restart, and so prove nothing.
func (t *Traffic) MixedPod() string {
	if i := slices.IndexFunc(t.Counters.Counted, func(e lastSample) bool { return e.Mixed }); i >= 0 {
		return t.Counters.Counted[i].Pod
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
	if i := t.Counters.find(pod); i >= 0 {
		latest = t.Counters.Counted[i].At
	}
	for _, sample := range reading.Samples {
		if sample.Pod == pod {
			latest = sample.At
		}
		if sample.At.After(now) {
			now = sample.At
		}
	}
	return now.Sub(latest) > 2*cmp.Or(t.Counters.Interval, longestUsualInterval)+slack
}

// Observe takes a reading. One that is empty, or that it has seen before, adds nothing.
func (t *Traffic) Observe(rules Rules, reading Reading) {
	if len(reading.Samples) == 0 {
		return
	}
	t.Read, t.StepBegan, t.Moved = reading.At, cmp.Or(t.StepBegan, reading.At), cmp.Or(t.Moved, reading.At)
	if t.Polled.IsZero() {
		t.learnStable(reading)
	}
	rules.againstPast = t.AgainstPast
	increases := t.Counters.increases(rules, reading)
	if len(increases) == 0 {
		return
	}
	seconds := reading.At.Sub(t.Polled).Seconds()
	t.Series.add(t.Polled, increases)
	t.StableLoad.add(increases, reading.Split)
	t.Polled = reading.At
	t.addPoll(rules, increases, reading, max(seconds, urgentPause.Seconds()/2))
}

// learnStable takes the baseline from stable's lifetime counts, in case the first step leaves stable no requests.
func (t *Traffic) learnStable(reading Reading) {
	t.Polled = reading.At
	for _, sample := range reading.Samples {
		if !sample.Canary {
			t.Errors.Baseline = t.Errors.Baseline.plus(sample.Errors)
			t.StableDurations = t.StableDurations.plus(1, sample.Durations)
			t.Mean.remember(sample.Durations.timing())
			t.ClientErrors.All.Baseline = t.ClientErrors.All.Baseline.plus(countClientErrors(increase{Sample: sample}))
			t.ClientErrors.OtherPods.Baseline = t.ClientErrors.All.Baseline
		}
	}
	t.chooseSlow()
}

func (t *Traffic) addPoll(rules Rules, increases []increase, reading Reading, seconds float64) {
	inStep := !slices.ContainsFunc(increases, func(r increase) bool { return r.Canary && r.from.Before(t.StepBegan) })
	errors := pollOf(increases, func(r increase) Tally { return r.Errors })
	if inStep {
		t.Step, t.StepSeconds = t.Step.plus(errors.shown), t.StepSeconds+seconds
	}
	t.Errors.add(rules.scale(errorsTest), errors, seconds, inStep)
	if rules.MaxErrorRate > 0 {
		t.ErrorLimit.add(errors.forHarm.Canary, rules.MaxErrorRate, seconds, rules.againstPast)
	}
	t.ClientErrors.add(rules.scale(clientErrorsTest), increases, reading.Split, seconds)
	t.addLatency(rules, t.ClientErrors.withoutScanners(increases), seconds, inStep, t.Errors.StableIsIdle())
	t.addCompared(rules, increases, seconds)
	if rules.MaxMissing > 0 && reading.Split.leavesStableIdle() {
		t.Missing.PileUp.add(rules, t.StableLoad.usualInFlight, increases, reading, seconds)
		t.Missing.Slump = cmp.Or(t.Missing.Slump, slumpFrom(&t.Missing))
		t.Missing.Slump.add(t.StableLoad.usualInFlight, increases, reading, seconds)
	}
	if rules.MaxMissing > 0 && reading.Split.known() && !reading.Split.Trickling && !t.Counters.SeveralProcesses {
		isNew := func(r increase) bool { return r.Canary && r.beganBeforeReadyFor(settleTime) }
		settled := inStep && !slices.ContainsFunc(increases, isNew)
		t.Missing.add(rules, increases, reading, seconds, settled)
	}
}

// Forecast says how long more requests would take to come, at the rate of those that came in this step. soonest allows for a rate that is
// low only by chance, and likely is 0 if none came.
func (s *stepProgress) Forecast(came, more int64) (soonest, likely time.Duration) {
	const longest = 365 * 24 * 3600
	after := func(requests float64) time.Duration {
		return time.Duration(min(float64(more)*s.StepSeconds/requests, longest) * float64(time.Second))
	}
	if came > 0 {
		likely = after(float64(came))
	}
	return after(float64(came) + 3*math.Sqrt(float64(came)) + 3), likely
}

package judge

import "slices"

// After a promotion there is no stable to compare with, only what stable did before. Load and its effects drift meanwhile,
// and a needless undo is itself a risk. So against the past each test tolerates more, and harm has to last.
const (
	// pastLeeway multiplies the tolerated odds. It is also how many times as long requests may take.
	pastLeeway = 2
	// 4xx are the release's fault once its other answers have been below this part of the past's, for so many seconds.
	answersLeft, answersSeconds = 0.75, 10.0
)

func (t strictness) againstPast() strictness {
	return strictness{tolerated: pastLeeway * t.tolerated, budget: t.budget, mustLast: true}
}

// asPast keeps only the baseline, and takes stable for idle from the start.
func (c *Comparison) asPast() Comparison {
	return Comparison{Baseline: c.Baseline, Latest: Sides{Canary: Tally{Requests: shareWindow}}}
}

// AsPast is the state with which a bake begins. All pods are then given to it as the canary's.
func (t *Traffic) AsPast() Traffic {
	past := Traffic{AgainstPast: true, Errors: t.Errors.asPast(), StableLoad: t.StableLoad}
	past.ClientErrors = ClientErrors{All: t.ClientErrors.All.asPast(), PastPerSecond: new(t.Missing.Total.total().Mean)}
	past.Missing.Slump = slumpFrom(&t.Missing)
	past.Latency, past.SlowBound = t.Latency.asPast(), t.SlowBound
	past.Mean = Mean{Baseline: t.Mean.Baseline, Tolerated: pastLeeway}
	// The share beyond a bound grows manyfold with a slight slowdown. So it is compared with the share beyond a higher bound.
	if i := slices.IndexFunc(t.Counters.Counted, func(e lastSample) bool { return len(e.Durations.Bounds) > 0 }); i >= 0 && t.SlowBound > 0 {
		past.SlowBound = t.Counters.Counted[i].Durations.boundFrom(pastLeeway * t.SlowBound)
	}
	for _, compared := range t.Compared {
		past.Compared = append(past.Compared, Compared{Past: compared.Past})
	}
	return past
}

// AsPast is as for Traffic.
func (l *Logs) AsPast() Logs {
	past := Logs{AgainstPast: true, All: traces{Stable: l.All.Stable, StableShare: l.All.StableShare}}
	for _, kind := range l.Kinds {
		if kind.Canary = 0; kind.Stable > 0 {
			past.Kinds = append(past.Kinds, kind)
		}
	}
	return past
}

// replacedPast tells 4xx that have replaced other answers from a scanner's, which come on top of them.
func (c *ClientErrors) replacedPast() bool {
	window := c.Window
	if window.CanaryShare < answersSeconds {
		return false
	}
	if *c.PastPerSecond == 0 {
		return window.Canary.Rate() >= nearlyAll
	}
	return float64(window.Canary.Requests-window.Canary.Bad)/window.CanaryShare < answersLeft**c.PastPerSecond*(1-c.All.Baseline.Rate())
}

// PastLoad is the requests a second that one of stable's pods had.
func (t *Traffic) PastLoad() float64 {
	if t.StableLoad.PodSeconds == 0 || t.StableLoad.WholeSide {
		return 0
	}
	return t.StableLoad.Requests / t.StableLoad.PodSeconds
}

package judge

import (
	"math"
	"time"
)

const (
	// A stage of the trickle must stay clean for longer than a burst, and for at least minTrickleRequests.
	trickleSeconds, minTrickleRequests = 1.5, 5
	// TricklePatience is how long a stage waits for those requests. It waits twice as long while errors have been seen.
	TricklePatience = 4 * time.Second
	// onePercent is in the trickle's unit, hundredths of a percent.
	onePercent = 100
)

// Trickle is the rule by which a canary's share grows towards its first step. Its shares are in hundredths of a percent.
type Trickle struct {
	// PerSecond is how many requests it begins with, and Growth by what each stage multiplies the share.
	PerSecond float64
	Growth    int32
	// WholePercents is for a router that has no smaller weights.
	WholePercents bool
}

// DefaultTrickle was chosen by `make simulate`: see docs/statistics.md.
var DefaultTrickle = Trickle{PerSecond: 3, Growth: 4}

// Next returns the share that follows the last one, which is 0 at first. It reports false once that is near the step's.
// The service's requests a second are nil if they have not been measured yet.
func (t Trickle) Next(last, step int32, perSecond *float64) (share int32, ok bool) {
	wanted := float64(onePercent)
	if perSecond != nil {
		wanted = 100 * onePercent * t.PerSecond / max(*perSecond, t.PerSecond)
	}
	share = max(int32(math.Round(wanted)), last*t.Growth, 1)
	if share > onePercent || t.WholePercents {
		share = max((share+onePercent/2)/onePercent, 1) * onePercent
	}
	return share, 4*share <= 3*step
}

// TrickleRequests is how many requests a stage with that share needs. They take a second to come once the router has applied it.
func TrickleRequests(share int32, perSecond *float64) int64 {
	if perSecond == nil {
		return minTrickleRequests
	}
	return max(int64(*perSecond*float64(share)/(100*onePercent)), minTrickleRequests)
}

// TrickleMayGrow reports whether the present stage has shown what it can. RestartStep begins a stage.
func (t *Traffic) TrickleMayGrow(requests int64, patience time.Duration) bool {
	if t.suspicious() {
		return t.StepSeconds >= 2*patience.Seconds()
	}
	return t.StepSeconds >= trickleSeconds && t.Step.Canary.Requests >= requests || t.StepSeconds >= patience.Seconds()
}

// TrickleOvertime is how long a stage may outlast the trickle's time. The step's whole share is no place to count the last few errors.
func (t *Traffic) TrickleOvertime(patience time.Duration) time.Duration {
	if t.suspicious() {
		return patience
	}
	return 0
}

// suspicious reports that the canary has had more than its part of the errors, if too few to fail it.
func (t *Traffic) suspicious() bool { return t.Errors.Alarm.Bet.wealth() > 2*firstStake }

// stableLoad is what stable's pods have lately finished.
type stableLoad struct {
	Requests   float64 `json:"requests"`
	PodSeconds float64 `json:"podSeconds"`
	usualInFlight
	// WholeSide is as in Sample.
	WholeSide bool `json:"wholeSide,omitempty"`
}

func (l *stableLoad) add(increases []increase, split Split) {
	const podSecondsKept = 100
	l.usualInFlight.add(increases, split)
	if l.PodSeconds > podSecondsKept {
		l.Requests, l.PodSeconds = l.Requests/2, l.PodSeconds/2
	}
	for _, gain := range increases {
		if !gain.Canary {
			l.Requests, l.PodSeconds, l.WholeSide = l.Requests+float64(gain.Errors.Requests), l.PodSeconds+gain.seconds, gain.WholeSide
		}
	}
}

// StablePerSecond is the requests a second of so many stable pods, or nil until they have been read twice.
func (t *Traffic) StablePerSecond(pods int) *float64 {
	load := t.StableLoad
	if load.PodSeconds == 0 {
		return nil
	}
	if load.WholeSide {
		pods = 1
	}
	return new(load.Requests / load.PodSeconds * float64(pods))
}

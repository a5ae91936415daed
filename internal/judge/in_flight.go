package judge

import "slices"

const (
	// Requests pile up if the pods have this many times as many in flight as stable used to. Pods that are warming up may be far slower.
	pileUpTimes, coldPileUpTimes = 1.25, 16.0
	// pileUpSeconds is how long that must last, beyond the time in which requests that came in a surge would have finished.
	pileUpSeconds = 15.0
	// smoothedSeconds evens out the gauge, which shows single moments.
	smoothedSeconds = 3.0
)

// usualInFlight is stable's unfinished and finished requests, while it had a share of the traffic.
type usualInFlight struct {
	// InFlight is the sum of each pod's unfinished requests, times the seconds.
	InFlight float64 `json:"inFlight,omitempty"`
	Finished float64 `json:"finished,omitempty"`
	// ShareSeconds is as in WindowSide. So a step that takes requests from stable does not change what is usual.
	ShareSeconds float64 `json:"shareSeconds,omitempty"`
}

func (u *usualInFlight) add(increases []increase, split Split) {
	const shareSecondsKept = 60
	if !split.known() || split.leavesStableIdle() {
		return
	}
	if u.ShareSeconds > shareSecondsKept {
		u.InFlight, u.Finished, u.ShareSeconds = u.InFlight/2, u.Finished/2, u.ShareSeconds/2
	}
	for _, gain := range increases {
		if !gain.Canary {
			u.InFlight += float64(gain.InFlight) * gain.seconds
			u.Finished += float64(gain.Errors.Requests)
			u.ShareSeconds += split.OfPod(false) * gain.seconds
		}
	}
}

// ofAllPods is how many requests the whole service has in flight.
func (u *usualInFlight) ofAllPods() float64 { return u.InFlight / u.ShareSeconds }

// secondsEach is how long a request is in flight, by Little's law.
func (u *usualInFlight) secondsEach() float64 { return u.InFlight / max(u.Finished, 1) }

// PileUp looks for a hang in a canary that has all of the traffic, or in a bake. Fewer finished requests may then as well be less traffic,
// and more in flight may be more traffic. But only a hang leaves more in flight than before, and more than the finished ones explain.
type PileUp struct {
	// InFlight and PerSecond are the unfinished and finished requests of all pods, over the last few seconds.
	InFlight  float64 `json:"inFlight,omitempty"`
	PerSecond float64 `json:"perSecond,omitempty"`
	// Seconds is how long they have been piling up.
	Seconds float64 `json:"seconds,omitempty"`
	// Lasted is final.
	Lasted bool `json:"lasted,omitempty"`
}

func (p *PileUp) add(rules Rules, usual usualInFlight, increases []increase, reading Reading, seconds float64) {
	canary := inFlightOf(increases).Canary
	if usual.ShareSeconds == 0 || canary.Requests == 0 {
		return
	}
	pods, weight := reading.Split.pods(true), min(seconds/smoothedSeconds, 1)
	p.InFlight += weight * (pods*canary.Rate() - p.InFlight)
	p.PerSecond += weight * (windowOf(increases, reading, seconds).total().Mean - p.PerSecond)
	times := pileUpTimes
	if slices.ContainsFunc(increases, func(r increase) bool { return r.Canary && r.beganBeforeReadyFor(rules.Warmup) }) {
		times = coldPileUpTimes
	}
	explained := pastLeeway * usual.secondsEach() * p.PerSecond
	switch {
	case p.InFlight < max(times*usual.ofAllPods(), explained)+stuckMore*pods:
		p.Seconds = 0
	case p.Seconds == 0: // one sample of the gauge says nothing of the seconds before it
		p.Seconds = min(seconds, 1)
	default:
		p.Seconds += seconds
	}
	const longestAllowance = 60.0 // connections that stay open make the usual time endless
	p.Lasted = p.Lasted || p.Seconds >= pileUpSeconds+min(pastLeeway*usual.secondsEach(), longestAllowance)
}

// Doubtful reports that requests have begun to pile up.
func (p *PileUp) Doubtful() bool { return p.Seconds > 0 }

// stuck compares the canary with stable as it is now.
func stuck(increases []increase) bool {
	inFlight := inFlightOf(increases)
	return inFlight.Canary.Rate() >= stuckTimes*inFlight.Stable.Rate()+stuckMore
}

// inFlightOf has each side's pods as Requests, and what they have in flight as Bad.
func inFlightOf(increases []increase) (inFlight Sides) {
	for _, r := range increases {
		inFlight.add(r.Canary, Tally{1, r.InFlight})
	}
	return inFlight
}

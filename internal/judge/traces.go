package judge

import "math"

// An exposure is how much of each side was followed in a poll.
type exposure struct {
	// share is the canary's part of that. A trace may come from a request or from a pod's own timer, so it is the largest of the canary's
	// parts of the pods, of the planned requests and of the counted requests.
	share float64
	// canaryShare and stableShare are the traffic shares of those pods, times the seconds.
	canaryShare, stableShare float64
	canaryRequests           float64
}

func exposureOf(pods []PodLog, split Split) (e exposure) {
	var canarySeconds, stableSeconds, stableRequests float64
	for _, pod := range pods {
		if pod.Canary {
			canarySeconds, e.canaryRequests = canarySeconds+pod.Seconds, e.canaryRequests+pod.Seconds*pod.Load
		} else {
			stableSeconds, stableRequests = stableSeconds+pod.Seconds, stableRequests+pod.Seconds*pod.Load
		}
	}
	e.canaryShare, e.stableShare = canarySeconds*split.OfPod(true), stableSeconds*split.OfPod(false)
	part := func(canary, stable float64) float64 { return canary / max(canary+stable, math.SmallestNonzeroFloat64) }
	e.share = max(part(canarySeconds, stableSeconds), part(e.canaryShare, e.stableShare), part(e.canaryRequests, stableRequests))
	return e
}

// stableIsIdle reports that too little of stable was followed to compare with.
func (e exposure) stableIsIdle() bool { return e.share > 1-idleShare }

// traces is the sequential test for events that are not a part of the counted requests.
type traces struct {
	Canary int64 `json:"canary"`
	Stable int64 `json:"stable"`
	// StableShare is the sum of stable's exposures, which with its count gives its last measured rate.
	StableShare float64 `json:"stableDue"`

	stakes
	Alarm alarm `json:"alarm"`
	// Recent is the evidence of the last seconds, in nats.
	Recent float64 `json:"recent,omitempty"`
}

func (t *traces) doubtful() bool { return t.Alarm.doubtful() || t.Recent >= doubtEvidence }

func (t *traces) add(limits strictness, printed LogKind, followed exposure, seconds float64) {
	t.Canary, t.Stable, t.StableShare = t.Canary+printed.Canary, t.Stable+printed.Stable, t.StableShare+followed.stableShare
	poll := sharedOut(printed.Canary, printed.Stable, followed.share)
	switch {
	case followed.share == 0:
		return
	case followed.stableIsIdle() && (t.StableShare == 0 || followed.canaryShare == 0):
		poll = func(float64) float64 { return 0 }
	case followed.stableIsIdle():
		stable := float64(t.Stable)
		expected := (stable + 3*math.Sqrt(stable) + 9) / t.StableShare * followed.canaryShare // three standard errors above stable's rate
		poll = func(times float64) float64 { return float64(printed.Canary)*math.Log(times) - times*expected }
	}
	harmful := model(func(harm float64) float64 { return poll(limits.tolerated * harm) })
	t.Alarm.add(harmful, t.take(limits, t.Alarm.stakeOver(seconds)),
		pollSize{seconds: seconds, requests: int64(followed.canaryRequests), mustLast: limits.mustLast})
	t.Recent = min(max(t.Recent+logMean(harmful.against(1, harms), harmWeights)-recentFade*seconds, 0), maxRecentEvidence)
}

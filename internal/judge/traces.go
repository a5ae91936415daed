package judge

import "math"

// An exposure is how much of each side was followed in a poll.
type exposure struct {
	// share is the canary's part of that. A trace may come from a request or from a pod's own timer,
	// so it is the largest of its parts of the pods, of the planned requests and of the counted ones.
	share float64
	// canaryDue and stableDue are the shares of all requests that were meant for those pods, times the seconds.
	canaryDue, stableDue float64
	canaryRequests       float64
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
	e.canaryDue, e.stableDue = canarySeconds*split.OfPod(true), stableSeconds*split.OfPod(false)
	part := func(canary, stable float64) float64 { return canary / max(canary+stable, math.SmallestNonzeroFloat64) }
	e.share = max(part(canarySeconds, stableSeconds), part(e.canaryDue, e.stableDue), part(e.canaryRequests, stableRequests))
	return e
}

// alone reports that too little of stable was followed to compare with.
func (e exposure) alone() bool { return e.share > 1-thinShare }

// traces is the sequential test for events that are not a part of the counted requests.
type traces struct {
	Canary int64 `json:"canary"`
	Stable int64 `json:"stable"`
	// StableDue is the sum of stable's exposures, which with its count gives its last measured rate.
	StableDue float64 `json:"stableDue"`

	stakes
	Alarm alarm `json:"alarm"`
	// Recent is the evidence of the last seconds, in nats.
	Recent float64 `json:"recent,omitempty"`
}

func (t *traces) doubtful() bool { return t.Alarm.doubtful() || t.Recent >= doubtEvidence }

func (t *traces) add(strictness test, printed LogKind, followed exposure, seconds float64) {
	t.Canary, t.Stable, t.StableDue = t.Canary+printed.Canary, t.Stable+printed.Stable, t.StableDue+followed.stableDue
	poll := divided(printed.Canary, printed.Stable, followed.share)
	switch {
	case followed.share == 0:
		return
	case followed.alone() && (t.StableDue == 0 || followed.canaryDue == 0):
		poll = func(float64) float64 { return 0 }
	case followed.alone():
		stable := float64(t.Stable)
		expected := (stable + 3*math.Sqrt(stable) + 9) / t.StableDue * followed.canaryDue // three standard errors above stable's rate
		poll = func(times float64) float64 { return float64(printed.Canary)*math.Log(times) - times*expected }
	}
	harmful := model(func(harm float64) float64 { return poll(strictness.tolerated * harm) })
	t.Alarm.add(harmful, t.take(strictness, t.Alarm.stakeOver(seconds)), extent{seconds: seconds, requests: int64(followed.canaryRequests)})
	t.Recent = min(max(t.Recent+logMean(harmful.against(1, harms), harmWeights)-recentFade*seconds, 0), mostRecentEvidence)
}

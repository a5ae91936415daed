package judge

import (
	"cmp"
	"math"
	"slices"
)

const (
	// The canary has an excess once it has this many 4xx, and their share is this much above stable's.
	minForExcess, minExcess = 5, 0.02
	// After calmRequests with no excess, the window starts anew.
	calmRequests = 100
	// This much evidence, in nats, shows that the 4xx have replaced other answers, or that they have come on top of them.
	replacedEvidence, addedEvidence = 7.0, 3.0
	// A canary that answers this share with a 4xx serves nobody.
	nearlyAll = 0.9
)

// ClientErrors compares the share of 4xx. A scanner that keeps to one pod raises that share too, so failing a canary takes more: either its
// other pods have the excess as well, or the 4xx have replaced its ordinary answers.
type ClientErrors struct {
	All Comparison `json:"all"`
	// OtherPods leaves out the canary pod that has the most.
	OtherPods Comparison `json:"otherPods"`
	// Window is the requests since the canary last had no excess.
	Window excess `json:"stretch"`
	// PastPerSecond is set for a bake. It is how many requests a second came before it, if that is known.
	PastPerSecond *float64 `json:"pastPerSecond,omitempty"`
	// Harmful is final.
	Harmful bool `json:"harmful,omitempty"`
}

type excess struct {
	Sides
	// CanaryShare and StableShare are the traffic shares of the pods that were read, times the seconds.
	CanaryShare float64 `json:"canaryDue,omitempty"`
	StableShare float64 `json:"stableDue,omitempty"`
	// ByPod has the canary's 4xx, and OtherPods is as in ClientErrors.
	ByPod     map[string]int64 `json:"byPod,omitempty"`
	OtherPods Tally            `json:"otherPods"`
}

func countClientErrors(r increase) Tally { return Tally{r.Errors.Requests, r.ClientErrors} }

func (c *ClientErrors) add(t strictness, increases []increase, split Split, seconds float64) {
	if c.Harmful {
		return
	}
	if !c.hasExcess() && c.Window.Canary.Requests >= calmRequests {
		c.Window = excess{}
		c.All.rearm()
	}
	all := pollOf(increases, countClientErrors)
	c.Window.add(all.forHarm, increases, split)
	worst := c.Window.worstPod(increases)
	others := pollOf(slices.DeleteFunc(slices.Clone(increases), func(r increase) bool { return r.Pod == worst }), countClientErrors)
	c.Window.OtherPods = c.Window.OtherPods.plus(others.forHarm.Canary)

	t.budget /= 2
	c.All.add(t, all, seconds, false)
	c.OtherPods.add(t, others, seconds, false)
	c.Harmful = c.hasExcess() && (c.OtherPods.Harmful() || c.All.Harmful() && c.replaced())
	if c.PastPerSecond != nil { // a scanner now reaches all pods
		c.Harmful = c.hasExcess() && c.All.Harmful() && c.replacedPast()
	}
	if !c.Harmful {
		c.OtherPods.rearm()
	}
}

func (e *excess) add(poll Sides, increases []increase, split Split) {
	e.Sides = e.plus(poll)
	if e.Canary.Requests == 0 { // the canary does not serve yet
		*e = excess{}
		return
	}
	for _, r := range increases {
		if r.Canary && r.ClientErrors > 0 {
			if e.ByPod == nil {
				e.ByPod = map[string]int64{}
			}
			e.ByPod[r.Pod] += r.ClientErrors
		}
		switch {
		case !split.known() && split.Share < 1:
		case r.Canary:
			e.CanaryShare += r.seconds * split.OfPod(true)
		default:
			e.StableShare += r.seconds * split.OfPod(false)
		}
	}
}

func (e *excess) worstPod(increases []increase) string {
	canaries := slices.DeleteFunc(slices.Clone(increases), func(r increase) bool { return !r.Canary })
	if len(canaries) == 0 {
		return ""
	}
	return slices.MaxFunc(canaries, func(a, b increase) int { return cmp.Compare(e.ByPod[a.Pod], e.ByPod[b.Pod]) }).Pod
}

func (c *ClientErrors) stableRate() float64 {
	if c.All.StableIsIdle() {
		return c.All.Baseline.Rate()
	}
	return c.Window.Stable.Rate()
}

func (c *ClientErrors) hasExcess() bool {
	canary, stable := c.Window.Canary.Rate(), c.stableRate()
	oddsAreHigh := canary*(1-stable) > clientErrorsTest.tolerated*stable*(1-canary)
	return c.Window.Canary.Bad >= minForExcess && canary-stable > minExcess && oddsAreHigh
}

// replacement is the evidence, in nats, that the canary's extra 4xx have replaced ordinary answers. It is negative if they came on top.
func (c *ClientErrors) replacement() float64 {
	const minLeft = 0.02
	e := c.Window
	if e.CanaryShare == 0 || e.StableShare == 0 {
		return 0
	}
	left := max((1-e.Canary.Rate())/(1-e.Stable.Rate()), minLeft)
	ordinary := sharedOut(e.Canary.Requests-e.Canary.Bad, e.Stable.Requests-e.Stable.Bad, e.CanaryShare/(e.CanaryShare+e.StableShare))
	return ordinary(left) - ordinary(1)
}

func (c *ClientErrors) replaced() bool {
	const shareIsOff = 1.5
	e := c.Window
	if e.Canary.Rate() >= nearlyAll {
		return c.replacement() >= replacedEvidence || e.CanaryShare == 0 || e.StableShare == 0
	}
	// Kept-alive connections also leave a canary short of ordinary answers, but then it is short of requests too.
	ofShare := float64(e.Canary.Requests) * e.StableShare / (float64(e.Stable.Requests) * e.CanaryShare)
	return c.replacement() >= replacedEvidence && math.Abs(math.Log(ofShare)) < math.Log(shareIsOff)
}

// OfOnePod reports whether there is an excess that the canary's other pods do not have.
func (c *ClientErrors) OfOnePod() bool {
	const minExpected, partOfExcess = 10, 0.25
	more, others := c.Window.Canary.Rate()-c.stableRate(), c.Window.OtherPods
	return c.hasExcess() && more*float64(others.Requests) >= minExpected && others.Rate()-c.stableRate() < partOfExcess*more
}

// OfOneClient reports whether an excess is of one pod, or came on top of a full share of ordinary answers.
func (c *ClientErrors) OfOneClient() bool {
	const standardErrors = 2
	e := c.Window
	if c.OfOnePod() || !c.hasExcess() || c.replacement() > -addedEvidence {
		return c.OfOnePod()
	}
	canary, stable := float64(e.Canary.Requests-e.Canary.Bad), float64(e.Stable.Requests-e.Stable.Bad)
	share := e.CanaryShare / (e.CanaryShare + e.StableShare)
	return canary > (canary+stable)*share-standardErrors*math.Sqrt((canary+stable)*share*(1-share))
}

// Doubtful reports an excess whose cause is not known yet.
func (c *ClientErrors) Doubtful() bool { return c.hasExcess() && !c.OfOneClient() }

// withoutScanners takes stable's extra 4xx out of its durations. A scanner's 404s are quick, and would make the canary look slow.
func (c *ClientErrors) withoutScanners(increases []increase) []increase {
	increases = slices.Clone(increases)
	canary, stable := c.All.Total.Canary.Rate(), c.All.Total.Stable.Rate()
	var extraShare float64
	if stable-canary >= minExcess {
		extraShare = 1 - canary/stable
	}
	for i, r := range increases {
		if !r.Canary {
			increases[i].Durations = r.Durations.withoutQuick(int64(math.Round(float64(r.ClientErrors) * extraShare)))
		}
	}
	return increases
}

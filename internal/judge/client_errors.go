package judge

import (
	"cmp"
	"math"
	"slices"
)

const (
	// The canary has an excess from so many 4xx on, if their share is also so much above stable's.
	fewestForExcess, leastExcess = 5, 0.02
	// calmRequests with no excess end a stretch.
	calmRequests = 100
	// So many nats tell that the 4xx have taken the place of other answers, or that they have come on top of them.
	replacedEvidence, addedEvidence = 7.0, 3.0
	// A canary that answers this share with a 4xx serves nobody.
	nearlyAll = 0.9
)

// ClientErrors compares the share of 4xx. A scanner that sticks to a pod raises that too, so more is needed to fail a
// canary: either its other pods have the excess as well, or the 4xx have taken the place of its ordinary answers.
type ClientErrors struct {
	All Comparison `json:"all"`
	// OtherPods leaves out the canary pod that has the most.
	OtherPods Comparison `json:"otherPods"`
	// Stretch is the requests since the canary last had no excess.
	Stretch excess `json:"stretch"`
	// Harmful is final.
	Harmful bool `json:"harmful,omitempty"`
}

type excess struct {
	Sides
	// CanaryDue and StableDue are the shares that were meant for the pods that were read, times the seconds.
	CanaryDue float64 `json:"canaryDue,omitempty"`
	StableDue float64 `json:"stableDue,omitempty"`
	// ByPod has the canary's 4xx, and OtherPods is as in ClientErrors.
	ByPod     map[string]int64 `json:"byPod,omitempty"`
	OtherPods Tally            `json:"otherPods"`
}

func countClientErrors(r rise) Tally { return Tally{r.Errors.Requests, r.ClientErrors} }

func (c *ClientErrors) add(t test, rises []rise, split Split, seconds float64) {
	if c.Harmful {
		return
	}
	if !c.hasExcess() && c.Stretch.Canary.Requests >= calmRequests {
		c.Stretch = excess{}
		c.All.rearm()
	}
	all := pollOf(rises, countClientErrors)
	c.Stretch.add(all.forHarm, rises, split)
	worst := c.Stretch.worstPod(rises)
	others := pollOf(slices.DeleteFunc(slices.Clone(rises), func(r rise) bool { return r.Pod == worst }), countClientErrors)
	c.Stretch.OtherPods = c.Stretch.OtherPods.plus(others.forHarm.Canary)

	t.budget /= 2
	c.All.add(t, all, seconds, false)
	c.OtherPods.add(t, others, seconds, false)
	c.Harmful = c.hasExcess() && (c.OtherPods.Harmful() || c.All.Harmful() && c.replaced())
	if !c.Harmful {
		c.OtherPods.rearm()
	}
}

func (e *excess) add(poll Sides, rises []rise, split Split) {
	e.Sides = e.plus(poll)
	if e.Canary.Requests == 0 { // the canary does not serve yet
		*e = excess{}
		return
	}
	for _, r := range rises {
		if r.Canary && r.ClientErrors > 0 {
			if e.ByPod == nil {
				e.ByPod = map[string]int64{}
			}
			e.ByPod[r.Pod] += r.ClientErrors
		}
		switch {
		case !split.known():
		case r.Canary:
			e.CanaryDue += r.seconds * split.OfPod(true)
		default:
			e.StableDue += r.seconds * split.OfPod(false)
		}
	}
}

func (e *excess) worstPod(rises []rise) string {
	canaries := slices.DeleteFunc(slices.Clone(rises), func(r rise) bool { return !r.Canary })
	if len(canaries) == 0 {
		return ""
	}
	return slices.MaxFunc(canaries, func(a, b rise) int { return cmp.Compare(e.ByPod[a.Pod], e.ByPod[b.Pod]) }).Pod
}

func (c *ClientErrors) stableRate() float64 {
	if c.All.Alone() {
		return c.All.Remembered.Rate()
	}
	return c.Stretch.Stable.Rate()
}

func (c *ClientErrors) hasExcess() bool {
	canary, stable := c.Stretch.Canary.Rate(), c.stableRate()
	oddsAreHigh := canary*(1-stable) > clientErrorsTest.tolerated*stable*(1-canary)
	return c.Stretch.Canary.Bad >= fewestForExcess && canary-stable > leastExcess && oddsAreHigh
}

// replacement is the log-likelihood ratio that the canary lacks as many ordinary answers as it has 4xx too many, to its lacking none.
func (c *ClientErrors) replacement() float64 {
	const fewestLeft = 0.02
	e := c.Stretch
	if e.CanaryDue == 0 || e.StableDue == 0 {
		return 0
	}
	left := max((1-e.Canary.Rate())/(1-e.Stable.Rate()), fewestLeft)
	ordinary := divided(e.Canary.Requests-e.Canary.Bad, e.Stable.Requests-e.Stable.Bad, e.CanaryDue/(e.CanaryDue+e.StableDue))
	return ordinary(left) - ordinary(1)
}

func (c *ClientErrors) replaced() bool {
	const shareIsOff = 1.5
	e := c.Stretch
	if e.Canary.Rate() >= nearlyAll {
		return c.replacement() >= replacedEvidence || e.CanaryDue == 0 || e.StableDue == 0
	}
	// Kept-alive connections also leave a canary short of ordinary answers, but then it is short of requests too.
	ofShare := float64(e.Canary.Requests) * e.StableDue / (float64(e.Stable.Requests) * e.CanaryDue)
	return c.replacement() >= replacedEvidence && math.Abs(math.Log(ofShare)) < math.Log(shareIsOff)
}

// OfOnePod reports an excess that the canary's other pods do not have.
func (c *ClientErrors) OfOnePod() bool {
	const fewestExpected, partOfExcess = 10, 0.25
	more, others := c.Stretch.Canary.Rate()-c.stableRate(), c.Stretch.OtherPods
	return c.hasExcess() && more*float64(others.Requests) >= fewestExpected && others.Rate()-c.stableRate() < partOfExcess*more
}

// OfOneClient also reports an excess that came on top of all the ordinary answers of the canary's share.
func (c *ClientErrors) OfOneClient() bool {
	const standardErrors = 2
	e := c.Stretch
	if c.OfOnePod() || !c.hasExcess() || c.replacement() > -addedEvidence {
		return c.OfOnePod()
	}
	canary, stable := float64(e.Canary.Requests-e.Canary.Bad), float64(e.Stable.Requests-e.Stable.Bad)
	share := e.CanaryDue / (e.CanaryDue + e.StableDue)
	return canary > (canary+stable)*share-standardErrors*math.Sqrt((canary+stable)*share*(1-share))
}

// Doubtful reports an excess whose cause is not known yet.
func (c *ClientErrors) Doubtful() bool { return c.hasExcess() && !c.OfOneClient() }

// withoutScanners takes stable's extra 4xx out of its durations. A scanner's 404s are quick, and would make the canary look slow.
func (c *ClientErrors) withoutScanners(rises []rise) []rise {
	rises = slices.Clone(rises)
	canary, stable := c.All.Total.Canary.Rate(), c.All.Total.Stable.Rate()
	var extraShare float64
	if stable-canary >= leastExcess {
		extraShare = 1 - canary/stable
	}
	for i, r := range rises {
		if !r.Canary {
			rises[i].Durations = r.Durations.withoutQuick(int64(math.Round(float64(r.ClientErrors) * extraShare)))
		}
	}
	return rises
}

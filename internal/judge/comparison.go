package judge

import "math"

const (
	// tolerated is θ₀ for most tests.
	tolerated = 1.5
	// To be promoted, a canary must show that its odds are less than unacceptable times stable's, or that its rate is below rare. The chance
	// that such a proof is wrong is wrongProof.
	unacceptable, rare, wrongProof = 4.0, 0.01, 0.05

	// An alarm's stake is split between the first step, the later steps, and time. Half of timeStake falls in the first hour.
	firstStake, stepsStake, timeStake, hour = 0.2, 0.1, 0.7, 3600.0
	// The proofs' stake is laid anew in each step. A little is kept back, so that they recover from a burst.
	proofStake, proofHalfTime = 0.95, 60.0

	// Stable counts as idle when it has had less than idleShare of about the last shareWindow requests.
	idleShare, shareWindow = 0.02, 200
	// A poll with no stable request to compare with says nothing, so on a quiet service several are pooled.
	poolRequests, poolSeconds = 4, 60
	// Nor does one with no canary request. Pooled with the next, its stable requests make an error of the canary stand out more.
	poolForCanary = 0.5
	// calm is the alarm's wealth below which nothing looks wrong.
	calm = 0.01
	// baselineRequests bounds how far back stable's baseline looks.
	baselineRequests = 50_000
)

// The proofs' alternatives: no worse than stable or better, and no bad requests or a few.
var (
	alikeRatios, alikeWeights = []float64{1, 0.3}, []float64{0.8, 0.2}
	rareRatios, rareWeights   = []float64{1e-4, 0.3}, []float64{0.8, 0.2}
)

// Comparison judges one kind of bad request, poll by poll. Its state can be stored as JSON.
type Comparison struct {
	Total Sides `json:"total"`
	// Step has the requests that were made during the present step.
	Step Sides `json:"step"`

	// Pool has the polls that the alarm has not seen yet.
	Pool        Sides   `json:"pool"`
	PoolSeconds float64 `json:"poolSeconds"`
	// BadWindow has the requests of the last BadSeconds, over which the alarm has been rising.
	BadWindow  Sides   `json:"badStretch"`
	BadSeconds float64 `json:"badSeconds"`

	stakes
	StepSeconds float64 `json:"stepSeconds"`
	Alarm       alarm   `json:"alarm"`
	Alike       bet     `json:"alike,omitempty"`
	Rare        bet     `json:"rare,omitempty"`

	// Latest shows how traffic is split now, and Baseline is what stable did while it had requests.
	Latest   Sides `json:"lately"`
	Baseline Tally `json:"remembered"`
}

func (c *Comparison) restartStep() { c.Step, c.StepSeconds, c.Alike, c.Rare = Sides{}, 0, nil, nil }

// rearm resets an alarm that has fired for another cause than the release.
func (c *Comparison) rearm() {
	if c.Harmful() {
		c.Alarm = alarm{Seconds: c.Alarm.Seconds, Requests: c.Alarm.Requests}
	}
}

// Harmful reports that the canary is worse than tolerated. It is final.
func (c *Comparison) Harmful() bool { return c.Alarm.fired() }

// Doubtful reports that the latest poll was bad, and the next ones will tell whether it was a burst.
func (c *Comparison) Doubtful() bool { return c.Alarm.doubtful() }

// proven reports that this step has shown enough to promote.
func (c *Comparison) proven() bool { return max(c.Alike.wealth(), c.Rare.wealth()) >= 1/wrongProof }

// Satisfied reports whether a step may end: any step needs canary requests of its own, and the last one proof.
func (c *Comparison) Satisfied(lastStep bool) bool {
	return c.Step.Canary.Requests > 0 && !c.Doubtful() && (!lastStep || c.proven())
}

// StableIsIdle reports whether stable gets too few requests. The canary is then compared with stable's baseline.
func (c *Comparison) StableIsIdle() bool {
	all := c.Latest.Canary.Requests + c.Latest.Stable.Requests
	return all >= shareWindow/4 && float64(c.Latest.Stable.Requests) < idleShare*float64(all)
}

// add takes one poll. Requests that may have been made before the step began can show harm, but prove nothing.
func (c *Comparison) add(t strictness, p poll, seconds float64, inStep bool) {
	c.Total = c.Total.plus(p.shown)
	if c.Harmful() {
		return
	}
	c.trackStable(p.forHarm)
	if c.Total.Canary.Requests == 0 {
		return
	}
	low, high := c.Baseline.bounds()
	if inStep {
		c.Step = c.Step.plus(p.forProof)
		c.prove(c.model(p.forProof, low), p.forProof.Canary, seconds)
	}
	c.Pool, c.PoolSeconds = c.Pool.plus(p.forHarm), c.PoolSeconds+seconds
	awaitsCanary := c.Pool.Canary.Requests == 0 && c.PoolSeconds < poolForCanary
	if c.Pool.Stable.Requests >= poolRequests && !awaitsCanary || c.PoolSeconds >= poolSeconds || c.StableIsIdle() {
		c.feedAlarm(t, c.model(c.Pool, high))
	}
}

func (c *Comparison) model(poll Sides, stableRate float64) model {
	if c.StableIsIdle() {
		return binomial(poll.Canary, stableRate)
	}
	return hypergeometric(poll)
}

// feedAlarm gives the pooled polls to the alarm.
func (c *Comparison) feedAlarm(t strictness, pool model) {
	if c.Alarm.Bet.wealth() < calm*t.budget {
		c.BadWindow, c.BadSeconds = Sides{}, 0
	}
	c.BadWindow, c.BadSeconds = c.BadWindow.plus(c.Pool), c.BadSeconds+c.PoolSeconds
	covered := pollSize{c.PoolSeconds, c.Pool.Canary.Requests, c.Pool.Canary.Rate() - c.Pool.Stable.Rate(), t.mustLast}
	stake := c.take(t, c.Alarm.stakeOver(c.PoolSeconds))
	c.Alarm.add(func(harm float64) float64 { return pool(t.tolerated * harm) }, stake, covered)
	c.Pool, c.PoolSeconds = Sides{}, 0
}

func (c *Comparison) trackStable(poll Sides) {
	c.Latest, c.Baseline = c.Latest.plus(poll), c.Baseline.plus(poll.Stable)
	if all := c.Latest.Canary.Requests + c.Latest.Stable.Requests; all > shareWindow {
		keep := float64(shareWindow) / float64(2*all)
		c.Latest = Sides{Canary: c.Latest.Canary.scaled(keep), Stable: c.Latest.Stable.scaled(keep)}
	}
	if c.Baseline.Requests > baselineRequests {
		c.Baseline = c.Baseline.scaled(float64(baselineRequests) / float64(2*c.Baseline.Requests))
	}
}

func (t Tally) scaled(by float64) Tally {
	return Tally{int64(math.Round(by * float64(t.Requests))), int64(math.Ceil(by * float64(t.Bad)))}
}

// proofStakeOver is what a proof stakes on the next seconds of a step: nearly all at its first poll, and the rest over time.
func (b *bet) proofStakeOver(elapsed, seconds float64) float64 {
	stake := (1 - proofStake) * spread(elapsed, elapsed+seconds, proofHalfTime)
	if *b == nil {
		stake += proofStake
	}
	return stake
}

func (c *Comparison) prove(better model, canary Tally, seconds float64) {
	if c.proven() {
		return
	}
	stake := c.Alike.proofStakeOver(c.StepSeconds, seconds)
	c.StepSeconds += seconds
	c.Alike.play(stake, alikeWeights, better.against(unacceptable, alikeRatios))
	c.Rare.play(stake, rareWeights, binomial(canary, rare).against(1, rareRatios))
}

// RequestsNeeded estimates how many more canary requests the proof needs, if the canary is as good as stable.
func (c *Comparison) RequestsNeeded() int64 {
	missing := func(b bet) float64 {
		const afterLosses = 1e-3 // roughly what later stakes keep it at
		if b == nil {
			return math.Log(1 / wrongProof)
		}
		return math.Log(1 / wrongProof / max(b.wealth(), afterLosses))
	}
	requests := missing(c.Rare) / rare
	if canary, stable := c.Step.Canary, c.Step.Stable; stable.Bad > 0 && canary.Requests > 0 {
		share := float64(canary.Requests) / float64(canary.Requests+stable.Requests)
		perBad := math.Log(unacceptable*share+1-share) - share*math.Log(unacceptable)
		requests = min(requests, missing(c.Alike)*share/(perBad*stable.Rate()))
	}
	return max(0, int64(math.Ceil(requests)))
}

// Limit judges the canary against a fixed rate, whatever stable does.
type Limit struct {
	Total Tally `json:"total"`
	Step  Tally `json:"step"`
	Alarm alarm `json:"alarm"`
}

// Exceeded reports that the canary's rate is above the limit. It is final.
func (l *Limit) Exceeded() bool { return l.Alarm.fired() }

// Doubtful is as for a Comparison.
func (l *Limit) Doubtful() bool { return l.Alarm.doubtful() }

func (l *Limit) add(canary Tally, rate, seconds float64, mustLast bool) {
	if l.Exceeded() || l.Total.Requests+canary.Requests == 0 {
		return
	}
	stake := l.Alarm.stakeOver(seconds)
	if l.Total.Requests == 0 {
		stake += firstStake + stepsStake
	}
	l.Alarm.add(binomial(canary, rate), stake, pollSize{seconds, canary.Requests, canary.Rate(), mustLast})
	l.Total, l.Step = l.Total.plus(canary), l.Step.plus(canary)
}

package judge

import "math"

const (
	// tolerated is θ₀ for most tests.
	tolerated = 1.5
	// To be promoted it must show, with a chance of wrongProof of being wrong, that
	// they are less than unacceptable times stable's, or that its own rate is below rare.
	unacceptable, rare, wrongProof = 4.0, 0.01, 0.05

	// How the alarms' stake is split: at the start, at later steps, and over time with half of that in the first hour.
	firstStake, stepsStake, timeStake, hour = 0.2, 0.1, 0.7, 3600.0
	// The proofs' stake is laid anew in each step. A little is kept back, so that they recover from a burst.
	proofStake, proofHalfTime = 0.95, 60.0

	// Stable has too few requests when it has had less than thinShare of the last shareWindow or so.
	thinShare, shareWindow = 0.02, 200
	// A poll with no stable request to compare with says nothing, so on a quiet service several are pooled.
	poolRequests, poolSeconds = 4, 60
	// calm is the alarm's wealth below which nothing looks wrong.
	calm = 0.01
	// rememberedRequests bounds how far back stable's last measured rate looks.
	rememberedRequests = 50_000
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

	// Pool has the polls that the alarm has yet to see.
	Pool        Sides   `json:"pool"`
	PoolSeconds float64 `json:"poolSeconds"`
	// BadStretch has the requests of the last BadSeconds, over which the alarm has been rising.
	BadStretch Sides   `json:"badStretch"`
	BadSeconds float64 `json:"badSeconds"`

	stakes
	StepSeconds float64 `json:"stepSeconds"`
	Alarm       alarm   `json:"alarm"`
	Alike       bet     `json:"alike,omitempty"`
	Rare        bet     `json:"rare,omitempty"`

	// Lately says how traffic is split, and Remembered is what stable did while it had enough of it.
	Lately     Sides `json:"lately"`
	Remembered Tally `json:"remembered"`
}

func (c *Comparison) restartStep() { c.Step, c.StepSeconds, c.Alike, c.Rare = Sides{}, 0, nil, nil }

// rearm lets an alarm that has rung, and whose cause was not the release, ring again.
func (c *Comparison) rearm() {
	if c.Harmful() {
		c.Alarm = alarm{Seconds: c.Alarm.Seconds}
	}
}

// Harmful reports that the canary is worse than tolerated. It is final.
func (c *Comparison) Harmful() bool { return c.Alarm.rung() }

// Doubtful reports that the latest poll was bad, and the next ones will tell whether it was a burst.
func (c *Comparison) Doubtful() bool { return c.Alarm.doubtful() }

// proven reports that this step has shown enough to promote.
func (c *Comparison) proven() bool { return max(c.Alike.wealth(), c.Rare.wealth()) >= 1/wrongProof }

// Satisfied reports whether a step may end: any step needs canary requests of its own, and the last one proof.
func (c *Comparison) Satisfied(lastStep bool) bool {
	return c.Step.Canary.Requests > 0 && !c.Doubtful() && (!lastStep || c.proven())
}

// Alone reports that stable gets too few requests, so that the canary is compared with its last measured rate.
func (c *Comparison) Alone() bool {
	all := c.Lately.Canary.Requests + c.Lately.Stable.Requests
	return all >= shareWindow/4 && float64(c.Lately.Stable.Requests) < thinShare*float64(all)
}

// add takes one poll. Requests that may have been made before the step began can raise the alarm, and prove nothing.
func (c *Comparison) add(t test, p poll, seconds float64, inStep bool) {
	c.Total = c.Total.plus(p.shown)
	if c.Harmful() {
		return
	}
	c.follow(p.forHarm)
	if c.Total.Canary.Requests == 0 {
		return
	}
	low, high := c.Remembered.bounds()
	if inStep {
		c.Step = c.Step.plus(p.forProof)
		c.prove(c.model(p.forProof, low), p.forProof.Canary, seconds)
	}
	c.Pool, c.PoolSeconds = c.Pool.plus(p.forHarm), c.PoolSeconds+seconds
	if c.Pool.Stable.Requests >= poolRequests || c.PoolSeconds >= poolSeconds || c.Alone() {
		c.raise(t, c.model(c.Pool, high))
	}
}

func (c *Comparison) model(poll Sides, stableRate float64) model {
	if c.Alone() {
		return binomial(poll.Canary, stableRate)
	}
	return hypergeometric(poll)
}

// raise empties the pool into the alarm.
func (c *Comparison) raise(t test, pool model) {
	if c.Alarm.Bet.wealth() < calm*t.budget {
		c.BadStretch, c.BadSeconds = Sides{}, 0
	}
	c.BadStretch, c.BadSeconds = c.BadStretch.plus(c.Pool), c.BadSeconds+c.PoolSeconds
	covered := extent{c.PoolSeconds, c.Pool.Canary.Requests, c.Pool.Canary.Rate() - c.Pool.Stable.Rate()}
	stake := c.take(t, c.Alarm.stakeOver(c.PoolSeconds))
	c.Alarm.add(func(harm float64) float64 { return pool(t.tolerated * harm) }, stake, covered)
	c.Pool, c.PoolSeconds = Sides{}, 0
}

func (c *Comparison) follow(poll Sides) {
	if c.Lately = c.Lately.plus(poll); c.Lately.Canary.Requests+c.Lately.Stable.Requests > shareWindow {
		keep := float64(shareWindow) / float64(2*(c.Lately.Canary.Requests+c.Lately.Stable.Requests))
		c.Lately = Sides{Canary: c.Lately.Canary.scaled(keep), Stable: c.Lately.Stable.scaled(keep)}
	}
	if c.Remembered = c.Remembered.plus(poll.Stable); c.Remembered.Requests > rememberedRequests {
		c.Remembered = c.Remembered.scaled(float64(rememberedRequests) / float64(2*c.Remembered.Requests))
	}
}

func (t Tally) scaled(by float64) Tally {
	return Tally{int64(math.Round(by * float64(t.Requests))), int64(math.Ceil(by * float64(t.Bad)))}
}

func (c *Comparison) prove(better model, canary Tally, seconds float64) {
	if c.proven() {
		return
	}
	stake := (1 - proofStake) * spread(c.StepSeconds, c.StepSeconds+seconds, proofHalfTime)
	if c.Alike == nil {
		stake += proofStake
	}
	c.StepSeconds += seconds
	c.Alike.play(stake, alikeWeights, better.against(unacceptable, alikeRatios))
	c.Rare.play(stake, rareWeights, binomial(canary, rare).against(1, rareRatios))
}

// Lacks estimates how many more canary requests the proof needs, if the canary is as good as stable.
func (c *Comparison) Lacks() int64 {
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
func (l *Limit) Exceeded() bool { return l.Alarm.rung() }

// Doubtful is as for a Comparison.
func (l *Limit) Doubtful() bool { return l.Alarm.doubtful() }

func (l *Limit) add(canary Tally, rate, seconds float64) {
	if l.Exceeded() || l.Total.Requests+canary.Requests == 0 {
		return
	}
	stake := l.Alarm.stakeOver(seconds)
	if l.Total.Requests == 0 {
		stake += firstStake + stepsStake
	}
	l.Alarm.add(binomial(canary, rate), stake, extent{seconds, canary.Requests, canary.Rate()})
	l.Total, l.Step = l.Total.plus(canary), l.Step.plus(canary)
}

// Package simulation plays seeded rollouts to the judge that Serin ships, to measure how often it is wrong.
package simulation

import (
	"cmp"
	"math/rand/v2"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// The fixed thresholds are the usual ones, read at every poll over the last minute.
	errorMargin, slowShare, thresholdWindow = 0.01, 0.05, time.Minute
	// startTime is how long the canary's first pod takes. Stable alone is read for that long.
	startTime = 3 * time.Second
	// shiftTime is from a decision until the gateway has applied the new weight.
	shiftTime = 300 * time.Millisecond
)

// Step is a share of traffic, held for a while.
type Step struct {
	Share float64
	Hold  time.Duration
}

// Case is a service and a release.
type Case struct {
	PerSecond float64
	BaseRate  float64
	// Steps, and how long each may wait for its checks, are Serin's defaults if they are not set. NoWarmup turns that off.
	Steps           []Step
	EvidenceTimeout time.Duration
	NoWarmup        bool
	// Trickle is Serin's default if it is not set. NoTrickle turns it off.
	Trickle   judge.Trickle
	NoTrickle bool
	// Steady requests all take about 105 ms, so that twice as long is still within the same bucket.
	Steady bool

	// From Onset on, the canary fails CanaryRate of its requests if that is set, and is Slowdown times slower.
	Onset      time.Duration
	CanaryRate float64
	Slowdown   float64
	// It also answers Refuses of them with a 4xx. It never counts the shares Hangs and Panics, and logs a trace for the latter.
	Refuses, Hangs, Panics float64

	// Bursts gives each side, in each second, that chance of failing 10 to 100 % of its requests.
	Bursts float64
	// Outages does the same for both sides at once, for 5 to 30 s.
	Outages float64
	// ColdFor is how long the canary is five times slower.
	ColdFor time.Duration

	// Clients keep to one side, and choose again after Keep on average. With none, each request chooses.
	Clients int
	Keep    time.Duration
	// Bypass is the share of requests that go straight to stable.
	Bypass float64
	// Halves is set if half of the traffic goes away at some moment in the first three minutes.
	Halves bool
	// Traces is the share of requests for which both sides log one. Each pod then also logs one a second by itself.
	Traces float64
	// NoisyStart has a new pod log five traces a second for its first 20 s. Stable's log of its own start is there in half of the runs.
	NoisyStart bool

	// Business is a metric that a compare check judges, if its Kind is set.
	Business Business
	// Bake follows a promotion. With Drifts, traffic, errors, latency and orders all wander meanwhile.
	Bake   time.Duration
	Drifts bool
}

// Result is how one rollout ended.
type Result struct {
	Outcome spec.Outcome
	// Caught is how long after the onset it failed.
	Caught time.Duration
	// Harm is how many requests the canary had failed by the time that it lost its traffic.
	Harm         int64
	FailedInBake bool
	// ThresholdFailed is set if a fixed threshold would have failed it by then.
	ThresholdFailed bool
}

type rollout struct {
	service
	witnesses witnesses
	window    []judge.Sample
	result    Result
	// share is the one in force.
	share float64
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// Run plays one rollout with Serin's defaults.
func (c Case) Run(seed uint64) Result {
	defaults := spec.Request{}.WithDefaults()
	if len(c.Steps) == 0 {
		for _, step := range defaults.Steps {
			c.Steps = append(c.Steps, Step{float64(step.Weight) / 100, time.Duration(*step.Hold)})
		}
	}
	warmup := time.Duration(*defaults.Warmup)
	if c.NoWarmup {
		warmup = 0
	}
	r := &rollout{service: newService(c, rand.New(rand.NewPCG(seed, 1))), witnesses: newWitnesses(warmup, seed%2 == 0)}
	if c.Business.Kind != "" {
		r.witnesses.compared = []judge.CompareRule{c.Business.CompareRule}
	}
	r.witnesses.nextStep()
	for r.now < 0 {
		r.witnesses.observe(&r.service, 0)
		r.advance(0, startTime/6)
	}
	r.result.Outcome = spec.Promoted
	for i, step := range c.Steps {
		if i > 0 {
			r.witnesses.nextStep()
		}
		if i == 0 && !c.NoTrickle {
			step.Hold -= r.runTrickle(step)
		}
		outcome := spec.Failed
		if !r.witnesses.harmful() {
			outcome = r.runStep(step, i == len(c.Steps)-1, cmp.Or(c.EvidenceTimeout, time.Duration(*defaults.EvidenceTimeout)))
		}
		if outcome != "" {
			r.result.Outcome, r.result.Caught = outcome, r.now-c.Onset
			r.advance(r.share, shiftTime)
			r.result.Harm = r.canary.sample.Errors.Bad
			break
		}
	}
	if r.result.Outcome == spec.Promoted && c.Bake > 0 {
		r.runBake()
	}
	return r.result
}

// runBake gives the promoted pods all traffic. The case's Onset counts from the promotion.
func (r *rollout) runBake() {
	r.startBake()
	r.witnesses.startBake()
	r.share = 1
	for end := r.now + r.Bake; r.now < end; r.advance(1, r.pause()) {
		r.witnesses.observe(&r.service, 1)
		if r.witnesses.harmful() {
			r.result.Outcome, r.result.Caught, r.result.FailedInBake = spec.Failed, r.now-r.Onset, true
			return
		}
	}
}

// pause is the time between two readings, within the budget for a rollout's reads of pods.
func (r *rollout) pause() time.Duration {
	return max(r.witnesses.metrics.Pause(), judge.ShortestPause(stablePods+canaryPods(r.share)))
}

// runTrickle returns how long it took. It ends early if the canary is found harmful.
func (r *rollout) runTrickle(step Step) time.Duration {
	rule, began, metrics := cmp.Or(r.Trickle, judge.DefaultTrickle), r.now, &r.witnesses.metrics
	r.witnesses.trickling = true
	for share := int32(0); r.now-began < step.Hold/2 && !r.witnesses.harmful(); {
		perSecond, more := metrics.StablePerSecond(1), false
		share, more = rule.Next(share, int32(10_000*step.Share), perSecond)
		if !more {
			break
		}
		r.witnesses.restartStep()
		r.share = float64(share) / 10_000
		r.advance(r.share, time.Duration(r.random.Float64()*float64(r.pause())))
		for ; r.now-began < step.Hold/2+metrics.TrickleOvertime(judge.TricklePatience); r.advance(r.share, r.pause()) {
			r.witnesses.observe(&r.service, 0)
			r.readThresholds()
			mayGrow := !r.witnesses.inDoubt() && metrics.TrickleMayGrow(judge.TrickleRequests(share, perSecond), judge.TricklePatience)
			if mayGrow || r.witnesses.harmful() {
				break
			}
		}
	}
	r.witnesses.trickling = false
	if !r.witnesses.harmful() {
		r.witnesses.restartStep()
	}
	return r.now - began
}

func (r *rollout) runStep(step Step, last bool, timeout time.Duration) spec.Outcome {
	pause := r.pause
	r.share = step.Share
	// The first poll falls anywhere in a second, as bursts do not wait for polls.
	r.advance(step.Share, time.Duration(r.random.Float64()*float64(pause())))
	for holdEnds := r.now + step.Hold; r.now < holdEnds+timeout; r.advance(step.Share, pause()) {
		r.witnesses.observe(&r.service, step.Share)
		r.readThresholds()
		switch {
		case r.witnesses.harmful():
			return spec.Failed
		case r.witnesses.metrics.Missing.FellForLong():
			return spec.Inconclusive
		case r.now < holdEnds:
		case r.witnesses.satisfied(last):
			return ""
		case r.witnesses.hopeless(last):
			return spec.Inconclusive
		}
	}
	return spec.Inconclusive
}

// readThresholds is what a query with a fixed limit does: errors a point above the base rate, or a p95 above 250 ms.
func (r *rollout) readThresholds() {
	now := r.canary.sample
	r.window = append(r.window, now)
	for now.At.Sub(r.window[0].At) > thresholdWindow {
		r.window = r.window[1:]
	}
	const limitsBucket = 5
	then := r.window[0]
	errors := judge.Tally{Requests: now.Errors.Requests - then.Errors.Requests, Bad: now.Errors.Bad - then.Errors.Bad}
	slow := judge.Tally{Requests: errors.Requests}
	if errors.Requests > 0 && len(then.Durations.Within) > 0 {
		slow.Bad = errors.Requests - (now.Durations.Within[limitsBucket] - then.Durations.Within[limitsBucket])
	}
	r.result.ThresholdFailed = r.result.ThresholdFailed || errors.Rate() > r.BaseRate+errorMargin || slow.Rate() > slowShare
}

package simulation

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
)

const (
	// Request durations are log-normal: half take less than 60 ms, and 95 % less than 93 ms.
	medianSeconds, logSpread    = 0.06, 0.265
	steadySeconds, steadySpread = 0.105, 0.02
	// usual4xx is the share of any service's requests that are its clients' mistakes.
	usual4xx   = 0.03
	stablePods = 4
)

var bounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5}

// A side is all of its pods, as one.
type side struct {
	sample judge.Sample
	// troubles has the extra error rate of each second, from bursts and outages. It is drawn as time goes.
	troubles []float64
	// These are the traces that it has logged since the last poll: of a kind that both sides have, of its start, and of panics.
	usual, starting, panics int64
	// wander is how far its gauge is from its mean, in standard deviations.
	wander float64
}

type service struct {
	Case
	random *rand.Rand
	// now is 0 when the canary becomes ready.
	now            time.Duration
	canary, stable side
	outage         struct{ until, rate float64 }
	onCanary       []bool
	halvesAt       time.Duration
	drift          drift
}

func newService(c Case, random *rand.Rand) service {
	s := service{Case: c, random: random, now: -startTime, onCanary: make([]bool, c.Clients), halvesAt: math.MaxInt64}
	if c.Halves {
		s.halvesAt = time.Duration(random.Float64() * float64(3*time.Minute))
	}
	if c.Bake > 0 {
		s.Onset = math.MaxInt64 // until the bake begins
		s.drift.onset = c.Onset
	}
	s.canary.sample = judge.Sample{Pod: "canary", Canary: true, ReadySince: epoch}
	s.stable.sample = judge.Sample{Pod: "stable", ReadySince: epoch.Add(-time.Hour)}
	s.serve(&s.stable, c.PerSecond*60, behaviour{errors: c.BaseRate, refuses: usual4xx, slowdown: 1}) // its last minute before the rollout
	s.stable.usual = 0
	return s
}

func canaryPods(share float64) int {
	return min(max(int(math.Round(stablePods*share/max(1-share, 0.01))), 1), stablePods)
}

type behaviour struct{ errors, refuses, slowdown float64 }

// advance serves requests second by second, since troubles last whole ones.
func (s *service) advance(share float64, by time.Duration) {
	for end := s.now + by; s.now < end; {
		second := int((s.now + startTime) / time.Second)
		s.drawTroubles(second)
		length := min(end, time.Duration(second+1)*time.Second-startTime) - s.now
		requests := s.PerSecond * length.Seconds() * s.drifted(trafficDrift)
		if s.now >= s.halvesAt {
			requests /= 2
		}
		toCanary := requests * s.realShare(share, length)
		s.serve(&s.stable, requests-toCanary, behaviour{max(s.BaseRate, s.stable.troubles[second]), usual4xx, 1})
		s.moveGauges(length)
		s.logByItself(&s.stable, stablePods, length)
		if s.now >= 0 {
			s.serveCanary(toCanary, s.canary.troubles[second])
			s.logByItself(&s.canary, canaryPods(share), length)
		}
		s.now += length
	}
}

func (s *service) serveCanary(requests, trouble float64) {
	acts := behaviour{max(s.BaseRate*s.drifted(errorsDrift), trouble), usual4xx * s.drifted(refusalsDrift), s.drifted(latencyDrift)}
	if s.now >= s.Onset {
		acts = behaviour{max(acts.errors, s.CanaryRate), max(acts.refuses, s.Refuses), acts.slowdown * max(1, s.Slowdown)}
		s.canary.panics += s.poisson(requests * s.Panics)
		requests *= 1 - s.Hangs - s.Panics
	}
	if s.now < s.ColdFor {
		acts.slowdown = 5
	}
	s.serve(&s.canary, requests, acts)
}

func (s *service) logByItself(of *side, pods int, length time.Duration) {
	const noisyFor, noisyRate = 20 * time.Second, 5
	if s.Traces > 0 {
		of.usual += s.poisson(float64(pods) * length.Seconds())
	}
	if s.NoisyStart && of.sample.Canary && s.now < noisyFor {
		of.starting += s.poisson(noisyRate * length.Seconds())
	}
}

// realShare is the part of the requests that the canary gets, where it is meant to get the given share.
func (s *service) realShare(share float64, length time.Duration) float64 {
	if s.Clients == 0 {
		return share * (1 - s.Bypass)
	}
	var onCanary float64
	for i := range s.onCanary {
		if s.random.Float64() < float64(length)/float64(s.Keep) {
			s.onCanary[i] = s.random.Float64() < share
		}
		if s.onCanary[i] {
			onCanary++
		}
	}
	return onCanary / float64(s.Clients)
}

func (s *service) drawTroubles(second int) {
	if second < len(s.canary.troubles) {
		return
	}
	severity := func() float64 { return 0.1 + 0.9*s.random.Float64() }
	if float64(second) >= s.outage.until {
		s.outage.rate = 0
		if s.random.Float64() < s.Outages {
			s.outage.until, s.outage.rate = float64(second)+5+25*s.random.Float64(), severity()
		}
	}
	for _, one := range []*side{&s.canary, &s.stable} {
		trouble := s.outage.rate
		if s.random.Float64() < s.Bursts {
			trouble = max(trouble, severity())
		}
		one.troubles = append(one.troubles, trouble)
	}
}

func (s *service) serve(at *side, expected float64, acts behaviour) {
	requests := s.poisson(expected)
	failed := s.binomial(requests, acts.errors)
	at.sample.Errors.Requests += requests
	at.sample.Errors.Bad += failed
	at.sample.ClientErrors += s.binomial(requests-failed, acts.refuses)
	if s.Traces > 0 { // and one for each error, as most frameworks do
		at.usual += s.binomial(requests, s.Traces) + failed
	}
	s.doBusiness(at, requests)
	at.sample.Durations = s.timed(at.sample.Durations, requests, acts.slowdown)
}

func (s *service) timed(before judge.Histogram, requests int64, slowdown float64) judge.Histogram {
	median, spread := medianSeconds*slowdown, logSpread
	if s.Steady {
		median, spread = steadySeconds*slowdown, steadySpread
	}
	mean, count := median*math.Exp(spread*spread/2), float64(requests)
	sum := max(mean*(count+spread*math.Sqrt(count)*s.random.NormFloat64()), 0)
	after := judge.Histogram{Bounds: bounds, Within: make([]int64, len(bounds)), Count: before.Count + requests, Sum: before.Sum + sum}
	copy(after.Within, before.Within)
	slower, chance := requests, 1.0
	for i, bound := range bounds {
		if slower > 0 {
			beyond := math.Erfc(math.Log(bound/median)/(spread*math.Sqrt2)) / 2
			slower, chance = s.binomial(slower, beyond/chance), beyond
		}
		after.Within[i] += requests - slower
	}
	return after
}

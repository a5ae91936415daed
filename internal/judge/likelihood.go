// Package judge decides, from request counts alone, whether a canary is worse than stable.
// Its tests stay valid however often they are read. docs/statistics.md has the method.
//
// Each test is written as a bet against the null hypothesis. It lays stakes that add up to at most 1, and each poll multiplies
// them by its likelihood ratio. The test decides when the sum, its wealth, reaches 1/α. Evidence is the log of a ratio, in nats.
package judge

import "math"

// Tally counts requests, and those of them that failed or were slow.
type Tally struct {
	Requests int64 `json:"requests"`
	Bad      int64 `json:"bad"`
}

func (t Tally) plus(other Tally) Tally { return Tally{t.Requests + other.Requests, t.Bad + other.Bad} }

// Rate is 0 without requests.
func (t Tally) Rate() float64 { return float64(t.Bad) / float64(max(t.Requests, 1)) }

// bounds is Wilson's interval for the rate, three standard errors wide on each side.
func (t Tally) bounds() (low, high float64) {
	const z = 3
	n, bad := float64(t.Requests), float64(t.Bad)
	spread := z * math.Sqrt(bad*(1-t.Rate())+z*z/4.0)
	return max(0, (bad+z*z/2.0-spread)/(n+z*z)), min(1, (bad+z*z/2.0+spread)/(n+z*z))
}

// Sides is both sides over the same seconds.
type Sides struct {
	Canary Tally `json:"canary"`
	Stable Tally `json:"stable"`
}

func (s Sides) plus(other Sides) Sides {
	return Sides{s.Canary.plus(other.Canary), s.Stable.plus(other.Stable)}
}

func (s *Sides) add(canary bool, tally Tally) {
	if canary {
		s.Canary = s.Canary.plus(tally)
	} else {
		s.Stable = s.Stable.plus(tally)
	}
}

// A model gives the log-likelihood of one poll at an odds ratio, up to a constant.
type model func(oddsRatio float64) float64

// against returns the log-likelihood ratio of each alternative to the null.
func (m model) against(null float64, alternatives []float64) []float64 {
	base, ratios := m(null), make([]float64, len(alternatives))
	for i, alternative := range alternatives {
		ratios[i] = m(alternative) - base
	}
	return ratios
}

// binomial models the canary alone, with its odds a multiple of those of a known rate.
func binomial(canary Tally, rate float64) model {
	const edge = 1e-9
	rate = min(max(rate, edge), 1-edge)
	return func(oddsRatio float64) float64 {
		odds := oddsRatio * rate / (1 - rate)
		return float64(canary.Bad)*math.Log(odds) - float64(canary.Requests)*math.Log1p(odds)
	}
}

// sharedOut models how events split between the sides, when the canary's odds are a multiple of those of its share.
func sharedOut(canary, stable int64, share float64) model {
	return binomial(Tally{Requests: canary + stable, Bad: canary}, share)
}

// hypergeometric models how the poll's bad requests split between the sides, by Fisher's noncentral law.
// Their total is taken as given, so whatever hits both sides alike cancels out.
func hypergeometric(poll Sides) model {
	const rescaleAt, negligible = 1e200, 1e-17
	canary, stable, bad := poll.Canary.Requests, poll.Stable.Requests, poll.Canary.Bad+poll.Stable.Bad
	fewest, most := max(0, bad-stable), min(bad, canary)
	return func(oddsRatio float64) float64 {
		// Each term is the weight of k bad requests on the canary, relative to that of the fewest possible.
		term, sum, logScale := 1.0, 1.0, 0.0
		for k := fewest; k < most && term > sum*negligible; k++ {
			term *= oddsRatio * float64(canary-k) * float64(bad-k) / (float64(k+1) * float64(stable-bad+k+1))
			sum += term
			if sum > rescaleAt {
				term, sum, logScale = term/sum, 1, logScale+math.Log(sum)
			}
		}
		return float64(poll.Canary.Bad-fewest)*math.Log(oddsRatio) - logScale - math.Log(sum)
	}
}

// bet is a sum of likelihood-ratio products, one for each alternative and each moment at which something was staked.
// With stakes of 1 in all, Ville's inequality gives it a chance of at most α ever to reach 1/α under the null.
type bet []float64

// play adds a stake, split among the alternatives by their weights, and then multiplies each by one poll's likelihood ratio.
func (b *bet) play(stake float64, weights, logRatios []float64) {
	const maxPerPoll = 100 // far past any threshold, and finite, as JSON needs
	if *b == nil {
		*b = make(bet, len(weights))
	}
	for i, weight := range weights {
		(*b)[i] = ((*b)[i] + stake*weight) * math.Exp(min(logRatios[i], maxPerPoll))
	}
}

// limit keeps a bet finite while it is over its threshold and the test goes on.
func (b bet) limit(most float64) {
	for i := range b {
		b[i] = min(b[i], most)
	}
}

func (b bet) wealth() (sum float64) {
	for _, part := range b {
		sum += part
	}
	return sum
}

// spread is the part of a stake that falls between two moments. Half of it falls before halfTime, and the rest over all later time.
func spread(from, to, halfTime float64) float64 { return to/(to+halfTime) - from/(from+halfTime) }

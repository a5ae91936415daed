package simulation

import (
	"cmp"
	"math"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
)

// Business is one of the service's own metrics.
type Business struct {
	judge.CompareRule
	// OrderRate is the share of requests that add to a counter or a histogram. With Lumps each adds a log-normal amount, and else 1.
	OrderRate float64
	Lumps     bool
	// Factor is the canary's value as a multiple of stable's, from the onset on. By default it is 1.
	Factor float64
}

// A gauge has this mean and standard deviation, and forgets its value in about this time.
const gaugeMean, gaugeDeviation, gaugeMemory = 20.0, 5.0, 10 * time.Second

func (s *service) businessFactor(of *side) float64 {
	if of.sample.Canary && s.now >= s.Onset {
		return cmp.Or(s.Business.Factor, 1) * s.drifted(ordersDrift)
	}
	return 1
}

func (s *service) doBusiness(at *side, requests int64) {
	business, measure := s.Business, judge.Measure{Present: true}
	if business.Kind == "" || business.Kind == judge.GaugeKind {
		return
	}
	if len(at.sample.Compared) > 0 {
		measure = at.sample.Compared[0]
	}
	rate, size := business.OrderRate*s.businessFactor(at), 1.0
	if business.Kind == judge.HistogramKind {
		rate, size = business.OrderRate, s.businessFactor(at)
	}
	for range s.binomial(requests, rate) {
		lump := size
		if business.Lumps {
			lump *= 30 * math.Exp(s.random.NormFloat64())
		}
		measure.Sum, measure.Count = measure.Sum+lump, measure.Count+1
	}
	at.sample.Compared = []judge.Measure{measure}
}

func (s *service) moveGauges(length time.Duration) {
	if s.Business.Kind != judge.GaugeKind {
		return
	}
	kept := math.Exp(-float64(length) / float64(gaugeMemory))
	for _, one := range []*side{&s.canary, &s.stable} {
		one.wander = kept*one.wander + math.Sqrt(1-kept*kept)*s.random.NormFloat64()
		value := (gaugeMean + gaugeDeviation*one.wander) * s.businessFactor(one)
		one.sample.Compared = []judge.Measure{{Sum: value, Present: true, IsLevel: true}}
	}
}

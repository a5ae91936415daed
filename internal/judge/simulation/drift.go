package simulation

import (
	"math"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
)

// A drifting is one thing that wanders during a bake.
type drifting int

const (
	trafficDrift drifting = iota
	errorsDrift
	refusalsDrift
	latencyDrift
	ordersDrift
)

// widestDrift is by how many times each may rise or fall.
var widestDrift = [...]float64{trafficDrift: 2, errorsDrift: 2, refusalsDrift: 2, latencyDrift: 1.4, ordersDrift: 1.2}

// drift has a sine wave for each, of a period from 10 to 60 minutes, which begins with the bake.
type drift struct {
	// onset is the case's own, which counts from the bake's start.
	onset, began time.Duration
	// speeds are in radians a second, and 0 until the bake. A negative one falls first.
	speeds [len(widestDrift)]float64
}

// startBake replaces the canary by the promoted pods.
func (s *service) startBake() {
	s.drift.began, s.Onset = s.now, s.now+s.drift.onset
	s.canary.sample = judge.Sample{Pod: "promoted", Canary: true, ReadySince: epoch.Add(s.now)}
	for i := range s.drift.speeds {
		if s.Drifts {
			s.drift.speeds[i] = math.Copysign(2*math.Pi/(600+3000*s.random.Float64()), s.random.NormFloat64())
		}
	}
}

func (s *service) drifted(what drifting) float64 {
	if s.drift.speeds[what] == 0 {
		return 1
	}
	return math.Pow(widestDrift[what], math.Sin(s.drift.speeds[what]*(s.now-s.drift.began).Seconds()))
}

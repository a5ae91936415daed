package judge

import (
	"cmp"
	"math"
)

const (
	// The present rate is that of presentSeconds. The usual one follows it over usualSeconds, so that only a sudden fall counts.
	presentSeconds, usualSeconds = 4.0, 120.0
	// A fall counts below these parts of the usual rate: the first by itself, the second if the requests in flight have not fallen too.
	deepFall, slightFall = 0.5, 0.85
	// A deep fall that ends after this many seconds shows that the traffic comes in waves.
	waveSeconds = 10.0
)

// A Slump is a sudden fall in finished requests when no stable is left. Where clients soon give up, a hang leaves too few requests in
// flight for a PileUp, and looks much like less traffic. So a slump fails nothing: it keeps Serin from saying that all is well.
type Slump struct {
	// Usual and PerSecond are what all pods finish in a second, before the fall and lately.
	Usual     float64 `json:"usual,omitempty"`
	PerSecond float64 `json:"perSecond,omitempty"`
	// InFlight is the unfinished requests of all pods, and Busy how many of those the durations of the finished ones explain.
	InFlight float64 `json:"inFlight,omitempty"`
	Busy     float64 `json:"busy,omitempty"`
	// DeepSeconds and StuckSeconds are how long each kind of fall has lasted.
	DeepSeconds  float64 `json:"deepSeconds,omitempty"`
	StuckSeconds float64 `json:"stuckSeconds,omitempty"`
	InWaves      bool    `json:"inWaves,omitempty"`
}

// slumpFrom begins at the last rate at which no request is known to have been lost.
func slumpFrom(m *Missing) Slump {
	usual := cmp.Or(m.Slump.Usual, m.LastSound.total().Mean, m.Latest.total().Mean)
	return Slump{Usual: usual, PerSecond: usual}
}

func (s *Slump) add(usual usualInFlight, increases []increase, reading Reading, seconds float64) {
	canary := inFlightOf(increases).Canary
	if canary.Requests == 0 {
		return
	}
	pods, perSecond := reading.Split.pods(true), windowOf(increases, reading, seconds).total().Mean
	var busy float64
	for _, gain := range increases {
		if gain.Canary && gain.seconds > 0 {
			busy += gain.Durations.Sum / gain.seconds * pods / float64(canary.Requests)
		}
	}
	weight := min(seconds/presentSeconds, 1)
	s.PerSecond += weight * (perSecond - s.PerSecond)
	s.InFlight += weight * (pods*canary.Rate() - s.InFlight)
	s.Busy += weight * (busy - s.Busy)

	isDeep, each := s.isDeep(), usual.secondsEach()
	// What is in flight follows the traffic only if it is the counted requests, and not connections that stay open.
	followsTraffic := each*s.PerSecond <= pastLeeway*s.Busy
	isStuck := followsTraffic && s.PerSecond < slightFall*s.Usual && s.InFlight >= slightFall*each*s.Usual &&
		s.InFlight >= pileUpTimes*max(s.Busy, each*s.PerSecond)+stuckMore*pods
	s.InWaves = s.InWaves || !isDeep && s.DeepSeconds >= waveSeconds
	s.DeepSeconds, s.StuckSeconds = lasted(isDeep, s.DeepSeconds, seconds), lasted(isStuck, s.StuckSeconds, seconds)
	if !isDeep && !isStuck {
		s.Usual += min(seconds/usualSeconds, 1) * (s.PerSecond - s.Usual)
	}
}

// isDeep allows for chance only at the start of a fall, so that one near the limit does not come and go.
func (s *Slump) isDeep() bool {
	limit := deepFall * s.Usual
	if s.DeepSeconds == 0 {
		limit -= changed * math.Sqrt(limit/presentSeconds)
	}
	return s.PerSecond < limit
}

// lasted is how long a condition has held without a break, after a poll of so many seconds.
func lasted(holds bool, soFar, seconds float64) float64 {
	if !holds {
		return 0
	}
	return soFar + seconds
}

// Deep reports that the pods finish under half of what they did, and that their traffic is not known to come in waves.
func (s *Slump) Deep() bool { return s.DeepSeconds > 0 && !s.InWaves }

// Stuck reports that the pods finish fewer requests than they did, and have as many in flight.
func (s *Slump) Stuck() bool { return s.StuckSeconds > 0 }

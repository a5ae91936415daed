package judge

import "time"

// Stretch is the requests that both sides finished over some seconds, with what was meant for each.
type Stretch struct {
	Canary Flow `json:"canary"`
	Stable Flow `json:"stable"`
	// All is an estimate of the requests of all pods, of which only some may have been read.
	All     rate      `json:"all"`
	Seconds float64   `json:"seconds"`
	End     time.Time `json:"end,omitzero"`
	// Whole is set if no request was lost in it.
	Whole bool `json:"whole,omitempty"`
}

// Flow is one side of a Stretch, in the pods that were read.
type Flow struct {
	Requests float64 `json:"requests"`
	// Due is the share of all requests that is meant for those pods, times the seconds.
	Due float64 `json:"due"`
}

// A rate is a number of requests, or of requests a second. Its variance is that of independent requests.
type rate struct {
	Mean     float64 `json:"mean"`
	Variance float64 `json:"variance"`
}

func rateOf(requests, seconds float64) rate {
	if seconds == 0 {
		return rate{}
	}
	return rate{requests / seconds, requests / (seconds * seconds)}
}

func (r rate) times(factor float64) rate { return rate{factor * r.Mean, factor * factor * r.Variance} }

func (r rate) plus(other rate) rate { return rate{r.Mean + other.Mean, r.Variance + other.Variance} }

func stretchOf(rises []rise, reading Reading, seconds float64) Stretch {
	flowOf := func(canary bool) (flow Flow, all rate) {
		var podSeconds float64
		for _, r := range rises {
			if r.Canary == canary {
				flow.Requests, podSeconds = flow.Requests+float64(r.Errors.Requests), podSeconds+r.seconds
			}
		}
		flow.Due = podSeconds * reading.Split.OfPod(canary)
		return flow, rateOf(flow.Requests, podSeconds).times(seconds * float64(reading.Split.pods(canary)))
	}
	canary, allOfCanary := flowOf(true)
	stable, allOfStable := flowOf(false)
	return Stretch{Canary: canary, Stable: stable, All: allOfCanary.plus(allOfStable), Seconds: seconds, End: reading.At}
}

func (f Flow) plus(other Flow) Flow { return Flow{f.Requests + other.Requests, f.Due + other.Due} }

func (s Stretch) plus(later Stretch) Stretch {
	s.Canary, s.Stable, s.All = s.Canary.plus(later.Canary), s.Stable.plus(later.Stable), s.All.plus(later.All)
	s.Seconds, s.End = s.Seconds+later.Seconds, later.End
	return s
}

// atMost shrinks a long stretch, so that what is added to it outweighs its past.
func (s Stretch) atMost(seconds float64) Stretch {
	by := min(seconds/s.Seconds, 1)
	s.Canary, s.Stable = Flow{by * s.Canary.Requests, by * s.Canary.Due}, Flow{by * s.Stable.Requests, by * s.Stable.Due}
	s.All, s.Seconds = rate{by * s.All.Mean, by * s.All.Variance}, by*s.Seconds
	return s
}

// total is what all pods of both sides finish.
func (s Stretch) total() rate {
	if s.Seconds == 0 {
		return rate{}
	}
	return s.All.times(1 / s.Seconds)
}

// byStable is how many requests come in all, if stable gets exactly its share.
func (s Stretch) byStable() rate {
	if s.Whole {
		return s.total()
	}
	return rateOf(s.Stable.Requests, s.Stable.Due)
}

// Expected is how many requests the canary would have finished, by what stable did.
func (s Stretch) Expected() int64 {
	return int64(rateOf(s.Stable.Requests, s.Stable.Due).Mean * s.Canary.Due)
}

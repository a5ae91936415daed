package judge

import "time"

// Window is the requests that both sides finished over some seconds, with what was meant for each.
type Window struct {
	Canary WindowSide `json:"canary"`
	Stable WindowSide `json:"stable"`
	// All is an estimate of the requests of all pods, of which only some may have been read.
	All     rate      `json:"all"`
	Seconds float64   `json:"seconds"`
	End     time.Time `json:"end,omitzero"`
	// NoneLost is set if it is known that no request was lost in it.
	NoneLost bool `json:"whole,omitempty"`
}

// WindowSide is one side of a Window, in the pods that were read.
type WindowSide struct {
	Requests float64 `json:"requests"`
	// ShareSeconds is the traffic share of those pods, times the seconds.
	ShareSeconds float64 `json:"due"`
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

func windowOf(increases []increase, reading Reading, seconds float64) Window {
	flowOf := func(canary bool) (flow WindowSide, all rate) {
		var podSeconds float64
		for _, r := range increases {
			if r.Canary == canary {
				flow.Requests, podSeconds = flow.Requests+float64(r.Errors.Requests), podSeconds+r.seconds
			}
		}
		flow.ShareSeconds = podSeconds * reading.Split.OfPod(canary)
		return flow, rateOf(flow.Requests, podSeconds).times(seconds * reading.Split.pods(canary))
	}
	canary, allOfCanary := flowOf(true)
	stable, allOfStable := flowOf(false)
	return Window{Canary: canary, Stable: stable, All: allOfCanary.plus(allOfStable), Seconds: seconds, End: reading.At}
}

func (f WindowSide) plus(other WindowSide) WindowSide {
	return WindowSide{f.Requests + other.Requests, f.ShareSeconds + other.ShareSeconds}
}

func (s Window) requests() float64 { return s.Canary.Requests + s.Stable.Requests }

func (s Window) stableIsIdle() bool { return s.Stable.ShareSeconds < idleShare*s.Canary.ShareSeconds }

func (s Window) plus(later Window) Window {
	s.Canary, s.Stable, s.All = s.Canary.plus(later.Canary), s.Stable.plus(later.Stable), s.All.plus(later.All)
	s.Seconds, s.End = s.Seconds+later.Seconds, later.End
	return s
}

// atMost shrinks a long window, so that what is added to it outweighs its past.
func (s Window) atMost(seconds float64) Window {
	by := min(seconds/s.Seconds, 1)
	scaled := func(side WindowSide) WindowSide { return WindowSide{by * side.Requests, by * side.ShareSeconds} }
	s.Canary, s.Stable, s.All, s.Seconds = scaled(s.Canary), scaled(s.Stable), rate{by * s.All.Mean, by * s.All.Variance}, by*s.Seconds
	return s
}

// total is what all pods of both sides finish.
func (s Window) total() rate {
	if s.Seconds == 0 {
		return rate{}
	}
	return s.All.times(1 / s.Seconds)
}

// byStable is how many requests come in all, if stable gets exactly its share.
func (s Window) byStable() rate {
	if s.NoneLost {
		return s.total()
	}
	return rateOf(s.Stable.Requests, s.Stable.ShareSeconds)
}

// Expected is how many requests the canary would have finished, by what stable did.
func (s Window) Expected() int64 {
	return int64(rateOf(s.Stable.Requests, s.Stable.ShareSeconds).Mean * s.Canary.ShareSeconds)
}

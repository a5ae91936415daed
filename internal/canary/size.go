package canary

import (
	"cmp"
	"math"

	"github.com/serin-rollouts/serin/spec"
)

// Sizing is the rule for the canary's size. Zero means not set.
type Sizing struct {
	Traffic spec.TrafficMode `json:"traffic"`
	Fixed   int32            `json:"fixed,omitempty"`
	Min     int32            `json:"min,omitempty"`
	Max     int32            `json:"max,omitempty"`
	// StableMax is the maxReplicas of stable's HPA.
	StableMax int32 `json:"stableMax,omitempty"`
	// Others is how many pods of other workloads were behind the Service at the plan.
	Others int32 `json:"others,omitempty"`
	// Autoscaled canaries have an HPA, which may grow them beyond what a step needs.
	Autoscaled bool `json:"autoscaled,omitempty"`
}

// Size is the range in which the canary's replica count must stay.
type Size struct {
	Min int32 `json:"min"`
	Max int32 `json:"max"`
}

// At gives the canary's size for a weight, when stable has that many pods.
func (s Sizing) At(weight spec.Percent, stable int32) Size {
	if s.Fixed > 0 {
		return Size{s.Fixed, s.Fixed}
	}
	floor := max(s.Min, 1)
	if s.Traffic == spec.TrafficPods {
		// Rounded down, so that the canary gets no more than the weight grants.
		floor = max(floor, stable*int32(weight)/(100-int32(weight)))
	}
	if s.Traffic.Routed() { // rounded up, so that no canary pod works harder than one of stable's did
		floor = max(floor, (stable*int32(weight)+99)/100)
	}
	if s.Max > 0 {
		floor = min(floor, s.Max)
	}
	switch {
	case !s.Autoscaled:
		return Size{floor, floor}
	case s.Traffic == spec.TrafficPods: // more pods would mean more traffic
		return Size{floor, max(floor, s.Max)}
	default:
		return Size{floor, max(floor, cmp.Or(s.Max, s.StableMax, stable))}
	}
}

// FullLoad gives the size at which the canary can stand in for all of stable.
func (s Sizing) FullLoad(stable int32) Size {
	floor := max(stable, s.Min, s.Fixed)
	if !s.Autoscaled {
		return Size{floor, floor}
	}
	return Size{floor, max(floor, cmp.Or(s.Max, s.StableMax))}
}

// Share is the percentage of requests that the canary gets by its number of pods, to one decimal.
func (s Sizing) Share(canary, stable int32) float64 {
	if s.Traffic != spec.TrafficPods || canary == 0 {
		return 0
	}
	return math.Round(1000*float64(canary)/float64(canary+stable+s.Others)) / 10
}

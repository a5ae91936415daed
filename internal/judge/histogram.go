package judge

import "slices"

// Histogram counts requests by duration.
type Histogram struct {
	// Bounds are in seconds and rising. Within[i] requests took at most Bounds[i].
	Bounds []float64 `json:"bounds,omitempty"`
	Within []int64   `json:"within,omitempty"`
	Count  int64     `json:"count,omitempty"`
	// Sum is the seconds that they took in all. It is 0 if the source does not have it.
	Sum float64 `json:"sum,omitempty"`
}

// slowerThan is empty if the histogram has no such bound.
func (h Histogram) slowerThan(bound float64) Tally {
	i, found := slices.BinarySearch(h.Bounds, bound)
	if !found {
		return Tally{}
	}
	return Tally{h.Count, min(max(h.Count-h.Within[i], 0), h.Count)}
}

// boundAbove returns the first bound with at least that share of requests within it, or else the last.
func (h Histogram) boundAbove(quantile float64) float64 {
	for i, within := range h.Within {
		if float64(within) >= quantile*float64(h.Count) {
			return h.Bounds[i]
		}
	}
	return h.Bounds[len(h.Bounds)-1]
}

// boundFrom returns the first bound at or above a duration, or else the last.
func (h Histogram) boundFrom(seconds float64) float64 {
	i, _ := slices.BinarySearch(h.Bounds, seconds)
	return h.Bounds[min(i, len(h.Bounds)-1)]
}

// timing is empty if the source has no sum.
func (h Histogram) timing() Timing {
	if h.Sum == 0 {
		return Timing{}
	}
	return Timing{float64(h.Count), h.Sum}
}

// withoutQuick subtracts requests that took next to no time, such as probes.
func (h Histogram) withoutQuick(quick int64) Histogram {
	h.Count, h.Within = max(0, h.Count-quick), slices.Clone(h.Within)
	for i, within := range h.Within {
		h.Within[i] = max(0, within-quick)
	}
	if h.Count == 0 {
		h.Sum = 0
	}
	return h
}

// plus adds a multiple of another histogram. One with other bounds is left out.
func (h Histogram) plus(times int64, other Histogram) Histogram {
	if h.Count == 0 && (len(other.Bounds) > 0 || other.Count > 0) {
		h = Histogram{Bounds: other.Bounds, Within: make([]int64, len(other.Bounds))}
	}
	if !slices.Equal(h.Bounds, other.Bounds) {
		return h
	}
	sum := Histogram{Bounds: h.Bounds, Within: slices.Clone(h.Within), Count: h.Count + times*other.Count}
	sum.Sum = max(h.Sum+float64(times)*other.Sum, 0)
	for i, within := range other.Within {
		sum.Within[i] += times * within
	}
	return sum
}

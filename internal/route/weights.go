package route

import (
	"math"
	"math/big"
	"slices"

	"github.com/serin-rollouts/serin/spec"
)

const (
	// A rule's weights are multiplied by this, so that a percentage of any of them is whole.
	scale = 100
	// fineScale does the same for hundredths of a percent.
	fineScale = scale * scale
	// largestWeight is Gateway API's limit. Istio and Traefik take more.
	largestWeight = 1_000_000
	// largestAWSWeight is that of AWS's load balancers. A larger one stops their controller from reconciling the whole balancer.
	largestAWSWeight = 999
)

func weightOf(backend fields) int {
	if weight := read[*int](backend, "weight"); weight != nil {
		return *weight
	}
	return 1
}

// fit makes the weights as large as the router allows, in the same ratio. Weights that Serin has already scaled stay as they are.
func (e editor) fit(backends []fields, scaled bool) (fitted []fields) {
	divisor, largest := new(big.Int), 0
	for _, backend := range backends {
		divisor.GCD(nil, nil, divisor, big.NewInt(int64(weightOf(backend))))
		largest = max(largest, weightOf(backend))
	}
	if largest == 0 || scaled && largest >= scale {
		return backends
	}
	common := int(divisor.Int64())
	times := max(min(scale, e.MaxWeight/(largest/common)), 1)
	for _, backend := range backends {
		fitted = append(fitted, with(backend, "weight", weightOf(backend)/common*times))
	}
	return fitted
}

func fitsScale(backends []fields, times int) bool {
	return !slices.ContainsFunc(backends, func(backend fields) bool { return weightOf(backend) > largestWeight/times })
}

// divideBy gives a share below 1 % where the weights allow it, and else 1 %.
func (e editor) divideBy(backends []fields, split Split) (divided []fields) {
	if split.Hundredths == 0 || e.MaxWeight > 0 || !fitsScale(backends, fineScale) {
		return e.divide(backends, int(math.Ceil(split.Percent())), split)
	}
	for _, backend := range backends {
		weight, part := weightOf(backend)*fineScale, weightOf(backend)*int(split.Hundredths)
		if e.isStable(backend) {
			divided = append(divided, with(backend, "weight", weight-part), with(e.canaryOf(backend, split), "weight", part))
		} else {
			divided = append(divided, with(backend, "weight", weight))
		}
	}
	return divided
}

// divide puts after each of stable's backends a copy for the canary, with that percentage of its weight.
func (e editor) divide(backends []fields, percent int, split Split) (divided []fields) {
	times := scale
	if e.MaxWeight > 0 || !fitsScale(backends, scale) {
		times = 1 // such weights are fine enough as they are
	}
	for _, backend := range backends {
		weight := weightOf(backend) * times
		if !e.isStable(backend) {
			divided = append(divided, with(backend, "weight", weight))
			continue
		}
		part := weight * percent / 100
		if e.MaxWeight > 0 && percent > 0 && weight > 0 {
			part = max((weight*percent+50)/100, 1)
		}
		divided = append(divided, with(backend, "weight", weight-part), with(e.canaryOf(backend, split), "weight", part))
	}
	return divided
}

// merge undoes divide.
func (e editor) merge(backends []fields) (merged []fields) {
	times := scale
	for _, backend := range backends {
		if !e.isCanary(backend) {
			merged = append(merged, backend)
			continue
		}
		for i, stable := range slices.Backward(merged) {
			if e.Canaries[e.service(stable)] == e.service(backend) {
				merged[i] = with(stable, "weight", weightOf(stable)+weightOf(backend))
				if part := weightOf(backend); part > 0 && part*scale < weightOf(merged[i]) { // only fineScale gives less than 1 %
					times = fineScale
				}
				break
			}
		}
	}
	if e.MaxWeight > 0 || slices.ContainsFunc(merged, func(backend fields) bool { return weightOf(backend)%times != 0 }) {
		return merged
	}
	for i, backend := range merged {
		merged[i] = with(backend, "weight", weightOf(backend)/times)
	}
	return merged
}

// realShare is the percentage of stable's requests that the canary gets, in the rule where that is furthest from the weight.
func (e editor) realShare(all rules, weight spec.Percent) float64 {
	furthest := float64(weight)
	for _, rule := range e.apply(all, Split{Weight: weight}) {
		var canary, both float64
		for _, backend := range e.backendsOf(rule) {
			if e.isCanary(backend) {
				canary += float64(weightOf(backend))
			}
			if e.isCanary(backend) || e.isStable(backend) {
				both += float64(weightOf(backend))
			}
		}
		share := math.Round(1000*canary/both) / 10
		if both > 0 && !e.Mirror && math.Abs(share-float64(weight)) > math.Abs(furthest-float64(weight)) {
			furthest = share
		}
	}
	return furthest
}

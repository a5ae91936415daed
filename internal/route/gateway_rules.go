package route

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"slices"

	"github.com/serin-rollouts/serin/spec"
)

const (
	// A rule's weights are multiplied by this, so that a percentage of any of them is whole.
	scale = 100
	// largestWeight is the API's limit.
	largestWeight = 1_000_000
)

// fields is a JSON object of which Serin reads a few fields, and keeps all, also those of a newer Gateway API.
type fields map[string]json.RawMessage

// read gives the zero value for a field that is absent. The API server has checked the types.
func read[T any](object fields, name string) (value T) {
	_ = json.Unmarshal(object[name], &value)
	return value
}

func with[T any](object fields, name string, value T) fields {
	changed := fields{}
	maps.Copy(changed, object)
	changed[name], _ = json.Marshal(value) // these are all plain values, or JSON already
	return changed
}

// Rules are a route's spec.rules.
type Rules []fields

// Equal ignores the order of fields.
func (r Rules) Equal(other Rules) bool { return SameJSON(r.encoded(), other.encoded()) }

func (r Rules) encoded() json.RawMessage {
	data, _ := json.Marshal(r) // each field is JSON already
	return data
}

// service is the backend's name if it is a Service in stable's namespace.
func (b Backends) service(backend fields) string {
	// Linkerd spells the core group out.
	if cmp.Or(read[string](backend, "group"), "core") != "core" || cmp.Or(read[string](backend, "kind"), "Service") != "Service" ||
		cmp.Or(read[string](backend, "namespace"), b.RouteNamespace) != b.Namespace {
		return ""
	}
	return read[string](backend, "name")
}

func (b Backends) isStable(backend fields) bool { return b.Canaries[b.service(backend)] != "" }

func (b Backends) isCanary(backend fields) bool {
	return slices.Contains(slices.Collect(maps.Values(b.Canaries)), b.service(backend))
}

func backendsOf(rule fields) []fields { return read[[]fields](rule, "backendRefs") }

func weightOf(backend fields) int {
	if weight := read[*int](backend, "weight"); weight != nil {
		return *weight
	}
	return 1
}

// Stable lists those of stable's Services that the rules send requests to.
func (b Backends) Stable(rules Rules) (services []string) {
	for _, rule := range rules {
		for _, backend := range backendsOf(rule) {
			if b.isStable(backend) && weightOf(backend) > 0 {
				services = append(services, b.service(backend))
			}
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(services)))
}

// NamedRules lists the names of those rules that have one, and send requests to stable.
func (b Backends) NamedRules(rules Rules) (names []string) {
	for _, rule := range rules {
		if name := read[string](rule, "name"); name != "" && len(b.Stable(Rules{rule})) > 0 {
			names = append(names, name)
		}
	}
	return names
}

// HasCanary reports whether any rule names a Service of the canary.
func (b Backends) HasCanary(rules Rules) bool {
	return slices.ContainsFunc(rules, func(rule fields) bool {
		return slices.ContainsFunc(backendsOf(rule), b.isCanary) || b.hasMirror(rule)
	})
}

// Apply gives the canary its part of what stable gets in each rule, whatever part it had before.
func (b Backends) Apply(rules Rules, split Split) Rules {
	var weighted, byHeader Rules
	scaled := b.HasCanary(rules)
	for _, rule := range b.strip(rules) {
		backends := backendsOf(rule)
		if !slices.ContainsFunc(backends, b.isStable) {
			weighted = append(weighted, rule)
			continue
		}
		if b.Mirror {
			weighted = append(weighted, b.mirror(rule, split))
			continue
		}
		if b.MaxWeight > 0 {
			backends = b.fit(backends, scaled)
		}
		weighted = append(weighted, with(rule, "backendRefs", b.divide(backends, int(split.Weight))))
		getsNothing := func(backend fields) bool { return !b.isCanary(backend) || weightOf(backend) == 0 }
		canaries := slices.DeleteFunc(b.divide(backends, 100), getsNothing)
		if split.Header.Name != "" && len(canaries) > 0 {
			byHeader = append(byHeader, with(requiring(rule, split.Header), "backendRefs", canaries))
		}
	}
	return append(weighted, byHeader...)
}

// fit makes the weights as large as the gateway allows, in the same ratio. Weights that Serin has already scaled stay as they are.
func (b Backends) fit(backends []fields, scaled bool) (fitted []fields) {
	divisor, largest := new(big.Int), 0
	for _, backend := range backends {
		divisor.GCD(nil, nil, divisor, big.NewInt(int64(weightOf(backend))))
		largest = max(largest, weightOf(backend))
	}
	if largest == 0 || scaled && largest >= scale {
		return backends
	}
	common := int(divisor.Int64())
	times := max(min(scale, b.MaxWeight/(largest/common)), 1)
	for _, backend := range backends {
		fitted = append(fitted, with(backend, "weight", weightOf(backend)/common*times))
	}
	return fitted
}

// RealShare is the percentage of stable's requests that the canary gets, in the rule where that is furthest from the weight.
func (b Backends) RealShare(rules Rules, weight spec.Percent) float64 {
	furthest := float64(weight)
	for _, rule := range b.Apply(rules, Split{Weight: weight}) {
		var canary, both float64
		for _, backend := range backendsOf(rule) {
			if b.isCanary(backend) {
				canary += float64(weightOf(backend))
			}
			if b.isCanary(backend) || b.isStable(backend) {
				both += float64(weightOf(backend))
			}
		}
		share := math.Round(1000*canary/both) / 10
		if both > 0 && !b.Mirror && math.Abs(share-float64(weight)) > math.Abs(furthest-float64(weight)) {
			furthest = share
		}
	}
	return furthest
}

// divide puts after each of stable's backends a copy for the canary, with the same port and filters.
func (b Backends) divide(backends []fields, percent int) (divided []fields) {
	times := scale
	if b.MaxWeight > 0 || slices.ContainsFunc(backends, func(backend fields) bool { return weightOf(backend) > largestWeight/scale }) {
		times = 1 // such weights are fine enough as they are
	}
	for _, backend := range backends {
		weight := weightOf(backend) * times
		if !b.isStable(backend) {
			divided = append(divided, with(backend, "weight", weight))
			continue
		}
		part := weight * percent / 100
		if b.MaxWeight > 0 && percent > 0 && weight > 0 {
			part = max((weight*percent+50)/100, 1)
		}
		canary := with(backend, "name", b.Canaries[b.service(backend)])
		divided = append(divided, with(backend, "weight", weight-part), with(canary, "weight", part))
	}
	return divided
}

// requiring copies a rule for the requests that also have the header. A gateway prefers the rule that matches more headers.
func requiring(rule fields, header spec.Header) fields {
	matches := read[[]fields](rule, "matches")
	if len(matches) == 0 {
		matches = []fields{{}}
	}
	for i, match := range matches {
		exact := with(with(with(nil, "type", "Exact"), "name", header.Name), "value", header.Value)
		matches[i] = with(match, "headers", append(read[[]fields](match, "headers"), exact))
	}
	rule = with(rule, "matches", matches)
	delete(rule, "name") // no two rules may share one
	return rule
}

// strip gives the canary's weight back to stable, and keeps whatever else has changed.
func (b Backends) strip(rules Rules) (stripped Rules) {
	for _, rule := range rules {
		backends := backendsOf(rule)
		switch {
		case !slices.ContainsFunc(backends, b.isCanary):
			stripped = append(stripped, b.withoutMirror(rule))
		case slices.ContainsFunc(backends, func(backend fields) bool { return !b.isCanary(backend) }):
			stripped = append(stripped, with(rule, "backendRefs", b.merge(backends)))
		} // a rule with only the canary is one for a header
	}
	return stripped
}

func (b Backends) merge(backends []fields) (merged []fields) {
	for _, backend := range backends {
		if !b.isCanary(backend) {
			merged = append(merged, backend)
			continue
		}
		for i, stable := range slices.Backward(merged) {
			if b.Canaries[b.service(stable)] == b.service(backend) {
				merged[i] = with(stable, "weight", weightOf(stable)+weightOf(backend))
				break
			}
		}
	}
	if b.MaxWeight > 0 || slices.ContainsFunc(merged, func(backend fields) bool { return weightOf(backend)%scale != 0 }) {
		return merged
	}
	for i, backend := range merged {
		merged[i] = with(backend, "weight", weightOf(backend)/scale)
	}
	return merged
}

// Restore takes the canary out. A rule that nobody else has changed comes back exactly as it was.
func (b Backends) Restore(rules, original Rules) Rules {
	if !b.HasCanary(rules) {
		return rules
	}
	restored := b.strip(rules)
	for i, rule := range restored {
		for _, was := range original {
			if b.strip(b.Apply(Rules{was}, Split{})).Equal(Rules{rule}) {
				restored[i] = was
			}
		}
	}
	return restored
}

// InForce reports whether the rules give the canary exactly that part.
func (b Backends) InForce(rules Rules, split Split) bool {
	return len(b.Stable(b.strip(rules))) > 0 && b.Apply(rules, split).Equal(b.withHeaderRulesLast(rules))
}

// withHeaderRulesLast sorts the rules as Apply does. Another rollout may have added its header rules after this one's, which is harmless.
func (b Backends) withHeaderRulesLast(rules Rules) Rules {
	var others, byHeader Rules
	for _, rule := range rules {
		if len(b.strip(Rules{rule})) == 0 {
			byHeader = append(byHeader, rule)
		} else {
			others = append(others, rule)
		}
	}
	return append(others, byHeader...)
}

package route

import (
	"slices"
)

const mirrorType = "RequestMirror"

func (b Backends) isOurMirror(filter fields) bool {
	return read[string](filter, "type") == mirrorType && b.isCanary(read[fields](read[fields](filter, "requestMirror"), "backendRef"))
}

// mirror sends the canary a copy of that part of the rule's requests. The gateway drops its answers.
func (b Backends) mirror(rule fields, split Split) fields {
	backends := backendsOf(rule)
	stable := backends[slices.IndexFunc(backends, b.isStable)]
	if !split.Serves() {
		return rule
	}
	canary := with(stable, "name", b.Canaries[b.service(stable)])
	delete(canary, "weight")
	delete(canary, "filters")
	settings := with(nil, "backendRef", canary)
	if split.Weight < 100 { // older gateways do not know the field
		settings = with(settings, "percent", split.Weight)
	}
	return with(rule, "filters", append(read[[]fields](rule, "filters"), with(with(nil, "type", mirrorType), "requestMirror", settings)))
}

func (b Backends) hasMirror(rule fields) bool {
	return slices.ContainsFunc(read[[]fields](rule, "filters"), b.isOurMirror)
}

func (b Backends) withoutMirror(rule fields) fields {
	if !b.hasMirror(rule) {
		return rule
	}
	others := slices.DeleteFunc(read[[]fields](rule, "filters"), b.isOurMirror)
	rule = with(rule, "filters", others)
	if len(others) == 0 {
		delete(rule, "filters")
	}
	return rule
}

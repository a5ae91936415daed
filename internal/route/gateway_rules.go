package route

import (
	"cmp"
	"slices"

	"github.com/serin-rollouts/serin/spec"
)

const mirrorType = "RequestMirror"

// gatewayDialect is that of Gateway API's rules.
type gatewayDialect struct{ to Backends }

func gatewayEditor(to Backends) editor { return editor{Backends: to, dialect: gatewayDialect{to}} }

func (gatewayDialect) backendsOf(rule fields) []fields { return read[[]fields](rule, "backendRefs") }

func (gatewayDialect) withBackends(rule fields, backends []fields) fields {
	return with(rule, "backendRefs", backends)
}

func (d gatewayDialect) service(backend fields) string {
	// Linkerd spells the core group out.
	if cmp.Or(read[string](backend, "group"), "core") != "core" {
		return ""
	}
	return d.to.serviceNamedIn(backend)
}

// serviceNamedIn reads a reference with a name, and an optional kind and namespace.
func (b Backends) serviceNamedIn(reference fields) string {
	kind, namespace := cmp.Or(read[string](reference, "kind"), "Service"), cmp.Or(read[string](reference, "namespace"), b.RouteNamespace)
	if kind != "Service" || namespace != b.Namespace {
		return ""
	}
	return read[string](reference, "name")
}

func (gatewayDialect) toCanary(stable fields, service string, _ Split) fields {
	return with(stable, "name", service)
}

// requiring needs no place in the list, since a gateway prefers the rule that matches more headers.
func (gatewayDialect) requiring(rule fields, header spec.Header) fields {
	matches := read[[]fields](rule, "matches")
	if len(matches) == 0 {
		matches = []fields{{}}
	}
	for i, match := range matches {
		exact := with(with(with(nil, "type", "Exact"), "name", header.Name), "value", header.Value)
		matches[i] = with(match, "headers", append(read[[]fields](match, "headers"), exact))
	}
	return without(with(rule, "matches", matches), "name") // no two rules may share one
}

func (gatewayDialect) withMirror(rule, backend fields, percent spec.Percent) fields {
	settings := with(nil, "backendRef", without(backend, "weight", "filters"))
	if percent < 100 { // older gateways do not know the field
		settings = with(settings, "percent", percent)
	}
	return with(rule, "filters", append(read[[]fields](rule, "filters"), with(with(nil, "type", mirrorType), "requestMirror", settings)))
}

func (gatewayDialect) withoutMirrors(rule fields, to func(backend fields) bool) fields {
	isOurs := func(filter fields) bool {
		return read[string](filter, "type") == mirrorType && to(read[fields](read[fields](filter, "requestMirror"), "backendRef"))
	}
	filters := read[[]fields](rule, "filters")
	if !slices.ContainsFunc(filters, isOurs) {
		return rule
	}
	return withList(rule, "filters", slices.DeleteFunc(filters, isOurs))
}

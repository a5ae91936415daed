package route

import (
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// istioDialect is that of a VirtualService's TCP and TLS routes.
type istioDialect struct{ to Backends }

// backendsOf writes the weights out: a lone destination gets everything, and among several one with no weight gets nothing.
func (istioDialect) backendsOf(rule fields) []fields {
	backends := read[[]fields](rule, "route")
	for i, backend := range backends {
		backends[i] = with(backend, "weight", read[int](backend, "weight"))
	}
	if len(backends) == 1 {
		backends[0] = with(backends[0], "weight", 1)
	}
	return backends
}

func (istioDialect) withBackends(rule fields, backends []fields) fields {
	return with(rule, "route", backends)
}

func (d istioDialect) service(backend fields) string {
	destination := read[fields](backend, "destination")
	namespace, name := ServiceAt(read[string](destination, "host"), d.to.RouteNamespace)
	if namespace != d.to.Namespace || slices.Contains(d.to.OtherSubsets, Subset{name, read[string](destination, "subset")}) {
		return ""
	}
	return name
}

// toCanary drops the subset. The canary's Service has only its pods, and its DestinationRule has the subset's settings.
func (istioDialect) toCanary(stable fields, service string, _ Split) fields {
	destination := read[fields](stable, "destination")
	return with(stable, "destination", with(without(destination, "subset"), "host", HostOf(service, read[string](destination, "host"))))
}

// istioHTTP is the dialect of a VirtualService's HTTP routes.
type istioHTTP struct{ istioDialect }

// requiring keeps the route's name, by which an EnvoyFilter may attach a login or a rate limit.
func (istioHTTP) requiring(rule fields, header spec.Header) fields {
	matches := read[[]fields](rule, "match")
	if len(matches) == 0 {
		matches = []fields{{}}
	}
	name, exact := strings.ToLower(header.Name), with(nil, "exact", header.Value)
	var narrowed []fields
	for _, match := range matches {
		// A match has one test for each header, and replacing the user's would let in requests that it keeps out.
		if headers := read[fields](match, "headers"); headers[name] == nil || SameJSON(headers[name], encode(exact)) {
			narrowed = append(narrowed, with(match, "headers", with(headers, name, exact)))
		}
	}
	if len(narrowed) == 0 {
		return nil
	}
	return with(rule, "match", narrowed)
}

func (istioHTTP) withMirror(rule, backend fields, percent spec.Percent) fields {
	mirror := with(with(nil, "destination", backend["destination"]), "percentage", with(nil, "value", percent))
	return with(rule, "mirrors", append(read[[]fields](rule, "mirrors"), mirror))
}

func (istioHTTP) withoutMirrors(rule fields, to func(backend fields) bool) fields {
	mirrors := read[[]fields](rule, "mirrors")
	if !slices.ContainsFunc(mirrors, to) {
		return rule
	}
	return withList(rule, "mirrors", slices.DeleteFunc(mirrors, to))
}

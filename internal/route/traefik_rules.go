package route

import (
	"cmp"
	"fmt"

	"github.com/serin-rollouts/serin/spec"
)

type traefikDialect struct{ to Backends }

func traefikEditor(to Backends) editor { return editor{Backends: to, dialect: traefikDialect{to}} }

// backendsOf ignores the weight of a lone service, as Traefik does.
func (traefikDialect) backendsOf(rule fields) []fields {
	backends := read[[]fields](rule, "services")
	if len(backends) == 1 {
		backends[0] = without(backends[0], "weight")
	}
	return backends
}

func (traefikDialect) withBackends(rule fields, backends []fields) fields {
	return with(rule, "services", backends)
}

func (d traefikDialect) service(backend fields) string { return d.to.serviceNamedIn(backend) }

// toCanary has Traefik call a small canary by its Service's address. Traefik then never looks at the endpoints, and so does not
// drop the whole route when a lone canary pod crashes. A larger share needs Traefik's own balancing, which is by request.
func (d traefikDialect) toCanary(stable fields, service string, split Split) fields {
	canary := with(stable, "name", service)
	if d.to.ClusterIPUpTo > 0 && split.Weight <= d.to.ClusterIPUpTo {
		return with(canary, "nativeLB", true)
	}
	return canary
}

// requiring sets a priority, since by its length alone the copy might overtake other routes too.
func (traefikDialect) requiring(rule fields, header spec.Header) fields {
	matcher := "Header"
	if read[string](rule, "syntax") == "v2" {
		matcher = "Headers"
	}
	// Traefik reads a quoted string as Go does, so the header's text cannot end it.
	match := fmt.Sprintf("(%s) && %s(%q, %q)", read[string](rule, "match"), matcher, header.Name, header.Value)
	priority := priorityOf(rule) + 1
	if priority == 0 { // that would mean the rule's length
		priority = 1
	}
	return with(with(rule, "match", match), "priority", priority)
}

func priorityOf(rule fields) int {
	return cmp.Or(read[int](rule, "priority"), len(read[string](rule, "match")))
}

package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/spec"
)

// Traefik's kinds of route.
const (
	IngressRoute   = "IngressRoute"
	TraefikService = "TraefikService"
)

// traefikSettles covers the 2 s for which Traefik holds an update back after the last one.
const traefikSettles = 3 * time.Second

func traefikKind(name string, field ...string) Kind {
	return Kind{
		Name: name, Resource: schema.GroupVersionResource{Group: "traefik.io", Version: "v1alpha1", Resource: strings.ToLower(name) + "s"},
		Field: field, NeedsEndpoints: true, newRouter: func() Router { return &traefikRoute{kind: name} },
	}
}

// traefikRoute is an IngressRoute, or a TraefikService, whose weighted list is like one of an IngressRoute's routes.
type traefikRoute struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Routes    rules  `json:"routes"`
		Weighted  fields `json:"weighted"`
		Mirroring fields `json:"mirroring"`
	} `json:"spec"`
	kind string
	unreported
}

func (t *traefikRoute) rulesIn(field json.RawMessage) rules {
	if t.kind == TraefikService {
		return rules{decode[fields](field)}
	}
	return decode[rules](field)
}

func (t *traefikRoute) fieldOf(all rules) json.RawMessage {
	if t.kind == TraefikService && len(all) == 1 {
		return encode(all[0])
	}
	return encode(all)
}

func (t *traefikRoute) rules() rules {
	if t.kind == TraefikService {
		return rules{t.Spec.Weighted}
	}
	return t.Spec.Routes
}

func (t *traefikRoute) Plan(to Backends) Findings {
	e := traefikEditor(to)
	all := append(slices.Clone(t.rules()), e.withBackends(nil, []fields{t.Spec.Mirroring})) // its main service is written in line
	found := e.find(all)
	for _, rule := range all {
		for _, backend := range e.backendsOf(rule) {
			name := read[string](backend, "name")
			if ofOtherProvider := strings.Contains(name, "@"); read[string](backend, "kind") == TraefikService && !ofOtherProvider {
				found.Delegates = append(found.Delegates, Ref{TraefikService, cmp.Or(read[string](backend, "namespace"), t.Namespace), name})
			}
		}
	}
	return found
}

func (t *traefikRoute) Prepare(to Backends, around Surroundings) Preparation {
	prepared, ref, e := settlingIn(to, traefikSettles), Ref{t.kind, t.Namespace, t.Name}, traefikEditor(to)
	prepared.needStablePods(ref, around)
	if e.isStable(t.Spec.Mirroring) {
		prepared.refuse("%s mirrors, and has no weights: make its main service a weighted TraefikService that sends to Service %s",
			ref, e.service(t.Spec.Mirroring))
	}
	if len(around.Headers) > 0 && t.kind == TraefikService {
		prepared.refuse("%s has weights and no matches, so it cannot serve a header step: "+
			"leave out that step, or name the Service in the IngressRoute itself", ref)
	}
	prepared.Backends.ClusterIPUpTo = spec.Percent(max(100/max(around.Replicas, 1), 1))
	for _, rule := range t.rules() {
		for _, backend := range e.serving(rules{rule}) {
			checkTraefikBackend(&prepared, ref, rule, backend)
			if around.service(e.service(backend)).Spec.ClusterIP == corev1.ClusterIPNone || backend["sticky"] != nil {
				prepared.Backends.ClusterIPUpTo = 0 // there is no such address, or it would hide the pods that clients stick to
			}
		}
		if len(around.Headers) > 0 && t.kind == IngressRoute && e.sendsToStable(rules{rule}) {
			t.checkPriority(&prepared, ref, rule)
		}
	}
	return prepared
}

func checkTraefikBackend(prepared *Preparation, ref Ref, rule, backend fields) {
	if read[bool](backend, "nodePortLB") {
		prepared.refuse("%s reaches stable by nodePortLB, and the canary's Service has no node port: use --traffic pods", ref)
	}
	if backend["sticky"] != nil && rule["sticky"] == nil {
		prepared.risk(fmt.Sprintf("%s keeps clients on one pod, and a split would move them between stable and the canary", ref),
			"send through a TraefikService with weighted.sticky, use --traffic pods")
	}
}

// checkPriority looks for a route that now wins over this one, and would tie with its copy.
func (t *traefikRoute) checkPriority(prepared *Preparation, ref Ref, rule fields) {
	for _, other := range t.Spec.Routes {
		if priorityOf(other) == priorityOf(rule)+1 {
			prepared.risk(fmt.Sprintf("in %s, requests with the step's header could get past the route of priority %d and its middlewares",
				ref, priorityOf(other)), "give the routes priorities that are 2 or more apart, leave out the header step")
		}
	}
}

func (t *traefikRoute) Current() json.RawMessage { return t.fieldOf(t.rules()) }

func (t *traefikRoute) Apply(to Backends, split Split) (json.RawMessage, bool) {
	e := traefikEditor(to)
	edited := e.strip(t.rules())
	if split.Serves() {
		edited = e.apply(t.rules(), split)
	}
	return t.fieldOf(edited), e.sendsToStable(edited)
}

func (t *traefikRoute) Restore(to Backends, saved json.RawMessage) json.RawMessage {
	return t.fieldOf(traefikEditor(to).restore(t.rules(), t.rulesIn(saved)))
}

func (t *traefikRoute) InForce(to Backends, split Split) bool {
	e := traefikEditor(to)
	if !split.Serves() {
		return e.sendsToStable(t.rules()) && !e.hasCanary(t.rules())
	}
	return e.inForce(t.rules(), split)
}

func (t *traefikRoute) Share(_ Backends, weight spec.Percent) float64 { return float64(weight) }

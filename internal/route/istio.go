package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/spec"
)

// VirtualService is Istio's kind of route.
const VirtualService = "VirtualService"

// istioSettles and the default drain together cover the 10 s for which istiod may hold a push back.
const istioSettles = 5 * time.Second

var virtualServiceKind = Kind{
	Name: VirtualService, Resource: schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "virtualservices"},
	Field: []string{"spec"}, Mirrors: true, newRouter: func() Router { return &virtualService{} },
}

type virtualService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              fields `json:"spec"`
	unreported
}

// istioEditors has one for each list of routes in a spec. Only HTTP has headers and mirrors.
func istioEditors(to Backends) map[string]editor {
	editors := map[string]editor{"http": {Backends: to, dialect: istioHTTP{istioDialect{to}}, firstMatchWins: true}}
	if !to.Mirror {
		editors["tcp"] = editor{Backends: to, dialect: istioDialect{to}}
		editors["tls"] = editors["tcp"]
	}
	return editors
}

func (v *virtualService) Plan(to Backends) (found Findings) {
	for list, e := range istioEditors(to) {
		all := read[rules](v.Spec, list)
		found.HasCanary = found.HasCanary || e.hasCanary(all)
		for _, backend := range e.serving(all) {
			subset := Subset{Service: e.service(backend), Name: read[string](read[fields](backend, "destination"), "subset")}
			found.Services, found.Subsets = append(found.Services, subset.Service), append(found.Subsets, subset)
		}
	}
	slices.SortFunc(found.Subsets, func(a, b Subset) int { return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.Name, b.Name)) })
	found.Services, found.Subsets = sortedSet(found.Services), slices.Compact(found.Subsets)
	for _, rule := range read[rules](v.Spec, "http") {
		if delegate := v.delegateOf(rule); delegate.Name != "" {
			found.Delegates = append(found.Delegates, delegate)
		}
	}
	return found
}

func (v *virtualService) delegateOf(rule fields) Ref {
	delegate := read[fields](rule, "delegate")
	return Ref{VirtualService, cmp.Or(read[string](delegate, "namespace"), v.Namespace), read[string](delegate, "name")}
}

func (v *virtualService) Prepare(to Backends, around Surroundings) Preparation {
	prepared, ref := settlingIn(to, istioSettles), Ref{VirtualService, v.Namespace, v.Name}
	editors := istioEditors(to)
	for _, header := range around.Headers {
		v.checkHeader(&prepared, ref, header, around.Delegating)
	}
	for _, rule := range read[rules](v.Spec, "http") {
		if to.Mirror && rule["mirror"] != nil && editors["http"].sendsToStable(rules{rule}) {
			prepared.refuse("%s has a route with `mirror`, beside which Istio takes no second one: write that one under `mirrors`", ref)
		}
	}
	if !to.Mirror && editors["tcp"].sendsToStable(slices.Concat(read[rules](v.Spec, "tcp"), read[rules](v.Spec, "tls"))) {
		prepared.note("The TCP and TLS routes of %s give the canary its share of new connections. Open ones stay where they are", ref)
	}
	gateways, isDelegate := read[[]string](v.Spec, "gateways"), len(read[[]string](v.Spec, "hosts")) == 0
	if !isDelegate && (len(gateways) == 0 || slices.Contains(gateways, "mesh")) {
		prepared.note("Callers in the mesh follow %s too", ref)
	}
	return prepared
}

func (v *virtualService) checkHeader(prepared *Preparation, ref Ref, header spec.Header, delegating []*Route) {
	name, http := strings.ToLower(header.Name), istioEditors(prepared.Backends)["http"]
	all := read[rules](v.Spec, "http")
	switch {
	case slices.Contains([]string{"uri", "scheme", "method", "authority"}, name):
		prepared.refuse("Istio does not take %s for a header's name: choose another, such as X-Canary", header.Name)
	case len(http.apply(all, Split{Header: header})) == len(all):
		prepared.refuse("no HTTP route of %s can send the canary the requests with header %s: leave out that step, or choose another header",
			ref, header.Name)
	}
	for _, r := range delegating {
		if root, ok := r.Router.(*virtualService); ok && root.delegatesByHeader(ref, name) {
			prepared.refuse("%s matches header %s before it delegates to %s, so Istio would ignore the step's match: choose another header",
				r.Ref(), header.Name, ref)
		}
	}
}

func (v *virtualService) delegatesByHeader(to Ref, name string) bool {
	hasHeader := func(match fields) bool { return read[fields](match, "headers")[name] != nil }
	return slices.ContainsFunc(read[rules](v.Spec, "http"), func(rule fields) bool {
		return v.delegateOf(rule) == to && slices.ContainsFunc(read[[]fields](rule, "match"), hasHeader)
	})
}

func (v *virtualService) Current() json.RawMessage { return encode(v.Spec) }

func (v *virtualService) edited(to Backends, edit func(e editor, list string) rules) fields {
	changed := v.Spec
	for list, e := range istioEditors(to) {
		if len(read[rules](v.Spec, list)) > 0 {
			changed = with(changed, list, edit(e, list))
		}
	}
	return changed
}

func (v *virtualService) Apply(to Backends, split Split) (json.RawMessage, bool) {
	edited := virtualService{Spec: v.edited(to, func(e editor, list string) rules { return e.apply(read[rules](v.Spec, list), split) })}
	return edited.Current(), edited.InForce(to, split)
}

func (v *virtualService) Restore(to Backends, saved json.RawMessage) json.RawMessage {
	original := decode[fields](saved)
	return encode(v.edited(to, func(e editor, list string) rules {
		return e.restore(read[rules](v.Spec, list), read[rules](original, list))
	}))
}

func (v *virtualService) InForce(to Backends, split Split) bool {
	sends := false
	for list, e := range istioEditors(to) {
		all := read[rules](v.Spec, list)
		if !e.gives(all, split) {
			return false
		}
		sends = sends || e.sendsToStable(all)
	}
	return sends
}

func (v *virtualService) Share(_ Backends, weight spec.Percent) float64 { return float64(weight) }

// Subset is one that a DestinationRule defines for a Service. Its name is empty for all of the Service's pods.
type Subset struct {
	Service string `json:"service"`
	Name    string `json:"name"`
}

func (s Subset) String() string { return fmt.Sprintf("subset %s of Service %s", s.Name, s.Service) }

// ServiceAt is the Service that a host means in an Istio object of that namespace. Istio completes only a name with no dot.
func ServiceAt(host, objectNamespace string) (namespace, name string) {
	switch labels := strings.Split(host, "."); {
	case len(labels) == 1:
		return objectNamespace, host
	case len(labels) > 3 && labels[2] == "svc":
		return labels[1], labels[0]
	default:
		return "", ""
	}
}

// HostOf names another Service of the host's namespace, in the same form.
func HostOf(service, besideHost string) string {
	if _, domain, qualified := strings.Cut(besideHost, "."); qualified {
		return service + "." + domain
	}
	return service
}

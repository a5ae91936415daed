// Package route splits a route's traffic between stable and the canary, and undoes that. It does no I/O.
package route

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/spec"
)

// Kinds are the kinds of route that Serin can edit. A new router needs its Router, and a line here.
var Kinds = []Kind{
	gatewayKind(HTTP),
	gatewayKind(GRPC),
	virtualServiceKind,
	ingressKind,
	traefikKind(IngressRoute, "spec", "routes"),
	traefikKind(TraefikService, "spec", "weighted"),
}

// Kind is one kind of route.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// Field is the path that Serin saves in the Lease, patches, and hands back to its field managers.
	// It is empty if that is several parts of the object.
	Field []string
	// Mirrors is set if it can send the canary copies of requests.
	Mirrors bool
	// NeedsEndpoints is set if the router drops a whole route that names a Service with no ready pod, even at weight 0.
	// So the canary is in such a route only while it has a share.
	NeedsEndpoints bool
	// newRouter returns the value into which a route of this kind is decoded.
	newRouter func() Router
}

// OfGatewayAPI reports whether it is one of the kinds that Serin prefers, since their controllers acknowledge each change.
func (k Kind) OfGatewayAPI() bool { return k.Resource.Group == gatewayv1.GroupName }

// KindNamed ignores case.
func KindNamed(name string) (_ Kind, known bool) {
	i := slices.IndexFunc(Kinds, func(kind Kind) bool { return strings.EqualFold(kind.Name, name) })
	if i < 0 {
		return Kind{}, false
	}
	return Kinds[i], true
}

// A Router is one route as the cluster has it, with the rules of its kind. Each json.RawMessage is a value of the Kind's Field.
type Router interface {
	metav1.Object
	// Plan reports where the route sends requests.
	Plan(to Backends) Findings
	// Prepare says how a rollout is to drive the route. The methods below it take the Backends that it returns.
	Prepare(to Backends, around Surroundings) Preparation
	Current() json.RawMessage
	// Apply gives the canary its split, whatever it had before. It is not ok if the route no longer sends to stable.
	Apply(to Backends, split Split) (edited json.RawMessage, ok bool)
	// Restore takes the canary out. Saved is what Current returned before the first edit.
	Restore(to Backends, saved json.RawMessage) json.RawMessage
	// InForce reports whether the route gives the canary exactly this split. It ignores the edits of other rollouts.
	InForce(to Backends, split Split) bool
	// Share is the percentage that a weight really gives, where the router has to round.
	Share(to Backends, weight spec.Percent) float64
	// Status is what the route's controllers report on this generation or a later one.
	Status(generation int64) Status
}

// Findings are what the plan learns from a route.
type Findings struct {
	// Services are those of stable that the route sends requests to, and NamedRules the rules that do so and have a name.
	Services, NamedRules []string
	HasCanary            bool
	// HasLargeWeights is set if its weights leave no room for a share below 1 %.
	HasLargeWeights bool
	// Subsets are set for a VirtualService: the parts of those Services that it sends to.
	Subsets []Subset
	// Delegates are the routes to which this one hands requests on.
	Delegates []Ref
	// Parents are set for a route of Gateway API, which needs a ReferenceGrant to send to another namespace.
	Parents []gatewayv1.ParentReference
}

// Status is empty for a route that all of its controllers have accepted.
type Status struct {
	// Problem says why the route is not in force. Rejected is set if a controller has said no, and has not just stayed silent.
	Problem  string
	Rejected bool
	// Unseen says which controller has not reported on the generation at all.
	Unseen string
	// Unconfirmed is set if a controller never says which generation it has seen.
	Unconfirmed bool
}

// SettlesIn is how long Serin waits after each edit of a route whose status is Unconfirmed.
const SettlesIn = 5 * time.Second

// Route is a route of any of the Kinds, decoded from the API.
type Route struct {
	Router
	kind string
}

// UnmarshalJSON chooses the Router by the object's kind.
func (r *Route) UnmarshalJSON(data []byte) error {
	var header metav1.TypeMeta
	if err := json.Unmarshal(data, &header); err != nil {
		return err
	}
	kind, known := KindNamed(header.Kind)
	if !known {
		return fmt.Errorf("%q is not a kind of route", header.Kind)
	}
	r.Router, r.kind = kind.newRouter(), kind.Name
	return json.Unmarshal(data, r.Router)
}

// Ref names the route.
func (r *Route) Ref() Ref { return Ref{r.kind, r.GetNamespace(), r.GetName()} }

// Document puts a value of the Kind's Field in its place in an object, for a merge patch.
func (r *Route) Document(value json.RawMessage) json.RawMessage {
	for _, name := range slices.Backward(r.Ref().Field()) {
		value = encode(fields{name: value})
	}
	return value
}

// Shift is Apply for a route that Serin may have edited before.
func (r *Route) Shift(to Backends, split Split, saved json.RawMessage) (edited json.RawMessage, ok bool) {
	edited, ok = r.Apply(to, split)
	if kind, _ := KindNamed(r.kind); kind.NeedsEndpoints && !split.Serves() {
		edited = r.Restore(to, saved)
	}
	return edited, ok
}

// Weight is the canary's percentage, if Serin wrote it. Otherwise it is 0.
func (r *Route) Weight(to Backends) float64 {
	for part := int32(1); part <= scale; part++ {
		for _, split := range []Split{SplitOf(part * scale), SplitOf(part)} {
			if r.InForce(to, split) {
				return split.Percent()
			}
		}
	}
	return 0
}

// Ref names a route.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// ParseRef reads [KIND/][NAMESPACE/]NAME. Kind stays empty if the text names none.
func ParseRef(text, defaultNamespace string) (_ Ref, ok bool) {
	ref, parts := Ref{Namespace: defaultNamespace}, strings.Split(text, "/")
	if kind, known := KindNamed(parts[0]); known && len(parts) > 1 {
		ref.Kind, parts = kind.Name, parts[1:]
	}
	if len(parts) > 1 {
		ref.Namespace, parts = parts[0], parts[1:]
	}
	ref.Name = parts[0]
	return ref, len(parts) == 1 && len(validation.IsDNS1123Label(ref.Namespace)) == 0
}

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// Resource is where the API has routes of this kind.
func (r Ref) Resource() schema.GroupVersionResource {
	kind, _ := KindNamed(r.Kind) // the plan and lock.Read let no other kind through
	return kind.Resource
}

// Field is the path in the route that Serin edits.
func (r Ref) Field() []string {
	kind, _ := KindNamed(r.Kind)
	return kind.Field
}

// Flag is how --route names it from that namespace.
func (r Ref) Flag(namespace string) string {
	if r.Namespace == namespace {
		return strings.ToLower(r.Kind) + "/" + r.Name
	}
	return strings.ToLower(r.Kind) + "/" + r.Namespace + "/" + r.Name
}

// Split is the canary's part of the traffic. With a header, the canary gets the requests that have it.
type Split struct {
	Weight spec.Percent `json:"weight"`
	// Hundredths is a share below 1 %, in hundredths of a percent. Weight is then 0.
	Hundredths int32       `json:"hundredths,omitempty"`
	Header     spec.Header `json:"header,omitzero"`
}

// SplitOf takes hundredths of a percent. From 1 % up it keeps only the whole percents.
func SplitOf(hundredths int32) Split {
	if hundredths < scale {
		return Split{Hundredths: hundredths}
	}
	return Split{Weight: spec.Percent(hundredths / scale)}
}

// Percent is the share of requests that go by weight.
func (s Split) Percent() float64 { return float64(s.Weight) + float64(s.Hundredths)/scale }

// Serves reports whether the canary gets any request.
func (s Split) Serves() bool { return s != Split{} }

func (s Split) String() string {
	if s.Header.Name != "" {
		return "the requests with header " + s.Header.Name
	}
	return fmt.Sprintf("%g %%", s.Percent())
}

// Backends says which Services a route's traffic is split between.
type Backends struct {
	// RouteNamespace is the namespace of a backend that names none, and Namespace is stable's.
	RouteNamespace string `json:"routeNamespace"`
	Namespace      string `json:"namespace"`
	// Canaries has the canary's Service for each of stable's.
	Canaries map[string]string `json:"canaries"`
	// Mirror sends the canary copies of requests, in place of a share.
	Mirror bool `json:"mirror,omitempty"`
	// MaxWeight is 0 unless the router allows only small weights.
	MaxWeight int `json:"maxWeight,omitempty"`
	// OtherSubsets are those of Istio that have none of stable's pods.
	OtherSubsets []Subset `json:"otherSubsets,omitempty"`
	// Controller is set for an Ingress, and StickySeconds if its ALB keeps clients on one pod.
	Controller    Controller `json:"controller,omitempty"`
	StickySeconds int        `json:"stickySeconds,omitempty"`
	// ClusterIPUpTo is the largest weight at which Traefik calls the canary by its Service's address: the share that one pod can carry.
	ClusterIPUpTo spec.Percent `json:"clusterIPUpTo,omitempty"`
}

// stableOf is empty unless the Service is one of the canary's.
func (b Backends) stableOf(service string) string {
	for stable, canary := range b.Canaries {
		if canary == service {
			return stable
		}
	}
	return ""
}

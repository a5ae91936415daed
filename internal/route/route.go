// Package route splits a route's traffic between stable and the canary, and undoes that. It does no I/O.
package route

import (
	"encoding/json"
	"fmt"
	"reflect"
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
}

// Kind is one kind of route.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// Field is the path that Serin saves in the Lease, patches, and hands back to its field managers.
	Field []string
	// newRouter returns the value into which a route of this kind is decoded.
	newRouter func() Router
}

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
	// Plan reports what a rollout needs to know before it edits the route.
	Plan(to Backends) Findings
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
	// MaxWeight is 0 unless the gateway allows only smaller weights than the API does.
	MaxWeight int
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

// Weight is the canary's percentage, if Serin wrote it. Otherwise it is 0.
func (r *Route) Weight(to Backends) spec.Percent {
	for weight := spec.Percent(100); weight > 0; weight-- {
		if r.InForce(to, Split{Weight: weight}) {
			return weight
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

// Split is the canary's part of the traffic. With a header, the canary gets the requests that have it.
type Split struct {
	Weight spec.Percent `json:"weight"`
	Header spec.Header  `json:"header,omitzero"`
}

// Serves reports whether the canary gets any request.
func (s Split) Serves() bool { return s != Split{} }

func (s Split) String() string {
	if s.Header.Name != "" {
		return "the requests with header " + s.Header.Name
	}
	return fmt.Sprintf("%d %%", s.Weight)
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
	// MaxWeight is as in Findings.
	MaxWeight int `json:"maxWeight,omitempty"`
}

// SameJSON ignores spacing and the order of fields.
func SameJSON(a, b json.RawMessage) bool {
	var first, second any
	return json.Unmarshal(a, &first) == nil && json.Unmarshal(b, &second) == nil && reflect.DeepEqual(first, second)
}

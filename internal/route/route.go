package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// The kinds of route.
const (
	HTTP = "HTTPRoute"
	GRPC = "GRPCRoute"
)

// Grants is the resource of ReferenceGrants, in the version that every Gateway API 1.x serves.
var Grants = schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1beta1", Resource: "referencegrants"}

// Ref names a route.
type Ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

// Resource is where the API has routes of its kind.
func (r Ref) Resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: strings.ToLower(r.Kind) + "s"}
}

// Route is what the two kinds have in common.
type Route struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ParentRefs []gatewayv1.ParentReference `json:"parentRefs"`
		Rules      Rules                       `json:"rules"`
	} `json:"spec"`
	Status gatewayv1.RouteStatus `json:"status"`
}

// Ref names it.
func (r *Route) Ref() Ref { return Ref{r.Kind, r.Namespace, r.Name} }

// Objection says why the route is not in force on every parent from that generation on. It is empty if it is.
// Refused is set if a gateway has said no, and not merely said nothing yet.
func (r *Route) Objection(generation int64) (why string, refused bool) {
	if len(r.Spec.ParentRefs) == 0 {
		return "it has no parent", true
	}
	for _, parent := range r.Spec.ParentRefs {
		statuses := slices.DeleteFunc(slices.Clone(r.Status.Parents), func(status gatewayv1.RouteParentStatus) bool { return !r.sameParent(parent, status.ParentRef) })
		for _, kind := range []gatewayv1.RouteConditionType{gatewayv1.RouteConditionAccepted, gatewayv1.RouteConditionResolvedRefs} {
			var latest *metav1.Condition
			for _, status := range statuses { // a controller that is gone may have left its entry
				if condition := meta.FindStatusCondition(status.Conditions, string(kind)); condition != nil && covers(*condition, generation) {
					latest = condition
				}
			}
			switch {
			case latest != nil && latest.Status == metav1.ConditionFalse:
				return fmt.Sprintf("its parent %s says %s=False (%s): %s", parent.Name, kind, latest.Reason, latest.Message), true
			case latest == nil || latest.Status != metav1.ConditionTrue:
				why = cmp.Or(why, fmt.Sprintf("its parent %s has not reported %s for generation %d", parent.Name, kind, generation))
			}
		}
	}
	return why, false
}

// Unseen says which parent has said nothing of that generation, for or against. It is empty if all have.
func (r *Route) Unseen(generation int64) string {
	for _, parent := range r.Spec.ParentRefs {
		if !slices.ContainsFunc(r.Status.Parents, func(status gatewayv1.RouteParentStatus) bool {
			return r.sameParent(parent, status.ParentRef) &&
				slices.ContainsFunc(status.Conditions, func(condition metav1.Condition) bool { return covers(condition, generation) })
		}) {
			return fmt.Sprintf("its parent %s has not reported on generation %d", parent.Name, generation)
		}
	}
	return ""
}

// covers takes a condition that names no generation, as Linkerd's, to be about the latest.
func covers(condition metav1.Condition, generation int64) bool {
	return condition.ObservedGeneration == 0 || condition.ObservedGeneration >= generation
}

// SettlesIn is how long Serin gives a gateway that does not say which generation it has seen.
const SettlesIn = 5 * time.Second

// Unconfirmed reports whether some parent's status names no generation, and so cannot confirm a change.
func (r *Route) Unconfirmed() bool {
	return slices.ContainsFunc(r.Status.Parents, func(status gatewayv1.RouteParentStatus) bool {
		accepted := meta.FindStatusCondition(status.Conditions, string(gatewayv1.RouteConditionAccepted))
		return accepted != nil && accepted.ObservedGeneration == 0
	})
}

// MaxWeight is 0 where the gateways take all that the API does. One above AWS's limit stops its whole Gateway from being reconciled.
func (r *Route) MaxWeight() int {
	const ofAWS = 999
	isAWS := func(status gatewayv1.RouteParentStatus) bool {
		return strings.HasPrefix(string(status.ControllerName), "gateway.k8s.aws/")
	}
	if slices.ContainsFunc(r.Status.Parents, isAWS) {
		return ofAWS
	}
	return 0
}

// sameParent lets a gateway report on each listener of a parent that names none.
func (r *Route) sameParent(asked, reported gatewayv1.ParentReference) bool {
	home := gatewayv1.Namespace(r.Namespace)
	return asked.Name == reported.Name && ptr.Deref(asked.Namespace, home) == ptr.Deref(reported.Namespace, home) &&
		ptr.Deref(asked.Kind, "Gateway") == ptr.Deref(reported.Kind, "Gateway") &&
		(asked.SectionName == nil || ptr.Equal(asked.SectionName, reported.SectionName)) &&
		(asked.Port == nil || reported.Port == nil || *asked.Port == *reported.Port)
}

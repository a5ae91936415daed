package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/spec"
)

// The kinds of route in Gateway API.
const (
	HTTP = "HTTPRoute"
	GRPC = "GRPCRoute"
)

// Grants is the resource of ReferenceGrants, in the version that every Gateway API 1.x serves.
var Grants = schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1beta1", Resource: "referencegrants"}

func gatewayKind(name string) Kind {
	return Kind{
		Name: name, Resource: schema.GroupVersionResource{Group: gatewayv1.GroupName, Version: "v1", Resource: strings.ToLower(name) + "s"},
		Field: []string{"spec", "rules"}, Mirrors: true, newRouter: func() Router { return &gatewayRoute{} },
	}
}

// gatewayRoute is what an HTTPRoute and a GRPCRoute have in common.
type gatewayRoute struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ParentRefs []gatewayv1.ParentReference `json:"parentRefs"`
		Rules      rules                       `json:"rules"`
	} `json:"spec"`
	Reported gatewayv1.RouteStatus `json:"status"`
}

func (r *gatewayRoute) Plan(to Backends) Findings {
	e := gatewayEditor(to)
	found := e.find(r.Spec.Rules)
	found.Parents = r.Spec.ParentRefs
	for _, rule := range r.Spec.Rules {
		if name := read[string](rule, "name"); name != "" && len(e.serving(rules{rule})) > 0 {
			found.NamedRules = append(found.NamedRules, name)
		}
	}
	return found
}

func (r *gatewayRoute) Prepare(to Backends, _ Surroundings) Preparation {
	for _, parent := range r.Reported.Parents {
		if strings.HasPrefix(string(parent.ControllerName), "gateway.k8s.aws/") {
			to.MaxWeight = largestAWSWeight
		}
	}
	return Preparation{Backends: to}
}

func (r *gatewayRoute) Current() json.RawMessage { return encode(r.Spec.Rules) }

func (r *gatewayRoute) Apply(to Backends, split Split) (json.RawMessage, bool) {
	e := gatewayEditor(to)
	edited := e.apply(r.Spec.Rules, split)
	return encode(edited), e.inForce(edited, split)
}

func (r *gatewayRoute) Restore(to Backends, saved json.RawMessage) json.RawMessage {
	return encode(gatewayEditor(to).restore(r.Spec.Rules, decode[rules](saved)))
}

func (r *gatewayRoute) InForce(to Backends, split Split) bool {
	return gatewayEditor(to).inForce(r.Spec.Rules, split)
}

func (r *gatewayRoute) Share(to Backends, weight spec.Percent) float64 {
	return gatewayEditor(to).realShare(r.Spec.Rules, weight)
}

func (r *gatewayRoute) Status(generation int64) Status {
	var status Status
	if len(r.Spec.ParentRefs) == 0 {
		status.Problem, status.Rejected = "it has no parent", true
	}
	for _, parent := range r.Spec.ParentRefs {
		conditions := r.conditionsOf(parent, generation)
		if len(conditions) == 0 {
			status.Unseen = cmp.Or(status.Unseen, fmt.Sprintf("its parent %s has not reported on generation %d", parent.Name, generation))
		}
		for _, kind := range []gatewayv1.RouteConditionType{gatewayv1.RouteConditionAccepted, gatewayv1.RouteConditionResolvedRefs} {
			switch latest := meta.FindStatusCondition(conditions, string(kind)); {
			case status.Rejected:
			case latest != nil && latest.Status == metav1.ConditionFalse:
				status.Rejected = true
				status.Problem = fmt.Sprintf("its parent %s says %s=False (%s): %s", parent.Name, kind, latest.Reason, latest.Message)
			case status.Problem == "" && (latest == nil || latest.Status != metav1.ConditionTrue):
				status.Problem = fmt.Sprintf("its parent %s has not reported %s for generation %d", parent.Name, kind, generation)
			}
		}
	}
	status.Unconfirmed = slices.ContainsFunc(r.Reported.Parents, func(parent gatewayv1.RouteParentStatus) bool {
		accepted := meta.FindStatusCondition(parent.Conditions, string(gatewayv1.RouteConditionAccepted))
		return accepted != nil && accepted.ObservedGeneration == 0
	})
	return status
}

// conditionsOf lists the last status entry first, since a controller that is gone may have left an earlier one.
// A condition that names no generation, as Linkerd's, counts as being about the latest.
func (r *gatewayRoute) conditionsOf(parent gatewayv1.ParentReference, generation int64) (conditions []metav1.Condition) {
	for _, entry := range slices.Backward(r.Reported.Parents) {
		for _, condition := range entry.Conditions {
			if r.sameParent(parent, entry.ParentRef) && (condition.ObservedGeneration == 0 || condition.ObservedGeneration >= generation) {
				conditions = append(conditions, condition)
			}
		}
	}
	return conditions
}

// sameParent lets a gateway report on each listener of a parent that names none.
func (r *gatewayRoute) sameParent(asked, reported gatewayv1.ParentReference) bool {
	home := gatewayv1.Namespace(r.Namespace)
	return asked.Name == reported.Name && ptr.Deref(asked.Namespace, home) == ptr.Deref(reported.Namespace, home) &&
		ptr.Deref(asked.Kind, "Gateway") == ptr.Deref(reported.Kind, "Gateway") &&
		(asked.SectionName == nil || ptr.Equal(asked.SectionName, reported.SectionName)) &&
		(asked.Port == nil || reported.Port == nil || *asked.Port == *reported.Port)
}

package spec

import (
	"cmp"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/util/validation"
)

// SetHPARequest is the input of the SetHPA workflow.
type SetHPARequest struct {
	// Namespace is for the targets that name none.
	Namespace string        `json:"namespace,omitempty"`
	HPAs      []HPASettings `json:"hpas"`
	// Wait returns only when each target's ready pods are within its range, or at the Timeout.
	Wait    bool      `json:"wait,omitempty"`
	Timeout *Duration `json:"timeout,omitempty"`
	DryRun  bool      `json:"dryRun,omitempty"`
}

// HPASettings are laid over the HPA that the target has. What they do not mention stays.
type HPASettings struct {
	Target Workload `json:"target"`
	// Name is for a new HPA, and chooses between several.
	Name        string            `json:"name,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
	MinReplicas *int32            `json:"minReplicas,omitempty"`
	MaxReplicas *int32            `json:"maxReplicas,omitempty"`
	// Metrics replace all that it has. Resources replace only the target for their own resource.
	Metrics   []autoscalingv2.MetricSpec           `json:"metrics,omitempty"`
	Resources []autoscalingv2.ResourceMetricSource `json:"resources,omitempty"`
	ScaleUp   *autoscalingv2.HPAScalingRules       `json:"scaleUp,omitempty"`
	ScaleDown *autoscalingv2.HPAScalingRules       `json:"scaleDown,omitempty"`
	// KeepOtherPolicies makes a policy replace only that of its own type. A value of 0 then removes it, and a period of 0 keeps the period.
	KeepOtherPolicies bool `json:"keepOtherPolicies,omitempty"`
}

// DeleteHPARequest is the input of the DeleteHPA workflow.
type DeleteHPARequest struct {
	Namespace string `json:"namespace,omitempty"`
	// Names are each an HPA's, or KIND/NAME for that of a target.
	Names          []string `json:"names,omitempty"`
	Selector       string   `json:"selector,omitempty"`
	IgnoreNotFound bool     `json:"ignoreNotFound,omitempty"`
	DryRun         bool     `json:"dryRun,omitempty"`
}

// WithDefaults returns a copy with every unset field filled in.
func (r SetHPARequest) WithDefaults() SetHPARequest {
	r.Namespace, r.Timeout = cmp.Or(r.Namespace, "default"), cmp.Or(r.Timeout, new(defaultReadyTimeout))
	return r
}

// Problems lists what is wrong with the request whatever HPAs the cluster has.
func (r SetHPARequest) Problems() []string {
	var found problems
	r = r.WithDefaults()
	found.unless(len(r.HPAs) > 0, "no target is named: give KIND/NAME, as in deployment/shop, or -f FILE")
	found.unless(len(r.HPAs) <= MaxTargets, fmt.Sprintf("there are %d HPAs: set at most %d at once", len(r.HPAs), MaxTargets))
	found.unless(*r.Timeout > 0, "--timeout must be above 0s, such as 5m")
	for i, hpa := range r.HPAs {
		sameTarget := func(other HPASettings) bool {
			a, b := hpa.Target, other.Target
			return a.Name == b.Name && a.Kind == b.Kind && cmp.Or(a.Namespace, r.Namespace) == cmp.Or(b.Namespace, r.Namespace)
		}
		found.unless(!slices.ContainsFunc(r.HPAs[:i], sameTarget),
			fmt.Sprintf("two HPAs are for %s, and would stop each other: keep one", hpa.Target.Name))
		hpa.Target.check(&found, r.Namespace)
		found.unless(hpa.Target.Selector == "", "an HPA has one target: give its name, and no selector")
		found.unless(hpa.Name == "" || len(validation.IsDNS1123Subdomain(hpa.Name)) == 0,
			fmt.Sprintf("%q is not a name for an HPA: names have lower-case letters, digits, '-' and '.'", hpa.Name))
	}
	return found.texts()
}

// Problems lists everything wrong with the request that shows without a cluster.
func (r DeleteHPARequest) Problems() []string {
	var found problems
	found.unless((len(r.Names) == 0) != (r.Selector == ""), "give either the names of HPAs or -l SELECTOR")
	if r.Selector != "" {
		Workload{Kind: "hpa", Selector: r.Selector}.check(&found, cmp.Or(r.Namespace, "default"))
	}
	for _, name := range r.Names {
		found.unless(name != "", "a name is empty: check for an unset variable")
	}
	return found.texts()
}

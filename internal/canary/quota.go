package canary

import (
	"maps"
	"slices"
	"strings"

	podresource "k8s.io/component-helpers/resource"

	"github.com/serin-rollouts/serin/internal/template"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/words"
)

// checkQuotas only warns: room may come free, and the rollout waits for it.
func checkQuotas(p *planner) {
	extra := p.plan.Sizing.At(p.request.Steps[len(p.request.Steps)-1].Weight, p.plan.Stable.Replicas).Min + surge(p)
	for _, quota := range p.Quotas {
		if len(quota.Spec.Scopes) > 0 || quota.Spec.ScopeSelector != nil {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
			need, free := podCost(p.plan.Stable.Templates.New.Spec, name), quota.Status.Hard[name].DeepCopy()
			need.Mul(int64(extra))
			free.Sub(quota.Status.Used[name])
			if !need.IsZero() && need.Cmp(free) > 0 {
				p.warn("ResourceQuota %s has %s of %s free, and the peak needs %s: %s, for the canary and the promotion's surge",
					quota.Name, &free, name, &need, words.Count(extra, "more pod"))
			}
		}
	}
}

func surge(p *planner) int32 {
	rolling := p.Stable.Spec.Strategy.RollingUpdate
	if rolling == nil {
		return 0
	}
	surge, err := intstr.GetScaledValueFromIntOrPercent(rolling.MaxSurge, int(p.plan.Stable.Replicas), true)
	if err != nil { // the API server stores only valid ones
		return 0
	}
	return int32(surge)
}

// podCost is what one pod takes of a quota's entry, such as "pods" or "limits.cpu".
func podCost(from corev1.PodSpec, entry corev1.ResourceName) resource.Quantity {
	if entry == corev1.ResourcePods || entry == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	name, isLimit := strings.CutPrefix(strings.TrimPrefix(string(entry), "requests."), "limits.")
	pod := &corev1.Pod{Spec: *from.DeepCopy()}
	if isLimit {
		return podresource.PodLimits(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(name)]
	}
	// The API server gives a pod a missing request from its limit, but leaves a template as it is.
	for _, container := range template.Containers(&pod.Spec) {
		requests := corev1.ResourceList{}
		maps.Copy(requests, container.Resources.Limits)
		maps.Copy(requests, container.Resources.Requests)
		container.Resources.Requests = requests
	}
	return podresource.PodRequests(pod, podresource.PodResourcesOptions{})[corev1.ResourceName(name)]
}

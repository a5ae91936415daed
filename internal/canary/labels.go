package canary

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// mostKeysTried bounds the search through sets of labels.
const mostKeysTried = 12

// selectorOf treats an invalid selector, which the API server would not have stored, as matching nothing.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func selectorKeys(selectors ...labels.Selector) []string {
	var keys []string
	for _, selector := range selectors {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			keys = append(keys, requirement.Key())
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// ServicesOf returns those that select a pod with these labels.
func (s ClusterState) ServicesOf(pod labels.Set) []corev1.Service {
	return slices.DeleteFunc(slices.Clone(s.Services), func(service corev1.Service) bool {
		return len(service.Spec.Selector) == 0 || !labels.SelectorFromSet(service.Spec.Selector).Matches(pod)
	})
}

func serviceSelectors(services []corev1.Service) []labels.Selector {
	var selectors []labels.Selector
	for _, service := range services {
		selectors = append(selectors, labels.SelectorFromSet(service.Spec.Selector))
	}
	return selectors
}

func serviceNames(services []corev1.Service) string {
	var names []string
	for _, service := range services {
		names = append(names, service.Name)
	}
	return words.List(names)
}

func chooseLabels(p *planner) {
	p.podLabels = labels.Merge(labels.Merge(p.newLabels, p.request.Canary.PodLabels), p.target.Labels())
	services := p.ServicesOf(p.podLabels)
	for _, service := range p.ServicesOf(p.Stable.Spec.Template.Labels) {
		if p.request.Traffic.Mode != spec.TrafficNone {
			p.plan.Stable.Services = append(p.plan.Stable.Services, service.Name)
		}
	}
	if p.request.Traffic.Mode == spec.TrafficPods {
		p.joinServices(services)
	} else {
		p.leaveServices(services)
	}
	if p.request.Traffic.Mode == spec.TrafficRoute {
		holdStable(p)
	}
	p.sharedHPA = p.hpaMatching(p.podLabels)
}

// joinServices keeps the canary behind stable's Services. When two HPAs count the
// same pod both stop, so the canary's labels leave stable's selector where no Service is lost by that.
func (p *planner) joinServices(services []corev1.Service) {
	if len(services) == 0 {
		p.note("No Service selects these pods, so the canary takes real work as soon as it runs")
	} else {
		p.note("Canary pods join Service %s, and get their share of new connections", serviceNames(services))
	}
	subsetsHidden := slices.ContainsFunc(p.UnreadPolicies, func(u UnreadPolicies) bool { return u.Kind.HasSubsets() && !u.Elsewhere })
	if p.stableHPA == nil || p.PoliciesHidden || subsetsHidden || !minimumCanBeHeld(p.stableHPA) {
		return
	}
	inUse := slices.Concat(selectorKeys(serviceSelectors(services)...), p.policyKeys(), p.subsetKeys())
	free := slices.DeleteFunc(selectorKeys(p.selector), func(key string) bool { return slices.Contains(inUse, key) })
	if parted, ok := part(p.podLabels, []labels.Selector{p.selector}, free, nil, monitorKeys(p)); ok && p.hpaMatching(parted) == nil {
		p.relabel(parted)
		p.plan.HoldsMinReplicas = true
	}
}

func (p *planner) leaveServices(services []corev1.Service) {
	if len(services) == 0 {
		p.refuse("no Service selects the pods of %s, so --traffic %s cannot keep real work from the canary: use --traffic pods",
			p.Stable.Name, p.request.Traffic.Mode)
		return
	}
	selectors := append(serviceSelectors(services), p.selector)
	parted, ok := part(p.podLabels, selectors, selectorKeys(selectors...), p.policyKeys(), monitorKeys(p))
	if !ok {
		p.refuse("no change of labels takes a pod out of the selector %q, which --traffic %s needs: use --traffic pods",
			p.selector, p.request.Traffic.Mode)
		return
	}
	p.relabel(parted)
}

func (p *planner) relabel(parted labels.Set) {
	var changes []string
	for _, key := range slices.Sorted(maps.Keys(p.podLabels)) {
		switch value, kept := parted[key]; {
		case !kept:
			changes = append(changes, "no label "+key)
		case value != p.podLabels[key]:
			changes = append(changes, fmt.Sprintf("the label %s=%s", key, value))
		}
	}
	if len(changes) > 0 {
		p.note("Canary pods have %s, which parts them from stable", words.List(changes))
	}
	p.podLabels = parted
}

// part changes some of the labels so that none of the selectors matches. It changes as few
// that policies use as it can, then as few that monitors use, and then as few as it can.
func part(pod labels.Set, selectors []labels.Selector, keys, ofPolicies, ofMonitors []string) (labels.Set, bool) {
	keys = slices.DeleteFunc(keys, func(key string) bool { return !pod.Has(key) || key == TrackLabel || key == RolloutLabel })
	keys = keys[:min(len(keys), mostKeysTried)]
	var best labels.Set
	bestCost := 0
	for choice := range uint(1) << len(keys) {
		changed, cost := maps.Clone(pod), bits.OnesCount(choice)
		for i, key := range keys {
			if choice&(1<<i) == 0 {
				continue
			}
			changed[key] = derive(pod[key], track)
			if onlyNeedsToExist(key, selectors) {
				delete(changed, key)
			}
			if slices.Contains(ofPolicies, key) {
				cost += mostKeysTried * (mostKeysTried + 2)
			}
			if slices.Contains(ofMonitors, key) {
				cost += mostKeysTried
			}
		}
		matches := slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(changed) })
		if !matches && (best == nil || cost < bestCost) {
			best, bestCost = changed, cost
		}
	}
	return best, best != nil
}

func onlyNeedsToExist(key string, selectors []labels.Selector) bool {
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool {
		requirements, _ := selector.Requirements()
		return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == key && r.Operator() == selection.Exists })
	})
}

// hpaMatching returns an HPA that would count pods with these labels as its own.
func (p *planner) hpaMatching(pod labels.Set) *autoscalingv2.HorizontalPodAutoscaler {
	if p.stableHPA != nil && p.selector.Matches(pod) {
		return p.stableHPA
	}
	for i := range p.HPAs {
		for _, deployment := range p.Deployments {
			if autoscale.Scales(&p.HPAs[i], workload.Deployment, deployment.Name) && selectorOf(deployment.Spec.Selector).Matches(pod) {
				return &p.HPAs[i]
			}
		}
	}
	return nil
}

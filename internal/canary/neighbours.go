package canary

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/words"
)

const neighboursNamed = 5

// Neighbours are the ready pods of other workloads behind one of stable's Services.
type Neighbours struct {
	Service string
	Pods    []*corev1.Pod
}

func countNeighbours(p *planner) {
	var names []string
	for _, pod := range p.Neighbours.Pods {
		name := pod.Name
		if owner := metav1.GetControllerOf(pod); owner != nil {
			name = strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return
	}
	p.plan.Sizing.Others = int32(len(names))
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	p.warn("Service %s also sends to %s of %s, which the real shares count", p.Neighbours.Service,
		words.Count(p.plan.Sizing.Others, "pod"), words.List(names[:min(len(names), neighboursNamed)]))
}

// checkExclusive looks for pods that each need a node of their own, since the canary may take the last free node.
func checkExclusive(p *planner) {
	pod := p.plan.Stable.Templates.New.Spec
	why := ""
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 || pod.HostNetwork })
	}
	repelsCanary := func(term corev1.PodAffinityTerm) bool { return selectorOf(term.LabelSelector).Matches(p.podLabels) }
	switch affinity := pod.Affinity; {
	case slices.ContainsFunc(pod.Containers, hasHostPort):
		why = "a host port"
	case affinity != nil && affinity.PodAntiAffinity != nil &&
		slices.ContainsFunc(affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, repelsCanary):
		why = "required anti-affinity"
	default:
		return
	}
	p.plan.Stable.Exclusive = !p.plan.Stable.Recreates // its old pods then make room themselves
	p.warn("the pods have %s, so each canary pod needs a spare node. If the promotion finds none, the canary goes first", why)
}

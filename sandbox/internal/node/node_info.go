package node

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/component-helpers/resource"
)

// nodeInfo is the node with the pods that are on it.
type nodeInfo struct {
	node       *corev1.Node
	namespaces listers.NamespaceLister
	pods       []*corev1.Pod
	requested  corev1.ResourceList
}

func (o *nodeInfo) add(pod *corev1.Pod) {
	o.pods = append(o.pods, pod)
	for name, quantity := range resource.PodRequests(pod, resource.PodResourcesOptions{}) {
		quantity.Add(o.requested[name])
		o.requested[name] = quantity
	}
}

// whyNotFit says why the pod does not fit, in the real scheduler's words. It is empty if it fits.
func (o *nodeInfo) whyNotFit(pod *corev1.Pod) string {
	if o.node.Spec.Unschedulable {
		return "node(s) were unschedulable"
	}
	if !labels.SelectorFromSet(pod.Spec.NodeSelector).Matches(labels.Set(o.node.Labels)) {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	allocatable := o.node.Status.Allocatable
	if int64(len(o.pods)) >= allocatable.Pods().Value() {
		return "Too many pods"
	}
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{})
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		total := requests[name]
		total.Add(o.requested[name])
		if total.Cmp(allocatable[name]) > 0 {
			return "Insufficient " + string(name)
		}
	}
	for _, neighbour := range o.pods {
		if o.hasAntiAffinity(pod, neighbour) {
			return "node(s) didn't match pod anti-affinity rules"
		}
		if o.hasAntiAffinity(neighbour, pod) {
			return "node(s) didn't satisfy existing pods anti-affinity rules"
		}
	}
	return ""
}

// hasAntiAffinity reports whether pod's required anti-affinity forbids sharing the node with other.
func (o *nodeInfo) hasAntiAffinity(pod, other *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		_, inTopology := o.node.Labels[term.TopologyKey]
		if inTopology && o.covers(term, pod.Namespace, other.Namespace) && selects(term.LabelSelector, other.Labels) {
			return true
		}
	}
	return false
}

func (o *nodeInfo) covers(term corev1.PodAffinityTerm, ownNamespace, namespace string) bool {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		return namespace == ownNamespace
	}
	if slices.Contains(term.Namespaces, namespace) {
		return true
	}
	found, err := o.namespaces.Get(namespace)
	return err == nil && selects(term.NamespaceSelector, found.Labels)
}

func selects(selector *metav1.LabelSelector, set labels.Set) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

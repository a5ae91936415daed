package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Deployment follows one Deployment.
func (s *Scene) Deployment(name string) Feed[*appsv1.Deployment] {
	return follow(s, s.client.AppsV1().Deployments(s.namespace), &appsv1.Deployment{}, feedKey{resource: "deployments", name: name})
}

// HPA follows one HorizontalPodAutoscaler.
func (s *Scene) HPA(name string) Feed[*autoscalingv2.HorizontalPodAutoscaler] {
	return follow(s, s.client.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), &autoscalingv2.HorizontalPodAutoscaler{}, feedKey{resource: "horizontalpodautoscalers", name: name})
}

// Lease follows one Lease.
func (s *Scene) Lease(name string) Feed[*coordinationv1.Lease] {
	return follow(s, s.client.CoordinationV1().Leases(s.namespace), &coordinationv1.Lease{}, feedKey{resource: "leases", name: name})
}

// Job follows one Job.
func (s *Scene) Job(name string) Feed[*batchv1.Job] {
	return follow(s, s.client.BatchV1().Jobs(s.namespace), &batchv1.Job{}, feedKey{resource: "jobs", name: name})
}

// ReplicaSets follows those that match a label selector.
func (s *Scene) ReplicaSets(selector string) Feed[*appsv1.ReplicaSet] {
	return follow(s, s.client.AppsV1().ReplicaSets(s.namespace), &appsv1.ReplicaSet{}, feedKey{resource: "replicasets", labels: selector})
}

// Pods follows those that match a label selector.
func (s *Scene) Pods(selector string) Feed[*corev1.Pod] {
	return follow(s, s.client.CoreV1().Pods(s.namespace), &corev1.Pod{}, feedKey{resource: "pods", labels: selector})
}

// Endpoints follows the slices of one Service.
func (s *Scene) Endpoints(service string) Feed[*discoveryv1.EndpointSlice] {
	key := feedKey{resource: "endpointslices", labels: discoveryv1.LabelServiceName + "=" + service}
	return follow(s, s.client.DiscoveryV1().EndpointSlices(s.namespace), &discoveryv1.EndpointSlice{}, key)
}

// Custom follows one object of a custom resource, in any namespace.
func (s *Scene) Custom(resource schema.GroupVersionResource, namespace, name string) Feed[*unstructured.Unstructured] {
	key := feedKey{resource: resource.Resource + "." + resource.Version + "." + resource.Group, namespace: namespace, name: name}
	return follow(s, s.client.dynamic.Resource(resource).Namespace(namespace), &unstructured.Unstructured{}, key)
}

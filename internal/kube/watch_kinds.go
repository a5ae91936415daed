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

	"github.com/serin-rollouts/serin/internal/workload"
)

// Deployment watches one Deployment.
func (s *WatchSet) Deployment(name string) Cache[*appsv1.Deployment] {
	return addWatch(s, s.client.AppsV1().Deployments(s.namespace), &appsv1.Deployment{}, cacheKey{resource: "deployments", name: name})
}

// HPA watches one HorizontalPodAutoscaler.
func (s *WatchSet) HPA(name string) Cache[*autoscalingv2.HorizontalPodAutoscaler] {
	key := cacheKey{resource: "horizontalpodautoscalers", name: name}
	return addWatch(s, s.client.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), &autoscalingv2.HorizontalPodAutoscaler{}, key)
}

// Lease watches one Lease.
func (s *WatchSet) Lease(name string) Cache[*coordinationv1.Lease] {
	return addWatch(s, s.client.CoordinationV1().Leases(s.namespace), &coordinationv1.Lease{}, cacheKey{resource: "leases", name: name})
}

// Job watches one Job.
func (s *WatchSet) Job(name string) Cache[*batchv1.Job] {
	return addWatch(s, s.client.BatchV1().Jobs(s.namespace), &batchv1.Job{}, cacheKey{resource: "jobs", name: name})
}

// ReplicaSets watches those that match a label selector.
func (s *WatchSet) ReplicaSets(selector string) Cache[*appsv1.ReplicaSet] {
	return addWatch(s, s.client.AppsV1().ReplicaSets(s.namespace), &appsv1.ReplicaSet{}, cacheKey{resource: "replicasets", labels: selector})
}

// Pods watches those that match a label selector.
func (s *WatchSet) Pods(selector string) Cache[*corev1.Pod] {
	return addWatch(s, s.client.CoreV1().Pods(s.namespace), &corev1.Pod{}, cacheKey{resource: "pods", labels: selector})
}

// Endpoints watches the EndpointSlices of one Service.
func (s *WatchSet) Endpoints(service string) Cache[*discoveryv1.EndpointSlice] {
	key := cacheKey{resource: "endpointslices", labels: discoveryv1.LabelServiceName + "=" + service}
	return addWatch(s, s.client.DiscoveryV1().EndpointSlices(s.namespace), &discoveryv1.EndpointSlice{}, key)
}

// Custom watches one object of a custom resource in any namespace, or all of them there if the name is empty.
func (s *WatchSet) Custom(resource schema.GroupVersionResource, namespace, name string) Cache[*unstructured.Unstructured] {
	key := cacheKey{resource: resource.Resource + "." + resource.Version + "." + resource.Group, namespace: namespace, name: name}
	return addWatch(s, s.client.dynamic.Resource(resource).Namespace(namespace), &unstructured.Unstructured{}, key)
}

// Workload watches one workload of any kind.
func (s *WatchSet) Workload(ref workload.Ref) Cache[*unstructured.Unstructured] {
	if ref.Kind.ClusterWide {
		ref.Namespace = ""
	}
	return s.Custom(ref.Kind.GroupVersionResource(), ref.Namespace, ref.Name)
}

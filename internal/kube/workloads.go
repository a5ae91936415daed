package kube

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/workload"
)

// Any returns a dynamic client for a kind. It ignores the namespace if the kind is cluster-wide.
func (c *Client) Any(kind workload.Kind, namespace string) dynamic.ResourceInterface {
	if kind.ClusterWide {
		namespace = ""
	}
	return c.dynamic.Resource(kind.GroupVersionResource()).Namespace(namespace)
}

// Workload is a workload's object with its pod counts.
type Workload struct {
	*workload.Object
	workload.Size
}

// Workload reads a workload and its pod counts.
func (c *Client) Workload(ctx context.Context, ref workload.Ref) (Workload, error) {
	object, err := c.Any(ref.Kind, ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return Workload{}, err
	}
	return c.Measure(ctx, ref.Kind, object)
}

// Measure adds the pod counts to an object. Only a custom resource costs a call, to its scale subresource.
func (c *Client) Measure(ctx context.Context, kind workload.Kind, whole *unstructured.Unstructured) (Workload, error) {
	object, err := Decode[*workload.Object](whole, nil)
	var scale *autoscalingv1.Scale
	if err == nil && kind.Custom() {
		scale, err = Decode[*autoscalingv1.Scale](c.Any(kind, object.Namespace).Get(ctx, object.Name, metav1.GetOptions{}, "scale"))
	}
	if err != nil {
		return Workload{}, err
	}
	return Workload{object, workload.SizeOf(kind, object, scale)}, nil
}

// Resize fails as a Conflict unless the workload is still at that resource version.
func (c *Client) Resize(ctx context.Context, ref workload.Ref, resourceVersion string, replicas int32, dryRun []string) error {
	subresources := []string{"scale"}
	if ref.Kind == workload.Job {
		subresources = nil
	}
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %q}, "spec": {%q: %d}}`, resourceVersion, ref.Kind.SizeField(), replicas)
	_, err := c.Any(ref.Kind, ref.Namespace).Patch(ctx, ref.Name, types.MergePatchType, patch,
		metav1.PatchOptions{FieldManager: ownership.ScalingManager, DryRun: dryRun}, subresources...)
	return err
}

// Usage reads the CPU and memory of the pods that match a selector.
func (c *Client) Usage(ctx context.Context, namespace, selector string) ([]metricsv1beta1.PodMetrics, error) {
	usage, err := c.metrics.PodMetricses(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
	return usage.Items, err
}

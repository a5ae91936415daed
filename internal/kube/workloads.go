package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// Catalog says which kinds a cluster has. It asks at most once, and not for Kubernetes's own workloads.
type Catalog struct {
	client *Client
	lists  []*metav1.APIResourceList
}

// Catalog makes no call yet.
func (c *Client) Catalog() *Catalog { return &Catalog{client: c} }

// Entry is a kind that the cluster has.
type Entry struct {
	workload.Kind
	Scalable bool
}

// Find takes a kind, a plural or a short name, with or without ".GROUP". It refuses one that is unknown or ambiguous.
func (c *Catalog) Find(apiVersion, word string) (Entry, error) {
	if kind, known := workload.BuiltIn(apiVersion, word); known {
		return Entry{kind, true}, nil
	}
	if c.lists == nil {
		// One broken aggregated API must not hide all the others.
		_, lists, err := c.client.Discovery().ServerGroupsAndResources()
		if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
			return Entry{}, fmt.Errorf("list the cluster's kinds: %w", err)
		}
		c.lists = lists
	}
	found := c.search(apiVersion, word)
	if slices.ContainsFunc(found, func(e Entry) bool { return e.Scalable }) {
		found = slices.DeleteFunc(found, func(e Entry) bool { return !e.Scalable })
	}
	var names []string
	for _, entry := range found {
		names = append(names, strings.TrimSuffix(entry.Resource+"."+entry.Group, "."))
	}
	switch len(found) {
	case 0:
		return Entry{}, verdict.Refusal(spec.CauseNotFound, fmt.Sprintf("the cluster has no kind %s: `kubectl api-resources` lists those that it has", word))
	case 1:
		return found[0], nil
	default:
		return Entry{}, verdict.Refusal(spec.CauseInvalid, fmt.Sprintf("%s may mean %s: write one of those", word, words.List(names)))
	}
}

// search gives one entry for each group: in the version asked for, or else in its first, which is the preferred one.
func (c *Catalog) search(apiVersion, word string) (found []Entry) {
	name, group, qualified := strings.Cut(strings.ToLower(word), ".")
	if apiVersion != "" {
		group, qualified = schema.FromAPIVersionAndKind(apiVersion, "").Group, true
	}
	for _, list := range c.lists {
		version := schema.FromAPIVersionAndKind(list.GroupVersion, "")
		if qualified && strings.TrimPrefix(group, version.Version+".") != version.Group {
			continue
		}
		for _, resource := range list.APIResources {
			if strings.Contains(resource.Name, "/") || !slices.Contains(append([]string{resource.Name, strings.ToLower(resource.Kind)}, resource.ShortNames...), name) {
				continue
			}
			entry := Entry{
				Kind:     workload.Kind{Group: version.Group, Version: version.Version, Kind: resource.Kind, Resource: resource.Name, ClusterWide: !resource.Namespaced},
				Scalable: slices.ContainsFunc(list.APIResources, func(other metav1.APIResource) bool { return other.Name == resource.Name+"/scale" }),
			}
			if i := slices.IndexFunc(found, func(other Entry) bool { return other.Group == entry.Group }); i < 0 {
				found = append(found, entry)
			} else if list.GroupVersion == apiVersion {
				found[i] = entry
			}
		}
	}
	return found
}

// Any is the objects of a kind in a namespace.
func (c *Client) Any(kind workload.Kind, namespace string) dynamic.ResourceInterface {
	if kind.ClusterWide {
		namespace = ""
	}
	return c.dynamic.Resource(kind.GroupVersionResource()).Namespace(namespace)
}

// Workload is one at one moment.
type Workload struct {
	*workload.Object
	workload.Size
}

// Workload reads one.
func (c *Client) Workload(ctx context.Context, ref workload.Ref) (Workload, error) {
	object, err := c.Any(ref.Kind, ref.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		return Workload{}, err
	}
	return c.Measure(ctx, ref.Kind, object)
}

// Measure makes a call only for a custom resource, to read its scale.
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

// Workload follows one.
func (s *WatchSet) Workload(ref workload.Ref) Cache[*unstructured.Unstructured] {
	if ref.Kind.ClusterWide {
		ref.Namespace = ""
	}
	return s.Custom(ref.Kind.GroupVersionResource(), ref.Namespace, ref.Name)
}

// Usage reads the CPU and memory of the pods that match a selector.
func (c *Client) Usage(ctx context.Context, namespace, selector string) ([]metricsv1beta1.PodMetrics, error) {
	data, err := c.CoreV1().RESTClient().Get().AbsPath("/apis", metricsv1beta1.SchemeGroupVersion.String(), "namespaces", namespace, "pods").
		Param("labelSelector", selector).SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	var usage metricsv1beta1.PodMetricsList
	if err == nil {
		err = json.Unmarshal(data, &usage)
	}
	return usage.Items, err
}

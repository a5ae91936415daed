package kube

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// Kinds returns every kind that the cluster can list, each in its preferred version, in a fixed order.
func (c *Client) Kinds() (kinds []workload.Kind, _ error) {
	lists, err := c.Discovery().ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) { // one broken aggregated API must not hide all the others
		return nil, fmt.Errorf("list the cluster's kinds: %w", err)
	}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if slices.Contains(resource.Verbs, "list") {
				kinds = append(kinds, kindOf(list, resource))
			}
		}
	}
	slices.SortFunc(kinds, func(a, b workload.Kind) int { return strings.Compare(a.Group+"/"+a.Resource, b.Group+"/"+b.Resource) })
	return kinds, nil
}

func kindOf(list *metav1.APIResourceList, resource metav1.APIResource) workload.Kind {
	gvk := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind)
	return workload.Kind{Group: gvk.Group, Version: gvk.Version, Kind: gvk.Kind, Resource: resource.Name, ClusterWide: !resource.Namespaced}
}

// Catalog finds kinds by name. It runs API discovery at most once, and never for the built-in workloads.
// client-go's shortcut expander would not do: of two kinds with one short name, it takes the first and not the one that scales.
type Catalog struct {
	client *Client
	lists  []*metav1.APIResourceList
}

// Catalog does not contact the cluster yet.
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
		return Entry{}, verdict.Refusal(spec.CauseNotFound, "the cluster has no kind "+word+": `kubectl api-resources` lists those that it has")
	case 1:
		return found[0], nil
	default:
		return Entry{}, verdict.Refusal(spec.CauseInvalid, fmt.Sprintf("%s may mean %s: write one of those", word, words.List(names)))
	}
}

// search gives one entry for each group: in the version asked for, or else in its first, which is the preferred one.
func (c *Catalog) search(apiVersion, word string) (found []Entry) {
	for _, list := range c.lists {
		for _, resource := range list.APIResources {
			entry := Entry{Kind: kindOf(list, resource)}
			if strings.Contains(resource.Name, "/") || !entry.IsNamed(apiVersion, word, resource.ShortNames...) {
				continue
			}
			entry.Scalable = slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Name+"/scale" })
			if i := slices.IndexFunc(found, func(other Entry) bool { return other.Group == entry.Group }); i < 0 {
				found = append(found, entry)
			} else if list.GroupVersion == apiVersion {
				found[i] = entry
			}
		}
	}
	return found
}

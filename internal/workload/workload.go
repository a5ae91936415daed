// Package workload knows what can be scaled, when it has reached a size, and the steps on the way. It does no I/O.
package workload

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is a kind of object that has a size.
type Kind struct {
	Group    string `json:"group,omitempty"`
	Version  string `json:"version"`
	Kind     string `json:"kind"`
	Resource string `json:"resource"`
	// ClusterWide is set for a custom resource that is in no namespace.
	ClusterWide bool `json:"clusterWide,omitempty"`
}

// Kubernetes's own kinds. A Job has no scale subresource: its size is its parallelism.
var (
	Deployment            = Kind{Group: "apps", Version: "v1", Kind: "Deployment", Resource: "deployments"}
	replicaSet            = Kind{Group: "apps", Version: "v1", Kind: "ReplicaSet", Resource: "replicasets"}
	statefulSet           = Kind{Group: "apps", Version: "v1", Kind: "StatefulSet", Resource: "statefulsets"}
	replicationController = Kind{Version: "v1", Kind: "ReplicationController", Resource: "replicationcontrollers"}
	Job                   = Kind{Group: "batch", Version: "v1", Kind: "Job", Resource: "jobs"}
)

var builtIn = []struct {
	Kind
	short string
}{{Deployment, "deploy"}, {replicaSet, "rs"}, {statefulSet, "sts"}, {replicationController, "rc"}, {Job, "job"}}

// BuiltIn finds one of Kubernetes's own kinds by any name that kubectl takes.
func BuiltIn(apiVersion, word string) (Kind, bool) {
	for _, known := range builtIn {
		if known.IsNamed(apiVersion, word, known.short) {
			return known.Kind, true
		}
	}
	return Kind{}, false
}

// IsNamed reports whether word is the kind, its plural or a short name. The group must match only if apiVersion or the word has one.
func (k Kind) IsNamed(apiVersion, word string, shortNames ...string) bool {
	name, group, qualified := strings.Cut(strings.ToLower(word), ".")
	if apiVersion != "" {
		group, qualified = schema.FromAPIVersionAndKind(apiVersion, "").Group, true
	}
	return (name == k.Resource || name == strings.ToLower(k.Kind) || slices.Contains(shortNames, name)) &&
		(!qualified || strings.TrimPrefix(group, k.Version+".") == k.Group)
}

// Custom reports whether only its scale subresource tells how large it is.
func (k Kind) Custom() bool {
	_, known := BuiltIn(k.APIVersion(), k.Kind)
	return !known
}

// SizeField is the one under spec. A custom resource's scale subresource has it, if the resource itself does not.
func (k Kind) SizeField() string {
	if k == Job {
		return "parallelism"
	}
	return "replicas"
}

// APIVersion is as in a manifest.
func (k Kind) APIVersion() string { return strings.TrimPrefix(k.Group+"/"+k.Version, "/") }

// GroupVersionResource is where the API has it.
func (k Kind) GroupVersionResource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: k.Group, Version: k.Version, Resource: k.Resource}
}

// Ref names one workload.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

func (r Ref) String() string { return r.Kind.Kind + " " + r.Name }

// Steps lists the sizes on the way, the last one included. A percentage is of the starting size, or from zero of the wanted one.
func Steps(from, to, by int32, percent bool) (sizes []int32) {
	stride := int64(by)
	if percent {
		stride = (int64(cmp.Or(from, to))*stride + 99) / 100
	}
	for size, goal := int64(from), int64(to); size != goal && len(sizes) <= MostSteps; sizes = append(sizes, int32(size)) {
		if size < goal {
			size = min(size+stride, goal)
		} else {
			size = max(size-stride, goal)
		}
	}
	return sizes
}

// MostSteps keeps a history small. Steps stops one beyond it.
const MostSteps = 100

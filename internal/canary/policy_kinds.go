package canary

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Policy is an object of any kind that protects or configures pods, Services or routes.
type Policy struct {
	metav1.TypeMeta
	metav1.ObjectMeta `json:"metadata"`
	// Spec differs by kind. Specs is Cilium's way to have several.
	Spec  json.RawMessage   `json:"spec"`
	Specs []json.RawMessage `json:"specs,omitempty"`
}

func (p *Policy) kind() PolicyKind { return PolicyKind(p.GroupVersionKind().GroupKind()) }

func (p *Policy) String() string {
	return p.Kind + " " + strings.TrimPrefix(p.Namespace+"/"+p.Name, "/")
}

// specAs leaves out a field that has another type in this kind.
func specAs[T any](spec json.RawMessage) (decoded T) {
	_ = json.Unmarshal(spec, &decoded)
	return decoded
}

// PolicyKind is a kind that may be a policy.
type PolicyKind schema.GroupKind

var (
	destinationRule          = PolicyKind{Group: "networking.istio.io", Kind: "DestinationRule"}
	targetGroupConfiguration = PolicyKind{Group: "gateway.k8s.aws", Kind: "TargetGroupConfiguration"}
	// servicePolicies are known to name Services.
	servicePolicies = []PolicyKind{
		destinationRule, targetGroupConfiguration,
		{Group: "gateway.networking.k8s.io", Kind: "BackendTLSPolicy"},
		{Group: "networking.gke.io", Kind: "GCPBackendPolicy"},
		{Group: "networking.gke.io", Kind: "HealthCheckPolicy"},
	}
)

// SelectsPods reports whether Serin knows how it selects pods by their labels.
func (k PolicyKind) SelectsPods() bool { return podSelectorReaders[k] != nil }

// HasSubsets reports whether it divides the pods of a Service by their labels.
func (k PolicyKind) HasSubsets() bool { return k == destinationRule }

// Known kinds are worth a word if they cannot be read.
func (k PolicyKind) Known() bool { return k.SelectsPods() || slices.Contains(servicePolicies, k) }

// Attaches reports whether it may name a Service or a route. Each gateway has kinds of its own, and Gateway API has their names end alike.
func (k PolicyKind) Attaches() bool {
	if k.SelectsPods() {
		return k.Group == istioSecurity
	}
	return k.Known() || strings.HasSuffix(k.Kind, "Policy") && !strings.HasSuffix(k.Group, "kyverno.io")
}

// CrossesNamespaces reports whether one in another namespace can apply to stable.
func (k PolicyKind) CrossesNamespaces() bool {
	return k.SelectsPods() && k != linkerdServer || k == destinationRule
}

// UnreadPolicies is a kind that the cluster has, and that could not be listed.
type UnreadPolicies struct {
	Kind PolicyKind
	// Resource is as a Role names it.
	Resource schema.GroupResource
	// Elsewhere is set if only those of other namespaces are missing.
	Elsewhere bool
	// ClusterWide is set for a kind that no Role can grant.
	ClusterWide bool
}

// inOwnNamespace reports that those of the Deployment's namespace are missing, which a Role would let Serin read.
func (u UnreadPolicies) inOwnNamespace() bool { return !u.Elsewhere && !u.ClusterWide }

func (s ClusterState) unread(matters func(UnreadPolicies) bool) (resources []string) {
	for _, unread := range s.UnreadPolicies {
		switch {
		case !matters(unread):
		case unread.Elsewhere:
			resources = append(resources, unread.Resource.String()+" of other namespaces")
		default:
			resources = append(resources, unread.Resource.String())
		}
	}
	return resources
}

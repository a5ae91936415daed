package canary

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/internal/route"
)

// kinds are those of the objects that a rollout creates before the canary's pods, and deletes after them.
// The permission check, the dry run, the Lease and the clean-up all follow from a line here.
// The list is fixed because anyone may have written a Lease, and a clean-up must delete no other kind.
var kinds = []Kind{
	ServiceKind, ReferenceGrantKind, NetworkPolicyKind, ingressKind,
	istioKind(destinationRule, "destinationrules"), istioKind(authorizationPolicy, "authorizationpolicies"),
	istioKind(peerAuthentication, "peerauthentications"), istioKind(requestAuthentication, "requestauthentications"),
}

// Kind is a kind of object that a rollout's Lease can own.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
	// ProtectsPods is set if the object must stay until the canary's pods have exited.
	ProtectsPods bool
	// Expires is set if the object sends the canary requests, and so must go when the canary expires. It is created after the canary.
	Expires bool
	// plan returns the objects of this kind that a rollout needs.
	plan func(*planner) []metav1.Object
}

// The kinds that the planner derives along with the canary itself.
var (
	ServiceKind = Kind{
		Name: "Service", Resource: corev1.SchemeGroupVersion.WithResource("services"),
		plan: func(p *planner) []metav1.Object { return asObjects(p.ownServices) },
	}
	ReferenceGrantKind = Kind{
		Name: "ReferenceGrant", Resource: route.Grants,
		plan: func(p *planner) []metav1.Object { return asObjects(p.ownGrants) },
	}
	NetworkPolicyKind = Kind{
		Name: "NetworkPolicy", Resource: networkingv1.SchemeGroupVersion.WithResource("networkpolicies"), ProtectsPods: true,
		plan: func(p *planner) []metav1.Object { return asObjects(p.ownPolicies) },
	}
	ingressKind = Kind{
		Name: route.Ingress, Resource: networkingv1.SchemeGroupVersion.WithResource("ingresses"), Expires: true,
		plan: func(p *planner) []metav1.Object { return asObjects(p.ownIngresses) },
	}
)

// ObjectRef names an object in the rollout's namespace.
type ObjectRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (r ObjectRef) String() string { return r.Kind + " " + r.Name }

// FindKind fails for a kind that no rollout creates.
func (r ObjectRef) FindKind() (_ Kind, known bool) {
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == r.Kind })
	if i < 0 {
		return Kind{}, false
	}
	return kinds[i], true
}

// ProtectsPods is as in the object's Kind.
func (r ObjectRef) ProtectsPods() bool {
	kind, _ := r.FindKind()
	return kind.ProtectsPods
}

// Expires is as in the object's Kind.
func (r ObjectRef) Expires() bool {
	kind, _ := r.FindKind()
	return kind.Expires
}

// Object is one to create.
type Object struct {
	ObjectRef
	Manifest json.RawMessage `json:"manifest"`
	// Owners is empty if the Lease owns it.
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
}

// Object encodes an API object of this kind.
func (k Kind) Object(typed metav1.Object) Object {
	manifest, _ := json.Marshal(typed) // API objects always encode
	return Object{ObjectRef: ObjectRef{k.Name, typed.GetName()}, Manifest: manifest}
}

func collectObjects(p *planner) {
	for _, kind := range kinds {
		for _, object := range kind.plan(p) {
			p.plan.Objects = append(p.plan.Objects, kind.Object(object))
		}
	}
}

func asObjects[T any, Pointer interface {
	*T
	metav1.Object
}](typed []T) (objects []metav1.Object) {
	for i := range typed {
		objects = append(objects, Pointer(&typed[i]))
	}
	return objects
}

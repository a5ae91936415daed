package protocol

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

// The query and the signal by which the serin command delivers objects to a rollout. No other starter needs them.
const (
	OrderQuery      = "delivery-order"
	DeliveredSignal = "delivered"
)

// Delivery names the objects that the command creates with the caller's credentials, once the rollout has its lock.
// Their content never passes through Temporal.
type Delivery struct {
	// Secrets are those that the input changes. The canary gets a copy of each.
	Secrets []ChangedSecret `json:"secrets,omitempty"`
	// New are those that the template needs and the cluster lacks.
	New []NewObject `json:"new,omitempty"`
	// ForHooks are those that only the hooks need. They are deleted with the Lease.
	ForHooks []NewObject `json:"forHooks,omitempty"`
}

// IsZero reports whether there is nothing to deliver.
func (d Delivery) IsZero() bool { return len(d.Secrets)+len(d.New)+len(d.ForHooks) == 0 }

// FindNew returns nil unless the command creates that object.
func (d Delivery) FindNew(kind, name string) *NewObject {
	i := slices.IndexFunc(d.New, func(object NewObject) bool { return object.Kind == kind && object.Name == name })
	if i < 0 {
		return nil
	}
	return &d.New[i]
}

// ChangedSecret describes a Secret's new content without giving it away.
type ChangedSecret struct {
	Name string `json:"name"`
	// Old and New are keyed digests, against which nobody who may not read the Secret can test a guess.
	Old     string        `json:"old"`
	New     string        `json:"new"`
	Keys    []string      `json:"keys,omitempty"`
	Changes []spec.Change `json:"changes,omitempty"`
}

// NewObject has what the plan must know of an object that does not exist yet.
type NewObject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Keys are a Secret's, and AccessModes a PersistentVolumeClaim's.
	Keys        []string                            `json:"keys,omitempty"`
	AccessModes []corev1.PersistentVolumeAccessMode `json:"accessModes,omitempty"`
}

func (o NewObject) String() string { return o.Kind + " " + o.Name }

// Order is a rollout's answer to the OrderQuery.
type Order struct {
	// Open is set while the rollout waits for the delivery, and Closed once it wants none any more.
	Open   bool `json:"open,omitempty"`
	Closed bool `json:"closed,omitempty"`

	ID       string   `json:"id"`
	Release  string   `json:"release,omitempty"`
	Delivery Delivery `json:"delivery"`
	// Lease owns the copies and what the hooks need, and Holder owns the new objects until the rollout ends.
	Lease  metav1.OwnerReference `json:"lease"`
	Holder metav1.OwnerReference `json:"holder"`
}

// Delivered is the payload of the DeliveredSignal.
type Delivered struct {
	Failure string `json:"failure,omitempty"`
}

// Hooks are Helm's pre-upgrade hooks, as Jobs in the order in which they run.
type Hooks struct {
	// Group is the same for all rollouts of one input, so that they share the Jobs.
	Group string `json:"group"`
	// Attempt is new with each command. A Job that has failed is run again only by a later attempt.
	Attempt string `json:"attempt"`
	Jobs    []Hook `json:"jobs"`
}

// Hook is one Job. Its name comes from a digest of the release, so a repeated command finds the Job that has already run.
type Hook struct {
	// Name is the one in the chart.
	Name string      `json:"name"`
	Job  batchv1.Job `json:"job"`
}

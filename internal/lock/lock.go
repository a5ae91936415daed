// Package lock takes, renews and reads a rollout's Lease. The Lease owns every object that the rollout makes, and
// says how to undo each edit to a user's object, so the cluster alone tells what a rollout left.
package lock

import (
	"cmp"
	"encoding/json"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// The Lease's annotations. They are a stored format: see docs/architecture.md.
const (
	// FormatKey holds the Format.
	FormatKey     = "serin.dev/format"
	deploymentKey = "serin.dev/deployment"
	workflowKey   = "serin.dev/workflow"
	inventoryKey  = "serin.dev/inventory"
	// AbortKey holds the name of someone who wants the rollout rolled back.
	AbortKey = "serin.dev/abort"
	// ExpiresKey holds when the canary expires, unless its Job is suspended.
	ExpiresKey = "serin.dev/expires"
	// TemplateKey holds a TemplateEdit as JSON.
	TemplateKey = "serin.dev/template-edit"
	// RoutesKey holds a list of RouteEdits as JSON.
	RoutesKey = "serin.dev/route-edits"
	// ConfigsKey holds a list of ConfigEdits as JSON.
	ConfigsKey = "serin.dev/config-edits"
	// MinReplicasKey holds a MinReplicasEdit as JSON.
	MinReplicasKey = "serin.dev/floor-edit"
)

// Format is what this Serin writes. It reads all earlier ones too.
const Format = "2"

const (
	// RenewEvery leaves room for three missed renewals.
	RenewEvery = 30 * time.Second
	// TimeToAnswer is how long a live worker may take to act on a change of its Lease.
	TimeToAnswer = 10 * time.Second
	// StaleAfter is when a Lease counts as abandoned.
	StaleAfter = 2 * time.Minute
)

// Lock is a Lease that a rollout has taken.
type Lock struct {
	canary.Target
	UID types.UID `json:"uid"`
	// Taken is on the cluster's clock.
	Taken time.Time `json:"taken"`
	// Holder is set if a clean-up has taken it over.
	Holder string `json:"holder,omitempty"`
	// Expiry is as in the Inventory. Each renewal of the Lease postpones it.
	Expiry string `json:"expiry,omitempty"`
}

// Identity is what the Lease has for its holder while this lock is held.
func (l Lock) Identity() string { return cmp.Or(l.Holder, l.ID) }

// TemplateEdit is how to undo a promotion.
type TemplateEdit struct {
	UID types.UID `json:"uid"`
	// A Lease of format 1 has Templates. Later ones have only Digests, by which a clean-up finds them in stable's ReplicaSets:
	// more people may read Leases than pods, and annotations are too small for large templates.
	Templates template.Pair    `json:"templates,omitzero"`
	Digests   template.Digests `json:"digests,omitzero"`
	Owners    ownership.Owners `json:"owners,omitempty"`
	// Undoing is set once the promotion has failed or been aborted, so that no clean-up lets it stand.
	Undoing bool `json:"undoing,omitempty"`
}

// ForLease has digests in place of the templates.
func (e TemplateEdit) ForLease() TemplateEdit {
	e.Digests, e.Templates = cmp.Or(e.Digests, e.Templates.Digests()), template.Pair{}
	return e
}

// Which tells which of the two templates stable has.
func (e TemplateEdit) Which(current corev1.PodTemplateSpec) template.Version {
	if e.Digests != (template.Digests{}) {
		return e.Digests.Which(current)
	}
	return e.Templates.Which(current)
}

// ConfigEdit is how to undo the writing of a ConfigMap.
type ConfigEdit struct {
	canary.Config
	Owners ownership.Owners `json:"owners,omitempty"`
}

// MinReplicasEdit is how to undo the raising of an HPA's minimum.
type MinReplicasEdit struct {
	HPA      string    `json:"hpa"`
	UID      types.UID `json:"uid"`
	Original int32     `json:"original"`
	// Previous is what was held before Held, and may still be in force.
	Previous int32            `json:"previous,omitempty"`
	Held     int32            `json:"held"`
	Owners   ownership.Owners `json:"owners,omitempty"`
}

// RouteEdit is how to take the canary out of a route.
type RouteEdit struct {
	canary.Routed
	UID types.UID `json:"uid"`
	// Rules is the field that the router edits, as it was before the rollout.
	Rules  json.RawMessage  `json:"rules"`
	Owners ownership.Owners `json:"owners,omitempty"`
}

// IsOf reports whether the object is still the route that was recorded. The rollout's own is made anew after an expiry.
func (e RouteEdit) IsOf(object metav1.Object, target canary.Target) bool {
	if e.IsOwn() {
		return target.Made(object)
	}
	return object.GetUID() == e.UID
}

// NewLease returns the Lease to create. It carries the Deployment's ordinary labels.
func NewLease(target canary.Target, labels map[string]string, inventory Inventory, workflowID string, now time.Time) *coordinationv1.Lease {
	lease := &coordinationv1.Lease{
		ObjectMeta: target.Metadata(target.LockName(), labels),
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &target.ID,
			LeaseDurationSeconds: new(int32(StaleAfter / time.Second)),
			AcquireTime:          new(metav1.NewMicroTime(now)),
			RenewTime:            new(metav1.NewMicroTime(now)),
		},
	}
	listed, _ := json.Marshal(inventory) // it has only plain values
	lease.Annotations = map[string]string{
		FormatKey: Format, inventoryKey: string(listed), deploymentKey: target.Deployment, workflowKey: workflowID,
	}
	return lease
}

// Owner is the reference that every object of the rollout carries.
func (l Lock) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease", Name: l.LockName(), UID: l.UID}
}

// Holder is the ID of the rollout that has the Lease, or of a clean-up. It is empty once that has given up.
func Holder(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }

// Occupied is the refusal for a rollout that finds the Lease taken.
func Occupied(lease *coordinationv1.Lease) *verdict.Verdict {
	target := TargetOf(lease)
	switch {
	case !IsSerins(lease):
		return verdict.New(spec.Refused, spec.CauseUnsafe,
			"Serin needs the name %s for its Lease, and another program's Lease has it: rename that one", lease.Name)
	case Abandoned(lease, time.Now()):
		return verdict.New(spec.Refused, spec.CauseBusy,
			"rollout %s of %s was abandoned: a real rollout clears it first, and so does `serin cleanup %[2]s -n %[3]s`",
			target.ID, target.Deployment, target.Namespace)
	default:
		return verdict.New(spec.Refused, spec.CauseBusy,
			"rollout %s of %s is under way: wait for it, or end it with `serin abort %[2]s -n %[3]s`",
			target.ID, target.Deployment, target.Namespace)
	}
}

package lock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Inventory lists every object that a rollout may create, with the settings needed to remove them without losing requests.
type Inventory struct {
	Change string `json:"change,omitempty"`
	// Canary names the canary Deployment, and its HPA if HPA is set. It is empty if the rollout has no canary.
	Canary  string             `json:"canary,omitempty"`
	HPA     bool               `json:"hpa,omitempty"`
	Objects []canary.ObjectRef `json:"objects,omitempty"`
	// A Lease of format 1 has these three in place of Objects.
	Services []string `json:"services,omitempty"`
	Policies []string `json:"policies,omitempty"`
	Grants   []string `json:"grants,omitempty"`

	Jobs    []string        `json:"jobs,omitempty"`
	Configs []canary.Config `json:"configs,omitempty"`
	// New are the objects that the command creates for the template. They stay if stable's template no longer has the digest StableTemplate.
	New            []canary.ObjectRef `json:"new,omitempty"`
	StableTemplate string             `json:"stableTemplate,omitempty"`
	// Expiry names the Job that owns the canary, if there is one.
	Expiry string `json:"expiry,omitempty"`
	// SharesProgress is set if the rollout writes its Progress, and answers a Control.
	SharesProgress bool `json:"sharesProgress,omitempty"`
	// Held is the digest of the held template that the rollout tests, if it tests one.
	Held string `json:"held,omitempty"`
	// Creates is set if the rollout makes the Deployment itself.
	Creates bool `json:"creates,omitempty"`

	Traffic      spec.TrafficMode `json:"traffic"`
	Drain        spec.Duration    `json:"drain"`
	ReadyTimeout spec.Duration    `json:"readyTimeout"`
	// Grace is how long the canary's pods may take to exit.
	Grace spec.Duration `json:"grace"`

	StableUID      types.UID `json:"stableUID"`
	StableSelector string    `json:"stableSelector"`
	StableHPA      string    `json:"stableHPA,omitempty"`
	Recreates      bool      `json:"recreates,omitempty"`
	// StableRevision is the one before the promotion. Where it is set, the ConfigMaps' old content is saved for an undo.
	StableRevision int64 `json:"stableRevision,omitempty"`
}

// InventoryOf needs the request to have its defaults.
func InventoryOf(plan canary.Plan, request spec.Request, change string) Inventory {
	inventory := Inventory{
		Change: change, HPA: plan.HPA != nil, Configs: plan.Configs,
		Traffic: request.Traffic.Mode, Drain: *request.Traffic.Drain, ReadyTimeout: *request.ReadyTimeout,
		StableUID: plan.Stable.UID, StableSelector: plan.Stable.Selector, StableHPA: plan.Stable.HPA, Recreates: plan.Stable.Recreates,
	}
	if request.Waiting {
		inventory.Held = plan.Stable.Held
	}
	if plan.Canary != nil {
		inventory.Canary = plan.Canary.Name
		seconds := ptr.Deref(plan.Canary.Spec.Template.Spec.TerminationGracePeriodSeconds, 0)
		inventory.Grace = spec.Duration(time.Duration(seconds) * time.Second)
	}
	for _, object := range plan.Objects {
		inventory.Objects = append(inventory.Objects, object.ObjectRef)
	}
	for _, service := range plan.Services {
		inventory.Services = append(inventory.Services, service.Name)
	}
	for _, policy := range plan.Policies {
		inventory.Policies = append(inventory.Policies, policy.Name)
	}
	for _, grant := range plan.Grants {
		inventory.Grants = append(inventory.Grants, grant.Name)
	}
	for _, job := range plan.Jobs {
		inventory.Jobs = append(inventory.Jobs, job.Name)
	}
	return inventory
}

// Owned lists the Objects, whichever format the Lease has, in the order in which they are deleted.
func (i Inventory) Owned() []canary.ObjectRef {
	owned := slices.Clone(i.Objects)
	add := func(kind canary.Kind, names []string) {
		for _, name := range names {
			owned = append(owned, canary.ObjectRef{Kind: kind.Name, Name: name})
		}
	}
	add(canary.ServiceKind, i.Services)
	add(canary.ReferenceGrantKind, i.Grants)
	add(canary.NetworkPolicyKind, i.Policies)
	return owned
}

// ServiceNames are those of the canary's own Services.
func (i Inventory) ServiceNames() (names []string) {
	for _, object := range i.Owned() {
		if object.Kind == canary.ServiceKind.Name {
			names = append(names, object.Name)
		}
	}
	return names
}

// ProtectsPods reports whether some object must stay until the canary's pods have exited.
func (i Inventory) ProtectsPods() bool {
	return slices.ContainsFunc(i.Owned(), canary.ObjectRef.ProtectsPods)
}

// Record is all that a Lease says of its rollout.
type Record struct {
	Lock
	Inventory   Inventory        `json:"inventory"`
	Template    *TemplateEdit    `json:"template,omitempty"`
	MinReplicas *MinReplicasEdit `json:"floor,omitempty"`
	Routes      []RouteEdit      `json:"routes,omitempty"`
	Configs     []ConfigEdit     `json:"configs,omitempty"`
	AbortAsked  bool             `json:"abortAsked,omitempty"`
}

// IsSerins reports whether a rollout made the Lease.
func IsSerins(lease *coordinationv1.Lease) bool {
	return lease.Annotations[FormatKey] != "" && lease.Labels[canary.RolloutLabel] != "" && lease.Name == TargetOf(lease).LockName()
}

// TargetOf names the Lease's rollout.
func TargetOf(lease *coordinationv1.Lease) canary.Target {
	return canary.Target{Namespace: lease.Namespace, Deployment: lease.Annotations[deploymentKey], ID: lease.Labels[canary.RolloutLabel]}
}

// Read refuses a Lease that it cannot read whole: clearing half of a rollout could do harm.
func Read(lease *coordinationv1.Lease) (Record, error) {
	record := Record{Lock: Lock{Target: TargetOf(lease), UID: lease.UID, Taken: lease.CreationTimestamp.Time}}
	if written := lease.Annotations[FormatKey]; written != Format && written != "1" {
		return record, refusal("Lease %s has format %s, which a newer Serin wrote: upgrade this one", lease.Name, written)
	}
	err := cmp.Or(
		decode(lease, inventoryKey, &record.Inventory), decode(lease, TemplateKey, &record.Template),
		decode(lease, MinReplicasKey, &record.MinReplicas), decode(lease, RoutesKey, &record.Routes), decode(lease, ConfigsKey, &record.Configs),
	)
	if err != nil {
		return record, err
	}
	record.Expiry = record.Inventory.Expiry
	record.Canary, record.AbortAsked = record.Inventory.Canary, lease.Annotations[AbortKey] != ""
	return record, record.checkReach()
}

func decode[T any](lease *coordinationv1.Lease, key string, into *T) error {
	text := lease.Annotations[key]
	if text == "" && key != inventoryKey {
		return nil
	}
	if err := json.Unmarshal([]byte(text), into); err != nil {
		return refusal("the annotation %s of Lease %s is damaged: "+
			"restore any route and HPA by hand, then delete the Lease, which removes the canary", key, lease.Name)
	}
	return nil
}

// checkReach keeps the right to write a Lease from becoming the right to have a clean-up change anything else.
func (r Record) checkReach() error {
	const unknownKind = "Lease %s names a %s, which this Serin does not handle: upgrade it, or see who wrote the Lease"
	for _, object := range r.Inventory.Objects {
		if _, known := object.FindKind(); !known {
			return refusal(unknownKind, r.LockName(), object.Kind)
		}
	}
	configs := slices.Clone(r.Inventory.Configs)
	for _, edit := range r.Configs {
		configs = append(configs, edit.Config)
	}
	for _, config := range configs {
		if changesSecret := config.Kind == template.Secret && config.UID != ""; config.Kind != "" && !changesSecret {
			return refusal(unknownKind, r.LockName(), config.Kind)
		}
	}
	for _, edit := range r.Routes {
		if edit.Backends.Namespace != r.Namespace {
			return refusal("Lease %s names the Services of another namespace, which no rollout does: see who wrote it, then delete it", r.LockName())
		}
		if _, known := route.KindNamed(edit.Kind); !known {
			return refusal(unknownKind, r.LockName(), edit.Kind)
		}
	}
	return nil
}

func refusal(format string, args ...any) error {
	return verdict.New(spec.Refused, spec.CauseUnsafe, format, args...)
}

// Silence is how long ago the Lease was renewed.
func Silence(lease *coordinationv1.Lease, now time.Time) spec.Duration {
	return spec.Duration(now.Sub(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time).Round(time.Second))
}

// Abandoned reports whether nobody looks after the Lease any more.
func Abandoned(lease *coordinationv1.Lease, now time.Time) bool {
	return Holder(lease) == "" || time.Duration(Silence(lease, now)) >= StaleAfter
}

// Remains lists what clearing the rollout will undo.
func (r Record) Remains() (changes []spec.Change) {
	for _, edit := range r.Routes {
		if !edit.IsOwn() {
			changes = append(changes, spec.Change{Field: edit.String(), From: "with the canary", To: "as it was"})
		}
	}
	if edit := r.MinReplicas; edit != nil {
		changes = append(changes, spec.Change{Field: "minimum of HPA " + edit.HPA, From: fmt.Sprint(edit.Held), To: fmt.Sprint(edit.Original)})
	}
	add := func(kind string, names ...string) {
		for _, name := range names {
			changes = append(changes, spec.Change{Field: kind, From: name})
		}
	}
	made := r.Inventory
	if made.Canary != "" {
		add("Deployment", made.Canary)
	}
	if made.HPA {
		add("HPA", made.Canary)
	}
	for _, object := range made.Owned() {
		add(object.Kind, object.Name)
	}
	add("Job", made.Jobs...)
	if made.Expiry != "" {
		add("Job", made.Expiry)
	}
	for _, config := range made.Configs {
		add(config.KindName(), cmp.Or(config.Copy, config.Backup)) // an undo has no canary to copy it for
	}
	if len(made.New) > 0 {
		add("ConfigMap", r.HolderName())
	}
	for _, object := range made.New {
		changes = append(changes, spec.Change{Field: object.String(), From: "new", To: "kept only if it is in use, or a claim"})
	}
	add("Lease", r.LockName())
	return changes
}

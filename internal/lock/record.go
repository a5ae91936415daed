package lock

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Inventory is all that a rollout may make, and what it takes to remove that with care.
type Inventory struct {
	Change string `json:"change,omitempty"`
	// Canary names the Deployment, and with HPA that too. It is empty if there is none.
	Canary   string          `json:"canary,omitempty"`
	HPA      bool            `json:"hpa,omitempty"`
	Services []string        `json:"services,omitempty"`
	Policies []string        `json:"policies,omitempty"`
	Grants   []string        `json:"grants,omitempty"`
	Jobs     []string        `json:"jobs,omitempty"`
	Configs  []canary.Config `json:"configs,omitempty"`
	// Expiry names the Job that owns the canary, if there is one.
	Expiry string `json:"expiry,omitempty"`
	// SharesProgress is set if the rollout writes its Progress, and answers a Control.
	SharesProgress bool `json:"sharesProgress,omitempty"`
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
	if plan.Canary != nil {
		inventory.Canary = plan.Canary.Name
		inventory.Grace = spec.Duration(time.Duration(ptr.Deref(plan.Canary.Spec.Template.Spec.TerminationGracePeriodSeconds, 0)) * time.Second)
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

// Record is all that a Lease says of its rollout.
type Record struct {
	Lock
	Inventory  Inventory        `json:"inventory"`
	Template   *TemplateEdit    `json:"template,omitempty"`
	Floor      *MinReplicasEdit `json:"floor,omitempty"`
	Routes     []RouteEdit      `json:"routes,omitempty"`
	Configs    []ConfigEdit     `json:"configs,omitempty"`
	AbortAsked bool             `json:"abortAsked,omitempty"`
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
		return record, verdict.New(spec.Refused, spec.CauseUnsafe, "Lease %s has format %s, which a newer Serin wrote: upgrade this one", lease.Name, written)
	}
	for _, part := range []struct {
		key  string
		into any
	}{{inventoryKey, &record.Inventory}, {TemplateKey, &record.Template}, {MinReplicasKey, &record.Floor}, {RoutesKey, &record.Routes}, {ConfigsKey, &record.Configs}} {
		if text := lease.Annotations[part.key]; (text != "" || part.key == inventoryKey) && json.Unmarshal([]byte(text), part.into) != nil {
			return record, verdict.New(spec.Refused, spec.CauseUnsafe,
				"the annotation %s of Lease %s is damaged: restore any route and HPA by hand, then delete the Lease, which removes the canary", part.key, lease.Name)
		}
	}
	for _, edit := range record.Routes { // whoever wrote the Lease may have had no other right
		if edit.Backends.Namespace != lease.Namespace {
			return record, verdict.New(spec.Refused, spec.CauseUnsafe, "Lease %s names the Services of another namespace, which no rollout does: see who wrote it, then delete it", lease.Name)
		}
	}
	record.Expiry = record.Inventory.Expiry
	record.Canary, record.AbortAsked = record.Inventory.Canary, lease.Annotations[AbortKey] != ""
	return record, nil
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
		changes = append(changes, spec.Change{Field: edit.String(), From: "with the canary", To: "as it was"})
	}
	if r.Floor != nil {
		changes = append(changes, spec.Change{Field: "minimum of HPA " + r.Floor.HPA, From: fmt.Sprint(r.Floor.Held), To: fmt.Sprint(r.Floor.Original)})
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
	add("Service", made.Services...)
	add("NetworkPolicy", made.Policies...)
	add("ReferenceGrant", made.Grants...)
	add("Job", made.Jobs...)
	if made.Expiry != "" {
		add("Job", made.Expiry)
	}
	for _, config := range made.Configs {
		add("ConfigMap", cmp.Or(config.Copy, config.Backup)) // an undo has no canary to copy it for
	}
	add("Lease", r.LockName())
	return changes
}

// Package delivery creates what a release needs beside its pod template: copies of changed Secrets, new objects, and what
// its hooks need. The command does that itself, with the caller's credentials, so no Secret passes through Temporal,
// and nobody gets a Role through a worker that they could not create themselves.
package delivery

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
)

const timeout = 30 * time.Second

// kinds are those that the command creates, in the order in which it does.
var kinds = []workload.Kind{
	{Version: "v1", Kind: template.Secret, Resource: "secrets"},
	{Version: "v1", Kind: template.ConfigMap, Resource: "configmaps"},
	{Version: "v1", Kind: canary.ServiceAccount, Resource: "serviceaccounts"},
	{Group: rbacv1.GroupName, Version: "v1", Kind: role, Resource: "roles"},
	{Group: rbacv1.GroupName, Version: "v1", Kind: roleBinding, Resource: "rolebindings"},
	{Version: "v1", Kind: canary.Claim, Resource: "persistentvolumeclaims"},
}

const role, roleBinding = "Role", "RoleBinding"

// An object is a manifest of one of the kinds.
type object struct {
	kind workload.Kind
	name string
	// manifest is as the input has it.
	manifest json.RawMessage
	// secret is set for that kind.
	secret input.Secret
}

func (o object) String() string { return o.kind.Kind + " " + o.name }

// decode reads the fields that Serin looks at. If they are malformed, the dry run says so.
func decode[T any](manifest json.RawMessage) (fields T) {
	_ = json.Unmarshal(manifest, &fields)
	return fields
}

func (o object) describe() protocol.NewObject {
	described := protocol.NewObject{Kind: o.kind.Kind, Name: o.name, Keys: slices.Sorted(maps.Keys(o.secret.Data))}
	if o.kind.Kind == canary.Claim {
		described.AccessModes = decode[corev1.PersistentVolumeClaim](o.manifest).Spec.AccessModes
	}
	return described
}

// Parcel is what one rollout's input has for the cluster.
type Parcel struct {
	// client is nil if the caller has none. The parcel is then empty.
	client *kube.Client
	given  *input.Rollout
	// secrets are all of the input's that the pods may use.
	secrets []input.Secret
	// created are the new objects that the template needs, and forHooks those that only the hooks do.
	created, forHooks []object
	// checks are the test hooks that have become checks.
	checks []input.Hook
}

// Modes are the choices that a release with changed Secrets, or with hooks, needs.
type Modes struct {
	Secrets secrets.Mode
	Hooks   input.HookMode
}

// Prepare compares the rollouts of one input with the cluster, and adds to each request what it will deliver. It writes nothing.
func Prepare(ctx context.Context, client *kube.Client, all []*input.Rollout, modes Modes) (parcels []*Parcel, _ error) {
	ctx, cancel := context.WithTimeout(ctx, timeout*time.Duration(len(all)))
	defer cancel()
	var problems []string
	for _, given := range all {
		p := &Parcel{client: client, given: given}
		found, err := p.prepare(ctx, modes)
		if err != nil {
			unreachable := verdict.New("", spec.CauseUnreachable, "cannot compare the input with the cluster: %v", err)
			return nil, cmp.Or(verdict.In(err), client.Denial(err), unreachable)
		}
		parcels, problems = append(parcels, p), append(problems, found...)
	}
	problems = append(problems, addHookJobs(all)...)
	var distinct []string // the rollouts share their hooks, and often their Secrets
	for _, problem := range problems {
		if !slices.Contains(distinct, problem) {
			distinct = append(distinct, problem)
		}
	}
	return parcels, verdict.Refusal(spec.CauseUnsafe, distinct...).Err()
}

func (p *Parcel) prepare(ctx context.Context, modes Modes) (problems []string, err error) {
	request := &p.given.Request
	problems = p.given.ChooseHooks(modes.Hooks)
	p.addTestChecks()
	if err := p.findNew(ctx); err != nil {
		return nil, err
	}
	p.secrets = slices.DeleteFunc(slices.Clone(p.given.Secrets), func(secret input.Secret) bool {
		return !isHere(secret.Namespace, request)
	})
	existing := slices.DeleteFunc(slices.Clone(p.secrets), func(secret input.Secret) bool {
		return request.Origin.Delivery.FindNew(template.Secret, secret.Name) != nil
	})
	unsafe, err := secrets.Guard(ctx, p.client, request, existing, modes.Secrets)
	if err != nil {
		return nil, err
	}
	ofHooks, err := p.findHookObjects(ctx)
	problems = slices.Concat(problems, unsafe, ofHooks)
	if err != nil || len(problems) > 0 || request.Origin.Delivery.IsZero() {
		return problems, err
	}
	if !request.At.IsZero() {
		return []string{"the command itself creates this release's Secrets and new objects, so it cannot start later: leave out --at"}, nil
	}
	return p.try(ctx)
}

func isHere(namespace string, request *protocol.Request) bool {
	return cmp.Or(namespace, request.Namespace) == request.Namespace
}

// candidates are the objects of the kinds in the rollout's namespace, in the order of their kinds.
func (p *Parcel) candidates(others []input.Other) (all []object) {
	for _, kind := range kinds {
		for _, other := range others {
			if other.Kind != kind.Kind || other.APIVersion != kind.APIVersion() || !isHere(other.Namespace, &p.given.Request) {
				continue
			}
			next := object{kind: kind, name: other.Name, manifest: other.JSON}
			for _, secret := range p.given.Secrets {
				if kind.Kind == template.Secret && secret.Name == other.Name && secret.Namespace == other.Namespace {
					next.secret = secret
				}
			}
			all = append(all, next)
		}
	}
	return all
}

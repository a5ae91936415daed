package delivery

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/drift"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
)

// Request is the rollout that the parcel is for.
func (p *Parcel) Request() protocol.Request { return p.given.Request }

// Matters reports whether the command must talk to the rollout: to deliver, or to see that one which is running has the same Secrets.
func (p *Parcel) Matters(attached bool) bool {
	return p.client != nil && (!p.given.Request.Origin.Delivery.IsZero() || attached && len(p.secrets) > 0)
}

// Differs names a Secret that has other content in a running rollout than in this input. A request's digest cannot show that.
func (p *Parcel) Differs(ctx context.Context, running protocol.Delivery) (name string, _ error) {
	own := p.given.Request.Origin.Delivery
	for _, secret := range p.secrets {
		isIt := func(changed protocol.ChangedSecret) bool { return changed.Name == secret.Name }
		theirs := slices.IndexFunc(running.Secrets, isIt)
		isNew := running.FindNew(template.Secret, secret.Name) != nil || own.FindNew(template.Secret, secret.Name) != nil
		if theirs < 0 && !isNew && !slices.ContainsFunc(own.Secrets, isIt) {
			continue
		}
		live, err := kube.GetIfThere(ctx, p.client.CoreV1().Secrets(p.given.Request.Namespace), secret.Name)
		switch {
		case err != nil:
			return "", kube.FailedTo("read Secret "+secret.Name, err)
		case live == nil:
		case theirs >= 0 && secrets.Describe(secret, live).New != running.Secrets[theirs].New, theirs < 0 && secrets.Differs(secret.Data, live):
			return secret.Name, nil
		}
	}
	for _, changed := range running.Secrets {
		if !slices.ContainsFunc(p.secrets, func(secret input.Secret) bool { return secret.Name == changed.Name }) {
			return changed.Name, nil
		}
	}
	return "", nil
}

// Takes reports whether the rollout creates the object, so that it is not left to the team's tool.
func (p *Parcel) Takes(o spec.Object) bool {
	return isHere(o.Namespace, &p.given.Request) && p.given.Request.Origin.Delivery.FindNew(o.Kind, o.Name) != nil
}

// Sort says what becomes of each object of the input. Unchanged names the Deployments whose pods stay as they are.
func Sort(ctx context.Context, parcels []*Parcel, unchanged []string) (sorted []spec.SortedObject) {
	for _, o := range parcels[0].given.All {
		fate := parcels[0].fateIfUntouched(o)
		for _, p := range parcels {
			if isHere(o.Namespace, &p.given.Request) {
				fate = cmp.Or(p.fateOf(ctx, o, slices.Contains(unchanged, p.given.Request.Deployment)), fate)
			}
		}
		o.Name = words.Line(o.Name, kube.LongestMessage)
		sorted = append(sorted, spec.SortedObject{Object: o, Fate: fate})
	}
	return sorted
}

// fateIfUntouched calls an object unchanged only if it was compared.
func (p *Parcel) fateIfUntouched(o spec.Object) spec.Fate {
	differing := p.given.Request.Origin.NotApplied
	compared := slices.ContainsFunc(p.given.Others, func(other input.Other) bool { return other.Object == o })
	if !compared || len(differing) >= drift.MaxListed || p.isListed(o) {
		return spec.FateLeft
	}
	return spec.FateUnchanged
}

func (p *Parcel) isListed(o spec.Object) bool {
	request := p.given.Request
	return slices.ContainsFunc(request.Origin.NotApplied, func(other spec.Unapplied) bool {
		return other.Kind == o.Kind && other.Name == o.Name && other.Namespace == cmp.Or(o.Namespace, request.Namespace)
	})
}

// fateOf is empty for an object that this rollout has nothing to do with.
func (p *Parcel) fateOf(ctx context.Context, o spec.Object, unchanged bool) spec.Fate {
	request := p.given.Request
	isIt := func(hook input.Hook) bool { return hook.Object == o }
	changesIt := func(secret protocol.ChangedSecret) bool { return o.Kind == template.Secret && secret.Name == o.Name }
	config := slices.IndexFunc(request.ConfigMaps, func(c spec.ConfigMap) bool { return o.Kind == template.ConfigMap && c.Name == o.Name })
	isUsedSecret := o.Kind == template.Secret && request.Template != nil && template.Uses(request.Template.Spec, o.Kind, o.Name)
	switch {
	case p.Takes(o) && unchanged:
		return spec.FateLeft
	case p.Takes(o):
		return spec.FateCreated
	case slices.ContainsFunc(request.Origin.Delivery.Secrets, changesIt):
		return spec.FateTested
	case isUsedSecret && !p.isListed(o):
		return spec.FateUnchanged
	case unchanged:
		return ""
	case config >= 0:
		return p.fateOfConfigMap(ctx, request.ConfigMaps[config])
	case o.Kind == "Deployment" && o.Name == request.Deployment, slices.ContainsFunc(p.checks, isIt):
		return spec.FateTested
	case slices.ContainsFunc(p.given.PreUpgrade, isIt):
		return spec.FateCreated
	default:
		return ""
	}
}

func (p *Parcel) fateOfConfigMap(ctx context.Context, wanted spec.ConfigMap) spec.Fate {
	if p.client == nil {
		return spec.FateTested
	}
	live, err := p.client.CoreV1().ConfigMaps(p.given.Request.Namespace).Get(ctx, wanted.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return spec.FateCreated
	}
	kept, keptErr := ownership.OthersKeys(live)
	if err != nil || keptErr != nil || (canary.LiveConfig{Wanted: canary.Keeping(wanted, live, kept), Live: live}).Differs() {
		return spec.FateTested
	}
	return ""
}

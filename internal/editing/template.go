// Package editing changes the user's own objects, and undoes that. Each edit is recorded in the Lease before it is made,
// checks a UID or a resource version, and ends with the fields handed back to their managers.
package editing

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// RecordPromotion notes in the Lease how to undo the promotion. It returns nil if stable has the tested template already.
func RecordPromotion(ctx context.Context, client *kube.Client, rollout observe.RolloutRef) (*lock.TemplateEdit, error) {
	stable, seen, err := rollout.ReadStable(ctx, client)
	if err != nil || seen.Updated {
		return nil, err
	}
	templates := rollout.Stable.Templates
	stored, err := kube.TryPatch(ctx, client.AppsV1().Deployments(rollout.Namespace), stable.Name, kube.Set(templates.New, "spec", "template"))
	if err != nil {
		return nil, kube.FailedTo("try the promotion", err)
	}
	if templates.Which(stored.Spec.Template) != template.New {
		return nil, verdict.New(spec.Inconclusive, spec.CauseClusterError,
			"an admission webhook now changes the tested template, so %s would get something that was not tested", stable.Name)
	}
	owners, err := ownership.Of(stable.ManagedFields, "spec", "template")
	if err != nil {
		return nil, err
	}
	if rollout.Stable.Restarts {
		owners = append(owners, ownership.Restarter(template.RestartedAt))
	}
	edit := lock.TemplateEdit{UID: stable.UID, Templates: templates, Owners: owners}
	return &edit, lock.RecordEdit(ctx, client, rollout.Lock, lock.TemplateKey, edit.ForLease())
}

// RecordUndoing notes in the Lease that the promotion is not to stand.
func RecordUndoing(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.TemplateEdit) error {
	edit.Undoing = true
	return lock.RecordEdit(ctx, client, held, lock.TemplateKey, edit.ForLease())
}

// Promote gives stable the tested template, and returns the generation that has it.
func Promote(ctx context.Context, client *kube.Client, rollout observe.RolloutRef) (generation int64, _ error) {
	err := kube.OnFreshRead(func() error {
		stable, seen, err := rollout.ReadStable(ctx, client)
		if err == nil && !seen.Updated {
			stable, err = setTemplate(ctx, client, stable, rollout.Stable.Templates.New)
		}
		if err == nil {
			generation = stable.Generation
		}
		return err
	})
	return generation, kube.FailedTo("update the template of "+rollout.Deployment, err)
}

// setTemplate also ends a hold, in the same write, so that no other template can slip out between the two.
func setTemplate(
	ctx context.Context, client *kube.Client, stable *appsv1.Deployment, pod corev1.PodTemplateSpec,
) (*appsv1.Deployment, error) {
	operations := append(gitops.Resuming(stable), kube.Unchanged(stable), kube.Set(pod, "spec", "template"))
	patched, err := kube.Patch(ctx, client.AppsV1().Deployments(stable.Namespace), stable.Name, operations...)
	if err == nil && gitops.IsHeld(stable) {
		_ = gitops.UnmarkReplicaSets(ctx, client, patched) // the next release removes what this leaves, and it does no harm meanwhile
	}
	return patched, err
}

// RestoreTemplate undoes a promotion, and returns the generation that has the old template.
// That is 0 if stable is gone or has someone else's template, which stands.
func RestoreTemplate(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.TemplateEdit) (generation int64, _ error) {
	deployments := client.AppsV1().Deployments(held.Namespace)
	err := kube.OnFreshRead(func() error {
		stable, err := deployments.Get(ctx, held.Deployment, metav1.GetOptions{})
		if err != nil || stable.UID != edit.UID {
			return err
		}
		version := edit.Templates.Which(stable.Spec.Template)
		if version == template.Other {
			return nil
		}
		if version == template.New || gitops.HoldsTemplate(stable) { // a tool that has put the old one back has had it held
			if err := lock.Check(ctx, client, held); err != nil {
				return err
			}
			stable, err = setTemplate(ctx, client, stable, edit.Templates.Old)
			if err != nil {
				return err
			}
		}
		generation = stable.Generation
		return nil
	})
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	return generation, kube.FailedTo("restore the template of "+held.Deployment, err)
}

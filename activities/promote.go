package activities

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// ConfirmCanary is the last look at the canary before it counts as passed. It returns the image IDs that were tested.
func (a *Activities) ConfirmCanary(ctx context.Context, subject Subject) ([]string, error) {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return nil, err
	}
	pods, err := (&sides{Subject: subject, client: client}).confirmHealthy(ctx)
	return health.ImageIDs(pods), err
}

// RecordPromotion notes in the Lease how to undo the promotion. It returns nil if stable has the tested template already.
func (a *Activities) RecordPromotion(ctx context.Context, subject Subject) (*lock.TemplateEdit, error) {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return nil, err
	}
	stable, seen, err := subject.readStable(ctx, client)
	if err != nil || seen.Updated {
		return nil, err
	}
	templates := subject.Stable.Templates
	stored, err := kube.TryPatch(ctx, client.AppsV1().Deployments(subject.Namespace), stable.Name, kube.Set(templates.New, "spec", "template"))
	if err != nil {
		return nil, failedTo("try the promotion", err)
	}
	if templates.Which(stored.Spec.Template) != template.New {
		return nil, verdict.New(spec.Inconclusive, spec.CauseClusterError,
			"an admission webhook now changes the tested template, so %s would get something that was not tested", stable.Name)
	}
	owners, err := ownership.Of(stable.ManagedFields, "spec", "template")
	if err != nil {
		return nil, err
	}
	if subject.Stable.Restarts {
		owners = append(owners, ownership.Restarter(template.RestartedAt))
	}
	edit := lock.TemplateEdit{UID: stable.UID, Templates: templates, Owners: owners}
	return &edit, record(ctx, client, subject.Lock, lock.TemplateKey, edit.ForLease())
}

// RecordUndoing notes in the Lease that the promotion is not to stand.
func (a *Activities) RecordUndoing(ctx context.Context, held lock.Lock, edit lock.TemplateEdit) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	edit.Undoing = true
	return record(ctx, client, held, lock.TemplateKey, edit.ForLease())
}

// Promote gives stable the tested template, and returns the generation that has it.
func (a *Activities) Promote(ctx context.Context, subject Subject) (generation int64, _ error) {
	client, err := a.holding(ctx, subject.Lock)
	if err != nil {
		return 0, err
	}
	err = kube.OnFreshRead(func() error {
		stable, seen, err := subject.readStable(ctx, client)
		if err == nil && !seen.Updated {
			stable, err = kube.Patch(ctx, client.AppsV1().Deployments(subject.Namespace), stable.Name,
				kube.Unchanged(stable), kube.Set(subject.Stable.Templates.New, "spec", "template"))
		}
		if err == nil {
			generation = stable.Generation
		}
		return err
	})
	return generation, failedTo("update the template of "+subject.Deployment, err)
}

func (s Subject) readStable(ctx context.Context, client *kube.Client) (*appsv1.Deployment, Sighting, error) {
	stable, err := client.AppsV1().Deployments(s.Namespace).Get(ctx, s.Deployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stable = nil
	} else if err != nil {
		return nil, Sighting{}, failedTo("read "+s.Deployment, err)
	}
	seen, err := s.sight(stable)
	return stable, seen, err
}

// RestoreTemplate undoes a promotion, and returns the generation that has the old template.
// That is 0 if stable is gone or has someone else's template, which stands.
func (a *Activities) RestoreTemplate(ctx context.Context, held lock.Lock, edit lock.TemplateEdit) (generation int64, _ error) {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return 0, err
	}
	deployments := client.AppsV1().Deployments(held.Namespace)
	err = kube.OnFreshRead(func() error {
		stable, err := deployments.Get(ctx, held.Deployment, metav1.GetOptions{})
		if err != nil || stable.UID != edit.UID {
			return err
		}
		switch edit.Templates.Which(stable.Spec.Template) {
		case template.Other:
			return nil
		case template.New:
			if err := checkLock(ctx, client, held); err != nil {
				return err
			}
			if stable, err = kube.Patch(ctx, deployments, stable.Name, kube.Unchanged(stable), kube.Set(edit.Templates.Old, "spec", "template")); err != nil {
				return err
			}
		case template.Old:
		}
		generation = stable.Generation
		return nil
	})
	if apierrors.IsNotFound(err) {
		return 0, nil
	}
	return generation, failedTo("restore the template of "+held.Deployment, err)
}

// CheckStable says what is wrong with stable's pods, if a quarter or more are not ready.
func (a *Activities) CheckStable(ctx context.Context, subject Subject) (trouble string, _ error) {
	client, err := a.Connections.Client(subject.Connection)
	if err != nil {
		return "", err
	}
	stable, err := client.AppsV1().Deployments(subject.Namespace).Get(ctx, subject.Deployment, metav1.GetOptions{})
	if err != nil {
		return "", failedTo("read "+subject.Deployment, err)
	}
	if ready, desired := stable.Status.ReadyReplicas, health.Desired(stable); 4*ready <= 3*desired && ready < desired {
		trouble = fmt.Sprintf("%s has only %d of %s ready", stable.Name, ready, words.Count(desired, "pod"))
	}
	return trouble, nil
}

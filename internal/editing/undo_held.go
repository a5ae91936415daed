package editing

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// RejectTemplate notes that the template with that digest has failed its bake, so that no undo goes back to it, and the watcher does not
// try it again when Git puts it back. It returns who manages the fields of the present template.
func RejectTemplate(ctx context.Context, client *kube.Client, rollout observe.RolloutRef, digest string) (ownership.Owners, error) {
	stable, err := kube.GetIfThere(ctx, client.AppsV1().Deployments(rollout.Namespace), rollout.Deployment)
	if err != nil || stable == nil {
		return nil, kube.FailedTo("read "+rollout.Deployment, err)
	}
	if err := gitops.Reject(ctx, client, stable, digest); err != nil || rollout.Stable.Templates.Which(stable.Spec.Template) != template.New {
		return nil, err
	}
	return ownership.Of(stable.ManagedFields, "spec", "template")
}

// UndoHeld takes a template that came from Git off the pods. A tool that heals drift applies it again within seconds, and that pauses
// the update half way. So this puts the old template back as often as it takes, until no pod has the failed one.
func UndoHeld(ctx context.Context, client *kube.Client, rollout observe.RolloutRef, deadline time.Time) error {
	watches := client.NewWatchSet(rollout.Namespace)
	defer watches.Close()
	cache, deployments := watches.Deployment(rollout.Deployment), client.AppsV1().Deployments(rollout.Namespace)
	return await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		done, mustRestore, err := stateOfUndo(cache.One(), rollout)
		if !done && now.After(deadline) {
			return false, now, verdict.New(spec.NeedsAttention, spec.CauseStableUnhealthy, "its old pods did not all become ready")
		}
		if !mustRestore {
			return done, deadline, err
		}
		return false, deadline, kube.OnFreshRead(func() error {
			stable, err := kube.GetIfThere(ctx, deployments, rollout.Deployment)
			if _, mustRestore, _ := stateOfUndo(stable, rollout); mustRestore && err == nil { // the next poll reports a change
				_, err = setTemplate(ctx, client, stable, rollout.Stable.Templates.Old)
			}
			return err
		})
	})
}

func stateOfUndo(stable *appsv1.Deployment, rollout observe.RolloutRef) (done, mustRestore bool, _ error) {
	templates := rollout.Stable.Templates
	if stable == nil || stable.UID != rollout.Stable.UID ||
		templates.Which(stable.Spec.Template) == template.Other && !template.IsRestartOf(templates.New, stable.Spec.Template) {
		return true, false, verdict.New(spec.Refused, spec.CauseStableChanged, "someone has changed %s since", rollout.Deployment)
	}
	switch status := stable.Status; {
	case !gitops.OptedIn(stable), stable.Spec.Paused && !gitops.IsHeld(stable):
		return true, false, verdict.New(spec.Refused, spec.CauseUnsafe, "someone has paused %s, or taken it away from Serin", rollout.Deployment)
	case templates.Which(stable.Spec.Template) == template.Old:
		return health.RolledOut(stable, stable.Generation), false, nil
	case status.ObservedGeneration < stable.Generation:
		return false, false, nil
	case gitops.IsHeld(stable) && status.UpdatedReplicas == 0:
		return status.AvailableReplicas >= health.Enough(health.Desired(stable)), false, nil
	default:
		return false, true, nil
	}
}

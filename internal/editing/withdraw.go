package editing

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Withdraw undoes the promotion of a held template, and leaves Git's template where it is. It pauses the Deployment again and deletes
// the new ReplicaSet, upon which the controller scales the old one back up. It does nothing if someone else has changed the Deployment.
func Withdraw(ctx context.Context, client *kube.Client, rollout observe.RolloutRef, why string) error {
	var stable *appsv1.Deployment
	err := kube.OnFreshRead(func() (err error) {
		stable, err = kube.GetIfThere(ctx, client.AppsV1().Deployments(rollout.Namespace), rollout.Deployment)
		if err != nil || stable == nil {
			return err
		}
		isTested := stable.UID == rollout.Stable.UID && rollout.Stable.Templates.Which(stable.Spec.Template) == template.New
		if !isTested || !gitops.OptedIn(stable) || stable.Spec.Paused && !gitops.IsHeld(stable) {
			stable = nil
			return nil
		}
		paused, err := gitops.Write(ctx, client, stable, gitops.Failed, why)
		if err == nil && (paused || stable.Status.ObservedGeneration < stable.Generation) {
			return errors.New("the controller has yet to see the pause") // until then it would make the ReplicaSet again, so this is retried
		}
		return err
	})
	if err != nil || stable == nil {
		return kube.FailedTo("pause "+rollout.Deployment, err)
	}
	sets, err := gitops.ReplicaSets(ctx, client, stable)
	if err != nil {
		return err
	}
	withdrawn, err := setToWithdraw(stable, sets)
	if withdrawn == nil {
		return err
	}
	onlyThat := metav1.NewPreconditionDeleteOptions(string(withdrawn.UID))
	err = client.AppsV1().ReplicaSets(stable.Namespace).Delete(ctx, withdrawn.Name, *onlyThat)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return kube.FailedTo("delete ReplicaSet "+withdrawn.Name, err)
}

// setToWithdraw is nil if there is none. It fails if the older pods could not take over at once.
func setToWithdraw(stable *appsv1.Deployment, sets []appsv1.ReplicaSet) (*appsv1.ReplicaSet, error) {
	i := slices.IndexFunc(sets, func(set appsv1.ReplicaSet) bool { return template.IsCurrent(stable, &set) })
	if i < 0 {
		return nil, nil
	}
	var wanted, ready int32
	for j, set := range sets {
		if j != i && metav1.IsControlledBy(&set, stable) {
			wanted, ready = wanted+*set.Spec.Replicas, ready+min(set.Status.ReadyReplicas, *set.Spec.Replicas)
		}
	}
	if desired := health.Desired(stable); wanted == 0 || sets[i].Status.ReadyReplicas > 0 && ready < desired-desired/4 {
		return nil, verdict.New(spec.NeedsAttention, spec.CauseStableUnhealthy,
			"too few of its old pods are left to take over, so it is paused as it is: revert the change in Git")
	}
	return &sets[i], nil
}

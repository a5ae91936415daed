package editing

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// CreateStable makes the missing target. The Lease does not own it, as it is to stay.
func CreateStable(ctx context.Context, client *kube.Client, held lock.Lock, wanted *appsv1.Deployment) (canary.Stable, error) {
	deployments := client.AppsV1().Deployments(held.Namespace)
	created, err := deployments.Create(ctx, wanted, metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) {
		created, err = deployments.Get(ctx, wanted.Name, metav1.GetOptions{})
		if err == nil && !ownership.Wrote(ownership.Manager, created) {
			err = verdict.New(spec.Aborted, spec.CauseStableChanged, "someone else has just created %s, and that one stands", wanted.Name)
		}
	}
	if err != nil {
		return canary.Stable{}, kube.FailedTo("create "+wanted.Name, err)
	}
	return canary.StableOf(created, template.Pair{New: created.Spec.Template}), nil
}

// DeleteStable removes a target that this rollout made, unless someone has written its spec since.
func DeleteStable(ctx context.Context, client *kube.Client, held lock.Lock) error {
	deployments := client.AppsV1().Deployments(held.Namespace)
	err := kube.OnFreshRead(func() error {
		created, err := deployments.Get(ctx, held.Deployment, metav1.GetOptions{})
		if err != nil || !ownership.Wrote(ownership.Manager, created) || created.CreationTimestamp.Time.Before(held.Taken) {
			return err
		}
		if others, err := ownership.Of(created.ManagedFields, "spec", "template"); err != nil || len(others) > 0 {
			return err
		}
		return deployments.Delete(ctx, created.Name, *metav1.NewRVDeletionPrecondition(created.ResourceVersion))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return kube.FailedTo("delete "+held.Deployment, err)
}

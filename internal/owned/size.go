package owned

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// BoundHPA sets the range of the canary's HPA.
func BoundHPA(ctx context.Context, client *kube.Client, target canary.Target, size canary.Size) error {
	_, err := patchOurs(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(target.Namespace), target, "HPA",
		kube.Set(size.Min, "spec", "minReplicas"), kube.Set(size.Max, "spec", "maxReplicas"))
	return kube.FailedTo("set the range of the canary's HPA", err)
}

// ScaleCanary brings the canary's replicas into the range now, since its HPA would wait for its next sync.
// It returns the new generation.
func ScaleCanary(ctx context.Context, client *kube.Client, target canary.Target, size canary.Size) (int64, error) {
	deployments, replicas := client.AppsV1().Deployments(target.Namespace), size.Min
	if size.Max > size.Min {
		current, err := deployments.Get(ctx, target.CanaryName(), metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) {
			return 0, kube.FailedTo("read the canary", err)
		}
		replicas = min(max(health.Desired(current), size.Min), size.Max)
	}
	generation, err := patchOurs(ctx, deployments, target, "Deployment", kube.Set(replicas, "spec", "replicas"))
	return generation, kube.FailedTo("scale the canary", err)
}

// StopCanary takes all traffic off the canary by scaling it to zero, which also disables its HPA.
// It leaves the canary to a clean-up that has taken over, which may need it to serve a while longer.
func StopCanary(ctx context.Context, client *kube.Client, held lock.Lock) error {
	if lock.TakenOver(ctx, client, held) {
		return verdict.New(spec.Aborted, spec.CauseLockLost, "a clean-up has taken this rollout over")
	}
	_, err := ScaleCanary(ctx, client, held.Target, canary.Size{})
	if gone := verdict.In(err) != nil; gone {
		return nil
	}
	return err
}

// patchOurs patches the canary or its HPA, and never another object of that name.
func patchOurs[T metav1.Object](
	ctx context.Context, objects kube.Objects[T], target canary.Target, kind string, changes ...kube.Operation,
) (generation int64, _ error) {
	name := target.CanaryName()
	isOurs := kube.Require(target.ID, "metadata", "labels", canary.RolloutLabel)
	patched, err := kube.Patch(ctx, objects, name, slices.Insert(changes, 0, isOurs)...)
	if err == nil {
		return patched.GetGeneration(), nil
	}
	if !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return 0, err
	}
	object, readErr := objects.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(readErr) || readErr == nil && !target.Made(object) {
		return 0, canary.Deleted(kind, name)
	}
	return 0, cmp.Or(readErr, err)
}

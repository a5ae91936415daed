package observe

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

// ConfirmCanary checks the canary's pods once more before it counts as passed. It returns the image IDs that were tested.
func ConfirmCanary(ctx context.Context, client *kube.Client, rollout RolloutRef) ([]string, error) {
	pods, err := (&watches{RolloutRef: rollout, client: client}).confirmHealthy(ctx)
	return health.ImageIDs(pods), err
}

// CanarySize has the generation too, because a cache may still show the previous size, with all of its pods ready.
type CanarySize struct {
	canary.Size
	Generation int64 `json:"generation,omitempty"`
}

// AwaitReady waits until the canary has the pods that a step needs. The deadline is a time, so that no retry extends it.
func AwaitReady(ctx context.Context, client *kube.Client, rollout RolloutRef, scaled CanarySize, deadline time.Time) (spec.Pods, error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	err := await.UntilDeadline(ctx, s.set, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		deployment := s.ourCanary()
		if deployment != nil && deployment.Generation >= scaled.Generation && s.canaryReady(min(scaled.Min, health.Desired(deployment))) {
			wanted, err := s.stillWanted(ctx, scaled.Min, health.Desired(deployment))
			if err != nil || s.canaryReady(wanted) {
				return true, now, err
			}
		}
		if now.After(deadline) {
			return false, now, s.notReady(ctx)
		}
		return false, deadline, nil
	})
	return s.count(), err
}

// stillWanted is how many of the planned pods a step needs: fewer if the canary has since been shrunk to follow stable.
// An HPA that has yet to see its new range shrinks it too, until its next sync, and that does not count.
func (s *watches) stillWanted(ctx context.Context, planned, desired int32) (int32, error) {
	if desired >= planned || !s.Sizing.Autoscaled {
		return min(planned, desired), nil
	}
	hpa, err := s.client.AutoscalingV2().HorizontalPodAutoscalers(s.Namespace).Get(ctx, s.CanaryName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return 0, canary.Deleted("HPA", s.CanaryName())
	}
	if err != nil {
		return 0, kube.FailedTo("read the canary's HPA", err)
	}
	return min(planned, max(desired, autoscale.Min(hpa))), nil
}

// HoldResult is how a hold ended.
type HoldResult struct {
	Pods     spec.Pods `json:"pods"`
	Warnings []string  `json:"warnings,omitempty"`
}

// Hold waits until the canary has served for the duration. Time in which it was not ready, or no worker watched, does not count.
func Hold(ctx context.Context, client *kube.Client, rollout RolloutRef, size canary.Size, duration spec.Duration) (HoldResult, error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	var progress await.HoldProgress
	err := await.Until(ctx, s.set, &progress, func(now time.Time) (bool, time.Time, error) {
		deployment := s.ourCanary()
		ready := deployment != nil && s.canaryReady(min(size.Min, health.Desired(deployment)))
		left := time.Duration(duration) - progress.Count(now, ready)
		if ready {
			return left <= 0, now.Add(left), nil
		}
		if progress.Unready > time.Duration(s.ReadyTimeout+duration) { // it keeps flapping
			return false, now, s.notReady(ctx)
		}
		return false, time.Time{}, nil
	})
	if err != nil {
		return HoldResult{}, err
	}
	if _, err := s.confirmHealthy(ctx); err != nil {
		return HoldResult{}, err
	}
	return HoldResult{Pods: s.count(), Warnings: s.hpaWarnings()}, nil
}

func (s *watches) hpaWarnings() []string {
	if !s.Sizing.Autoscaled || s.hpa.One() == nil {
		return nil
	}
	hpa := s.hpa.One()
	pinned := autoscale.Min(hpa) == hpa.Spec.MaxReplicas
	if obstacle := autoscale.Reported(hpa, time.Now()); obstacle != nil && (obstacle.Broken() || !pinned) {
		return []string{fmt.Sprintf("HPA %s is not scaling: %s", hpa.Name, obstacle.Text)}
	}
	return nil
}

// AwaitPodsGone waits for the canary's pods to be deleted and, with untilExit, to finish their requests.
// It returns how many are left at the deadline.
func AwaitPodsGone(ctx context.Context, client *kube.Client, target canary.Target, untilExit bool, deadline time.Time) (left int, _ error) {
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	pods := watches.Pods(target.PodSelector())
	err := await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		goneEnough := func(pod *corev1.Pod) bool { return !untilExit && pod.DeletionTimestamp != nil }
		left = health.CountUnfinished(slices.DeleteFunc(pods.All(), goneEnough))
		return left == 0 || now.After(deadline), deadline, nil
	})
	return left, err
}

package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

// Scaled is the canary's size, and the generation that has it. A feed may still show the previous one, which is ready.
type Scaled struct {
	canary.Size
	Generation int64 `json:"generation,omitempty"`
}

// AwaitReady waits until the canary has the pods that a step needs. The deadline is a moment, so that nothing resets it.
func (a *Activities) AwaitReady(ctx context.Context, subject Subject, scaled Scaled, deadline time.Time) (spec.Pods, error) {
	s, err := a.follow(subject)
	if err != nil {
		return spec.Pods{}, err
	}
	defer s.watches.Close()
	err = awaitUntil(ctx, s.watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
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
func (s *sides) stillWanted(ctx context.Context, planned, desired int32) (int32, error) {
	if desired >= planned || !s.Sizing.Autoscaled {
		return min(planned, desired), nil
	}
	hpa, err := s.client.AutoscalingV2().HorizontalPodAutoscalers(s.Namespace).Get(ctx, s.CanaryName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return 0, deleted("HPA", s.CanaryName())
	}
	if err != nil {
		return 0, failedTo("read the canary's HPA", err)
	}
	return min(planned, max(desired, autoscale.Min(hpa))), nil
}

// Held is how a hold ended.
type Held struct {
	Pods     spec.Pods `json:"pods"`
	Warnings []string  `json:"warnings,omitempty"`
}

// holdProgress counts the time in which a worker watched.
type holdProgress struct {
	Ready   time.Duration `json:"ready"`
	Unready time.Duration `json:"unready"`

	lastLook time.Time
	wasReady bool
}

// count returns for how long the pods have been ready in all.
func (p *holdProgress) count(now time.Time, ready bool) time.Duration {
	switch watched := min(now.Sub(p.lastLook), 2*heartbeatEvery); { // a longer gap means that the machine slept
	case p.lastLook.IsZero():
	case p.wasReady:
		p.Ready += watched
	default:
		p.Unready += watched
	}
	p.lastLook, p.wasReady = now, ready
	return p.Ready
}

// Hold waits until the canary has served for the duration. Time in which it was not ready, or no worker watched, does not count.
func (a *Activities) Hold(ctx context.Context, subject Subject, size canary.Size, duration spec.Duration) (Held, error) {
	s, err := a.follow(subject)
	if err != nil {
		return Held{}, err
	}
	defer s.watches.Close()
	var progress holdProgress
	err = await(ctx, s.watches, &progress, func(now time.Time) (bool, time.Time, error) {
		deployment := s.ourCanary()
		ready := deployment != nil && s.canaryReady(min(size.Min, health.Desired(deployment)))
		if left := time.Duration(duration) - progress.count(now, ready); ready {
			return left <= 0, now.Add(left), nil
		}
		if progress.Unready > time.Duration(s.ReadyTimeout+duration) { // it keeps flapping
			return false, now, s.notReady(ctx)
		}
		return false, time.Time{}, nil
	})
	if err != nil {
		return Held{}, err
	}
	if _, err := s.confirmHealthy(ctx); err != nil {
		return Held{}, err
	}
	return Held{Pods: s.count(), Warnings: s.hpaWarnings()}, nil
}

func (s *sides) hpaWarnings() []string {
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

// AwaitPodsGone waits for the canary's pods to be deleted and, with untilExit, to finish their requests. It returns how many are left at the deadline.
func (a *Activities) AwaitPodsGone(ctx context.Context, target canary.Target, untilExit bool, deadline time.Time) (left int, _ error) {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return 0, err
	}
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	pods := watches.Pods(target.PodSelector())
	err = awaitUntil(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		left = health.CountUnfinished(slices.DeleteFunc(pods.All(), func(pod *corev1.Pod) bool { return !untilExit && pod.DeletionTimestamp != nil }))
		return left == 0 || now.After(deadline), deadline, nil
	})
	return left, err
}

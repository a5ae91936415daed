package observe

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// RolledOut is stable once all of its pods have one template.
type RolledOut struct {
	Pods      spec.PodCount  `json:"pods"`
	ImageIDs  []string       `json:"imageIDs,omitempty"`
	Promotion spec.Promotion `json:"promotion,omitzero"`
	// NeedsRoom is set, and no other field, if a new pod cannot be scheduled because the canary's pods occupy the nodes.
	NeedsRoom bool `json:"needsRoom,omitempty"`
}

// StableProgress is the heartbeat of a wait for stable's update. It keeps the best counts so far, so that a flapping pod is no progress.
type StableProgress struct {
	MostServing int32     `json:"mostServing"`
	FewestOld   int32     `json:"fewestOld"`
	Deadline    time.Time `json:"deadline"`
}

// replacement follows stable as its own strategy replaces its pods.
type replacement struct {
	*watches
	sets     kube.Cache[*appsv1.ReplicaSet]
	pods     kube.Cache[*corev1.Pod]
	progress StableProgress
}

// AwaitPromoted waits until every pod of stable has the tested template, from that generation on.
// It fails if one of them is at fault, or none becomes ready for the ready timeout.
func AwaitPromoted(ctx context.Context, client *kube.Client, rollout RolloutRef, generation int64) (RolledOut, error) {
	var needsRoom bool
	settled, err := awaitReplacement(ctx, client, rollout, generation, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		seen, err := r.StateOf(stable)
		if err != nil {
			return false, err
		}
		if !seen.Updated {
			return false, r.reverted()
		}
		// An undo may go back to pods that still run, and their earlier restarts are not its fault.
		fresh := slices.DeleteFunc(r.newest(stable), func(pod *corev1.Pod) bool { return pod.CreationTimestamp.Time.Before(r.Taken) })
		if fault := r.Stable.ExitsAtStart.FirstFault(fresh); fault != nil {
			return false, stalled(r.explain(ctx, fault))
		}
		needsRoom = r.Stable.Exclusive && slices.ContainsFunc(fresh, health.Unschedulable)
		return needsRoom, nil
	})
	settled.NeedsRoom = needsRoom
	return settled, err
}

// AwaitRestored waits until every pod of stable has its old template again.
func AwaitRestored(ctx context.Context, client *kube.Client, rollout RolloutRef, generation int64) (RolledOut, error) {
	return awaitReplacement(ctx, client, rollout, generation, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		if stable == nil || stable.UID != r.Stable.UID || health.Desired(stable) == 0 {
			return true, nil
		}
		isFrozen := stable.Spec.Paused && gitops.StateOf(stable) != gitops.Idle
		if isFrozen && stable.Status.ObservedGeneration >= stable.Generation && !health.RolledOut(stable, generation) {
			return false, verdict.New(spec.NeedsAttention, spec.CauseStableUnhealthy, "it is paused, with pods of both versions")
		}
		return false, nil
	})
}

// AwaitWithdrawn waits until a Deployment that was paused again has all of its old pods.
func AwaitWithdrawn(ctx context.Context, client *kube.Client, rollout RolloutRef) error {
	s := startWatches(client, rollout)
	defer s.set.Close()
	deadline := time.Now().Add(time.Duration(s.ReadyTimeout))
	return await.UntilDeadline(ctx, s.set, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		stable := s.stable.One()
		if stable == nil || gitops.StateOf(stable) != gitops.Failed && s.Stable.Templates.Which(stable.Spec.Template) != template.New {
			return true, now, nil // someone else's change stands
		}
		done := stable.Status.UpdatedReplicas == 0 && stable.Status.AvailableReplicas >= health.Enough(health.Desired(stable))
		if !done && now.After(deadline) {
			return false, now, verdict.New(spec.NeedsAttention, spec.CauseStableUnhealthy,
				"it has %d of %s available", stable.Status.AvailableReplicas, words.Count(health.Desired(stable), "pod"))
		}
		return done, deadline, nil
	})
}

// awaitReplacement lets inspect end the wait early. Inspect must end it if stable is nil.
func awaitReplacement(ctx context.Context, client *kube.Client, rollout RolloutRef, generation int64,
	inspect func(*replacement, *appsv1.Deployment) (done bool, err error),
) (settled RolledOut, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	selector := canary.WithoutCanaries(s.Stable.Selector)
	r := &replacement{watches: s, sets: s.set.ReplicaSets(selector), pods: s.set.Pods(selector)}
	err := await.Until(ctx, s.set, &r.progress, func(now time.Time) (bool, time.Time, error) {
		stable := s.stable.One()
		if stable != nil && stable.UID == s.Stable.UID && stable.Generation < generation {
			return false, time.Time{}, nil
		}
		if done, err := inspect(r, stable); done || err != nil {
			return done, now, err
		}
		newest := r.newest(stable)
		if health.RolledOut(stable, generation) && health.CountServing(newest) >= health.Enough(health.Desired(stable)) {
			settled = RolledOut{Pods: s.count().Stable, ImageIDs: health.ImageIDs(newest)}
			settled.Promotion = spec.Promotion{From: template.Digest(s.Stable.Templates.Old), To: template.Digest(stable.Spec.Template)}
			return true, now, nil
		}
		patience := time.Duration(r.ReadyTimeout) + time.Duration(stable.Spec.MinReadySeconds)*time.Second
		r.progress.advance(health.CountServing(newest), int32(len(r.pods.All())-len(newest)), now.Add(patience))
		if now.After(r.progress.Deadline) {
			return false, now, stalled(s.explain(ctx, health.WhyNotReady(stable, newest, s.ReadyTimeout)))
		}
		return false, r.progress.Deadline, nil
	})
	return settled, err
}

// newest returns the pods that have stable's present template.
func (r *replacement) newest(stable *appsv1.Deployment) []*corev1.Pod {
	sets := slices.DeleteFunc(r.sets.All(), func(set *appsv1.ReplicaSet) bool { return !template.IsCurrent(stable, set) })
	return slices.DeleteFunc(r.pods.All(), func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(pod, set) })
	})
}

// advance takes the new deadline only if the update has got further than it has been.
func (p *StableProgress) advance(serving, old int32, deadline time.Time) {
	if p.Deadline.IsZero() {
		p.FewestOld = old + 1
	}
	if serving > p.MostServing || old < p.FewestOld {
		*p = StableProgress{MostServing: max(p.MostServing, serving), FewestOld: min(p.FewestOld, old), Deadline: deadline}
	}
}

// stalled marks a verdict as being about stable's new pods. A lack of room keeps its cause, as it is not the release's fault.
func stalled(found *verdict.Verdict) *verdict.Verdict {
	if found.Outcome == spec.Failed {
		found.Cause = spec.CausePromotionStalled
	}
	return found
}

// hasCapacity is true once three quarters of stable's pods, or of atLeast, are ready.
func hasCapacity(stable *appsv1.Deployment, atLeast int32) bool {
	if stable == nil || health.Desired(stable) == 0 {
		return true // someone has deleted it or scaled it to zero, so there is nothing to wait for
	}
	wanted := max(atLeast, health.Desired(stable))
	return stable.Status.ReadyReplicas >= wanted-wanted/4
}

// AwaitCapacity waits until stable can take all traffic, and reports whether it can by the deadline.
func AwaitCapacity(ctx context.Context, client *kube.Client, rollout RolloutRef, atLeast int32, deadline time.Time) (enough bool, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	err := await.UntilDeadline(ctx, s.set, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		enough = hasCapacity(s.stable.One(), atLeast)
		return enough || now.After(deadline), deadline, nil
	})
	return enough, err
}

// CheckStable says what is wrong with stable's pods, if a quarter or more are not ready.
func CheckStable(ctx context.Context, client *kube.Client, rollout RolloutRef) (trouble string, _ error) {
	stable, err := client.AppsV1().Deployments(rollout.Namespace).Get(ctx, rollout.Deployment, metav1.GetOptions{})
	if err != nil {
		return "", kube.FailedTo("read "+rollout.Deployment, err)
	}
	if ready, desired := stable.Status.ReadyReplicas, health.Desired(stable); 4*ready <= 3*desired && ready < desired {
		trouble = fmt.Sprintf("%s has only %d of %s ready", stable.Name, ready, words.Count(desired, "pod"))
	}
	return trouble, nil
}

// AwaitRolledOut waits for an update that Serin did not begin.
// It fails if the pods are at fault, or none becomes ready for the ready timeout.
func AwaitRolledOut(ctx context.Context, client *kube.Client, rollout RolloutRef) error {
	_, err := awaitReplacement(ctx, client, rollout, 0, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		if _, err := r.StateOf(stable); err != nil {
			return false, err
		}
		// A pod that serves again is not at fault for its earlier restarts.
		if fault := health.FirstFault(slices.DeleteFunc(r.newest(stable), health.Serving)); fault != nil {
			return false, r.explain(ctx, fault)
		}
		return false, nil
	})
	return err
}

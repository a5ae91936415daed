package activities

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Settled is stable once all of its pods have one template.
type Settled struct {
	Pods      spec.PodCount  `json:"pods"`
	ImageIDs  []string       `json:"imageIDs,omitempty"`
	Promotion spec.Promotion `json:"promotion,omitzero"`
	// NeedsRoom is set, and nothing else, if a new pod finds no node while the canary has some.
	NeedsRoom bool `json:"needsRoom,omitempty"`
}

// stableProgress has high-water marks, which a flapping pod cannot move twice.
type stableProgress struct {
	MostServing int32     `json:"mostServing"`
	FewestOld   int32     `json:"fewestOld"`
	Deadline    time.Time `json:"deadline"`
}

// replacement follows stable as its own strategy replaces its pods.
type replacement struct {
	*sides
	sets     kube.Cache[*appsv1.ReplicaSet]
	pods     kube.Cache[*corev1.Pod]
	progress stableProgress
}

// AwaitPromoted waits until every pod of stable has the tested template, from that generation on.
// It fails if one of them is at fault, or none becomes ready for the ready timeout.
func (a *Activities) AwaitPromoted(ctx context.Context, subject Subject, generation int64) (Settled, error) {
	var needsRoom bool
	settled, err := a.awaitReplacement(ctx, subject, generation, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		seen, err := r.sight(stable)
		if err != nil {
			return false, err
		}
		if !seen.Updated {
			return false, r.reverted()
		}
		// An undo may go back to pods that still run, and whose old restarts are no news.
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
func (a *Activities) AwaitRestored(ctx context.Context, subject Subject, generation int64) (Settled, error) {
	return a.awaitReplacement(ctx, subject, generation, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		if stable == nil || stable.UID != r.Stable.UID || health.Desired(stable) == 0 {
			return true, nil
		}
		if stable.Spec.Paused && stable.Status.ObservedGeneration >= stable.Generation && !health.RolledOut(stable, generation) {
			return false, verdict.New(spec.NeedsAttention, spec.CauseStableUnhealthy, "it is paused, with pods of both versions")
		}
		return false, nil
	})
}

// awaitReplacement lets inspect end the wait early. Inspect must end it if stable is nil.
func (a *Activities) awaitReplacement(ctx context.Context, subject Subject, generation int64,
	inspect func(*replacement, *appsv1.Deployment) (done bool, err error),
) (settled Settled, _ error) {
	s, err := a.follow(subject)
	if err != nil {
		return settled, err
	}
	defer s.watches.Close()
	selector := withoutCanaries(s.Stable.Selector)
	r := &replacement{sides: s, sets: s.watches.ReplicaSets(selector), pods: s.watches.Pods(selector)}
	err = await(ctx, s.watches, &r.progress, func(now time.Time) (bool, time.Time, error) {
		stable := s.stable.One()
		if stable != nil && stable.UID == s.Stable.UID && stable.Generation < generation {
			return false, time.Time{}, nil
		}
		if done, err := inspect(r, stable); done || err != nil {
			return done, now, err
		}
		newest := r.newest(stable)
		if health.RolledOut(stable, generation) && health.CountServing(newest) >= health.Enough(health.Desired(stable)) {
			settled = Settled{Pods: s.count().Stable, ImageIDs: health.ImageIDs(newest)}
			settled.Promotion = spec.Promotion{From: template.Digest(s.Stable.Templates.Old), To: template.Digest(stable.Spec.Template)}
			return true, now, nil
		}
		if r.advance(stable, newest, now); now.After(r.progress.Deadline) {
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

// advance moves the deadline whenever the update gets further than it has been.
func (r *replacement) advance(stable *appsv1.Deployment, newest []*corev1.Pod, now time.Time) {
	serving, old := health.CountServing(newest), int32(len(r.pods.All())-len(newest))
	p := &r.progress
	if p.Deadline.IsZero() {
		p.FewestOld = old + 1
	}
	if serving > p.MostServing || old < p.FewestOld {
		p.MostServing, p.FewestOld = max(p.MostServing, serving), min(p.FewestOld, old)
		p.Deadline = now.Add(time.Duration(r.ReadyTimeout) + time.Duration(stable.Spec.MinReadySeconds)*time.Second)
	}
}

// stalled marks a verdict as being about stable's new pods. No room stays what it is: not the release's fault.
func stalled(found *verdict.Verdict) *verdict.Verdict {
	if found.Outcome == spec.Failed {
		found.Cause = spec.CausePromotionStalled
	}
	return found
}

// AwaitCapacity waits until stable can take all traffic: until three quarters of its pods, or of atLeast, are ready. It reports whether they are.
func (a *Activities) AwaitCapacity(ctx context.Context, subject Subject, atLeast int32, deadline time.Time) (enough bool, _ error) {
	s, err := a.follow(subject)
	if err != nil {
		return false, err
	}
	defer s.watches.Close()
	err = awaitUntil(ctx, s.watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		if stable := s.stable.One(); stable == nil || health.Desired(stable) == 0 {
			enough = true // someone wants it so
		} else {
			wanted := max(atLeast, health.Desired(stable))
			enough = stable.Status.ReadyReplicas >= wanted-wanted/4
		}
		return enough || now.After(deadline), deadline, nil
	})
	return enough, err
}

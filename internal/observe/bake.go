package observe

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// bakeOvertime is how long a doubt or a failing source may keep a bake going.
const bakeOvertime = time.Minute

// Baking is what a bake watches.
type Baking struct {
	Rollout   RolloutRef     `json:"rollout"`
	Promotion spec.Promotion `json:"promotion"`
	// Checks and Past are the canary's plan, and its last state.
	Checks checks.Plan  `json:"checks"`
	Past   checks.State `json:"past"`
	// Until is by the clock, also if no worker runs: a past that is days old is nothing to undo a release by.
	Until    time.Time     `json:"until"`
	Duration spec.Duration `json:"duration"`
}

// BakeProgress is the heartbeat and the result of WatchBake. Its verdict is nil if the pods have stayed well.
type BakeProgress struct {
	checks.State
	Watched      await.HoldProgress `json:"watched"`
	UnreadySince time.Time          `json:"unreadySince,omitzero"`
}

// WatchBake judges the promoted pods against their past, until the time is up, they go bad, or someone changes the template.
func WatchBake(ctx context.Context, access checks.Access, bake Baking) (progress BakeProgress, err error) {
	rollout := bake.Rollout
	rollout.CanaryDigest, rollout.Sizing.Autoscaled = "", false
	s := startWatches(access.Client, rollout)
	defer s.set.Close()
	selector := canary.WithoutCanaries(s.Stable.Selector)
	sets, allPods, lease := s.set.ReplicaSets(selector), s.set.Pods(selector), s.set.Lease(rollout.LockName())
	plan, first := checks.ForBake(bake.Checks, bake.Past)
	if !activity.HasHeartbeatDetails(ctx) {
		progress.State = first
	}
	access, err = hidingSecrets(ctx, access, rollout)
	if err != nil {
		return progress, err
	}
	runner, err := checks.Open(plan, checks.BakeGoal, &progress.State, access, s.set.Wake)
	if err != nil {
		return progress, err
	}
	defer runner.Close()
	options := await.Options{Headline: progress.Headline, HeartbeatEvery: recordChecksEvery}
	err = await.With(ctx, s.set, &progress, options, func(now time.Time) (bool, time.Time, error) {
		if ctx.Err() != nil {
			return false, now, ctx.Err()
		}
		stable, version := s.stable.One(), template.PromotedIn(sets.All(), bake.Promotion.To)
		changed := s.changeSince(bake.Promotion, stable, version)
		watched := progress.Watched.Count(now, changed == nil)
		if changed != nil && changed.Cause == spec.CauseBakeCutShort && isBeingPromoted(stable, lease.One(), now) && now.Before(bake.Until) {
			return false, bake.Until, nil // if that is rolled back, this version serves again
		}
		progress.Verdict = changed
		if changed != nil {
			return true, now, nil
		}
		pods := podsOfVersion(version, sets.All(), allPods.All())
		progress.Verdict = s.faultInBake(ctx, stable, pods, &progress.UnreadySince, now)
		if now.After(bake.Until.Add(bakeOvertime)) {
			unsettled := runner.Unsettled(now)
			if progress.Verdict != nil {
				unsettled = "after its end, " + progress.Verdict.Reason
			}
			progress.Verdict = bake.incomplete(watched, unsettled)
			return true, now, nil
		}
		if progress.Verdict != nil {
			return true, now, nil
		}
		failed, again := runner.Poll(ctx, now, checks.View{Deployment: stable, Canary: pods})
		if !failed && !now.Before(bake.Until) && runner.Unsettled(now) == "" {
			progress.Verdict = bake.incomplete(watched, "")
			return true, now, nil
		}
		return failed, again, nil
	})
	return progress, err
}

// incomplete is nil for a bake that has seen enough.
func (b Baking) incomplete(watched time.Duration, unsettled string) *verdict.Verdict {
	if watched < time.Duration(b.Duration)/2 {
		unsettled = fmt.Sprintf("a worker watched it for only %s of %s", spec.Duration(watched.Round(time.Second)), b.Duration)
	}
	if unsettled == "" {
		return nil
	}
	return verdict.New(spec.NeedsAttention, spec.CauseBakeIncomplete, "%s", unsettled)
}

// podsOfVersion leaves out what is left of other versions, such as a pod that was evicted before the release.
func podsOfVersion(version template.Promoted, sets []*appsv1.ReplicaSet, pods []*corev1.Pod) []*corev1.Pod {
	sets = slices.DeleteFunc(sets, func(set *appsv1.ReplicaSet) bool { return !version.Has(template.Of(set)) })
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return !slices.ContainsFunc(sets, func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(pod, set) })
	})
}

// changeSince ends a bake whose version is no longer the Deployment's. A restart, which people try first on a sick service, keeps it.
func (s *watches) changeSince(promotion spec.Promotion, stable *appsv1.Deployment, version template.Promoted) *verdict.Verdict {
	if stable == nil || stable.UID != s.Stable.UID || stable.DeletionTimestamp != nil {
		return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone deleted or replaced %s during its bake", s.Deployment)
	}
	switch {
	case version.Has(stable.Spec.Template):
		return nil
	case template.Digest(stable.Spec.Template) == promotion.From:
		return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone put the old template of %s back during its bake", s.Deployment)
	default:
		return verdict.New(spec.Promoted, spec.CauseBakeCutShort, "its bake ended early, as someone changed the template again")
	}
}

// isBeingPromoted reports that a rollout has written the Deployment's template, and may yet put the old one back.
func isBeingPromoted(stable *appsv1.Deployment, lease *coordinationv1.Lease, now time.Time) bool {
	if lease == nil || lock.Abandoned(lease, now) || health.RolledOut(stable, 0) {
		return false
	}
	record, err := lock.Read(lease)
	return err == nil && record.Template != nil
}

// faultInBake leaves alone what is no fault of the release, such as pods that wait for a node.
func (s *watches) faultInBake(ctx context.Context, stable *appsv1.Deployment, pods []*corev1.Pod, unreadySince *time.Time, now time.Time,
) *verdict.Verdict {
	fault := s.Stable.ExitsAtStart.FirstFault(pods)
	mostAreUnready := 2*health.CountServing(pods) < health.Desired(stable)
	if await.Since(unreadySince, mostAreUnready, now) > time.Duration(s.ReadyTimeout) {
		fault = cmp.Or(fault, health.WhyPodsNotReady(pods, s.ReadyTimeout))
	}
	if fault == nil || fault.Outcome != spec.Failed {
		return nil
	}
	return s.explain(ctx, fault)
}

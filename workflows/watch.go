package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const longestSettling = 10 * time.Minute

// watch runs beside everything else until the rollout winds down, and stops it at the first fault.
func (r *rollout) watch(ctx workflow.Context) {
	r.watching.Add(1)
	workflow.Go(ctx, func(ctx workflow.Context) {
		defer r.watching.Done()
		for changes := 0; ; changes++ {
			err := r.followStable(ctx, settlingTime(changes))
			if err != nil && !r.missesTheCanary(activities.VerdictOf(err)) {
				// A fault found in the same moment as the end still counts.
				if ctx.Err() == nil || activities.VerdictOf(err) != nil {
					r.stop(r.verdictFor(err))
				}
				return
			}
		}
	})
}

// settlingTime doubles with every tenth change, so that a restless HPA cannot fill the history.
func settlingTime(changes int) time.Duration {
	return min(time.Second<<min(changes/10, 10), longestSettling)
}

func (r *rollout) followStable(ctx workflow.Context, settle time.Duration) error {
	seen, err := get[activities.Sighting](waiting(ctx, "Watch both sides"), do.Watch, r.subject, r.stable, settle)
	if err != nil {
		return err
	}
	if r.continuing { // the next run sees the same
		return ctx.Err()
	}
	r.following = true
	defer func() { r.following = false }()
	before := r.stable
	r.stable = seen
	if seen.Updated && !r.passed {
		return verdict.New(spec.Aborted, spec.CauseStableChanged, "someone gave %s this template before the canary had passed, and that change stands", r.request.Deployment)
	}
	if seen.Replicas == before.Replicas || r.request.Undo || r.madeRoom {
		return nil
	}
	r.status.Pods.Stable = spec.PodCount{Ready: seen.Ready, Desired: seen.Replicas}
	r.tell(ctx, "%s was scaled from %d to %s", r.request.Deployment, before.Replicas, words.Count(seen.Replicas, "pod"))
	r.peak = max(r.peak, seen.Replicas)
	if err := r.keepFloor(ctx); err != nil {
		return err
	}
	return r.resize(ctx)
}

// keepFloor raises the held minimum as stable grows behind a route, and sets it again if a sync has put it back.
func (r *rollout) keepFloor(ctx workflow.Context) error {
	routed := r.request.Traffic.Mode == spec.TrafficRoute
	switch wanted := min(r.peak, r.plan.Sizing.StableMax); {
	case r.floor == nil && routed:
		return r.holdFloor(ctx)
	case r.floor == nil:
		return nil
	case routed && wanted > r.floor.Held:
		r.floor.Previous, r.floor.Held = r.floor.Held, wanted
		if err := call(writing(ctx, "Record the higher minimum of HPA "+r.floor.HPA), do.RecordFloorAgain, r.subject.Lock, *r.floor); err != nil {
			return err
		}
	}
	return r.raiseFloor(ctx)
}

package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// missesTheCanary reports whether the verdict only says that the canary is gone, which makeRoom has done on purpose.
func (c *capacity) missesTheCanary(why *verdict.Verdict) bool {
	return c.madeRoom && why != nil && why.Cause == spec.CauseCanaryChanged
}

const longestSettling = 10 * time.Minute

// watch runs beside everything else until the rollout winds down, and stops it at the first fault.
func (c *capacity) watch(ctx workflow.Context) {
	c.watching.Go(ctx, func(ctx workflow.Context) {
		for changes := 0; ; changes++ {
			err := c.followStable(ctx, settlingTime(changes))
			if err != nil && !c.missesTheCanary(activities.VerdictOf(err)) {
				// A fault found in the same moment as the end still counts.
				if ctx.Err() == nil || activities.VerdictOf(err) != nil {
					c.stop(c.verdictFor(err))
				}
				return
			}
		}
	})
}

// settlingTime doubles with every tenth change, so that an HPA that keeps scaling cannot fill the history.
func settlingTime(changes int) time.Duration {
	return min(time.Second<<min(changes/10, 10), longestSettling)
}

func (c *capacity) followStable(ctx workflow.Context, settle time.Duration) error {
	seen, err := get[observe.StableState](waiting(ctx, "Watch both sides"), acts.Watch, c.ref, c.stable, settle)
	if err != nil {
		return err
	}
	if c.continuing { // the next run will see this change too
		return ctx.Err()
	}
	c.following = true
	defer func() { c.following = false }()
	before := c.stable
	c.stable = seen
	if seen.Updated && !c.passed {
		return verdict.New(spec.Aborted, spec.CauseStableChanged,
			"someone gave %s this template before the canary had passed, and that change stands", c.request.Deployment)
	}
	if seen.Replicas == before.Replicas || c.request.Undo || c.madeRoom {
		return nil
	}
	c.status.Pods.Stable = spec.PodCount{Ready: seen.Ready, Desired: seen.Replicas}
	c.logEvent(ctx, "%s was scaled from %d to %s", c.request.Deployment, before.Replicas, words.Count(seen.Replicas, "pod"))
	c.peak = max(c.peak, seen.Replicas)
	if err := c.keepMinReplicas(ctx); err != nil {
		return err
	}
	return c.resize(ctx)
}

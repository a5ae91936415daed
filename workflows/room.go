package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// makeRoom gives the canary's nodes to stable's new pods. The canary has passed, and stable still has the pods that it began with.
func (r *rollout) makeRoom(ctx workflow.Context) error {
	r.tell(ctx, "A new pod of %s finds no node: removing the canary's pods first", r.request.Deployment)
	r.madeRoom, r.routing.yielded = true, true
	r.subject.CanaryDigest, r.subject.Stable.Exclusive = "", false // what is watched from here on has no canary
	r.awaitCapacity(ctx, &verdict.Verdict{Outcome: spec.Promoted})
	uninterrupted, _ := workflow.NewDisconnectedContext(ctx) // the canary leaves the routes only once
	if err := r.leaveRoutes(uninterrupted); err != nil {
		return err
	}
	return call(writing(ctx, "Scale the canary to zero"), do.StopCanary, r.subject.Lock)
}

// missesTheCanary reports what a watch that began before makeRoom says of that.
func (r *rollout) missesTheCanary(why *verdict.Verdict) bool {
	return r.madeRoom && why != nil && why.Cause == spec.CauseCanaryChanged
}

// Package workflows has Serin's stories as Temporal workflows. They are deterministic, and do no I/O.
package workflows

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// Rollout releases a new pod template through a canary. Every outcome, a rolled-back release too, is a result.
// It fails only if Serin could not reach the cluster or broke, and the error's details are then the status.
func Rollout(ctx workflow.Context, request protocol.Request) (spec.Status, error) {
	r := newRollout(ctx, request)
	err := r.run(r.stoppable(ctx))
	// What follows must happen also when the workflow is cancelled.
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err = r.afterExpiry(ctx, err); errors.Is(err, errContinue) {
		if next := r.continueAsNew(ctx); next != nil {
			return spec.Status{}, next
		}
		err = workflow.ErrCanceled
	}
	ending := r.conclude(err)
	r.warnWave(ctx, ending)
	ending = r.windDown(ctx, ending)
	r.sayFarewell(ctx, ending)
	return r.end(ctx, ending)
}

// run takes the rollout as far forward as it goes. Whatever stops it, windDown then removes the canary.
func (r *rollout) run(ctx workflow.Context) error {
	if r.isContinued(ctx) {
		return r.carryOn(ctx)
	}
	if err := r.listen(ctx); err != nil {
		return err
	}
	if err := r.planAndLock(ctx); err != nil {
		return err
	}
	switch {
	case r.plan.Create != nil:
		return r.createStable(ctx)
	case r.request.Undo:
		return r.undo(ctx)
	}
	if err := r.startCanary(ctx); err != nil {
		return err
	}
	r.watch(ctx)
	r.judge(ctx)
	return r.stepAndPromote(ctx)
}

// stepAndPromote goes on from the present step.
func (r *rollout) stepAndPromote(ctx workflow.Context) error {
	for ; r.step < len(r.request.Steps); r.step++ {
		if err := r.runStep(ctx, r.step); err != nil {
			return err
		}
	}
	if err := r.awaitGoAhead(ctx); err != nil {
		return err
	}
	switch r.request.Promote {
	case spec.PromoteNever:
		return nil
	case spec.PromoteExternal:
		return r.awaitOtherTool(ctx)
	default:
		return r.promote(ctx)
	}
}

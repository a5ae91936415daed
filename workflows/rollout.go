// Package workflows has Serin's Temporal workflows. They are deterministic, and do no I/O.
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
	err = r.afterExpiry(ctx, err)
	if errors.Is(err, errContinue) {
		if next := r.continueAsNew(ctx); next != nil {
			return spec.Status{}, next
		}
		err = workflow.ErrCanceled
	}
	ending := r.conclude(err)
	if ending.Outcome.ExitCode() != 0 && r.lockTried { // the others of its wave need not wait for this rollback
		signalRelease(ctx, r.request, news{Failure: ending})
	}
	r.markRefused(ctx, ending)
	ending = r.windDown(ctx, ending)
	if r.bakesAfter(ending) {
		return r.endWithBake(ctx, ending)
	}
	return r.end(ctx, ending)
}

// run takes the rollout as far forward as it goes. Whatever stops it, windDown then removes the canary.
func (r *rollout) run(ctx workflow.Context) error {
	if err := r.preparation.answerOrders(ctx); err != nil {
		return err
	}
	if r.isContinued(ctx) {
		return r.carryOn(ctx)
	}
	if err := r.controls.listen(ctx); err != nil {
		return err
	}
	if err := r.planAndSchedule(ctx); err != nil {
		return err
	}
	if err := r.lease.take(ctx, r.notifier); err != nil {
		return err
	}
	if err := r.markRunning(ctx); err != nil {
		return err
	}
	switch {
	case r.plan.Create != nil:
		return r.promotion.createStable(ctx)
	case r.request.Undo: // an earlier version needs no canary
		r.passed = true
		r.capacity.watch(ctx)
		return r.promotion.promote(ctx)
	}
	if err := r.preparation.run(ctx); err != nil {
		return err
	}
	if err := r.capacity.prepareCanary(ctx); err != nil {
		return err
	}
	if err := r.traffic.makeTargetGroups(ctx); err != nil {
		return err
	}
	if err := r.capacity.createCanary(ctx); err != nil {
		return err
	}
	r.capacity.watch(ctx)
	r.judging.start(ctx)
	return r.stepAndPromote(ctx)
}

// stepAndPromote goes on from the present step.
func (r *rollout) stepAndPromote(ctx workflow.Context) error {
	if err := r.steps.run(ctx); err != nil {
		return err
	}
	r.promotion.testedImages = r.steps.testedImages
	switch r.request.Promote {
	case spec.PromoteNever:
		return nil
	case spec.PromoteExternal:
		return r.promotion.awaitOtherTool(ctx)
	default:
		return r.promotion.promote(ctx)
	}
}

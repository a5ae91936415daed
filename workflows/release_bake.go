package workflows

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

func baking(t *target) bool { return t.Phase == spec.PhaseBaking }

// followBake takes a promoted target's bake for its result. If the release stops, the bake itself undoes the promotion.
func (l *release) followBake(ctx workflow.Context, t *target, workflowID string) {
	t.Phase = spec.PhaseBaking
	patient := workflow.WithHeartbeatTimeout(waiting(ctx, "Wait for the bake of "+t.String()), guardHeartbeatTimeout)
	future := workflow.ExecuteActivity(patient, acts.AwaitBake, workflowID)
	_ = workflow.Await(ctx, func() bool { return future.IsReady() || l.stopped != nil })
	if !future.IsReady() { // a signal fails only if the bake has ended, which its result says
		_ = workflow.SignalExternalWorkflow(ctx, workflowID, "", protocol.Abort, protocol.Control{By: "release " + l.request.Name}).Get(ctx, nil)
	}
	var result spec.Status
	if err := future.Get(ctx, &result); err != nil {
		result = spec.Status{Outcome: spec.NeedsAttention, Cause: spec.CauseBakeIncomplete, Reason: activities.CouldNot(err)}
	}
	l.takeResult(ctx, t, result)
}

// awaitBakes comes before the next wave.
func (l *release) awaitBakes(ctx workflow.Context, wave string) {
	if count := len(l.chosen(baking)); count > 0 && l.stopped == nil {
		l.setPhase(ctx, spec.PhaseBaking, 0, "%s is out: waiting for %s", wave, words.Count(count, "bake"))
		_ = workflow.Await(ctx, func() bool { return l.stopped != nil || !slices.ContainsFunc(l.targets, baking) })
	}
}

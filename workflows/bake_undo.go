package workflows

import (
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// busyInterval is the longest pause between the attempts of an undo that another rollout is in the way of.
const busyInterval = 10 * time.Second

// undo returns the ending as it stands afterwards.
func (b *bake) undo(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	b.setPhase(ctx, spec.PhaseRollingBack, 0, "Undoing the release: %s", ending.Reason)
	result := spec.Status{Reason: configsUnsaved}
	owners, err := get[ownership.Owners](cleaning(ctx, "Mark the template as failed"), acts.RejectTemplate, b.ref, b.Promotion.To)
	if err != nil {
		b.warn("an undo or the watcher may go back to this template: " + activities.CouldNot(err))
	}
	switch {
	case b.request.Waiting:
		result = b.undoHeld(ctx, owners)
	case !b.HasConfigs || b.Promotion.SavedConfigs:
		result = b.undoOnceFree(ctx)
	}
	b.warn(result.Warnings...)
	switch {
	case result.Outcome == spec.Promoted:
		b.status.Bake.Undone = true
		b.logEvent(ctx, "%s", result.Reason)
		b.status.Next = append(b.status.Next, "If your manifests or your Helm release have this version, revert it there too")
		return ending
	case result.Cause == spec.CauseStableChanged:
		ending.Reason += "; someone has changed " + b.request.Deployment + " since, and that change stands"
		b.status.Next = append(b.status.Next, "Check that this change is rolled out, since the failed pods serve until then")
		return ending
	default:
		b.status.Next = append(b.status.Next, "Release its previous version, or: serin undo "+b.commandTarget())
		ending = needsAttention(spec.CauseStableUnhealthy, ending, "the release could not be undone: "+result.Reason)
		ending.Details = append(ending.Details, result.Details...)
		return ending
	}
}

// undoOnceFree aborts a rollout that has begun meanwhile, even if it is the fix. Users would get the failed release for as long as that
// runs, and its canary is compared with the failed release, so one that is just as bad would pass.
func (b *bake) undoOnceFree(ctx workflow.Context) spec.Status {
	request := undoRequest(b.request, b.Promotion)
	request.Notify = nil // the bake's own verdict tells of it
	workflowID := protocol.WorkflowID(b.status.Cluster, request.Namespace, request.Deployment)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            workflowID,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Undo after a bake",
	})
	deadline := workflow.Now(ctx).Add(endPatience)
	const by = "the undo of a release that failed its bake (run this again after it)"
	for pause := time.Second; ; pause = min(2*pause, busyInterval) {
		aborted, err := get[string](waiting(ctx, "Abort any other rollout"), acts.MakeWay, b.ref.Target, by, deadline)
		if err != nil {
			return spec.Status{Reason: activities.CouldNot(err)}
		}
		if aborted != "" {
			b.logEvent(ctx, "Aborted rollout %s, which was in the way of the undo", aborted)
		}
		result := resultOf(ctx, workflow.ExecuteChildWorkflow(ctx, protocol.RolloutWorkflow, request))
		if result.Cause != spec.CauseBusy || workflow.Now(ctx).After(deadline) {
			return result
		}
		// The other rollout is waiting to start, and so has no Lease yet. If it was only closing, the signal fails.
		_ = workflow.SignalExternalWorkflow(ctx, workflowID, "", makeWaySignal, nil).Get(ctx, nil)
		_ = workflow.Sleep(ctx, pause) // nothing cancels an undo
	}
}

// undoHeld is for a template that Git has applied, and will apply again.
func (b *bake) undoHeld(ctx workflow.Context, owners ownership.Owners) spec.Status {
	name := b.request.Deployment
	err := call(waitingToClean(ctx, "Give "+name+" its old template"), acts.UndoHeld, b.ref, workflow.Now(ctx).Add(endPatience))
	if owners != nil {
		if err := b.handBackTemplate(ctx, cleaning, lock.TemplateEdit{UID: b.ref.Stable.UID, Owners: owners}); err != nil {
			b.warn("Serin still owns the fields that it wrote: " + activities.Message(err))
		}
	}
	if found := activities.VerdictOf(err); found != nil {
		return spec.Status{Outcome: found.Outcome, Cause: found.Cause, Reason: found.Reason}
	}
	if err != nil {
		return spec.Status{Reason: activities.CouldNot(err)}
	}
	return spec.Status{Outcome: spec.Promoted, Reason: "The pods of " + name + " have their old template again"}
}

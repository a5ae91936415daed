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

// busyInterval is how often an undo looks whether another rollout of the Deployment has ended.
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
		return ending
	default:
		b.status.Next = append(b.status.Next, "Release its previous version, or: serin undo "+b.commandTarget())
		ending = needsAttention(spec.CauseStableUnhealthy, ending, "the release could not be undone: "+result.Reason)
		ending.Details = append(ending.Details, result.Details...)
		return ending
	}
}

// undoOnceFree waits for a rollout that has begun meanwhile: that is likely the fix, and it ends at any change of stable.
func (b *bake) undoOnceFree(ctx workflow.Context) spec.Status {
	request := undoRequest(b.request, b.Promotion)
	request.Notify = nil // the bake's own verdict tells of it
	workflowID := protocol.WorkflowID(b.status.Cluster, request.Namespace, request.Deployment)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            workflowID,
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Undo after a bake",
	})
	for deadline, told := workflow.Now(ctx).Add(endPatience), false; ; told = true {
		result := resultOf(ctx, workflow.ExecuteChildWorkflow(ctx, protocol.RolloutWorkflow, request))
		if result.Cause != spec.CauseBusy || workflow.Now(ctx).After(deadline) {
			return result
		}
		if !told {
			b.setPhase(ctx, spec.PhaseBlocked, deadline.Sub(workflow.Now(ctx)),
				"The undo waits for another rollout of %s: it follows if that is not promoted, or if you abort it", request.Deployment)
		}
		_ = workflow.SignalExternalWorkflow(ctx, workflowID, "", makeWaySignal, nil).Get(ctx, nil) // it may run elsewhere, or have ended
		// Ending as soon as the fix is applied leaves that the Deployment's latest rollout.
		replaced, err := get[bool](waiting(ctx, "See whether that rollout replaces the release"),
			acts.AwaitOtherVersion, b.ref, b.Promotion.To, workflow.Now(ctx).Add(busyInterval))
		if err != nil {
			return spec.Status{Reason: activities.CouldNot(err)}
		}
		if replaced {
			return spec.Status{Cause: spec.CauseStableChanged}
		}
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

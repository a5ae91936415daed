package workflows

import (
	"slices"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Clearing is the input of Clear and Guard, which only Serin's own workflows start.
type Clearing struct {
	Target canary.Target `json:"target"`
	// Force takes a lock that is still renewed, and removes the canary even if stable is short of pods.
	Force bool `json:"force,omitempty"`
	// Terminated is set once the rollout's own workflow is known to have ended.
	Terminated bool `json:"terminated,omitempty"`
	// These are known to a guard, and are not on the Lease.
	Cluster string              `json:"cluster,omitempty"`
	Notify  []spec.Notification `json:"notify,omitempty"`
}

// Clear ends a rollout that has lost its workflow. It knows only the Lease, and winds down as the rollout itself would have.
func Clear(ctx workflow.Context, c Clearing) (spec.Status, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r := newRollout(ctx, protocol.Request{Request: spec.Request{Namespace: c.Target.Namespace, Deployment: c.Target.Deployment, Rollout: spec.Rollout{Notify: c.Notify}}})
	r.status.ID, r.status.Cluster, r.subject.Target, r.forced = c.Target.ID, c.Cluster, c.Target, c.Force
	ending := verdict.New(spec.Aborted, spec.CauseAbandoned, "it had no worker")
	if c.Terminated {
		ending = verdict.New(spec.Aborted, spec.CauseTerminated, "its workflow was terminated or reset in Temporal")
	}
	recovered, err := get[*activities.Recovered](cleaning(ctx, "Take over the lock"), do.TakeOver, c.Target, c.Force || c.Terminated)
	switch {
	case activities.VerdictOf(err) != nil && !c.Terminated:
		return r.result(ctx, r.verdictFor(err)), nil
	case err != nil:
		r.leave("all that the rollout made and changed", err, "")
		r.lockTried = true
		return r.cleared(ctx, needsAttention(spec.CauseCleanupFailed, ending, "the clean-up could not begin")), nil
	case recovered == nil && !c.Terminated:
		return r.result(ctx, verdict.New(spec.Unchanged, spec.CauseNoChange, "it has just ended")), nil
	case recovered == nil:
		return r.result(ctx, ending), nil
	}
	r.recover(recovered)
	r.tell(ctx, "Took over the lock, as %s", ending.Reason)
	stoppable := r.stoppable(ctx)
	r.keepLock(ctx, false)
	if r.promotion != nil && recovered.Promoted > 0 {
		ending = r.settlePromotion(stoppable, *r.promotion, recovered, ending)
	} else if r.promotion == nil && !c.Force && !r.stableCanServe(ctx) {
		r.leaveCanary(ctx)
		return r.cleared(ctx, needsAttention(spec.CauseStableUnhealthy, ending, r.request.Deployment+" is short of ready pods, so the canary was kept: mend it, or give --force")), nil
	}
	return r.cleared(ctx, r.windDown(ctx, ending)), nil
}

func (r *rollout) cleared(ctx workflow.Context, ending *verdict.Verdict) spec.Status {
	r.sayFarewell(ctx, ending)
	return r.result(ctx, ending)
}

// recover takes it that all that the Lease allows for has happened. Undoing what has not does no harm.
func (r *rollout) recover(recovered *activities.Recovered) {
	made := recovered.Inventory
	r.made, r.lockTried, r.jobsStarted = made, true, len(made.Jobs)
	r.subject = activities.Subject{
		Lock: recovered.Lock, ReadyTimeout: made.ReadyTimeout,
		Stable: canary.Stable{UID: made.StableUID, Selector: made.StableSelector, HPA: made.StableHPA},
	}
	if r.floor, r.promotion, r.configEdits = recovered.Floor, recovered.Template, recovered.Configs; r.promotion != nil {
		r.subject.Stable.Templates = r.promotion.Templates
	}
	r.routing.Edits, r.routing.Generations, r.routing.Served = recovered.Routes, make([]int64, len(recovered.Routes)), len(recovered.Routes) > 0
	if made.Canary != "" {
		r.canaryStarted = recovered.Taken
	}
}

// settlePromotion lets a promotion stand that stable has completed, or still can: the canary had passed, and this may be days later.
func (r *rollout) settlePromotion(
	ctx workflow.Context, edit lock.TemplateEdit, recovered *activities.Recovered, interruption *verdict.Verdict,
) *verdict.Verdict {
	if edit.Undoing || recovered.AbortAsked && !recovered.Complete {
		return interruption
	}
	r.confirmConfigs(ctx)
	var err error
	if !recovered.Complete {
		err = r.awaitPromoted(ctx, recovered.Promoted)
	}
	if err != nil {
		return r.verdictFor(err)
	}
	if err := r.handBackTemplate(ctx, cleaning, edit); err != nil {
		r.leaveOwnership("Deployment "+r.request.Deployment, err)
	}
	return verdict.New(spec.Promoted, spec.CausePassed, "%s after the canary had passed, and %s runs %s", interruption.Reason, r.request.Deployment, r.made.Change)
}

// stableCanServe is false if the canary may be all that answers.
func (r *rollout) stableCanServe(ctx workflow.Context) bool {
	return r.made.Canary == "" || !r.made.Traffic.Live() || r.stableBecomesReady(ctx, 0)
}

func clearInChild(ctx workflow.Context, c Clearing) (status spec.Status, err error) {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON, WaitForCancellation: true,
		StaticSummary: protocol.Plain("Clear " + c.Target.Namespace + "/" + c.Target.Deployment),
	})
	err = workflow.ExecuteChildWorkflow(ctx, Clear, c).Get(ctx, &status)
	return status, err
}

// Guard outlives the rollout that started it, and clears it if that was terminated or reset, which runs none of its code.
// It watches for that itself, since Temporal tells a child nothing of a reset.
func Guard(ctx workflow.Context, c Clearing, rollout workflow.Execution) (status spec.Status, err error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if finished, err := get[bool](waiting(ctx, "Wait for the rollout to end"), do.AwaitEnd, rollout.ID, rollout.RunID); err != nil || finished {
		return status, err
	}
	c.Terminated = true
	if status, err = Clear(ctx, c); err == nil && c.Target.Connection != "" {
		err = forget(ctx, c.Target.Connection)
	}
	return status, err
}

func (r *rollout) startGuard(ctx workflow.Context) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: protocol.GuardID(r.status.ID), ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Cleans up if the rollout is terminated",
	})
	return workflow.ExecuteChildWorkflow(ctx, Guard, Clearing{Target: r.subject.Target, Cluster: r.status.Cluster, Notify: r.request.Notify}, workflow.GetInfo(ctx).WorkflowExecution).GetChildWorkflowExecution().Get(ctx, nil)
}

// clearAbandoned makes way for this rollout.
func (r *rollout) clearAbandoned(ctx workflow.Context, abandoned canary.Target) error {
	r.tell(ctx, "Rollout %s of %s was abandoned: clearing it first", abandoned.ID, abandoned.Deployment)
	status, err := clearInChild(ctx, Clearing{Target: abandoned})
	if err == nil && (status.Outcome == spec.NeedsAttention || status.Outcome == spec.Refused) {
		refusal := verdict.New(spec.Refused, spec.CauseBusy, "rollout %s was abandoned, and could not be cleared: %s", abandoned.ID, status.Reason)
		refusal.Details = slices.Concat(status.Leftovers, status.Next)
		return refusal
	}
	r.request.Origin.Warnings = append(r.request.Origin.Warnings, "rollout "+abandoned.ID+" had been abandoned, and was cleared first: "+status.Reason)
	return err
}

package workflows

import (
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// ClearRequest is the input of Clear and Guard, which only Serin's own workflows start.
type ClearRequest struct {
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
func Clear(ctx workflow.Context, c ClearRequest) (spec.Status, error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	request := spec.Request{Namespace: c.Target.Namespace, Deployment: c.Target.Deployment, Rollout: spec.Rollout{Notify: c.Notify}}
	s := newShared(ctx, protocol.Request{Request: request})
	s.status.ID, s.status.Cluster, s.ref.Target = c.Target.ID, c.Cluster, c.Target
	ending := verdict.New(spec.Aborted, spec.CauseAbandoned, "it had no worker")
	if c.Terminated {
		ending = verdict.New(spec.Aborted, spec.CauseTerminated, "its workflow was terminated or reset in Temporal")
	}
	var rollbackTook time.Duration
	recovered, err := get[*lock.Recovered](cleaning(ctx, "Take over the lock"), acts.TakeOver, c.Target, c.Force || c.Terminated)
	switch {
	case activities.VerdictOf(err) != nil && !c.Terminated:
		return s.result(ctx, s.verdictFor(err)), nil
	case err != nil:
		s.addLeftover("all that the rollout made and changed", err, "")
		s.lockTried, ending = true, needsAttention(spec.CauseCleanupFailed, ending, "the clean-up could not begin")
	case recovered == nil && !c.Terminated:
		return s.result(ctx, verdict.New(spec.Unchanged, spec.CauseNoChange, "it has just ended")), nil
	case recovered == nil:
		return s.result(ctx, ending), nil
	default:
		w := windDownOf(s, recovered.Record, c.Force)
		ending = w.takeOver(ctx, recovered, ending)
		rollbackTook = w.rollbackTook()
	}
	newNotifier(ctx, s).notifyResult(ctx, ending, rollbackTook)
	return s.result(ctx, ending), nil
}

// windDownOf assumes that all that the Lease lists has been done. Undoing what has not been done does no harm.
func windDownOf(s *shared, record lock.Record, forced bool) *windDown {
	made := record.Inventory
	s.inventory, s.lockTried = made, true
	s.ref = observe.RolloutRef{
		Lock: record.Lock, ReadyTimeout: made.ReadyTimeout,
		Stable: canary.Stable{UID: made.StableUID, Selector: made.StableSelector, HPA: made.StableHPA},
	}
	if record.Template != nil {
		s.ref.Stable.Templates = record.Template.Templates
	}
	w := &windDown{shared: s, record: record, lease: &lease{shared: s}, routes: &routes{shared: s, forced: forced}, forced: forced}
	w.routes.Edits, w.routes.Generations, w.routes.Served = record.Routes, make([]int64, len(record.Routes)), len(record.Routes) > 0
	w.begun.jobs = len(made.Jobs)
	if made.Canary != "" {
		w.begun.canary = record.Taken
	}
	return w
}

// takeOver first finds out what the rollout's own workflow would have known: whether its promotion stands, and whether stable serves.
func (w *windDown) takeOver(ctx workflow.Context, recovered *lock.Recovered, ending *verdict.Verdict) *verdict.Verdict {
	w.logEvent(ctx, "Took over the lock, as %s", ending.Reason)
	stoppable := w.stoppable(ctx)
	w.lease.keep(ctx, false)
	edit, made := w.record.Template, w.record.Inventory
	if edit != nil && recovered.Promoted > 0 {
		ending = w.settlePromotion(stoppable, *edit, recovered, ending)
	}
	canaryMayBeNeeded := edit == nil && !w.forced && made.Canary != "" && made.Traffic.Live()
	if canaryMayBeNeeded && !stableBecomesReady(ctx, w.ref, 0) {
		w.keepCanary(ctx, ending)
		trouble := w.request.Deployment + " is short of ready pods, so the canary was kept: mend it, or give --force"
		return needsAttention(spec.CauseStableUnhealthy, ending, trouble)
	}
	w.interrupted = w.stopped != nil
	w.stopWork(ctx)
	return w.run(ctx, ending)
}

// settlePromotion keeps a promotion that stable has completed, or still can. The canary had passed, and this may be days later.
func (w *windDown) settlePromotion(
	ctx workflow.Context, edit lock.TemplateEdit, recovered *lock.Recovered, interruption *verdict.Verdict,
) *verdict.Verdict {
	if edit.Undoing || recovered.AbortAsked && !recovered.Complete {
		return interruption
	}
	w.confirmConfigs(ctx)
	var err error
	if !recovered.Complete {
		_, err = w.awaitNewPods(ctx, recovered.Promoted)
	}
	if err != nil {
		return w.verdictFor(err)
	}
	if err := w.handBackTemplate(ctx, cleaning, edit); err != nil {
		w.addOwnershipLeftover("Deployment "+w.request.Deployment, err)
	}
	return verdict.New(spec.Promoted, spec.CausePassed,
		"%s after the canary had passed, and %s runs %s", interruption.Reason, w.request.Deployment, w.record.Inventory.Change)
}

func clearInChild(ctx workflow.Context, c ClearRequest) (status spec.Status, err error) {
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON, WaitForCancellation: true,
		StaticSummary: protocol.Plain("Clear " + c.Target.Namespace + "/" + c.Target.Deployment),
	})
	err = workflow.ExecuteChildWorkflow(ctx, Clear, c).Get(ctx, &status)
	return status, err
}

// Guard outlives the rollout that started it, and clears it if that was terminated or reset, which runs none of its code.
// It watches for that itself, since Temporal tells a child nothing of a reset.
func Guard(ctx workflow.Context, c ClearRequest, rollout workflow.Execution) (status spec.Status, err error) {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	patient := workflow.WithHeartbeatTimeout(waiting(ctx, "Wait for the rollout to end"), guardHeartbeatTimeout)
	finished, err := get[bool](patient, acts.AwaitEnd, rollout.ID, rollout.RunID)
	if err != nil || finished {
		return status, err
	}
	c.Terminated = true
	status, err = Clear(ctx, c)
	if err == nil && c.Target.Connection != "" {
		err = forget(ctx, c.Target.Connection)
	}
	return status, err
}

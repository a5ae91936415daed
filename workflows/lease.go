package workflows

import (
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// lease holds the rollout's Lease: it renews it, writes the progress there, and takes controls from it.
type lease struct {
	*shared
	// controls is nil in a clean-up, which takes none.
	controls *controls
	// answer is to the last control that came through the Lease.
	answer lock.Answer
	// These are nil until the Lease is taken.
	stopRenewing, stopSharing workflow.CancelFunc
}

func (l *lease) take(ctx workflow.Context, notifier *notifier) error {
	if err := l.startGuard(ctx); err != nil {
		return err
	}
	l.lockTried, l.inventory = true, lock.InventoryOf(l.plan.Plan, l.request.Request, l.memo.Change)
	l.inventory.Creates, l.inventory.StableRevision, l.inventory.Expiry = l.plan.Create != nil, l.plan.Revision, l.plan.Expiry
	l.inventory.SharesProgress = l.plan.SharesProgress
	for _, object := range l.request.Origin.Delivery.New {
		l.inventory.New = append(l.inventory.New, canary.ObjectRef{Kind: object.Kind, Name: object.Name})
	}
	if len(l.inventory.New) > 0 {
		l.inventory.StableTemplate = template.Digest(l.plan.Stable.Templates.Old) //workflowcheck:ignore it only hashes
	}
	held, err := get[lock.Lock](writing(ctx, "Lock "+l.request.Deployment), acts.Lock, l.ref.Target, l.plan.Labels, l.inventory)
	if err != nil {
		return err
	}
	l.ref.Lock = held
	l.setPhase(ctx, spec.PhaseStarting, 0, "Started rollout %s of %s", l.status.ID, l.memo.Change)
	notifier.notify(ctx, spec.OnStart)
	l.keep(ctx, true)
	l.shareProgress(ctx)
	return nil
}

// keep renews the Lease beside the rollout. If KeepLock ends with a reason to roll back, it starts it again for that rollback.
func (l *lease) keep(ctx workflow.Context, heedAbort bool) {
	ctx, l.stopRenewing = workflow.NewDisconnectedContext(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		listening := lock.Listening{ToControls: l.plan.SharesProgress, Answered: l.answer.ID}
		asked, err := get[lock.Control](waiting(ctx, "Keep the lock"), acts.KeepLock, l.ref.Lock, heedAbort, listening)
		if ctx.Err() != nil {
			return
		}
		if err == nil && asked.ID != "" {
			l.answer = l.controls.obey(ctx, asked)
			l.keep(ctx, heedAbort)
			return
		}
		why := l.verdictFor(err)
		l.stop(why)
		if why.Cause == spec.CauseRequested || why.Cause == spec.CauseCredentialsExpiring {
			l.keep(ctx, false)
		}
	})
}

// release keeps the Lease if anything is left, since it is the record of what that is.
func (l *lease) release(ctx workflow.Context) {
	l.stopUsing()
	var err error
	if len(l.status.Leftovers) == 0 {
		err = call(cleaning(ctx, "Unlock "+l.request.Deployment), acts.Unlock, l.ref.Lock)
		if err == nil {
			return
		}
	}
	l.giveUp(ctx, err)
}

func (l *lease) stopUsing() {
	if l.stopRenewing != nil {
		l.stopRenewing()
	}
	if l.stopSharing != nil {
		l.stopSharing()
	}
}

func (l *lease) startGuard(ctx workflow.Context) error {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: protocol.GuardID(l.status.ID), ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary: "Cleans up if the rollout is terminated",
	})
	request := ClearRequest{Target: l.ref.Target, Cluster: l.status.Cluster, Notify: l.request.Notify}
	return workflow.ExecuteChildWorkflow(ctx, Guard, request,
		workflow.GetInfo(ctx).WorkflowExecution).GetChildWorkflowExecution().Get(ctx, nil)
}

func (l *lease) giveUp(ctx workflow.Context, err error) {
	if l.stopped != nil && l.stopped.Cause == spec.CauseLockLost {
		return // a Lease of that name is someone else's by now
	}
	l.stopUsing()
	_ = call(reading(ctx, "Give up the lock"), acts.GiveUpLock, l.ref.Lock) // else it goes stale by itself
	l.addLeftover("Lease "+l.ref.LockName(), err, "Once that is put right, finish with: serin cleanup "+l.commandTarget())
}

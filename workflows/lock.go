package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

func (r *rollout) lock(ctx workflow.Context) error {
	if err := r.startGuard(ctx); err != nil {
		return err
	}
	r.lockTried, r.made = true, lock.InventoryOf(r.plan.Plan, r.request.Request, r.memo.Change)
	r.made.Creates, r.made.StableRevision, r.made.Expiry = r.plan.Create != nil, r.plan.Revision, r.plan.Expiry
	r.made.SharesProgress = r.plan.SharesProgress
	held, err := get[lock.Lock](writing(ctx, "Lock "+r.request.Deployment), do.Lock, r.subject.Target, r.plan.Labels, r.made)
	if err != nil {
		return err
	}
	r.subject.Lock = held
	r.enter(ctx, spec.PhaseStarting, 0, "Started rollout %s of %s", r.status.ID, r.memo.Change)
	r.announce(ctx, spec.OnStart)
	r.keepLock(ctx, true)
	r.shareProgress(ctx)
	return nil
}

// keepLock goes on renewing through a rollback that KeepLock has asked for.
func (r *rollout) keepLock(ctx workflow.Context, heedAbort bool) {
	ctx, r.stopRenewing = workflow.NewDisconnectedContext(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		listening := activities.Listening{ToControls: r.plan.SharesProgress, Answered: r.answer.ID}
		asked, err := get[lock.Control](waiting(ctx, "Keep the lock"), do.KeepLock, r.subject.Lock, heedAbort, listening)
		if ctx.Err() != nil {
			return
		}
		if err == nil && asked.ID != "" {
			r.obey(ctx, asked)
			r.keepLock(ctx, heedAbort)
			return
		}
		why := r.verdictFor(err)
		if r.stop(why); why.Cause == spec.CauseRequested || why.Cause == spec.CauseCredentialsExpiring {
			r.keepLock(ctx, false)
		}
	})
}

// unlock keeps the Lease if anything is left, since it is the record of what that is.
func (r *rollout) unlock(ctx workflow.Context) {
	r.stopUsingLock()
	var err error
	if len(r.status.Leftovers) == 0 {
		if err = call(cleaning(ctx, "Unlock "+r.request.Deployment), do.Unlock, r.subject.Lock); err == nil {
			return
		}
	}
	r.leaveLock(ctx, err)
}

func (r *rollout) stopUsingLock() {
	if r.stopRenewing != nil {
		r.stopRenewing()
	}
	if r.stopSharing != nil {
		r.stopSharing()
	}
}

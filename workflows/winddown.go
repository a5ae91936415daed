package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const longestCapacityWait = 2 * time.Minute

// windDown undoes what the ending calls for, and returns the ending as it then stands.
func (r *rollout) windDown(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	ending = r.cleanUp(ctx, ending)
	bySomeone := ending.Outcome == spec.Aborted && ending.Cause != spec.CauseRequested && ending.Cause != spec.CauseTimedOut
	if !r.lockTried || !bySomeone && ending.Outcome != spec.NeedsAttention && ending.Outcome != spec.Inconclusive {
		return ending
	}
	if gone, _ := get[bool](reading(ctx, "See whether the namespace is there"), do.NamespaceIsGone, r.subject.Target); gone && r.routing.stuck == nil { // if that is not known, it is
		r.status.Leftovers, r.status.Next = nil, nil
		return verdict.New(spec.Aborted, spec.CauseNamespaceDeleted, "someone deleted namespace %s during the rollout", r.request.Namespace)
	}
	return ending
}

func (r *rollout) cleanUp(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	interrupted := r.stopped != nil
	r.interrupt()
	r.status.Phase, r.status.Paused, r.status.Until, r.status.Gate = spec.PhaseCleaningUp, false, time.Time{}, spec.Gate{}
	if !r.lockTried {
		return ending
	}
	r.watching.Wait(ctx) // it may be resizing the canary
	if ending.Cause == spec.CauseLockLost {
		if taken, _ := get[bool](reading(ctx, "See who has the lock"), do.TakenOver, r.subject.Lock); taken { // if that is not known, it is not
			return verdict.New(spec.Aborted, spec.CauseLockLost, "a clean-up has taken this rollout over, and removes what it made")
		}
	}
	if !interrupted && r.stopped != nil && ending.Outcome.ExitCode() == 0 {
		ending, interrupted = r.stopped, true
	}
	if ending.Outcome.ExitCode() != 0 && ending.Outcome != spec.Refused {
		r.rollbackBegan = workflow.Now(ctx)
		r.enter(ctx, spec.PhaseRollingBack, 0, "Rolling back: %s", ending.Reason)
		var keepCanary bool
		if ending, keepCanary = r.rollBackStable(ctx, ending, interrupted); keepCanary && !r.forced {
			r.leaveCanary(ctx)
			return ending
		}
	}
	r.awaitCapacity(ctx, ending)
	if err := r.leaveRoutes(ctx); err != nil { // the routes would send to nothing
		r.leaveCanary(ctx)
		return needsAttention(spec.CauseCleanupFailed, ending, err.Error())
	}
	r.handBackConfigs(ctx)
	r.saveConfigs(ctx, ending)
	r.removeCanary(ctx, ending)
	if isUndo := r.made.Canary == ""; isUndo {
		r.removeConfigCopies(ctx)
	}
	r.checkStable(ctx, ending)
	r.unlock(ctx)
	if len(r.status.Leftovers) > 0 && ending.Outcome != spec.NeedsAttention {
		return needsAttention(spec.CauseCleanupFailed, ending, "the clean-up did not finish")
	}
	return ending
}

// awaitCapacity lets a canary that is not at fault serve on, for a while, if stable has shrunk or is recreating its pods.
func (r *rollout) awaitCapacity(ctx workflow.Context, ending *verdict.Verdict) {
	atFault := ending.Outcome == spec.Failed || ending.Cause == spec.CauseCanaryChanged || ending.Cause == spec.CauseRouteRejected || ending.Cause == spec.CauseLockLost
	if atFault || !r.routing.Served && !r.fullLoad || !r.made.Traffic.Live() || r.routing.Restored {
		return
	}
	var held int32
	if r.floor != nil && r.raiseFloor(ctx) == nil {
		held = r.floor.Held
	}
	if !r.stableBecomesReady(ctx, held) {
		r.warn("all traffic went back to " + r.request.Deployment + " before Serin saw enough of its pods ready")
	}
}

func (r *rollout) stableBecomesReady(ctx workflow.Context, atLeast int32) bool {
	deadline := workflow.Now(ctx).Add(min(time.Duration(r.subject.ReadyTimeout), longestCapacityWait))
	enough, err := get[bool](waitingToClean(ctx, "Wait until stable can take all traffic"), do.AwaitCapacity, r.subject, atLeast, deadline)
	return enough && err == nil
}

// rollBackStable undoes a promotion that has begun. A canary that is not at fault goes last, as its pods may be the only good ones.
func (r *rollout) rollBackStable(ctx workflow.Context, ending *verdict.Verdict, interrupted bool) (_ *verdict.Verdict, keepCanary bool) {
	name := r.request.Deployment
	if r.creating {
		r.removeCreated(ctx)
	} else if r.made.Creates { // an abandoned one may have served for days
		r.keepCreated(ctx)
	}
	if r.promotion == nil {
		r.keepConfigs()
		if !r.stable.Updated || ending.Outcome == spec.Aborted {
			return ending, false
		}
		r.status.Next = append(r.status.Next, "Revert the change where it was made")
		return needsAttention(spec.CauseStableUnhealthy, ending, "someone else gave "+name+" this template, so Serin will not take it back"), !interrupted
	}
	canaryServes := r.made.Canary != "" && !r.madeRoom && (!interrupted || r.made.Recreates)
	var leaving workflow.Future
	if !canaryServes && r.made.Canary != "" {
		leaving = r.takeTrafficOff(ctx)
	}
	err := r.restoreStable(ctx, *r.promotion)
	if leaving != nil && leaving.Get(ctx, nil) != nil { // that is reported when the canary is removed
		canaryServes = true
	}
	if lost := activities.VerdictOf(err); lost != nil && lost.Cause == spec.CauseLockLost {
		return verdict.New(spec.Aborted, spec.CauseLockLost, "%s, so %s keeps the tested template", lost.Reason, name), false
	}
	if err != nil {
		r.status.Next = append(r.status.Next, fmt.Sprintf("See what holds it up: kubectl -n %s describe deployment %s", r.request.Namespace, name))
		return needsAttention(spec.CauseStableUnhealthy, ending, name+" is not back on its old template and healthy: "+activities.Message(err)), canaryServes
	}
	return ending, false
}

// takeTrafficOff does not wait, so that a drain does not delay the restoring of stable.
func (r *rollout) takeTrafficOff(ctx workflow.Context) workflow.Future {
	if !r.made.Traffic.Routed() {
		return workflow.ExecuteActivity(writing(ctx, "Take all traffic off the canary"), do.StopCanary, r.subject.Lock)
	}
	future, result := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) { result.Set(nil, r.leaveRoutes(ctx)) })
	return future
}

func (r *rollout) restoreStable(ctx workflow.Context, edit lock.TemplateEdit) error {
	name := r.request.Deployment
	// It does not hold up the rollback, and only matters if that is cut short.
	noting := workflow.ExecuteActivity(reading(ctx, "Record that the promotion is being undone"), do.RecordUndoing, r.subject.Lock, edit)
	defer func() { _ = noting.Get(ctx, nil) }()
	r.restoreConfigs(ctx, edit.Templates, false)
	generation, err := get[int64](cleaning(ctx, "Restore the template of "+name), do.RestoreTemplate, r.subject.Lock, edit)
	if err != nil {
		return err
	}
	if err := r.handBackTemplate(ctx, cleaning, edit); err != nil {
		r.leaveOwnership("Deployment "+name, err)
	}
	if someoneElses := generation == 0; someoneElses {
		return nil
	}
	r.tell(ctx, "%s has its old template: waiting for its pods", name)
	settled, err := get[activities.Settled](waitingToClean(ctx, "Wait for the old pods of "+name), do.AwaitRestored, r.subject, generation)
	if r.status.Pods.Stable = settled.Pods; err == nil {
		r.restoreConfigs(ctx, edit.Templates, true)
	}
	return err
}

// checkStable keeps a rollback from being taken for a recovery: what broke the canary may be something that both sides share.
func (r *rollout) checkStable(ctx workflow.Context, ending *verdict.Verdict) {
	if ending.Outcome != spec.Failed || r.canaryStarted.IsZero() {
		return
	}
	if trouble, err := get[string](reading(ctx, "Look at stable's health"), do.CheckStable, r.subject); err == nil && trouble != "" {
		ending.Reason += "; and " + trouble
		r.warn(trouble + ", though the canary is gone: a Secret or ConfigMap that was edited in place is neither canaried nor restored")
	}
}

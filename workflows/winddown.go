package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// windDown removes the canary, and undoes whatever the ending calls for. It works from the Lease's record,
// so it does the same for a rollout that ends by itself and for one that Clear has taken over.
type windDown struct {
	*shared
	record lock.Record
	begun  begun
	routes *routes
	lease  *lease
	// interrupted is set if a fault or a person stopped the rollout, and not its own last step.
	interrupted bool
	// forced removes the canary even if it may still be needed.
	forced bool

	keepBackups                 bool
	rollbackBegan, trafficEnded time.Time
}

// begun says how much of the inventory may exist. A clean-up assumes that all of it does.
type begun struct {
	canary time.Time
	jobs   int
	// stable is set if this run has created the Deployment itself.
	stable bool
	// fullLoad is set if the canary was sized to take all traffic.
	fullLoad bool
	// resumed is set if this run has begun to promote a held template.
	resumed bool
}

// choices is asked again after each action, since that may change the ending or the routes.
func (w *windDown) choices(ending *verdict.Verdict) choices {
	return choose(situation{
		outcome: ending.Outcome, cause: ending.Cause, record: w.record, resumed: w.begun.resumed,
		interrupted: w.interrupted, madeRoom: w.madeRoom, canaryHasLoad: w.routes.canaryHasLoad(w.begun.fullLoad),
	})
}

// run returns the ending as it stands afterwards.
func (w *windDown) run(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	if !w.lockTried {
		return ending
	}
	ending = w.cleanUp(ctx, ending)
	if !w.choices(ending).checkNamespace {
		return ending
	}
	// If the call fails, assume that the namespace still exists.
	gone, _ := get[bool](reading(ctx, "See whether the namespace is there"), acts.NamespaceIsGone, w.ref.Target)
	if gone && w.routes.stuck == nil {
		w.status.Leftovers, w.status.Next = nil, nil
		return verdict.New(spec.Aborted, spec.CauseNamespaceDeleted, "someone deleted namespace %s during the rollout", w.request.Namespace)
	}
	return ending
}

func (w *windDown) cleanUp(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	// A rollout that was cleared while it had no worker may miss its canary or its weights before it misses its lock.
	missesSomething := ending.Cause == spec.CauseCanaryChanged || ending.Cause == spec.CauseRouteChanged
	if missesSomething && hasChange(ctx, "lock-explains-interference") {
		if lost := activities.VerdictOf(call(reading(ctx, "See whether the lock is still held"), acts.CheckLock, w.ref.Lock)); lost != nil {
			ending, w.stopped = lost, lost
		}
	}
	if ending.Cause == spec.CauseLockLost {
		// If the call fails, assume that nobody else is cleaning up.
		if taken, _ := get[bool](reading(ctx, "See who has the lock"), acts.TakenOver, w.ref.Lock); taken {
			return verdict.New(spec.Aborted, spec.CauseLockLost, "a clean-up has taken this rollout over, and removes what it made")
		}
	}
	if w.choices(ending).rollBack {
		w.rollbackBegan = workflow.Now(ctx)
		w.setPhase(ctx, spec.PhaseRollingBack, 0, "Rolling back: %s", ending.Reason)
		var canaryIsNeeded bool
		ending, canaryIsNeeded = w.rollBackStable(ctx, ending)
		if canaryIsNeeded && !w.forced {
			w.keepCanary(ctx, ending)
			return ending
		}
	}
	if w.choices(ending).awaitCapacity {
		awaitCapacity(ctx, w.shared, w.record.MinReplicas)
	}
	if err := w.routes.removeCanary(ctx); err != nil { // without the canary, the routes would send to nothing
		w.keepCanary(ctx, ending)
		return needsAttention(spec.CauseCleanupFailed, ending, err.Error())
	}
	w.handBackConfigs(ctx)
	w.saveConfigs(ctx, ending)
	w.removeCanary(ctx, ending)
	if isUndo := w.record.Inventory.Canary == ""; isUndo {
		w.removeConfigCopies(ctx)
	}
	w.settleNewObjects(ctx, ending)
	w.checkStable(ctx, ending)
	w.markEnded(ctx, ending)
	w.lease.release(ctx)
	if len(w.status.Leftovers) > 0 && ending.Outcome != spec.NeedsAttention {
		return needsAttention(spec.CauseCleanupFailed, ending, "the clean-up did not finish")
	}
	return ending
}

// rollbackTook is 0 unless a rollback has taken the traffic off the canary.
func (w *windDown) rollbackTook() time.Duration {
	ended := cmp.Or(w.trafficEnded, w.routes.trafficEnded)
	if w.rollbackBegan.IsZero() || ended.IsZero() {
		return 0
	}
	return ended.Sub(w.rollbackBegan)
}

// checkStable warns if stable is unhealthy too, since what broke the canary may be something that both sides share.
func (w *windDown) checkStable(ctx workflow.Context, ending *verdict.Verdict) {
	if ending.Outcome != spec.Failed || w.begun.canary.IsZero() {
		return
	}
	if trouble, err := get[string](reading(ctx, "Look at stable's health"), acts.CheckStable, w.ref); err == nil && trouble != "" {
		ending.Reason += "; and " + trouble
		w.warn(trouble + ", though the canary is gone: a Secret or ConfigMap that was edited in place is neither canaried nor restored")
	}
}

// keepCanary leaves it serving, with all that it needs, and lists that as left over.
func (w *windDown) keepCanary(ctx workflow.Context, ending *verdict.Verdict) {
	w.markEnded(ctx, ending)
	w.handBackConfigs(ctx)
	if err := w.suspendExpiry(ctx); err != nil {
		w.warn("the canary may be gone, or may expire: " + activities.Message(err))
	}
	w.addLeftover("Deployment "+w.ref.CanaryName()+", which still serves", nil, "")
	for _, edit := range w.record.Routes {
		if !w.routes.Restored {
			w.routes.addRouteLeftover(edit, nil)
		}
	}
	if w.record.MinReplicas != nil {
		w.addMinReplicasLeftover(nil)
	}
	w.lease.giveUp(ctx, nil)
}

package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// rollBackStable undoes a promotion that has begun.
func (w *windDown) rollBackStable(ctx workflow.Context, ending *verdict.Verdict) (_ *verdict.Verdict, canaryIsNeeded bool) {
	name, chosen := w.request.Deployment, w.choices(ending)
	if w.begun.stable {
		w.removeCreated(ctx)
	} else if w.record.Inventory.Creates { // a clean-up keeps it, as it may have served for days
		w.keepCreated(ctx)
	}
	if !chosen.restoreStable {
		w.keepConfigs()
		if w.begun.resumed && ending.Cause == spec.CauseSuperseded {
			w.warn(name + " was paused in the middle of this promotion, and has pods of both versions until a template is promoted")
		}
		if !w.stable.Updated || ending.Outcome == spec.Aborted {
			return ending, false
		}
		w.status.Next = append(w.status.Next, "Revert the change where it was made")
		trouble := "someone else gave " + name + " this template, so Serin will not take it back"
		return needsAttention(spec.CauseStableUnhealthy, ending, trouble), !w.interrupted
	}
	canaryServes := chosen.canaryGoesLast
	var leaving workflow.Future
	if !canaryServes && w.record.Inventory.Canary != "" {
		leaving = w.takeTrafficOff(ctx)
	}
	var err error
	if w.begun.resumed {
		err = w.withdraw(ctx, ending)
	} else {
		err = w.restoreStable(ctx, *w.record.Template)
	}
	if leaving != nil && leaving.Get(ctx, nil) != nil { // that is reported when the canary is removed
		canaryServes = true
	}
	if lost := activities.VerdictOf(err); lost != nil && lost.Cause == spec.CauseLockLost {
		return verdict.New(spec.Aborted, spec.CauseLockLost, "%s, so %s keeps the tested template", lost.Reason, name), false
	}
	if err != nil {
		w.status.Next = append(w.status.Next, fmt.Sprintf("See what holds it up: kubectl -n %s describe deployment %s",
			w.request.Namespace, name))
		trouble := name + " is not back on its old template and healthy: " + activities.Message(err)
		return needsAttention(spec.CauseStableUnhealthy, ending, trouble), canaryServes
	}
	return ending, false
}

// takeTrafficOff does not wait, so that a drain does not delay the restoring of stable.
func (w *windDown) takeTrafficOff(ctx workflow.Context) workflow.Future {
	if !w.record.Inventory.Traffic.Routed() {
		return workflow.ExecuteActivity(writing(ctx, "Take all traffic off the canary"), acts.StopCanary, w.ref.Lock)
	}
	future, result := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) { result.Set(nil, w.routes.removeCanary(ctx)) })
	return future
}

func (w *windDown) restoreStable(ctx workflow.Context, edit lock.TemplateEdit) error {
	name := w.request.Deployment
	// The rollback does not wait for this record, which only a later clean-up would need.
	noting := workflow.ExecuteActivity(reading(ctx, "Record that the promotion is being undone"), acts.RecordUndoing, w.ref.Lock, edit)
	defer func() { _ = noting.Get(ctx, nil) }()
	w.restoreConfigs(ctx, edit.Templates, false)
	generation, err := get[int64](cleaning(ctx, "Restore the template of "+name), acts.RestoreTemplate, w.ref.Lock, edit)
	if err != nil {
		return err
	}
	if err := w.handBackTemplate(ctx, cleaning, edit); err != nil {
		w.addOwnershipLeftover("Deployment "+name, err)
	}
	if someoneElses := generation == 0; someoneElses {
		return nil
	}
	w.logEvent(ctx, "%s has its old template: waiting for its pods", name)
	settled, err := get[observe.RolledOut](waitingToClean(ctx, "Wait for the old pods of "+name), acts.AwaitRestored, w.ref, generation)
	w.status.Pods.Stable = settled.Pods
	if err == nil {
		w.restoreConfigs(ctx, edit.Templates, true)
	}
	return err
}

func (w *windDown) removeCreated(ctx workflow.Context) {
	name := w.request.Deployment
	if err := call(cleaning(ctx, "Delete Deployment "+name), acts.DeleteStable, w.ref.Lock); err != nil {
		w.addLeftover("Deployment "+name, err, "Remove it: kubectl -n "+w.request.Namespace+" delete deployment "+name)
	} else { // it is still there if someone has taken it over
		w.keepCreated(ctx)
	}
}

func (w *windDown) keepCreated(ctx workflow.Context) {
	if err := w.disown(ctx, cleaning); err != nil {
		w.addOwnershipLeftover("Deployment "+w.request.Deployment, err)
	}
}

const longestCapacityWait = 2 * time.Minute

// awaitCapacity gives stable time to have enough ready pods, if it has shrunk or is recreating them.
func awaitCapacity(ctx workflow.Context, s *shared, minReplicas *lock.MinReplicasEdit) {
	var atLeast int32
	if minReplicas != nil {
		if err := raiseMinReplicas(ctx, s.ref.Lock, *minReplicas); err == nil { // a sync may have reset it
			atLeast = minReplicas.Held
		}
	}
	if !stableBecomesReady(ctx, s.ref, atLeast) {
		s.warn("all traffic went back to " + s.request.Deployment + " before Serin saw enough of its pods ready")
	}
}

func stableBecomesReady(ctx workflow.Context, ref observe.RolloutRef, atLeast int32) bool {
	deadline := workflow.Now(ctx).Add(min(time.Duration(ref.ReadyTimeout), longestCapacityWait))
	enough, err := get[bool](waitingToClean(ctx, "Wait until stable can take all traffic"), acts.AwaitCapacity, ref, atLeast, deadline)
	return enough && err == nil
}

package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// exitMargin is for the kubelet to report a pod gone, once its grace period is over.
	exitMargin = 30 * time.Second
	// longestExitWait applies where nothing but tidiness depends on the pods being gone.
	longestExitWait = 2 * time.Minute
)

// removeCanary goes on past a failure, so that as little as possible is left.
func (w *windDown) removeCanary(ctx workflow.Context, ending *verdict.Verdict) {
	if w.begun.canary.IsZero() {
		return
	}
	made, target, name := w.record.Inventory, w.ref.Target, w.ref.CanaryName()
	stopErr := call(cleaning(ctx, "Scale the canary to zero"), acts.StopCanary, w.ref.Lock)
	if takenOver := activities.VerdictOf(stopErr) != nil; takenOver {
		return
	}
	trafficReturned := workflow.Now(ctx)
	if stopErr == nil {
		w.status.Pods.Canary, w.status.Pods.Share = spec.PodCount{}, 0
		if made.Traffic == spec.TrafficPods {
			w.trafficEnded = trafficReturned
			w.logEvent(ctx, "Took all traffic off the canary")
		}
	}
	untilExit := w.choices(ending).awaitExit
	if stopErr == nil && untilExit {
		w.awaitPodsGone(ctx, true)
	}
	hpaGone := !made.HPA || w.noteDeletion(ctx, "HPA", name, call(cleaning(ctx, "Clear HPA "+name), acts.ClearHPA, target))
	canaryGone := w.noteDeletion(ctx, "Deployment", name, call(cleaning(ctx, "Delete Deployment "+name), acts.DeleteCanary, target))
	w.removeExpiry(ctx, canaryGone && hpaGone)
	for _, job := range made.Jobs[:w.begun.jobs] {
		w.noteDeletion(ctx, "Job", job, call(cleaning(ctx, "Delete Job "+job), acts.DeleteJob, target, job))
	}
	for _, object := range made.Owned() {
		if podsMayRun := !canaryGone && stopErr != nil; !podsMayRun || !object.ProtectsPods() {
			w.noteDeletion(ctx, object.Kind, object.Name, w.deleteObject(ctx, object))
		}
	}
	w.removeConfigCopies(ctx)
	if canaryGone && !untilExit {
		w.awaitPodsGone(ctx, false)
	}
	w.restoreMinReplicas(ctx, trafficReturned)
}

func (w *windDown) deleteObject(ctx workflow.Context, object canary.ObjectRef) error {
	ctx = cleaning(ctx, "Delete "+object.String())
	switch {
	case slices.Contains(w.record.Inventory.Objects, object):
		return call(ctx, acts.DeleteObject, w.ref.Target, object)
	case object.Kind == canary.ServiceKind.Name: // from here on, the inventory is of format 1
		return call(ctx, acts.DeleteService, w.ref.Target, object.Name)
	case object.Kind == canary.ReferenceGrantKind.Name:
		return call(ctx, acts.DeleteGrant, w.ref.Target, object.Name)
	default:
		return call(ctx, acts.DeletePolicy, w.ref.Target, object.Name)
	}
}

// noteDeletion logs that the object is gone, or lists it as left over.
func (w *windDown) noteDeletion(ctx workflow.Context, kind, name string, err error) (gone bool) {
	if err != nil {
		w.addLeftover(kind+" "+name, err, "")
		return false
	}
	w.logEvent(ctx, "Removed %s %s", kind, name)
	return true
}

func (w *windDown) awaitPodsGone(ctx workflow.Context, untilExit bool) {
	patience := time.Duration(w.record.Inventory.Grace) + exitMargin
	if !w.record.Inventory.ProtectsPods() {
		patience = min(patience, longestExitWait)
	}
	left, err := get[int](waitingToClean(ctx, "Wait for the canary's pods to exit"),
		acts.AwaitPodsGone, w.ref.Target, untilExit, workflow.Now(ctx).Add(patience))
	switch {
	case err != nil:
		w.warn("Serin could not see the canary's pods exit: " + activities.Message(err))
	case left > 0:
		w.warn(fmt.Sprintf("%s had not exited after %s", words.Count(left, "canary pod"), spec.Duration(patience)))
	}
}

func (w *windDown) restoreMinReplicas(ctx workflow.Context, trafficReturned time.Time) {
	if w.record.MinReplicas == nil {
		return
	}
	edit := *w.record.MinReplicas
	hpa := edit.HPA
	err := call(waitingToClean(ctx, "Wait until HPA "+hpa+" has seen the load return"),
		acts.AwaitHPASync, w.ref, w.begun.canary, trafficReturned)
	if err != nil {
		w.warn("Serin could not see HPA " + hpa + " catch up, so it may shrink stable for a moment: " + activities.Message(err))
	}
	if err := call(cleaning(ctx, "Restore the minimum of HPA "+hpa), acts.ReleaseFloor, w.ref.Lock, edit); err != nil {
		w.addMinReplicasLeftover(err)
		return
	}
	w.logEvent(ctx, "Released the minimum of HPA %s", hpa)
	if err := call(cleaning(ctx, "Hand the HPA's minimum back to its owner"), acts.HandBackFloor, w.ref.Target, edit); err != nil {
		w.addOwnershipLeftover("HPA "+hpa, err)
	}
}

// removeExpiry keeps a Job that still owns something, so that what the result lists as left is there.
func (w *windDown) removeExpiry(ctx workflow.Context, ownsNothing bool) {
	job := w.record.Inventory.Expiry
	switch {
	case job == "":
	case !ownsNothing:
		w.addLeftover("Job "+job, nil, "")
	default:
		if err := call(cleaning(ctx, "Delete Job "+job), acts.DeleteJob, w.ref.Target, job); err != nil {
			w.addLeftover("Job "+job, err, "")
		}
	}
}

func (w *windDown) addMinReplicasLeftover(err error) {
	edit := w.record.MinReplicas
	w.addLeftover(fmt.Sprintf("a minimum of %d on HPA %s, which had %d", edit.Held, edit.HPA, edit.Original), err, "")
}

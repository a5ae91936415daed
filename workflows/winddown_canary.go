package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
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
func (r *rollout) removeCanary(ctx workflow.Context, ending *verdict.Verdict) {
	if r.canaryStarted.IsZero() {
		return
	}
	target, name := r.subject.Target, r.subject.CanaryName()
	stopErr := call(cleaning(ctx, "Scale the canary to zero"), do.StopCanary, r.subject.Lock)
	if takenOver := activities.VerdictOf(stopErr) != nil; takenOver {
		return
	}
	trafficReturned := workflow.Now(ctx)
	if stopErr == nil {
		r.status.Pods.Canary, r.status.Pods.Share = spec.PodCount{}, 0
		if r.made.Traffic == spec.TrafficPods {
			r.trafficEnded = trafficReturned
			r.tell(ctx, "Took all traffic off the canary")
		}
	}
	// Good pods exit in their own time, as in a rolling update, unless they need something that is about to go.
	untilExit := ending.Outcome != spec.Promoted || len(r.made.Policies)+len(r.made.Configs) > 0
	if stopErr == nil && untilExit {
		r.awaitPodsGone(ctx, true)
	}
	hpaGone := !r.made.HPA || r.delete(ctx, "HPA", name, call(cleaning(ctx, "Clear HPA "+name), do.ClearHPA, target))
	canaryGone := r.delete(ctx, "Deployment", name, call(cleaning(ctx, "Delete Deployment "+name), do.DeleteCanary, target))
	r.removeExpiry(ctx, canaryGone && hpaGone)
	for _, job := range r.made.Jobs[:r.jobsStarted] {
		r.delete(ctx, "Job", job, call(cleaning(ctx, "Delete Job "+job), do.DeleteJob, target, job))
	}
	for _, service := range r.made.Services {
		r.delete(ctx, "Service", service, call(cleaning(ctx, "Delete Service "+service), do.DeleteService, target, service))
	}
	for _, grant := range r.made.Grants {
		r.delete(ctx, "ReferenceGrant", grant, call(cleaning(ctx, "Delete ReferenceGrant "+grant), do.DeleteGrant, target, grant))
	}
	for _, policy := range r.made.Policies {
		if canaryGone || stopErr == nil { // else its pods still need it
			r.delete(ctx, "NetworkPolicy", policy, call(cleaning(ctx, "Delete NetworkPolicy "+policy), do.DeletePolicy, target, policy))
		}
	}
	r.removeConfigCopies(ctx)
	if canaryGone && !untilExit {
		r.awaitPodsGone(ctx, false)
	}
	r.releaseFloor(ctx, trafficReturned)
}

func (r *rollout) delete(ctx workflow.Context, kind, name string, err error) (gone bool) {
	if err != nil {
		r.leave(kind+" "+name, err, "")
		return false
	}
	r.tell(ctx, "Removed %s %s", kind, name)
	return true
}

func (r *rollout) awaitPodsGone(ctx workflow.Context, untilExit bool) {
	patience := time.Duration(r.made.Grace) + exitMargin
	if len(r.made.Policies) == 0 {
		patience = min(patience, longestExitWait)
	}
	left, err := get[int](waitingToClean(ctx, "Wait for the canary's pods to exit"), do.AwaitPodsGone, r.subject.Target, untilExit, workflow.Now(ctx).Add(patience))
	switch {
	case err != nil:
		r.warn("Serin could not see the canary's pods exit: " + activities.Message(err))
	case left > 0:
		r.warn(fmt.Sprintf("%s had not exited after %s", words.Count(left, "canary pod"), spec.Duration(patience)))
	}
}

func (r *rollout) releaseFloor(ctx workflow.Context, trafficReturned time.Time) {
	if r.floor == nil {
		return
	}
	hpa := r.floor.HPA
	if err := call(waitingToClean(ctx, "Wait until HPA "+hpa+" has seen the load return"), do.AwaitHPASync, r.subject, r.canaryStarted, trafficReturned); err != nil {
		r.warn("Serin could not see HPA " + hpa + " catch up, so it may shrink stable for a moment: " + activities.Message(err))
	}
	if err := call(cleaning(ctx, "Restore the minimum of HPA "+hpa), do.ReleaseFloor, r.subject.Lock, *r.floor); err != nil {
		r.leaveFloor(err)
		return
	}
	r.tell(ctx, "Released the minimum of HPA %s", hpa)
	if err := call(cleaning(ctx, "Hand the HPA's minimum back to its owner"), do.HandBackFloor, r.subject.Target, *r.floor); err != nil {
		r.leaveOwnership("HPA "+hpa, err)
	}
}

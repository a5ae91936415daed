package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// runStep gives the canary a step's capacity, then its traffic, and holds it there.
func (r *rollout) runStep(ctx workflow.Context, i int) error {
	step, status := r.request.Steps[i], &r.status.Steps[i]
	name := fmt.Sprintf("Step %d of %d", i+1, len(r.request.Steps))
	if r.expiry.Repeating { // it had its clearance, and the checks have no canary to judge yet
		if err := r.awaitResume(ctx); err != nil {
			return err
		}
		r.expiry.Repeating = false
	} else if i > 0 && r.gateEnds.IsZero() {
		if err := r.awaitClearance(ctx); err != nil {
			return err
		}
		if r.skipping {
			status.State = spec.StepSkipped
			return nil
		}
	}
	if r.gateEnds.IsZero() { // else an earlier run has held it
		if err := r.tryStep(ctx, i, name); err != nil {
			return err
		}
	}
	if step.Approval != nil {
		if err := r.awaitApproval(ctx, name, *step.Approval.Timeout); err != nil {
			return err
		}
	}
	if status.State = spec.StepSkipped; !r.skipping {
		status.State = spec.StepPassed
		r.tell(ctx, "%s passed%s", name, r.numbers())
	}
	return nil
}

func (r *rollout) tryStep(ctx workflow.Context, i int, name string) error {
	step, status := r.request.Steps[i], &r.status.Steps[i]
	status.State, r.weight = spec.StepRunning, step.Weight
	if err := r.grow(ctx, name); err != nil {
		return err
	}
	r.recordShare(status)
	if i == 0 {
		if err := r.runJobs(ctx); err != nil {
			return err
		}
	}
	if err := r.shiftTraffic(ctx, route.Split{Weight: step.Weight, Header: step.Header}); err != nil {
		return err
	}
	r.recordShare(status)
	if !r.skipping {
		r.aim(i, workflow.Now(ctx).Add(time.Duration(*step.Hold)))
	}
	if err := r.hold(ctx, name, *step.Hold); err != nil {
		return err
	}
	if err := r.awaitEvidence(ctx); err != nil {
		return err
	}
	r.recordShare(status)
	return nil
}

// grow sizes the canary and waits until it is ready. Nothing skips this.
func (r *rollout) grow(ctx workflow.Context, name string) (err error) {
	if err := r.resize(ctx); err != nil {
		return err
	}
	pods := words.Count(r.size.Min, "canary pod")
	r.enter(ctx, spec.PhaseAwaitingReady, time.Duration(r.subject.ReadyTimeout), "%s: waiting for %s", name, pods)
	ready, err := get[spec.Pods](waiting(ctx, name+": wait for "+pods), do.AwaitReady, r.subject, r.size, r.status.Until)
	if err == nil {
		r.setPods(ready)
	}
	return err
}

func (r *rollout) neededSize() canary.Size {
	stable := r.stable.Replicas
	if len(r.plan.Routes) > 0 { // if stable shrinks as its traffic leaves, the canary must not
		stable = r.peak
	}
	if r.fullLoad {
		return r.plan.Sizing.FullLoad(stable)
	}
	return r.plan.Sizing.At(r.weight, stable)
}

// resize is called by the steps, and by the watch when stable is scaled.
func (r *rollout) resize(ctx workflow.Context) (err error) {
	if err := r.resizing.Lock(ctx); err != nil {
		return err
	}
	defer r.resizing.Unlock()
	size := r.neededSize()
	if size == r.size.Size {
		return nil
	}
	if r.plan.HPA != nil {
		if err := call(writing(ctx, fmt.Sprintf("Set the canary's HPA to min %d, max %d", size.Min, size.Max)), do.BoundHPA, r.subject.Target, size); err != nil {
			return err
		}
	}
	r.size.Size = size
	r.size.Generation, err = get[int64](writing(ctx, "Scale the canary to "+words.Count(size.Min, "pod")), do.ScaleCanary, r.subject.Target, size)
	return err
}

// setPods keeps a route's share, which no count of pods tells.
func (r *rollout) setPods(pods spec.Pods) {
	if len(r.plan.Routes) > 0 {
		pods.Share = r.status.Pods.Share
	}
	r.status.Pods = pods
}

func (r *rollout) recordShare(status *spec.StepStatus) {
	pods := r.status.Pods
	status.CanaryPods, status.StablePods, status.Share = pods.Canary.Ready, pods.Stable.Ready, pods.Share
}

// hold ends early when someone promotes.
func (r *rollout) hold(ctx workflow.Context, name string, duration spec.Duration) error {
	if r.skipping {
		return nil
	}
	pods := r.status.Pods
	traffic := fmt.Sprintf("at %g %% of traffic", pods.Share)
	if r.request.Traffic.Mode == spec.TrafficMirror {
		traffic = fmt.Sprintf("with copies of %g %% of the requests", pods.Share)
	}
	if split := r.routing.Wanted; split.Header.Name != "" {
		traffic = "with " + describeSplit(split)
	}
	r.enter(ctx, spec.PhaseHolding, time.Duration(duration), "%s: holding for %s %s (%s, %d stable)",
		name, duration, traffic, words.Count(pods.Canary.Ready, "canary pod"), pods.Stable.Ready)
	var held activities.Held
	summary := fmt.Sprintf("%s: hold %g %% for %s", name, pods.Share, duration)
	if skipped, err := r.unlessSkipped(ctx, summary, &held, do.Hold, r.subject, r.size.Size, duration); skipped || err != nil {
		return err
	}
	if grown := held.Pods.Canary.Desired; grown > max(pods.Canary.Desired, r.size.Min) {
		r.tell(ctx, "The canary's HPA has grown it to %s", words.Count(grown, "pod"))
	}
	r.setPods(held.Pods)
	r.warn(held.Warnings...)
	return nil
}

// unlessSkipped runs a waiting activity, which promote cuts short.
func (r *rollout) unlessSkipped(ctx workflow.Context, summary string, result, activity any, args ...any) (skipped bool, _ error) {
	running, cancel := workflow.WithCancel(ctx)
	defer cancel()
	future := workflow.ExecuteActivity(waiting(running, summary), activity, args...)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || r.skipping }); err != nil || !future.IsReady() {
		return true, err
	}
	return false, future.Get(ctx, result)
}

package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const mostExpiries = 3

// expiry is the Job that removes a canary which no worker watches.
type expiry struct {
	// Count is how often it has, and Repeating is set until the new canary's step has begun.
	Count     int  `json:"count,omitempty"`
	Repeating bool `json:"repeating,omitempty"`
	Suspended bool `json:"suspended,omitempty"`

	// lost is what was found of a canary that may have expired. It stops the rollout once it is known not to have.
	lost *verdict.Verdict
}

// createExpiry returns no owner if the plan has no Job. The Lease then owns the canary itself.
func (r *rollout) createExpiry(ctx workflow.Context) ([]metav1.OwnerReference, error) {
	if r.made.Expiry == "" {
		return nil, nil
	}
	owner, err := get[metav1.OwnerReference](writing(ctx, "Create Job "+r.made.Expiry), do.CreateExpiry, r.subject.Lock, r.plan.Canary)
	return []metav1.OwnerReference{owner}, err
}

// suspendExpiry comes before anything that the canary's going would make lose requests.
func (r *rollout) suspendExpiry(ctx workflow.Context) error {
	if r.made.Expiry == "" || r.expiry.Suspended {
		return nil
	}
	err := call(writing(ctx, "Keep the canary from expiring"), do.SuspendExpiry, r.subject.Lock)
	r.expiry.Suspended = err == nil
	return err
}

// removeExpiry keeps a Job that still owns something, so that what the result lists as left is there.
func (r *rollout) removeExpiry(ctx workflow.Context, ownsNothing bool) {
	job := r.made.Expiry
	switch {
	case job == "":
	case !ownsNothing:
		r.leave("Job "+job, nil, "")
	default:
		if err := call(cleaning(ctx, "Delete Job "+job), do.DeleteJob, r.subject.Target, job); err != nil {
			r.leave("Job "+job, err, "")
		}
	}
}

func (r *rollout) mayHaveExpired(why *verdict.Verdict) bool {
	return why != nil && why.Cause == spec.CauseCanaryChanged && r.made.Expiry != "" && !r.expiry.Suspended
}

// afterExpiry takes what ended the run. It returns errContinue if that was the canary's expiry, and the step is to be repeated.
func (r *rollout) afterExpiry(ctx workflow.Context, err error) error {
	lost := cmp.Or(r.expiry.lost, activities.VerdictOf(err))
	if !r.mayHaveExpired(lost) {
		return err
	}
	r.interrupt()
	// If the call fails, assume that someone deleted the canary.
	expired, _ := get[bool](reading(ctx, "See whether the canary has expired"), do.HasExpired, r.subject.Lock)
	if expired {
		r.expiry.Count++
		lost = verdict.New(spec.Inconclusive, spec.CauseExpired, "the canary expired %d times, as no worker was watching it", mostExpiries)
	}
	if !expired || r.expiry.Count == mostExpiries {
		r.stopped = cmp.Or(r.stopped, lost)
		return lost
	}
	r.expiry.Repeating = true
	return errContinue
}

// repeatStep makes the canary again, in a new run. What the checks have against the release stays, and what the step had shown does not.
func (r *rollout) repeatStep(ctx workflow.Context) error {
	r.step, r.gateEnds, r.passed, r.jobsStarted = min(r.step, len(r.request.Steps)-1), time.Time{}, false, 0
	r.judging.Goal.Due, r.judging.State.ServingSince, r.size.Generation = time.Time{}, time.Time{}, 0
	r.status.Gate = spec.Gate{}
	r.measureAnew()
	r.enter(ctx, spec.PhaseStarting, 0, "The canary expired while no worker watched it: making it again, and repeating step %d", r.step+1)
	return r.createCanary(ctx)
}

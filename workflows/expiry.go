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
	// Count is how often the canary has expired. Repeating is set until the new canary's step has begun.
	Count     int  `json:"count,omitempty"`
	Repeating bool `json:"repeating,omitempty"`
	Suspended bool `json:"suspended,omitempty"`

	// lost is the verdict on a missing canary. It stops the rollout only if the canary turns out not to have expired.
	lost *verdict.Verdict
}

// createExpiry returns no owner if the plan has no Job. The Lease then owns the canary itself.
func (s *shared) createExpiry(ctx workflow.Context) ([]metav1.OwnerReference, error) {
	if s.inventory.Expiry == "" {
		return nil, nil
	}
	owner, err := get[metav1.OwnerReference](writing(ctx, "Create Job "+s.inventory.Expiry), acts.CreateExpiry, s.ref.Lock, s.plan.Canary)
	return []metav1.OwnerReference{owner}, err
}

// suspendExpiry comes before any change after which removing the canary would lose requests.
func (s *shared) suspendExpiry(ctx workflow.Context) error {
	if s.inventory.Expiry == "" || s.expiry.Suspended {
		return nil
	}
	err := call(writing(ctx, "Keep the canary from expiring"), acts.SuspendExpiry, s.ref.Lock)
	s.expiry.Suspended = err == nil
	return err
}

func (s *shared) mayHaveExpired(why *verdict.Verdict) bool {
	return why != nil && why.Cause == spec.CauseCanaryChanged && s.inventory.Expiry != "" && !s.expiry.Suspended
}

// afterExpiry takes what ended the run. It returns errContinue if that was the canary's expiry, and the step is to be repeated.
func (r *rollout) afterExpiry(ctx workflow.Context, err error) error {
	lost := cmp.Or(r.expiry.lost, activities.VerdictOf(err))
	if !r.mayHaveExpired(lost) {
		return err
	}
	r.interrupt()
	// If the call fails, assume that someone deleted the canary.
	expired, _ := get[bool](reading(ctx, "See whether the canary has expired"), acts.HasExpired, r.ref.Lock)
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

// repeatStep creates the canary again, in a new run. The checks keep their failures, and measure the step anew.
func (r *rollout) repeatStep(ctx workflow.Context) error {
	r.steps.current, r.steps.gateEnds, r.passed, r.steps.jobsStarted = min(r.steps.current, len(r.stages())-1), time.Time{}, false, 0
	r.judging.Goal.Due, r.judging.State.ServingSince, r.capacity.size.Generation = time.Time{}, time.Time{}, 0
	r.status.Gate = spec.Gate{}
	r.traffic.JoinPending = r.traffic.Edits != nil // the rollout's own Ingress has expired too
	r.judging.measureAnew()
	r.setPhase(ctx, spec.PhaseStarting, 0,
		"The canary expired while no worker watched it: making it again, and repeating step %d", r.steps.current+1)
	return r.capacity.createCanary(ctx)
}

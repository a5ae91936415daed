package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// awaitClearance comes before more traffic goes to the new version. A pause may begin while the checks are asked, and outlast their word.
func (r *rollout) awaitClearance(ctx workflow.Context) error {
	for {
		if err := r.awaitResume(ctx); err != nil {
			return err
		}
		if err := r.awaitEvidence(ctx); err != nil || !r.status.Paused {
			return err
		}
	}
}

// awaitApproval opens one gate, for one approval.
func (r *rollout) awaitApproval(ctx workflow.Context, name string, timeout spec.Duration) error {
	if r.gateEnds.IsZero() && !r.skipping {
		r.approved, r.gateEnds = false, workflow.Now(ctx).Add(time.Duration(timeout))
		r.enter(ctx, spec.PhaseAwaitingApproval, time.Duration(timeout), "%s: waiting up to %s for `serin approve %s`", name, timeout, r.commandTarget())
		r.status.Gate = spec.Gate{Name: r.gateName(), Until: r.gateEnds}
		r.announce(ctx, spec.OnApproval)
		r.tellRelease(ctx, news{Gate: r.lastTold()})
	}
	open := func() bool { return r.approved || r.skipping || r.stable.Updated }
	inTime, err := awaitFor(ctx, max(r.gateEnds.Sub(workflow.Now(ctx)), time.Millisecond), "an approval", func() bool { return open() || r.shouldContinue(ctx) })
	switch {
	case err != nil:
		return err
	case open():
		r.gateEnds, r.status.Gate = time.Time{}, spec.Gate{}
		return nil
	case inTime:
		return errContinue
	default:
		return waitedInVain(timeout, "an approval")
	}
}

func (r *rollout) gateName() string {
	if r.step < len(r.request.Steps) {
		return fmt.Sprint("step ", r.step+1)
	}
	return "the promotion"
}

func waitedInVain(timeout spec.Duration, what string) error {
	return verdict.New(spec.Aborted, spec.CauseTimedOut, "it waited %s for %s", timeout, what)
}

func (r *rollout) awaitResume(ctx workflow.Context) error {
	if !r.status.Paused {
		return nil
	}
	r.enter(ctx, spec.PhasePaused, time.Duration(spec.MaxWait), "Waiting up to %s for `serin resume %s`", spec.MaxWait, r.commandTarget())
	return r.awaitPeople(ctx, "the pause to end", spec.MaxWait, func() bool { return !r.status.Paused })
}

// awaitPeople aborts the rollout if they do not act in time.
func (r *rollout) awaitPeople(ctx workflow.Context, what string, timeout spec.Duration, done func() bool) error {
	inTime, err := awaitFor(ctx, time.Duration(timeout), what, done)
	if err == nil && !inTime {
		return waitedInVain(timeout, what)
	}
	return err
}

// awaitGoAhead is the last gate. A failure that comes with an approval wins, because the canary is looked at afterwards.
func (r *rollout) awaitGoAhead(ctx workflow.Context) error {
	r.passed = true
	lastStepAsked := r.request.Steps[len(r.request.Steps)-1].Approval != nil
	if r.request.Promote == spec.PromoteManual && !lastStepAsked {
		if err := r.awaitApproval(ctx, "The canary has passed", spec.MaxWait); err != nil {
			return err
		}
	}
	if err := r.confirm(ctx); err != nil || r.request.Member.Release == "" {
		return err
	}
	return r.awaitWave(ctx)
}

func (r *rollout) confirm(ctx workflow.Context) (err error) {
	if err := r.awaitClearance(ctx); err != nil {
		return err
	}
	if err := r.awaitDoubts(ctx); err != nil {
		return err
	}
	r.status.Phase, r.status.Until = spec.PhaseHolding, time.Time{}
	if r.testedImages, err = get[[]string](writing(ctx, "Confirm that the canary is healthy"), do.ConfirmCanary, r.subject); err != nil {
		return err
	}
	return r.awaitResume(ctx)
}

package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// awaitClearance comes before more traffic goes to the new version.
// A check's result goes stale during a pause, so it asks again after one.
func (s *steps) awaitClearance(ctx workflow.Context) error {
	for {
		if err := s.controls.awaitResume(ctx); err != nil {
			return err
		}
		if err := s.awaitEvidence(ctx); err != nil || !s.status.Paused {
			return err
		}
	}
}

// awaitEvidence lets the routes be corrected first, since the checks then measure anew.
func (s *steps) awaitEvidence(ctx workflow.Context) error {
	if err := s.traffic.awaitSettled(ctx); err != nil {
		return err
	}
	return s.judging.awaitEvidence(ctx)
}

// awaitApproval opens one gate, for one approval.
func (s *steps) awaitApproval(ctx workflow.Context, name string, timeout spec.Duration) error {
	if s.gateEnds.IsZero() && !s.controls.skipping {
		s.controls.approved, s.gateEnds = false, workflow.Now(ctx).Add(time.Duration(timeout))
		s.setPhase(ctx, spec.PhaseAwaitingApproval, time.Duration(timeout),
			"%s: waiting up to %s for `serin approve %s`", name, timeout, s.commandTarget())
		s.status.Gate = spec.Gate{Name: s.gateName(), Until: s.gateEnds}
		s.notifier.notify(ctx, spec.OnApproval)
		signalRelease(ctx, s.request, news{Gate: s.lastEvent()})
	}
	open := func() bool { return s.controls.approved || s.controls.skipping || s.stable.Updated }
	left := max(s.gateEnds.Sub(workflow.Now(ctx)), time.Millisecond)
	inTime, err := awaitFor(ctx, left, "an approval", func() bool { return open() || s.shouldContinue(ctx) })
	switch {
	case err != nil:
		return err
	case open():
		s.gateEnds, s.status.Gate = time.Time{}, spec.Gate{}
		return nil
	case inTime:
		return errContinue
	default:
		return timedOut(timeout, "an approval")
	}
}

func (s *steps) gateName() string {
	if stages := s.stages(); s.current < len(stages) {
		return fmt.Sprint("step ", stages[s.current].Step)
	}
	return "the promotion"
}

func timedOut(timeout spec.Duration, what string) error {
	return verdict.New(spec.Aborted, spec.CauseTimedOut, "it waited %s for %s", timeout, what)
}

// awaitGoAhead is the last gate. The canary is checked again after an approval, so a failure in the same moment still counts.
func (s *steps) awaitGoAhead(ctx workflow.Context) error {
	s.passed = true
	lastStepAsked := last(s.stages(), 1)[0].ApprovalTimeout != nil
	if s.request.Promote == spec.PromoteManual && !lastStepAsked {
		if err := s.awaitApproval(ctx, "The canary has passed", spec.MaxWait); err != nil {
			return err
		}
	}
	if err := s.confirm(ctx); err != nil || s.request.Member.Release == "" {
		return err
	}
	if err := s.awaitOpening(ctx); err != nil { // or the others would be promoted while this one is frozen
		return err
	}
	return s.awaitWave(ctx)
}

func (s *steps) confirm(ctx workflow.Context) (err error) {
	if err := s.awaitClearance(ctx); err != nil {
		return err
	}
	if err := s.judging.awaitDoubts(ctx); err != nil {
		return err
	}
	s.status.Phase, s.status.Until = spec.PhaseHolding, time.Time{}
	s.testedImages, err = get[[]string](writing(ctx, "Confirm that the canary is healthy"), acts.ConfirmCanary, s.ref)
	if err != nil {
		return err
	}
	return s.controls.awaitResume(ctx)
}

// awaitPeople aborts the rollout if they do not act in time.
func awaitPeople(ctx workflow.Context, what string, timeout spec.Duration, done func() bool) error {
	inTime, err := awaitFor(ctx, time.Duration(timeout), what, done)
	if err == nil && !inTime {
		return timedOut(timeout, what)
	}
	return err
}

package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// longestFreezeWait covers any gap between weekly windows. A canary is not kept through a longer freeze.
const longestFreezeWait = spec.Duration(7 * 24 * time.Hour)

// awaitStart waits for the start time, or else for firing alerts to end. If it has waited, the plan must be made again.
// alertsEnd is the deadline of all waits for alerts together.
func (s *shared) awaitStart(ctx workflow.Context, alertsEnd *time.Time) (waited bool, err error) {
	start := cmp.Or(s.plan.Guards.Opens, s.request.At)
	switch wait := start.Sub(workflow.Now(ctx)); {
	case wait > 0 && s.plan.Create == nil:
		s.setPhase(ctx, spec.PhaseScheduled, wait, "Scheduled for %s, when it is planned again", start.UTC().Format(time.RFC3339))
		err = workflow.NewTimerWithOptions(ctx, wait, workflow.TimerOptions{Summary: "Wait for the start time"}).Get(ctx, nil)
		*alertsEnd = time.Time{}
	case s.plan.Checks.Firing != "":
		*alertsEnd = cmp.Or(*alertsEnd, workflow.Now(ctx).Add(time.Duration(*s.request.EvidenceTimeout)))
		err = s.awaitCalm(ctx, *alertsEnd)
	default:
		return false, nil
	}
	if err == nil {
		s.status.Phase, s.status.Until = spec.PhasePlanning, time.Time{}
	}
	return true, err
}

func (s *shared) awaitCalm(ctx workflow.Context, deadline time.Time) error {
	left, firing := deadline.Sub(workflow.Now(ctx)), s.plan.Checks.Firing
	if left > 0 {
		s.setPhase(ctx, spec.PhaseBlocked, left, "Waiting up to %s to start, as %s", spec.Duration(left.Round(time.Second)), firing)
		calm, err := get[bool](waiting(ctx, "Wait for the alerts to end"), acts.AwaitCalm, s.ref.Connection, s.plan.Checks, deadline)
		if calm || err != nil {
			return err
		}
	}
	refusal := verdict.New(spec.Refused, spec.CauseAlertFiring, "it waited %s to start, as %s", *s.request.EvidenceTimeout, firing)
	refusal.Advice = "Run it again once that has ended, or silence the alert. If this release is the fix, give --force"
	return refusal
}

// warnOfBlockers is for a dry run, which waits for nothing.
func (s *shared) warnOfBlockers() {
	if firing := s.plan.Checks.Firing; firing != "" {
		s.warn("the start would wait, as " + firing)
	}
	for _, passed := range s.plan.Guards.Passed {
		s.warn("--force would pass this: " + passed)
	}
}

// recordPassed puts into the result who has used --force, and for what.
func (s *shared) recordPassed(ctx workflow.Context, passed ...string) {
	by := cmp.Or(words.Line(s.request.Connection.Caller, longestName), s.status.User)
	for _, blocker := range passed {
		s.status.Approvals = append(s.status.Approvals, spec.Approved{Gate: "--force, though " + blocker, By: by, Time: workflow.Now(ctx)})
		s.warn(by + " gave --force, though " + blocker)
	}
}

// awaitOpening keeps a canary that has passed, and goes on judging it, until the freezes and the windows allow its promotion.
func (s *steps) awaitOpening(ctx workflow.Context) error {
	guards := s.plan.Guards
	if guards.Calendar == nil || s.request.Promote == spec.PromoteNever {
		return nil
	}
	wait := observe.CalendarWait{Own: *guards.Calendar, Deadline: workflow.Now(ctx).Add(time.Duration(longestFreezeWait))}
	for {
		closure, err := s.nextClosure(ctx, wait)
		switch {
		case err != nil, closure.Why == "" && wait.Known == "":
			return err
		case closure.Why == "":
			s.logEvent(ctx, "Releases are allowed again")
			err = s.confirm(ctx)
		case guards.Forced && slices.Contains(guards.Passed, closure.Why):
			return nil
		case guards.Forced:
			s.plan.Guards.Passed = append(s.plan.Guards.Passed, closure.Why)
			s.recordPassed(ctx, closure.Why)
			return nil
		case closure.Opens.After(wait.Deadline), workflow.Now(ctx).After(wait.Deadline):
			return verdict.New(spec.Aborted, spec.CauseTimedOut, "the canary has passed, but it cannot be promoted within %s, as %s",
				longestFreezeWait, closure)
		default:
			s.setPhase(ctx, spec.PhaseBlocked, cmp.Or(closure.Opens, wait.Deadline).Sub(workflow.Now(ctx)),
				"The canary has passed: waiting to promote it, as %s", closure)
		}
		if err != nil {
			return err
		}
		wait.Known = closure.String()
	}
}

// nextClosure gives up once someone else has applied the template, since there is nothing left to hold back.
func (s *steps) nextClosure(ctx workflow.Context, wait observe.CalendarWait) (closure calendar.Closure, _ error) {
	running, cancel := workflow.WithCancel(ctx)
	defer cancel()
	future := workflow.ExecuteActivity(waiting(running, "See whether releases are allowed"), acts.AwaitCalendar, s.ref, wait)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || s.stable.Updated }); err != nil || s.stable.Updated {
		return closure, err
	}
	err := future.Get(ctx, &closure)
	return closure, err
}

package workflows

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/spec"
)

// freshFor is how long the checks' word that a step may end stays good.
const freshFor = 3 * time.Second

// judging is what the steps want of the checks, and what those have said.
type judging struct {
	Goal checks.Goal `json:"goal"`
	// Met is when they last met a goal.
	Met   time.Time    `json:"met"`
	State checks.State `json:"state"`
}

// judge keeps the checks running until the rollout winds down. An activity cannot be told anything, so
// for each new goal the running one is cancelled, and hands its state to the next.
func (r *rollout) judge(ctx workflow.Context) {
	r.aim(0, time.Time{})
	r.judging.Goal.Round = -1 // the first step's request rate is measured from its hold, not from the wait for pods
	r.judging.State = checks.NewState(r.plan.Checks)
	r.keepJudging(ctx)
}

func (r *rollout) keepJudging(ctx workflow.Context) {
	r.judges.Go(ctx, func(ctx workflow.Context) {
		for len(r.plan.Checks.Checks) > 0 && ctx.Err() == nil && !r.madeRoom {
			if err := r.pursueGoal(ctx); err != nil && !r.madeRoom && (ctx.Err() == nil || r.continuing && activities.VerdictOf(err) != nil) {
				r.stop(r.verdictFor(err))
			}
		}
	})
}

func (r *rollout) pursueGoal(ctx workflow.Context) error {
	goal, summary := r.judging.Goal, "Keep judging the canary"
	if !goal.Due.IsZero() {
		summary = fmt.Sprintf("Step %d: judge the canary", goal.Step)
	}
	running, cancel := workflow.WithCancel(ctx)
	defer cancel()
	future := workflow.ExecuteActivity(workflow.WithWaitForCancellation(waiting(running, summary), true), do.Judge, r.subject, r.plan.Checks, goal, r.judging.State)
	ended := workflow.Await(ctx, func() bool { return future.IsReady() || r.judging.Goal != goal })
	if ended != nil && r.passed && !r.continuing {
		return ended // the result keeps the numbers on which it passed
	}
	cancel()
	ctx, _ = workflow.NewDisconnectedContext(ctx) // a rollback's result gets the last numbers, and does not wait for them
	var next checks.State
	err := future.Get(ctx, &next)
	switch {
	case handedOver(err, &next):
	case err != nil && r.judging.Goal == goal:
		return err
	case err != nil:
		return nil // the next one counts again from the earlier state
	}
	r.judging.State, r.status.Series, r.status.Evidence = next, next.Traffic.Series.Points, next.Evidence
	r.warn(next.Warnings...)
	r.showChecks(ctx, next.Checks...)
	if err == nil && next.Verdict == nil && r.judging.Goal == goal {
		r.judging.Goal.Due, r.judging.Met = time.Time{}, workflow.Now(ctx)
	}
	return next.Verdict.Err()
}

// handedOver reads the state of a cancelled activity. For one that never started, Temporal puts a string in its place.
func handedOver(err error, state *checks.State) bool {
	cancelled, ok := errors.AsType[*temporal.CanceledError](err)
	return ok && cancelled.HasDetails() && cancelled.Details(state) == nil
}

// aim tells the checks which step it is, and when they are to say whether it may end.
func (r *rollout) aim(step int, due time.Time) {
	steps := r.request.Steps
	r.judging.Met = time.Time{}
	r.judging.Goal = checks.Goal{
		Step: step + 1, Last: step == len(steps)-1, LastHold: *steps[len(steps)-1].Hold, Due: due, NoUserTraffic: steps[step].Weight == 0, Round: max(r.judging.Goal.Round, 0),
	}
}

// awaitEvidence returns once every check has just said that the present step may end. So no weight rises while one is blind.
func (r *rollout) awaitEvidence(ctx workflow.Context) error {
	if err := r.awaitRoutesSettled(ctx); err != nil {
		return err
	}
	goal, now := &r.judging.Goal, workflow.Now(ctx)
	if r.skipping {
		goal.Due = time.Time{}
	}
	if len(r.plan.Checks.Checks) == 0 || r.skipping || goal.Due.IsZero() && now.Sub(r.judging.Met) < freshFor {
		return nil
	}
	if goal.Due.IsZero() {
		goal.Due = now
	}
	done := func() bool { return goal.Due.IsZero() || r.skipping }
	r.status.Phase, r.status.Until = spec.PhaseHolding, time.Time{}
	// Most often the last reading takes a moment, which is not worth a line.
	if inTime, err := awaitFor(ctx, freshFor, "the checks' last reading", done); inTime || err != nil {
		return err
	}
	r.enter(ctx, spec.PhaseAwaitingEvidence, time.Duration(*r.request.EvidenceTimeout)-freshFor,
		"Step %d of %d: waiting up to %s for the checks to have enough", goal.Step, len(r.request.Steps), *r.request.EvidenceTimeout)
	return workflow.Await(ctx, done)
}

// awaitDoubts comes before a promotion that someone has asked for. That needs no proof, but is never made over a doubt.
func (r *rollout) awaitDoubts(ctx workflow.Context) error {
	if !r.skipping || !r.plan.Checks.AsksWhenSkipping || len(r.plan.Checks.Checks) == 0 {
		return nil
	}
	goal := &r.judging.Goal
	goal.Skipping, goal.Due = true, workflow.Now(ctx)
	done := func() bool { return goal.Due.IsZero() }
	if inTime, err := awaitFor(ctx, freshFor, "the checks' last reading", done); inTime || err != nil {
		return err
	}
	r.enter(ctx, spec.PhaseAwaitingEvidence, time.Duration(*r.request.EvidenceTimeout)-freshFor,
		"Waiting up to %s until every check can be read, and none is in doubt", *r.request.EvidenceTimeout)
	return workflow.Await(ctx, done)
}

func (r *rollout) showChecks(ctx workflow.Context, statuses ...spec.CheckStatus) {
	for _, status := range statuses {
		i := slices.IndexFunc(r.status.Checks, func(shown spec.CheckStatus) bool { return shown.Name == status.Name && shown.Kind == status.Kind })
		if r.status.Checks[i] = status; status.Advisory && status.State == spec.CheckFailed {
			r.warn(fmt.Sprintf("advisory check %s failed: %s", status.Name, status.Summary))
		}
	}
	r.showDetails(ctx)
}

// numbers is what the errors check has seen, to end a sentence with.
func (r *rollout) numbers() string {
	for _, status := range r.status.Checks {
		if status.Kind == spec.CheckErrors && status.State != spec.CheckFailed && status.Canary != nil && status.Canary.Total > 0 {
			return ": " + status.Summary
		}
	}
	return ""
}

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

// freshFor is how long the checks' answer that a step may end can be relied on.
const freshFor = 3 * time.Second

// judging runs the checks beside the steps, and answers whether a step may end.
type judging struct {
	*shared
	judgingState
	controls *controls
	running  workflow.WaitGroup
}

// judgingState is what the steps ask of the checks, and what the checks have found. It is carried to the next run.
type judgingState struct {
	Goal checks.Goal `json:"goal"`
	// Met is when they last met a goal.
	Met   time.Time    `json:"met"`
	State checks.State `json:"state"`
}

// start keeps the checks running until the rollout winds down. A running activity takes no new input,
// so for each new goal it is cancelled, and returns its state for the next one.
func (j *judging) start(ctx workflow.Context) {
	j.setGoal(0, time.Time{})
	j.Goal.Round = -1 // the first step's request rate is measured from its hold, not from the wait for pods
	j.Goal.Trickle.Measure = j.plan.TrickleStep == 1 && !j.tricklesByPods()
	j.State = checks.NewState(j.plan.Checks)
	j.keepJudging(ctx)
}

func (j *judging) keepJudging(ctx workflow.Context) {
	j.running.Go(ctx, func(ctx workflow.Context) {
		for len(j.plan.Checks.Checks) > 0 && ctx.Err() == nil && !j.madeRoom {
			err := j.pursueGoal(ctx)
			if err != nil && !j.madeRoom && (ctx.Err() == nil || j.continuing && activities.VerdictOf(err) != nil) {
				j.stop(j.verdictFor(err))
			}
		}
	})
}

func (j *judging) pursueGoal(ctx workflow.Context) error {
	goal, summary := j.Goal, "Keep judging the canary"
	if !goal.Due.IsZero() {
		summary = fmt.Sprintf("Step %d: judge the canary", goal.Step)
	}
	running, cancel := workflow.WithCancel(ctx)
	defer cancel()
	running = workflow.WithWaitForCancellation(waiting(running, summary), true)
	future := workflow.ExecuteActivity(running, acts.Judge, j.ref, j.plan.Checks, goal, j.State)
	ended := workflow.Await(ctx, func() bool { return future.IsReady() || j.Goal != goal })
	if ended != nil && j.passed && !j.continuing {
		return ended // the result keeps the numbers on which it passed
	}
	cancel()
	ctx, _ = workflow.NewDisconnectedContext(ctx) // a rollback's result gets the last numbers, and does not wait for them
	var next checks.State
	err := future.Get(ctx, &next)
	switch {
	case handedOver(err, &next):
	case err != nil && j.Goal == goal:
		return err
	case err != nil:
		return nil // the next one counts again from the earlier state
	}
	j.State, j.status.Series, j.status.Evidence = next, next.Traffic.Series.Points, next.Evidence
	j.warn(next.Warnings...)
	j.showChecks(ctx, next.Checks...)
	if err == nil && next.Verdict == nil && j.Goal == goal {
		j.Goal.Due, j.Goal.Trickle.Measure, j.Met = time.Time{}, false, workflow.Now(ctx)
	}
	return next.Verdict.Err()
}

// handedOver reads the state of a cancelled activity. For one that never started, Temporal puts a string in its place.
func handedOver(err error, state *checks.State) bool {
	cancelled, ok := errors.AsType[*temporal.CanceledError](err)
	return ok && cancelled.HasDetails() && cancelled.Details(state) == nil
}

// setGoal tells the checks which stage it is, and when they must answer whether it may end.
func (j *judging) setGoal(index int, due time.Time) {
	stages := j.stages()
	j.Met = time.Time{}
	j.Goal = checks.Goal{
		Step: stages[index].Step, Last: index == len(stages)-1, LastHold: stages[len(stages)-1].Hold, Due: due,
		NoUserTraffic: stages[index].Split.Weight == 0, Round: max(j.Goal.Round, 0),
	}
}

// awaitEvidence returns once every check has just said that the present step may end. So no weight rises while a check cannot be read.
func (j *judging) awaitEvidence(ctx workflow.Context) error {
	goal, now := &j.Goal, workflow.Now(ctx)
	if j.controls.skipping {
		goal.Due, goal.Trickle = time.Time{}, checks.TrickleGoal{}
	}
	if len(j.plan.Checks.Checks) == 0 || j.controls.skipping || goal.Due.IsZero() && now.Sub(j.Met) < freshFor {
		return nil
	}
	if goal.Due.IsZero() {
		goal.Due = now
	}
	done := func() bool { return goal.Due.IsZero() || j.controls.skipping }
	j.status.Phase, j.status.Until = spec.PhaseHolding, time.Time{}
	// Most often the last reading takes a moment, which is not worth a line.
	if inTime, err := awaitFor(ctx, freshFor, "the checks' last reading", done); inTime || err != nil {
		return err
	}
	j.setPhase(ctx, spec.PhaseAwaitingEvidence, time.Duration(*j.request.EvidenceTimeout)-freshFor,
		"Step %d of %d: waiting up to %s for the checks to have enough; `serin status %s` says what each lacks",
		goal.Step, len(j.status.Steps), *j.request.EvidenceTimeout, j.commandTarget())
	return workflow.Await(ctx, done)
}

// awaitDoubts comes before a promotion that someone has asked for. That needs no proof, but it waits while a check is in doubt.
func (j *judging) awaitDoubts(ctx workflow.Context) error {
	if !j.controls.skipping || !j.plan.Checks.AsksWhenSkipping || len(j.plan.Checks.Checks) == 0 {
		return nil
	}
	goal := &j.Goal
	goal.Skipping, goal.Due = true, workflow.Now(ctx)
	done := func() bool { return goal.Due.IsZero() }
	if inTime, err := awaitFor(ctx, freshFor, "the checks' last reading", done); inTime || err != nil {
		return err
	}
	j.setPhase(ctx, spec.PhaseAwaitingEvidence, time.Duration(*j.request.EvidenceTimeout)-freshFor,
		"Waiting up to %s until every check can be read, and none is in doubt", *j.request.EvidenceTimeout)
	return workflow.Await(ctx, done)
}

func (j *judging) showChecks(ctx workflow.Context, statuses ...spec.CheckStatus) {
	for _, status := range statuses {
		isSame := func(shown spec.CheckStatus) bool { return shown.Name == status.Name && shown.Kind == status.Kind }
		i := slices.IndexFunc(j.status.Checks, isSame)
		j.status.Checks[i] = status
		if status.Advisory && status.State == spec.CheckFailed {
			j.warn(fmt.Sprintf("advisory check %s failed: %s", status.Name, status.Summary))
		}
	}
	j.showDetails(ctx)
}

// numbers is what the errors check has seen, to end a sentence with.
func (j *judging) numbers() string {
	for _, status := range j.status.Checks {
		if status.Kind == spec.CheckErrors && status.State != spec.CheckFailed && status.Canary != nil && status.Canary.Total > 0 {
			return ": " + status.Summary
		}
	}
	return ""
}

// measureAnew has the checks discard what they have counted for the present step.
func (j *judging) measureAnew() {
	j.Goal.Round++
	j.Met = time.Time{}
}

// beginPromotion keeps the checks running, with no step left to answer for.
func (j *judging) beginPromotion() { j.Goal.Promoting, j.Goal.Due = true, time.Time{} }

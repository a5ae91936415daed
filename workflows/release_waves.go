package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	plannedTogether = 10
	// A rollout whose cluster or workers are gone holds up the undoing of others for a while, and the release's end for longer.
	undoPatience, endPatience = 2 * time.Minute, 30 * time.Minute
)

func (l *release) chosen(by func(*target) bool) []*target {
	return slices.DeleteFunc(slices.Clone(l.targets), func(t *target) bool { return !by(t) })
}

// together returns once all have ended.
func together(ctx workflow.Context, targets []*target, run func(workflow.Context, *target)) {
	running := workflow.NewWaitGroup(ctx)
	for _, t := range targets {
		running.Go(ctx, func(ctx workflow.Context) { run(ctx, t) })
	}
	running.Wait(ctx)
}

// pinConnection keeps a release that was started from Temporal on one cluster, though the embedded server's default may change.
func (l *release) pinConnection(ctx workflow.Context) {
	here := l.chosen(func(t *target) bool { return t.Context == "" && t.taskQueue == "" && t.request.Connection.Key == "" })
	if len(here) == 0 {
		return
	}
	// If this fails, so does each plan, and says why.
	beginning, _ := get[activities.Beginning](reading(ctx, "Settle which cluster is meant"), acts.Begin, protocol.Connection{})
	for _, t := range here {
		t.request.Connection.Key = beginning.Connection
	}
}

// planAll goes on past a refusal, so that one run shows them all.
func (l *release) planAll(ctx workflow.Context) {
	size := 0
	for _, t := range l.targets {
		size += t.size
	}
	if size > protocol.LargestRelease && hasChange(ctx, "large-release-is-refused") {
		l.stop(verdict.New(spec.Refused, spec.CauseInvalid, "its targets' requests come to %d MiB, and a release's history has room for %d: "+
			"split it into several", size>>20, protocol.LargestRelease>>20))
	}
	for group := range slices.Chunk(l.targets, plannedTogether) {
		if l.stopped != nil {
			return
		}
		together(ctx, group, l.plan)
	}
	for i, t := range l.targets {
		isSame := func(other *target) bool { return other.workflowID() == t.workflowID() }
		if t.Outcome.ExitCode() == 0 && slices.ContainsFunc(l.targets[:i], isSame) {
			t.Outcome, t.Cause, t.Reason = spec.Refused, spec.CauseInvalid, "an earlier target is the same Deployment: keep one"
		}
	}
	if unfit := l.chosen(func(t *target) bool { return t.Outcome.ExitCode() != 0 }); len(unfit) > 0 {
		l.stop(verdict.New(unfit[0].Outcome, unfit[0].Cause, "%s cannot be released, so nothing was changed", words.Count(len(unfit), "target")))
	}
}

// runWave skips the approval and the hold of a wave that has nothing left to release.
func (l *release) runWave(ctx workflow.Context, number int) {
	wave, name := l.request.Waves[number-1], fmt.Sprintf("Wave %d of %d", number, len(l.request.Waves))
	due := l.chosen(func(t *target) bool { return t.Wave == number && t.Outcome == spec.Planned })
	l.wave = number
	if len(due) == 0 {
		l.logEvent(ctx, "%s has nothing to release", name)
		return
	}
	if wave.Approval != nil {
		timeout := *cmp.Or(wave.Approval.Timeout, new(spec.MaxWait))
		l.approved = false
		l.setPhase(ctx, spec.PhaseAwaitingApproval, timeout, "%s: waiting up to %s for `serin approve %s`", name, timeout, l.status.Deployment)
		answered := func() bool { return l.approved || l.stopped != nil }
		if inTime, _ := awaitFor(ctx, time.Duration(timeout), "an approval", answered); !inTime { // ctx never ends
			l.stop(verdict.New(spec.Aborted, spec.CauseTimedOut, "wave %d waited %s for an approval", number, timeout))
		}
	}
	for group := range slices.Chunk(due, cmp.Or(int(wave.MaxParallel), int(l.request.MaxParallel), len(due))) {
		if l.stopped != nil {
			return
		}
		l.setPhase(ctx, spec.PhaseHolding, 0, "%s: starting %s", name, words.Count(len(group), "rollout"))
		l.runGroup(ctx, group)
	}
	l.awaitBakes(ctx, name)
	if wave.Hold > 0 && l.stopped == nil {
		l.setPhase(ctx, spec.PhaseHolding, wave.Hold, "%s is out: holding for %s", name, wave.Hold)
		_, _ = awaitFor(ctx, time.Duration(wave.Hold), "the hold", func() bool { return l.stopped != nil }) // either way it is over
	}
}

func running(t *target) bool { return t.Outcome == spec.Running }

func (l *release) noneRunning() bool { return !slices.ContainsFunc(l.targets, running) }

// runGroup may leave rollouts running once the release has stopped. No wait here or below can fail, as ctx never ends.
func (l *release) runGroup(ctx workflow.Context, group []*target) {
	for _, t := range group {
		t.Outcome, t.Cause, t.Reason = spec.Running, "", ""
		workflow.Go(ctx, func(ctx workflow.Context) { l.rollOut(ctx, t, group) })
	}
	_ = workflow.Await(ctx, func() bool { return l.noneRunning() || l.stopped != nil })
	if !l.noneRunning() {
		_, _ = awaitFor(ctx, undoPatience, "the wave to roll back", l.noneRunning)
	}
}

func (l *release) awaitStragglers(ctx workflow.Context) {
	unfinished := func(t *target) bool { return running(t) || baking(t) }
	allFinished := func() bool { return !slices.ContainsFunc(l.targets, unfinished) }
	if !allFinished() {
		_, _ = awaitFor(ctx, endPatience, "the rest of the wave to roll back", allFinished)
	}
	for _, t := range l.chosen(unfinished) {
		l.giveUpOn(t, "it has not finished rolling back, and goes on with that once its cluster and workers answer")
	}
}

func (l *release) giveUpOn(t *target, reason string) {
	l.note(t, spec.Status{
		Outcome: spec.NeedsAttention, Cause: spec.CauseUnreachable, Reason: reason,
		Next: []string{"Follow it: serin watch " + commandTarget(t.request)},
	})
}

// rollOut lets the canary be promoted once all of its group have passed, and aborts it if the release stops.
// A signal fails only if the rollout has ended, which its result says.
func (l *release) rollOut(ctx workflow.Context, t *target, group []*target) {
	if !t.request.At.After(workflow.Now(ctx)) { // it was for the release's start
		t.request.At = time.Time{}
	}
	child := l.startInTurn(ctx, t, protocol.RolloutWorkflow)
	over := func() bool { return child.IsReady() || l.stopped != nil }
	for round := 1; round <= waveRounds; round++ {
		allPassed := func() bool { return !slices.ContainsFunc(group, func(t *target) bool { return t.passes < round }) }
		_ = workflow.Await(ctx, func() bool { return over() || allPassed() })
		if !over() {
			_ = child.SignalChildWorkflow(ctx, proceedSignal, nil).Get(ctx, nil)
		}
	}
	_ = workflow.Await(ctx, over)
	if !child.IsReady() && !t.failing {
		_ = child.SignalChildWorkflow(ctx, protocol.Abort, protocol.Control{By: "release " + l.request.Name}).Get(ctx, nil)
	}
	result := resultOf(ctx, child)
	if result.Outcome == "" { // other targets may have been changed by now
		result.Outcome, result.Cause = spec.Inconclusive, spec.CauseClusterError
	}
	t.ID, t.promotion = result.ID, result.Promotion
	l.takeResult(ctx, t, result)
	if result.Bake.WorkflowID != "" {
		l.followBake(ctx, t, result.Bake.WorkflowID)
	}
}

func (l *release) takeResult(ctx workflow.Context, t *target, result spec.Status) {
	l.note(t, result)
	t.EndedAt = workflow.Now(ctx)
	l.logEvent(ctx, "%s: %s", t, t.Outcome)
	if result.Outcome.ExitCode() == 0 {
		t.passes = waveRounds
	} else {
		l.takeNews(ctx, t, news{
			Failure: &verdict.Verdict{Outcome: result.Outcome, Cause: result.Cause, Reason: result.Reason, Details: result.Details},
		})
	}
}

func (l *release) takeNews(ctx workflow.Context, t *target, received news) {
	switch failure := received.Failure; {
	case failure != nil:
		t.failing = true
		l.stop(&verdict.Verdict{
			Outcome: failure.Outcome, Cause: failure.Cause, Reason: t.String() + ": " + failure.Reason, Details: failure.Details,
		})
	case received.Gate != "":
		l.logEvent(ctx, "%s: %s", t, received.Gate)
	default:
		t.passes++
	}
}

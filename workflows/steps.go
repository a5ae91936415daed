package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// steps takes the canary through the plan's stages and gates, up to the promotion.
type steps struct {
	*shared
	controls *controls
	capacity *capacity
	traffic  *traffic
	judging  *judging
	notifier *notifier
	// current is the index of the present stage.
	current int
	// gateEnds is set while an approval is awaited.
	gateEnds    time.Time
	jobsStarted int
	// testedImages are the image IDs of the canary that passed.
	testedImages []string
}

// run goes on from the present stage.
func (s *steps) run(ctx workflow.Context) error {
	for stages := s.stages(); s.current < len(stages); s.current++ {
		if err := s.runStep(ctx, stages[s.current]); err != nil {
			return err
		}
	}
	if err := s.awaitGoAhead(ctx); err != nil {
		return err
	}
	return s.awaitOpening(ctx)
}

// runStep gives the canary a step's capacity, then its traffic, and holds it there.
func (s *steps) runStep(ctx workflow.Context, stage plan.Stage) error {
	status := &s.status.Steps[stage.Step-1]
	name := fmt.Sprintf("Step %d of %d", stage.Step, len(s.status.Steps))
	if s.expiry.Repeating { // the step was cleared before, and the checks have no canary to judge yet
		if err := s.controls.awaitResume(ctx); err != nil {
			return err
		}
		s.expiry.Repeating = false
	} else if s.current > 0 && s.gateEnds.IsZero() {
		if err := s.awaitClearance(ctx); err != nil {
			return err
		}
		if s.controls.skipping {
			status.State = spec.StepSkipped
			return nil
		}
	}
	if s.gateEnds.IsZero() { // else an earlier run has held it
		if err := s.tryStep(ctx, stage, name); err != nil {
			return err
		}
	}
	if stage.ApprovalTimeout != nil {
		if err := s.awaitApproval(ctx, name, *stage.ApprovalTimeout); err != nil {
			return err
		}
	}
	status.State = spec.StepSkipped
	if !s.controls.skipping {
		status.State = spec.StepPassed
		s.logEvent(ctx, "%s passed%s", name, s.judging.numbers())
	}
	return nil
}

func (s *steps) tryStep(ctx workflow.Context, stage plan.Stage, name string) error {
	status := &s.status.Steps[stage.Step-1]
	status.State = spec.StepRunning
	trickleBegan, err := s.giveShare(ctx, stage, name)
	if err != nil {
		return err
	}
	s.recordShare(status)
	hold := stage.Hold
	if !trickleBegan.IsZero() {
		hold = holdAfterTrickle(hold, workflow.Now(ctx).Sub(trickleBegan))
	}
	if !s.controls.skipping {
		s.judging.setGoal(s.current, workflow.Now(ctx).Add(time.Duration(hold)))
	}
	if err := s.hold(ctx, name, hold); err != nil {
		return err
	}
	if err := s.awaitEvidence(ctx); err != nil {
		return err
	}
	s.recordShare(status)
	return nil
}

// giveShare returns when the step's trickle began, or zero if it had none.
func (s *steps) giveShare(ctx workflow.Context, stage plan.Stage, name string) (time.Time, error) {
	byPods, err := s.trickleByPods(ctx, stage, name)
	if err != nil {
		return byPods, err
	}
	s.capacity.weight = stage.Split.Weight
	if err := s.capacity.grow(ctx, name); err != nil {
		return byPods, err
	}
	s.recordShare(&s.status.Steps[stage.Step-1])
	if s.current == 0 {
		if err := s.runJobs(ctx); err != nil {
			return byPods, err
		}
	}
	byWeight, err := s.trickleByWeight(ctx, stage, name)
	if err != nil {
		return byWeight, err
	}
	return cmp.Or(byPods, byWeight), s.traffic.shiftTraffic(ctx, stage.Split)
}

func (s *steps) recordShare(status *spec.StepStatus) {
	pods := s.status.Pods
	status.CanaryPods, status.StablePods, status.Share = pods.Canary.Ready, pods.Stable.Ready, pods.Share
}

// hold ends early when someone promotes.
func (s *steps) hold(ctx workflow.Context, name string, duration spec.Duration) error {
	if s.controls.skipping {
		return nil
	}
	pods := s.status.Pods
	traffic := fmt.Sprintf("at %g %% of traffic", pods.Share)
	if s.request.Traffic.Mode == spec.TrafficMirror {
		traffic = fmt.Sprintf("with copies of %g %% of the requests", pods.Share)
	}
	if split := s.traffic.Wanted; split.Header.Name != "" {
		traffic = "with " + split.String()
	}
	s.setPhase(ctx, spec.PhaseHolding, time.Duration(duration), "%s: holding for %s %s (%s, %d stable)",
		name, duration, traffic, words.Count(pods.Canary.Ready, "canary pod"), pods.Stable.Ready)
	var held observe.HoldResult
	summary := fmt.Sprintf("%s: hold %g %% for %s", name, pods.Share, duration)
	skipped, err := s.unlessSkipped(ctx, summary, &held, acts.Hold, s.ref, s.capacity.size.Size, duration)
	if skipped || err != nil {
		return err
	}
	if grown := held.Pods.Canary.Desired; grown > max(pods.Canary.Desired, s.capacity.size.Min) {
		s.logEvent(ctx, "The canary's HPA has grown it to %s", words.Count(grown, "pod"))
	}
	s.capacity.setPods(held.Pods)
	s.warn(held.Warnings...)
	return nil
}

// unlessSkipped runs a waiting activity, which promote cuts short.
func (s *steps) unlessSkipped(ctx workflow.Context, summary string, result, activity any, args ...any) (skipped bool, _ error) {
	running, cancel := workflow.WithCancel(ctx)
	defer cancel()
	future := workflow.ExecuteActivity(waiting(running, summary), activity, args...)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || s.controls.skipping }); err != nil || !future.IsReady() {
		return true, err
	}
	return false, future.Get(ctx, result)
}

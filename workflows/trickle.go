package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// measuringTime is how long a ready canary waits for stable's request rate to be known.
const measuringTime = time.Second

func (s *shared) tricklesByPods() bool { return s.plan.TrickleStep > 0 && len(s.plan.Routes) == 0 }

// trickleByPods lets the smallest canary serve first. It returns when that began, or zero if the step has no such trickle.
func (s *steps) trickleByPods(ctx workflow.Context, stage plan.Stage, name string) (began time.Time, _ error) {
	if stage.Step != s.plan.TrickleStep || !s.tricklesByPods() || s.controls.skipping {
		return began, nil
	}
	if err := s.capacity.grow(ctx, name); err != nil {
		return began, err
	}
	began = workflow.Now(ctx)
	s.judging.askToGrow(judge.TrickleRequests(0, nil), judge.TricklePatience, trickleEnd(began, stage))
	s.logTrickle(ctx, name, s.status.Pods.Share)
	return began, s.awaitTrickle(ctx, trickleEnd(began, stage))
}

// trickleByWeight raises the routes' weight in stages. It returns when the first was in force, or zero if there was none.
func (s *steps) trickleByWeight(ctx workflow.Context, stage plan.Stage, name string) (began time.Time, _ error) {
	if stage.Step != s.plan.TrickleStep || s.tricklesByPods() {
		return began, nil
	}
	if _, err := awaitFor(ctx, measuringTime, "stable's request rate", func() bool { return !s.judging.Goal.Trickle.Measure }); err != nil {
		return began, err
	}
	rule := judge.DefaultTrickle
	rule.WholePercents = s.plan.WholePercents
	for share := int32(0); !s.controls.skipping; {
		perSecond, more := s.judging.State.StablePerSecond, false
		share, more = rule.Next(share, 100*int32(stage.Split.Weight), perSecond)
		if !more || !began.IsZero() && !workflow.Now(ctx).Before(trickleEnd(began, stage)) {
			break
		}
		// The checks are asked before the shift, so that no activity has to hand over while the first answers come.
		settling := s.settlingTime()
		due := trickleEnd(began, stage)
		if began.IsZero() {
			due = trickleEnd(workflow.Now(ctx).Add(settling), stage)
		}
		s.judging.askToGrow(judge.TrickleRequests(share, perSecond), judge.TricklePatience+settling, due)
		s.logTrickle(ctx, name, route.SplitOf(share).Percent())
		if err := s.traffic.shiftTraffic(ctx, route.SplitOf(share)); err != nil {
			return began, err
		}
		if began.IsZero() {
			began = workflow.Now(ctx)
		}
		if err := s.awaitTrickle(ctx, due); err != nil {
			return began, err
		}
	}
	return began, nil
}

// settlingTime is that of the slowest router that acknowledges nothing.
func (s *steps) settlingTime() (longest time.Duration) {
	for _, routed := range s.plan.Routes {
		longest = max(longest, time.Duration(routed.Settles))
	}
	return longest
}

func (s *steps) logTrickle(ctx workflow.Context, name string, percent float64) {
	s.setPhase(ctx, spec.PhaseTrickling, 0, "%s: a trickle of %g %% of traffic", name, percent)
}

// awaitTrickle returns once the canary may have more. A pause keeps it at its trickle.
func (s *steps) awaitTrickle(ctx workflow.Context, due time.Time) error {
	s.status.Phase, s.status.Until = spec.PhaseTrickling, due
	if err := workflow.Await(ctx, func() bool { return s.judging.Goal.Due.IsZero() || s.controls.skipping }); err != nil {
		return err
	}
	return s.controls.awaitResume(ctx)
}

func trickleEnd(began time.Time, stage plan.Stage) time.Time {
	return began.Add(time.Duration(stage.Hold) / 2)
}

// holdAfterTrickle counts the trickle towards the hold. Half of that always stays for the whole share, however long its pods took to start.
func holdAfterTrickle(hold spec.Duration, trickled time.Duration) spec.Duration {
	return max(hold-spec.Duration(trickled.Round(100*time.Millisecond)), hold/2)
}

// askToGrow begins a stage of the trickle.
func (j *judging) askToGrow(requests int64, patience time.Duration, due time.Time) {
	j.Goal.Trickle = checks.TrickleGoal{Requests: requests, Patience: spec.Duration(patience)}
	j.Goal.Due = due
	// Each stage is a new round. They count down, as a round below zero tells the checks that the step's own weight is not in force.
	j.Goal.Round = min(j.Goal.Round, -1) - 1
}

package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// shortestHoldForATrickle leaves time for one stage, since a trickle may take only half of the hold.
const shortestHoldForATrickle = spec.Duration(4 * time.Second)

// planTrickle puts one before the first step that sends the canary users' requests. The checks must have been planned.
func (p *Plan) planTrickle(request spec.Request) {
	index := slices.IndexFunc(p.Stages, func(stage Stage) bool { return stage.Split.Weight > 0 })
	if index < 0 || request.Ramp.Is(spec.RampOff) || !request.Traffic.Mode.Live() || !p.Checks.CountsErrors() {
		return
	}
	stage, smallest := p.Stages[index], p.Sizing.At(0, p.Stable.Replicas)
	byPods := request.Traffic.Mode == spec.TrafficPods
	switch {
	case byPods && smallest.Min == p.Steps[index].CanaryPods: // the step itself is as small as a canary can be
	case stage.Hold < shortestHoldForATrickle:
		p.Notes = append(p.Notes, fmt.Sprintf("Step %d gets its whole share at once: a trickle needs a hold of %s or more",
			stage.Step, shortestHoldForATrickle))
	case byPods:
		p.TrickleStep, p.Canary.Spec.Replicas = stage.Step, &smallest.Min
		if p.HPA != nil {
			p.HPA.Spec.MinReplicas, p.HPA.Spec.MaxReplicas = &smallest.Min, smallest.Max
		}
		p.Notes = append(p.Notes, fmt.Sprintf("Step %d begins with a trickle: %s, and the rest once the checks have seen no harm",
			stage.Step, words.Count(smallest.Min, "canary pod")))
	default:
		p.TrickleStep = stage.Step
		p.Notes = append(p.Notes, fmt.Sprintf("Step %d begins with a trickle of about %g requests a second, "+
			"which grows while the checks see no harm", stage.Step, judge.DefaultTrickle.PerSecond))
	}
}

package checks

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
)

// PlanScaling plans the checks for a change of size. All pods then count as the canary, and are compared with their own past:
// too few pods or too many harm them all alike, which a comparison between them would cancel out.
func (p *Planner) PlanScaling(ctx context.Context) Plan {
	p.Request.Checks = slices.DeleteFunc(slices.Clone(p.Request.Checks), func(check spec.Check) bool {
		if needsCanary(check) && !check.Disabled {
			p.warn("check %s needs a canary, and is left out", check.Name)
		}
		return needsCanary(check)
	})
	p.plan.Scaling = true
	plan := p.Plan(ctx)
	if plan.Metrics == nil {
		p.warn("errors and latency of %s are not judged, as Serin found no request metrics in a ready pod", p.Variables.Deployment)
	}
	return plan
}

func needsCanary(check spec.Check) bool {
	switch {
	case check.PromQL != nil:
		return strings.Contains(check.PromQL.Query, ".StablePods")
	case check.HTTP != nil:
		return strings.Contains(check.HTTP.URL, ".CanaryHost")
	case check.Labels != nil:
		return check.Labels.Pods == ""
	default:
		return check.Errors == nil && check.Latency == nil
	}
}

// Baseline is the state before the first step: it remembers what the pods have done since they started.
func Baseline(ctx context.Context, plan Plan, access Access, pods []*corev1.Pod) (State, error) {
	state, now := NewState(plan), time.Now()
	state.ServingSince = now.Add(-plan.Rules.Warmup)
	runner, err := Open(plan, Goal{}, &state, access, func() {})
	if err != nil {
		return state, err
	}
	defer runner.Close()
	state.advance(plan, Goal{})
	i := slices.IndexFunc(runner.schedules, func(s *schedule) bool { return plan.Checks[s.places[0]].countsRequests() })
	if i < 0 {
		return state, nil
	}
	record, err := runner.schedules[i].reader.prepare(now, View{Stable: pods}.serving(plan, Goal{}))(ctx)
	err = cmp.Or(err, record())
	return state, err
}

// Ask makes the runner say, from its next readings, whether the step may end. It changes nothing once it has been asked.
func (r *Runner) Ask(now time.Time) {
	if r.goal.Due.IsZero() {
		r.goal.Due = now
	}
}

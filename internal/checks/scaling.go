package checks

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
)

// PlanScaling plans the checks for a change of size. All pods then count as the canary, and are compared with their own past. Too few pods
// or too many harm all of them alike, so comparing them with each other would show nothing.
func (p *Planner) PlanScaling(ctx context.Context) Plan {
	p.Request.Checks = slices.DeleteFunc(slices.Clone(p.Request.Checks), func(check spec.Check) bool {
		canScale := kindOf(check).canScale
		needsCanary := canScale == nil || !canScale(check)
		if needsCanary && !check.Disabled {
			p.warn("check %s needs a canary, and is left out", check.Name)
		}
		return needsCanary
	})
	p.plan.Scaling = true
	plan := p.Plan(ctx)
	if plan.Metrics == nil {
		p.warn("errors and latency of %s are not judged, as Serin found no request metrics in a ready pod", p.Variables.Deployment)
	}
	return plan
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
	i := slices.IndexFunc(runner.schedules, func(s *schedule) bool { return countsRequests(plan.Checks[s.indexes[0]].Check) })
	if i < 0 {
		return state, nil
	}
	record, err := runner.schedules[i].reader.prepare(now, View{Stable: pods}.readyPods(plan, Goal{}))(ctx)
	err = cmp.Or(err, record())
	return state, err
}

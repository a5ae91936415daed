package checks

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Planner tries every source and query before anything is changed.
type Planner struct {
	Access
	Request   spec.Request
	Variables Variables
	Canary    *appsv1.Deployment
	// StablePods is a selector for stable's pods, Serving has some that are ready, and Services are those that select them.
	StablePods string
	Serving    []*corev1.Pod
	Services   []corev1.Service
	// Routed has the canary's Service for each of stable's, if a route divides the requests.
	Routed map[string]string
	// Unscraped is set if the PodMonitors and ServiceMonitors that select stable do not select the canary.
	Unscraped bool
	// IgnoresAlerts lets it start although some are firing.
	IgnoresAlerts bool

	findings
	plan       Plan
	prometheus *metrics.Prometheus
}

// Plan also fills in Notes, Warnings and Problems.
func (p *Planner) Plan(ctx context.Context) Plan {
	request := p.Request
	p.plan = Plan{
		Rules: judge.Rules{Warmup: time.Duration(*request.Warmup)}, Prometheus: request.Prometheus,
		Variables: p.Variables, StablePods: p.StablePods, EvidenceTimeout: *request.EvidenceTimeout,
		ByPods: request.Traffic.Mode == spec.TrafficPods, AsksWhenSkipping: true, Scaling: p.plan.Scaling,
	}
	if request.Traffic.Mode == spec.TrafficRoute {
		for _, step := range request.Steps {
			p.plan.Weights = append(p.plan.Weights, int32(step.Weight))
		}
	}
	if request.Prometheus != nil {
		if err := p.connect(ctx); err != nil {
			p.refuse("%v: check the URL and the credentials, or leave out --prometheus to read the pods' own metrics", err)
			return p.plan
		}
		defer p.prometheus.Close()
	}
	planBuiltIn(ctx, p)
	p.planListed(ctx)
	return p.plan
}

func (p *Planner) connect(ctx context.Context) (err error) {
	p.prometheus, err = p.Access.connect(p.Request.Namespace, *p.Request.Prometheus)
	if err != nil {
		return err
	}
	err = p.prometheus.Try(ctx)
	if err != nil {
		p.prometheus.Close()
	}
	p.plan.NoCache = p.prometheus.NoCache
	return err
}

func (p *Planner) planListed(ctx context.Context) {
	var names []string
	for _, check := range p.Request.Checks {
		if check.Kind().BuiltIn() {
			continue
		}
		names = append(names, check.Name)
		planned, kind := Check{Check: check}, kindOf(check)
		if kind.alwaysHasData && check.NoData != spec.NoDataInconclusive {
			p.warn("check %s: noData has no effect on a %s check, which never has too little data: leave it out", check.Name, kind.name)
		}
		if kind.plan != nil {
			kind.plan(ctx, p, &planned)
		}
		if !kind.inWorkflow {
			p.plan.Checks = append(p.plan.Checks, planned)
		}
	}
	if len(names) > 0 {
		p.note("Also checked: %s", words.List(names))
	}
}

// findings is what a Planner has to tell the user. Any problem refuses the rollout.
type findings struct {
	Notes, Warnings, Problems []string
	// Passed says which firing alerts IgnoresAlerts has passed.
	Passed []string
	// NoWitness is set if one of the problems is that no witness was found. It says why each is missing, and how to add it.
	NoWitness []string
	// invalid counts the problems that are mistakes in a check itself.
	invalid int
}

// Cause is that of the refusal, if there are Problems.
func (f *findings) Cause() spec.Cause {
	switch {
	case f.NoWitness != nil:
		return spec.CauseNoWitness
	case f.invalid == len(f.Problems):
		return spec.CauseInvalid
	default:
		return spec.CauseSourceError
	}
}

func (f *findings) note(format string, args ...any) {
	f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
}

func (f *findings) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// refuse is for a source that is missing or fails.
func (f *findings) refuse(format string, args ...any) {
	f.Problems = append(f.Problems, fmt.Sprintf(format, args...))
}

// refuseInvalid is for a check that cannot work as it is written, however well its source does.
func (f *findings) refuseInvalid(format string, args ...any) {
	f.invalid++
	f.refuse(format, args...)
}

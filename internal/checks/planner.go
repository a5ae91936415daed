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
	// StablePods selects them, Serving has some that are ready, and Services are those that send to them.
	StablePods string
	Serving    []*corev1.Pod
	Services   []corev1.Service
	// Routed has the canary's Service for each of stable's, if a route divides the requests.
	Routed map[string]string
	// Unscraped is set if the monitors by which Prometheus finds stable do not select the canary.
	Unscraped bool

	Notes, Warnings, Problems []string
	// NoWitness is set if that is among the problems. It says for each witness why it is missing, and how to add it.
	NoWitness []string

	plan       Plan
	prometheus *metrics.Prometheus
}

// Plan leaves what it has to say in Notes, Warnings and Problems.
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
	p.planBuiltIn(ctx)
	p.planListed(ctx)
	return p.plan
}

func (p *Planner) connect(ctx context.Context) (err error) {
	if p.prometheus, err = p.Access.connect(p.Request.Namespace, *p.Request.Prometheus); err != nil {
		return err
	}
	if err = p.prometheus.Try(ctx); err != nil {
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
		planned := Check{Check: check}
		if try := kindOf(planned).try; try != nil {
			try(p, ctx, &planned)
			p.plan.Checks = append(p.plan.Checks, planned)
		}
	}
	if len(names) > 0 {
		p.note("Also checked: %s", words.List(names))
	}
}

func (p *Planner) note(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}

func (p *Planner) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

func (p *Planner) refuse(format string, args ...any) {
	p.Problems = append(p.Problems, fmt.Sprintf(format, args...))
}

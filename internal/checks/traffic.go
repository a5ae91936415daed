package checks

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// forecastAfter is how many seconds of a step must have been read before its request rate is believed.
	forecastAfter = 10
	// idlePause keeps stable's baseline fresh until the canary serves.
	idlePause = time.Second
)

// trafficSource feeds errors and latency.
func (p *Panel) trafficSource() *source {
	found, traffic := p.plan.Metrics, &p.state.Traffic
	s := &source{pause: traffic.Pause}
	var from metrics.Source
	if found.Endpoint != nil {
		from = metrics.Scraper{Caller: p.caller, Endpoint: *found.Endpoint, Counter: found.Family.Counter()}
	} else {
		from = metrics.Querier{Prometheus: p.prometheus, Namespace: p.plan.Variables.Namespace, Labels: *found.Labels, Counter: found.Family.Counter()}
	}
	for i, check := range p.plan.Checks {
		if check.countsRequests() {
			s.checks = append(s.checks, i)
		}
	}
	canaryPods := -1
	s.prepare = func(now time.Time, pods metrics.Pods) reading {
		if len(pods.Canary) == 0 && now.Sub(s.asked) < idlePause {
			return nil
		}
		if len(pods.Canary) > canaryPods && canaryPods >= 0 {
			traffic.TrafficMoves()
		}
		canaryPods = len(pods.Canary)
		return func(ctx context.Context) (func(), error) {
			read, err := from.Read(ctx, few(pods))
			return func() {
				if len(read.Samples) > 0 {
					traffic.Observe(p.plan.Rules, read)
				}
				for _, pod := range few(pods).Canary {
					if s.failure == nil && traffic.Overdue(pod.Name, health.ReadySince(pod), read) {
						s.failure = fmt.Errorf("the Prometheus has no recent %s for pod %s: check that it is scraped", found.Family.Requests, pod.Name)
					}
				}
				for _, i := range s.checks {
					p.weigh(i)
				}
			}, err
		}
	}
	return s
}

// A measure is errors or latency.
type measure struct {
	*judge.Comparison
	limit *judge.Limit
	// bad names a bad request, and limitText the absolute limit, whose rate is 0 if there is none.
	bad, limitText string
	limitRate      float64
	scaling        bool
}

func (p *Panel) measure(i int) measure {
	check, traffic, rules := p.plan.Checks[i], &p.state.Traffic, p.plan.Rules
	if check.Errors != nil {
		m := measure{Comparison: &traffic.Errors, limit: &traffic.ErrorLimit, bad: "errors", limitRate: rules.MaxErrorRate, scaling: p.plan.Scaling}
		if check.Errors.Max != nil {
			m.limitText = check.Errors.Max.String()
		}
		return m
	}
	m := measure{Comparison: &traffic.Latency, limit: &traffic.LatencyLimit, bad: "slower than " + asDuration(traffic.Slow).String(), limitRate: rules.MaxSlowRate, scaling: p.plan.Scaling}
	if rules.MaxLatency > 0 {
		m.limitText = fmt.Sprintf("%s slower than %s", words.Percent(rules.MaxSlowRate), asDuration(rules.MaxLatency))
	}
	return m
}

func (m measure) describe(sides judge.Sides) string {
	count := func(tally judge.Tally) string {
		return "(" + words.Number(tally.Bad) + " of " + words.Number(tally.Requests) + ")"
	}
	text := fmt.Sprintf("%s %s %s", words.Percent(sides.Canary.Rate()), m.bad, count(sides.Canary))
	if m.scaling {
		return fmt.Sprintf("%s, and %s %s before the first step", text, words.Percent(m.Remembered.Rate()), count(m.Remembered))
	}
	if text = "canary " + text; m.Alone() {
		return fmt.Sprintf("%s, stable %s %s when it last had traffic", text, words.Percent(m.Remembered.Rate()), count(m.Remembered))
	}
	return fmt.Sprintf("%s, stable %s %s", text, words.Percent(sides.Stable.Rate()), count(sides.Stable))
}

// weigh puts the judge's findings into words.
func (p *Panel) weigh(i int) {
	status, m := &p.state.Checks[i], p.measure(i)
	if status.State == spec.CheckFailed {
		return
	}
	status.Limit = m.limitText
	status.Canary = &spec.Requests{Total: m.Total.Canary.Requests, Bad: m.Total.Canary.Bad}
	status.Stable = &spec.Requests{Total: m.Total.Stable.Requests, Bad: m.Total.Stable.Bad}
	numbers := m.describe(m.Total)
	switch latency := status.Kind == spec.CheckLatency; {
	case m.Harmful() && m.BadSeconds < m.Alarm.Seconds/4 && !m.scaling: // the whole rollout's numbers would hide it
		p.set(i, spec.CheckFailed, fmt.Sprintf("%s in the last %s", m.describe(m.BadStretch), rounded(time.Duration(math.Ceil(m.BadSeconds))*time.Second)))
	case m.Harmful():
		p.set(i, spec.CheckFailed, numbers)
	case m.limit.Exceeded():
		p.set(i, spec.CheckFailed, fmt.Sprintf("%s; the canary is above the limit of %s", numbers, m.limitText))
	case m.Doubtful(), m.limit.Doubtful():
		p.set(i, spec.CheckPending, numbers+"; looking again at a bad second")
	case latency && !p.state.Traffic.Warm:
		state := spec.CheckPending
		if p.plan.Checks[i].BestEffort {
			state = spec.CheckNoData
		}
		p.set(i, state, "a pod's latency counts after a warm-up of "+spec.Duration(p.plan.Rules.Warmup).String())
	case latency && p.state.Traffic.Slow == 0:
		p.set(i, spec.CheckNoData, "stable has had too few requests to tell what is slow")
	case m.Step.Canary.Requests == 0:
		p.set(i, spec.CheckNoData, numbers+"; no canary request in this step yet")
	case p.goal.Last && m.limitRate > 0 && m.limit.Step.Rate() > m.limitRate:
		p.set(i, spec.CheckPending, fmt.Sprintf("%s; the canary may be above the limit of %s", numbers, m.limitText))
	case !m.Satisfied(p.goal.Last):
		p.set(i, spec.CheckNoData, fmt.Sprintf("%s; needs about %s more", numbers, words.Number(m.Lacks())))
	case p.goal.Last:
		p.pass(i, numbers+"; enough to promote")
	default:
		p.pass(i, numbers)
	}
}

// shortfall says what errors or latency lacks at the present request rate. It is hopeless if that cannot come in time.
func (p *Panel) shortfall(i int) (text string, hopeless bool) {
	check, traffic := p.plan.Checks[i], &p.state.Traffic
	if !check.countsRequests() || traffic.StepSeconds == 0 || check.Latency != nil && !traffic.Warm || p.measure(i).Satisfied(p.goal.Last) {
		return "", false
	}
	canary, stable := traffic.Step.Canary.Requests, traffic.Step.Stable.Requests
	came, more, left := canary, p.measure(i).Lacks(), time.Duration(p.plan.EvidenceTimeout)-p.state.Waited
	if !p.goal.Last { // at best, the last step gets all of the service's requests
		came, left = canary+stable, time.Duration(p.plan.EvidenceTimeout+p.goal.LastHold)
	}
	soonest, likely := traffic.Forecast(came, more)
	hopeless = traffic.StepSeconds >= forecastAfter && soonest > left
	watched := rounded(time.Duration(traffic.StepSeconds * float64(time.Second)))
	switch {
	case canary+stable == 0:
		return fmt.Sprintf("no request came to either side in %s, and the proof needs about %s", watched, words.Number(more)), hopeless
	case canary == 0:
		return fmt.Sprintf("the canary counted no request in %s, and stable %s: clients may be keeping their connections, or the release has renamed %s",
			watched, words.Number(stable), p.plan.Metrics.Family.Requests), hopeless
	default:
		return fmt.Sprintf("the canary got %s in %s, and the proof needs about %s more, which would take %s",
			words.Count(canary, "request"), watched, words.Number(more), rounded(likely)), hopeless
	}
}

package checks

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const podsSearched = 3

// listed returns the user's check of that kind, or else the one that is on by default.
func (p *Planner) listed(implied spec.Check) (_ Check, asked bool) {
	implied.Name, implied.NoData = string(implied.Kind()), spec.NoDataInconclusive
	i := slices.IndexFunc(p.Request.Checks, func(check spec.Check) bool { return check.Kind() == implied.Kind() })
	if i >= 0 {
		implied = p.Request.Checks[i]
	}
	return Check{Check: implied, BestEffort: p.Request.CheckMode == spec.ChecksHealth}, i >= 0
}

func (p *Planner) planTraffic(ctx context.Context) {
	errors, errorsAsked := p.listed(spec.Check{Errors: &spec.ErrorsCheck{}})
	latency, latencyAsked := p.listed(spec.Check{Latency: &spec.LatencyCheck{}})
	asked := errorsAsked || latencyAsked || p.Request.Metrics != spec.Metrics{}
	found := p.findMetrics(ctx, asked)
	if found == nil {
		return
	}
	if idle := found.Sample.Errors.Requests == 0; idle && len(p.Services) == 0 && !asked { // a consumer that serves only its probes
		errors.BestEffort, latency.BestEffort = true, true
	} else if idle && !errors.BestEffort {
		p.warn("stable's pods have counted no request yet: without traffic the rollout ends inconclusive, unless you give --checks health")
	}
	p.plan.Metrics, p.plan.Checks, p.plan.Rules.Overhead = found, []Check{errors}, found.Overhead
	if limit := errors.Errors.Max; limit != nil {
		p.plan.Rules.MaxErrorRate = float64(*limit) / 100
	}
	judged := "Errors are"
	switch {
	case found.Family.Durations != "":
		judged, p.plan.Checks = "Errors and latency are", append(p.plan.Checks, latency)
		p.limitLatency(*latency.Latency, found.Sample.Durations.Bounds)
	case latencyAsked:
		p.refuse("the latency check needs histogram buckets, and stable has none: %s, or leave the check out", found.Family.GetBuckets)
	default:
		p.note("Latency is not judged, as stable has no histogram buckets: %s", found.Family.GetBuckets)
	}
	p.note("%s compared with stable's, by %s %s", judged, found.Family.Requests, whereFrom(found))
	if found.Overhead > 0 {
		p.note("The pods count scrapes as requests, so scrapes and probes are taken off their counts")
	}
	if errors.BestEffort {
		p.note("Evidence of harm fails the canary, and no proof is waited for")
	}
}

func whereFrom(found *metrics.Found) string {
	switch {
	case found.Endpoint == nil:
		return "in Prometheus"
	case found.Endpoint.Forward:
		return "from the pods at " + found.Endpoint.String() + ", by port-forward"
	default:
		return "from the pods at " + found.Endpoint.String()
	}
}

// findMetrics returns nil once it has said why the traffic will not be judged.
func (p *Planner) findMetrics(ctx context.Context, asked bool) *metrics.Found {
	without := func(why, fix string) *metrics.Found {
		if asked {
			p.refuse("errors and latency cannot be checked, as %s: %s, or leave those checks out", why, fix)
		} else {
			p.note("Errors and latency are not judged, as %s. The verdict rests on pod health", why)
		}
		return nil
	}
	if p.Request.Traffic.Mode == spec.TrafficNone && !asked {
		return without("the canary gets no traffic", "")
	}
	if len(p.Serving) == 0 {
		return without("stable has no ready pod to compare with", "wait for one")
	}
	found, err := p.search(ctx)
	switch {
	case found != nil && err == nil:
		return found
	case err == nil:
		return without("stable exposes no request metric that Serin knows", "name yours under `metrics`")
	case p.Request.CheckMode == spec.ChecksHealth:
		return without("Serin could not read stable's metrics ("+words.Line(err.Error(), longestMessage)+")", "give --prometheus URL")
	default:
		p.refuse("Serin could not look for request metrics (%s): give --prometheus URL, or --checks health to go on without proof", words.Line(err.Error(), longestMessage))
		return nil
	}
}

func (p *Planner) search(ctx context.Context) (*metrics.Found, error) {
	if p.prometheus != nil {
		if found, err := p.prometheus.Find(ctx, p.Serving, p.Request.Metrics); found != nil || err != nil {
			return found, err
		}
		p.warn("Prometheus has no request metric for stable's pods, so Serin looks in the pods themselves: check that it scrapes them, and prometheus.podLabel")
	}
	// A pod that has had no request may have no series yet, so a few are tried.
	var idle *metrics.Found
	for _, pod := range p.Serving[:min(len(p.Serving), podsSearched)] {
		found, err := metrics.Search{Client: p.Client, Pod: pod, Services: p.Services, Own: p.Request.Metrics}.Run(ctx)
		if err != nil || found != nil && found.Sample.Errors.Requests > 0 {
			return found, err
		}
		idle = cmp.Or(idle, found)
	}
	return idle, nil
}

// limitLatency rounds the limit up to a bucket bound, so that only requests that were surely too slow count.
func (p *Planner) limitLatency(check spec.LatencyCheck, bounds []float64) {
	if check.Max == nil {
		return
	}
	i := slices.IndexFunc(bounds, func(bound float64) bool { return asDuration(bound) >= *check.Max })
	if i < 0 {
		p.refuse("stable's histogram has no bucket at or above %s, so that latency limit could never fail: lower it, or add a bucket", *check.Max)
		return
	}
	if p.plan.Rules.MaxLatency, p.plan.Rules.MaxSlowRate = bounds[i], 1-*check.Quantile; asDuration(bounds[i]) != *check.Max {
		p.warn("the latency limit of %s is judged at %s, the next bucket bound", *check.Max, asDuration(bounds[i]))
	}
}

func asDuration(seconds float64) spec.Duration {
	return spec.Duration(time.Duration(seconds * float64(time.Second)).Round(time.Microsecond))
}

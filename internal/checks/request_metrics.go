package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	podsSearched  = 3
	joinProcesses = "let them share their counters, with PROMETHEUS_MULTIPROC_DIR or prom-client's AggregatorRegistry"
)

// findMetrics returns both results if several processes answer in turn: such metrics prove nothing, but can still show harm.
func findMetrics(ctx context.Context, p *Planner) (*metrics.Found, *absence) {
	found, lookedAt, err := searchMetrics(ctx, p)
	switch misnamed, isMisnamed := errors.AsType[*metrics.MisnamedError](err); {
	case isMisnamed:
		return nil, &absence{why: misnamed.Error(), fix: "correct `metrics`"}
	case err != nil:
		return nil, couldNot("look for request metrics", err, "give --prometheus URL")
	case found == nil:
		why := "stable exposes no request metric"
		if len(lookedAt) > 0 {
			why += " (Serin looked at " + words.Line(words.List(append(lookedAt, "other libraries' usual places")), maxMessage) + ")"
		}
		fix := "expose a counter with a status label and let it count a request, or say where it is, as in `metrics: {port: 9090, path: /stats}`"
		return nil, &absence{why: why, fix: fix}
	case found.Mixed:
		why := fmt.Sprintf("several processes answer at %s in turn, each with its own %s", found.Endpoint, found.Family.Requests)
		return found, &absence{why: why, fix: joinProcesses}
	default:
		return found, nil
	}
}

func searchMetrics(ctx context.Context, p *Planner) (found *metrics.Found, lookedAt []string, err error) {
	pods := firstN(p.Serving, podsSearched)
	asksPrometheus := p.prometheus != nil && !p.Unscraped
	if p.prometheus != nil && p.Unscraped {
		p.note("No PodMonitor or ServiceMonitor selects the canary, so request metrics are read from the pods and not from Prometheus")
	}
	if asksPrometheus {
		if found, err := p.prometheus.Find(ctx, pods, p.Request.Metrics); found != nil || err != nil {
			return found, nil, err
		}
	}
	// A pod that has had no request may have no series yet, so a few are tried.
	var idle *metrics.Found
	for _, pod := range pods {
		search := &metrics.Search{Client: p.Client, Pod: pod, Services: p.Services, Named: p.Request.Metrics}
		found, err = search.Run(ctx)
		if err != nil || found != nil && found.Sample.Errors.Requests > 0 {
			idle = found
			break
		}
		idle, lookedAt = cmp.Or(idle, found), nil
		for _, endpoint := range search.Tried {
			lookedAt = append(lookedAt, endpoint.String())
		}
	}
	if asksPrometheus {
		lookedAt = append(lookedAt, "Prometheus")
		p.warn("Prometheus has no request metric for stable's pods, so Serin looks in the pods themselves: " +
			"check that it scrapes them, and prometheus.podLabel")
	}
	return idle, lookedAt, err
}

// useMetrics makes them the primary source.
func useMetrics(p *Planner, found *metrics.Found) {
	p.plan.Metrics = found
	found.Overhead.ApplyTo(&p.plan.Rules)
	switch {
	case found.Overhead.Scrapes && !found.Overhead.Unsure:
		p.note("The pods count scrapes as requests, so scrapes and probes are taken off their counts")
	case found.Overhead.Scrapes, found.Overhead.Probes > 0:
		p.note("No label tells the pods' probes from other requests, so probes are taken off their counts")
	}
}

func openMetrics(e *env, indexes []int) reader {
	found := e.plan.Metrics
	reader := &counterReader{env: e, source: FromMetrics, indexes: indexes, where: found.Where()}
	if found.Endpoint != nil {
		reader.from = metrics.Scraper{Caller: e.caller, Endpoint: *found.Endpoint, Counter: found.Family.Counter()}
		return reader
	}
	reader.interval = cmp.Or(found.Interval, unknownInterval)
	reader.from = metrics.Querier{
		Prometheus: e.prometheus, Namespace: e.plan.Variables.Namespace, Labels: *found.Labels, Counter: found.Family.Counter(),
	}
	return reader
}

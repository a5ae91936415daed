package metrics

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
)

// routesAsked bounds the size of an answer, for a library that makes a series of each raw path.
const routesAsked = 20

// scraperLabels tell apart the copies of a pod that two jobs, or two replicas of Prometheus, scrape.
var scraperLabels = []model.LabelName{"job", "instance", "replica", "prometheus_replica", "prometheus"}

// Querier reads the pods' counters from Prometheus.
type Querier struct {
	Prometheus *Prometheus
	Namespace  string
	Labels     PodLabels
	Counter    Counter
}

// Read sends one query.
func (q Querier) Read(ctx context.Context, pods Pods) (Reading, error) {
	series, at, err := q.Prometheus.queryParts(ctx, q.parts(pods))
	reading := Reading{Reading: judge.Reading{At: at}}
	for _, sample := range pods.Samples() {
		own := q.fromOneScraper(series, sample.Pod)
		sample.At = scrapedAt(own)
		if sample.At.IsZero() {
			continue
		}
		q.Counter.Count(own, &sample)
		reading.Samples = append(reading.Samples, sample)
		if sample.Canary {
			reading.Failures = append(reading.Failures, q.Counter.failures(q.byRoute(own))...)
		}
	}
	return reading, err
}

func (q Querier) parts(pods Pods) []string {
	family, ofPods := q.Counter.Family, q.Labels.matchers(q.Namespace, slices.Concat(pods.Canary, pods.Stable))
	target := append([]model.LabelName{model.LabelName(q.Labels.Pod)}, scraperLabels...)
	parts := append(family.parts(target, ofPods...), part(processStart, by("max", target, selector(processStart, ofPods...))))
	if !q.asksForRoutes() {
		return parts
	}
	notSuccesses := asPromQL("!~", slices.Concat(family.Ignored, family.Successes)...)
	failed := selector(family.Requests, append(q.Labels.matchers(q.Namespace, pods.Canary), notSuccesses...)...)
	byRoute := by("sum", slices.Concat(target, family.groupLabels(), []model.LabelName{family.Route}), failed)
	return append(parts, part(failuresPart, fmt.Sprintf("topk(%d, %s)", routesAsked, byRoute)))
}

func (q Querier) asksForRoutes() bool {
	return q.Counter.Route != "" && len(q.Counter.Successes) > 0 && q.Counter.stored(q.Counter.Requests) == q.Counter.Requests
}

// byRoute gives the series of the failures' part the name of the counter that they come from.
func (q Querier) byRoute(series model.Vector) (failures model.Vector) {
	if !q.asksForRoutes() {
		return series
	}
	for _, s := range series {
		switch nameOf(s) {
		case failuresPart:
			failures = append(failures, renamed(q.Counter.Requests, s.Metric, float64(s.Value)))
		case q.Counter.Exceptions:
			failures = append(failures, s)
		}
	}
	return failures
}

// Observe fails for a canary pod that Prometheus has stopped scraping.
func (q Querier) Observe(traffic *judge.Traffic, rules judge.Rules, reading Reading, pods Pods) error {
	traffic.Observe(rules, reading.Reading)
	for _, pod := range pods.Canary {
		if traffic.Overdue(pod.Name, health.ReadySince(pod), reading.Reading) {
			return fmt.Errorf("the Prometheus has no recent %s for pod %s: check that it is scraped", q.Counter.Requests, pod.Name)
		}
	}
	return nil
}

// fromOneScraper returns the pod's series from only one of its scrapers, always the same, so that no request counts twice.
func (q Querier) fromOneScraper(series model.Vector, pod string) model.Vector {
	copies, scrapers := map[string]model.Vector{}, map[string]bool{}
	for _, s := range series {
		if string(s.Metric[model.LabelName(q.Labels.Pod)]) != pod {
			continue
		}
		var scraper string
		for _, label := range scraperLabels {
			scraper += string(s.Metric[label]) + "\x00"
		}
		copies[scraper] = append(copies[scraper], s)
		if nameOf(s) != processStart { // a sidecar's page has that too
			scrapers[scraper] = true
		}
	}
	if len(scrapers) == 0 {
		return nil
	}
	return copies[slices.Min(slices.Collect(maps.Keys(scrapers)))]
}

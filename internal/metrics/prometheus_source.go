package metrics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// PodLabels are the labels by which a Prometheus knows a pod.
type PodLabels struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
}

var usualPodLabels = []PodLabels{{"namespace", "pod"}, {"kubernetes_namespace", "kubernetes_pod_name"}, {"k8s_namespace_name", "k8s_pod_name"}, {"namespace", "pod_name"}}

// scraperLabels tell apart the copies of a pod that two jobs, or two replicas of Prometheus, scrape.
var scraperLabels = []model.LabelName{"job", "instance", "replica", "prometheus_replica", "prometheus"}

// scrapeTime marks the series that say when a pod was scraped.
const scrapeTime = "serin_scraped_at"

// NamePattern is a regular expression for exactly these pods, which needs no escaping in a PromQL string.
func NamePattern(pods []*corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, strings.ReplaceAll(pod.Name, ".", "[.]"))
	}
	return cmp.Or(strings.Join(names, "|"), "no[ ]pod") // an empty pattern would match series without the label
}

// Querier reads the pods' counters from Prometheus. It takes them raw: rate() hides a series' first value, and blurs the rest.
type Querier struct {
	Prometheus *Prometheus
	Namespace  string
	Labels     PodLabels
	Counter    Counter
}

// Find looks for stable's request metrics, and returns nil if Prometheus has none.
func (p *Prometheus) Find(ctx context.Context, stable []*corev1.Pod, own spec.Metrics) (*Found, error) {
	families := candidateFamilies(own, stable[0].Spec)
	var tried []PodLabels
	for _, labels := range usualPodLabels {
		labels = PodLabels{cmp.Or(p.config.NamespaceLabel, labels.Namespace), cmp.Or(p.config.PodLabel, labels.Pod)}
		if slices.Contains(tried, labels) {
			continue
		}
		tried = append(tried, labels)
		q := Querier{Prometheus: p, Namespace: stable[0].Namespace, Labels: labels}
		series, err := p.Query(ctx, fmt.Sprintf("sum by (%s) (%s)", groups(true, families...), q.selector(stable, names(families...), nil)))
		if err != nil {
			return nil, err
		}
		if family := recognise(families, series); family != nil {
			q.Counter = family.Counter()
			reading, err := q.Read(ctx, Pods{Stable: stable})
			found := &Found{Family: *family, Labels: &labels}
			if len(reading.Samples) > 0 {
				found.Sample = slices.MaxFunc(reading.Samples, func(a, b judge.Sample) int { return cmp.Compare(a.Errors.Requests, b.Errors.Requests) })
			}
			return found, err
		}
	}
	return nil, nil
}

func groups(withIgnored bool, families ...Family) string {
	labels := []string{model.MetricNameLabel, model.BucketLabel}
	for _, family := range families {
		matches := family.Errors
		if withIgnored {
			matches = slices.Concat(matches, family.Ignored)
		}
		for _, match := range matches {
			labels = append(labels, string(match.Label))
		}
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(labels))), ",")
}

func (q Querier) selector(pods []*corev1.Pod, metrics []string, ignored []Match) string {
	for i, name := range metrics {
		metrics[i] = regexp.QuoteMeta(name)
	}
	text := fmt.Sprintf("{__name__=~%q,%s=%q,%s=~%q", strings.Join(metrics, "|"), q.Labels.Namespace, q.Namespace, q.Labels.Pod, NamePattern(pods))
	for _, match := range ignored {
		text += fmt.Sprintf(",%s!~%q", match.Label, match.Pattern)
	}
	return text + "}"
}

// Read asks for the counters and their times in one query, so that no scrape falls between the two.
func (q Querier) Read(ctx context.Context, pods Pods) (judge.Reading, error) {
	all, family, target := slices.Concat(pods.Canary, pods.Stable), q.Counter.Family, q.Labels.Pod
	for _, label := range scraperLabels {
		target += "," + string(label)
	}
	series, err := q.Prometheus.Query(ctx, fmt.Sprintf(`sum by (%[1]s,%[2]s) (%[3]s) or label_replace(max by (%[1]s) (timestamp(%[4]s)), %[5]q, "1", "", "")`,
		target, groups(false, family), q.selector(all, names(family), family.Ignored), q.selector(all, []string{family.Requests}, nil), scrapeTime))
	if err != nil || len(series) == 0 {
		return judge.Reading{At: time.Now()}, err
	}
	reading := judge.Reading{At: series[0].Timestamp.Time()}
	for _, sample := range pods.samples() {
		own := q.oneCopy(series, sample.Pod)
		if i := slices.IndexFunc(own, func(s *model.Sample) bool { return s.Metric[scrapeTime] != "" }); i >= 0 {
			sample.At = time.UnixMilli(int64(own[i].Value*1000 + 0.5))
			sample.Errors, sample.Durations = q.Counter.Count(own)
			reading.Samples = append(reading.Samples, sample)
		}
	}
	return reading, nil
}

// oneCopy returns the pod's series as one scraper has them, and the same one each time.
func (q Querier) oneCopy(series model.Vector, pod string) model.Vector {
	copies := map[string]model.Vector{}
	for _, s := range series {
		if string(s.Metric[model.LabelName(q.Labels.Pod)]) != pod {
			continue
		}
		var scraper string
		for _, label := range scraperLabels {
			scraper += string(s.Metric[label]) + "\x00"
		}
		copies[scraper] = append(copies[scraper], s)
	}
	if len(copies) == 0 {
		return nil
	}
	return copies[slices.Min(slices.Collect(maps.Keys(copies)))]
}

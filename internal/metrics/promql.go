package metrics

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
)

const (
	// Several expressions, called parts, are sent as one query. partLabel names each, since PromQL's operators drop the metric's name.
	partLabel = "serin_part"
	// These parts are not metrics: when a series was scraped, and the canary's failures by route.
	scrapedPart, failuresPart = "serin_scraped_at", "serin_failures"
)

// NamePattern is a regular expression for exactly these pods, which needs no escaping in a PromQL string.
func NamePattern(pods []*corev1.Pod) string {
	var names []string
	for _, pod := range pods {
		names = append(names, strings.ReplaceAll(pod.Name, ".", "[.]"))
	}
	return cmp.Or(strings.Join(names, "|"), "no[ ]pod") // an empty pattern would match series without the label
}

// selector names its metric exactly, since Google's and Azure's stores refuse a pattern for the name.
func selector(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(matchers, ",") + "}"
}

// asPromQL writes label matchers. The operator is =~ or !~.
func asPromQL(operator string, matches ...Match) (matchers []string) {
	for _, match := range matches {
		matchers = append(matchers, fmt.Sprintf("%s%s%q", match.Label, operator, match.Pattern))
	}
	return matchers
}

func by(operator string, labels []model.LabelName, expression string) string {
	return fmt.Sprintf("%s by (%s) (%s)", operator, model.LabelNames(sortedSet(labels)), expression)
}

func sortedSet[T cmp.Ordered](items []T) []T {
	return slices.Compact(slices.Sorted(slices.Values(items)))
}

func labelled(label, value, expression string) string {
	return fmt.Sprintf(`label_replace(%s, %q, %q, "", "")`, expression, label, value)
}

func part(name, expression string) string { return labelled(partLabel, name, expression) }

// groupLabels are those that a Counter looks at.
func (f Family) groupLabels() []model.LabelName {
	labels := []model.LabelName{model.BucketLabel}
	for _, match := range slices.Concat(f.Errors, f.ClientErrors, f.Successes, f.Only) {
		labels = append(labels, match.Label)
	}
	for _, metric := range f.Compared {
		for _, match := range metric.Only {
			labels = append(labels, match.Label)
		}
	}
	return labels
}

// stored returns the name under which Prometheus has a metric of the family. It stores a native histogram as one series.
func (f Family) stored(name string) string {
	suffix, isOfDurations := strings.CutPrefix(name, f.Durations)
	if f.Native && isOfDurations && slices.Contains([]string{countSuffix, sumSuffix, bucketSuffix}, suffix) {
		return f.Durations
	}
	return name
}

// parts asks for the family's raw counters, and for when they were scraped. rate() would lose a series' first value, and blur the rest.
func (f Family) parts(keep []model.LabelName, matchers ...string) []string {
	var names []string
	for _, name := range f.names() {
		isUnused := name == f.created() || name == processStart || name == f.Durations+countSuffix && name != f.Requests && !f.MeanOnly
		if (!isUnused || slices.Contains(f.comparedNames(), name)) && !slices.Contains(names, f.stored(name)) {
			names = append(names, f.stored(name))
		}
	}
	parts := []string{part(scrapedPart, by("max", keep, "timestamp("+selector(f.stored(f.Requests), matchers...)+")"))}
	for _, name := range names {
		ofUsers := selector(name, slices.Concat(matchers, asPromQL("!~", f.Ignored...))...)
		parts = append(parts, part(name, by("sum", slices.Concat(keep, f.groupLabels()), ofUsers)))
	}
	return parts
}

// queryParts sends one query, so that no scrape falls between the parts. Each series is named after its part.
func (p *Prometheus) queryParts(ctx context.Context, parts []string) (series model.Vector, at time.Time, _ error) {
	result, err := p.rawQuery(ctx, strings.Join(parts, " or "))
	answer, _ := result.(model.Vector) // the parts give nothing else
	if err != nil || len(answer) == 0 {
		return nil, time.Now(), err
	}
	for _, s := range answer {
		name := s.Metric[partLabel]
		delete(s.Metric, partLabel)
		s.Metric[model.MetricNameLabel] = name
		if s.Histogram == nil {
			series = append(series, s)
		} else {
			series = append(series, asClassic(string(name), s)...)
		}
	}
	return series, answer[0].Timestamp.Time(), nil
}

// scrapedAt is zero if the series do not say.
func scrapedAt(series model.Vector) (at time.Time) {
	for _, s := range series {
		if scraped := time.UnixMilli(int64(s.Value*1000 + 0.5)); nameOf(s) == scrapedPart && scraped.After(at) {
			at = scraped
		}
	}
	return at
}

// interval is how often one series is scraped. It is 0 if that cannot be told yet.
func (p *Prometheus) interval(ctx context.Context, metric string, one *model.Sample) time.Duration {
	var matchers []string
	for label, value := range one.Metric {
		if label != model.MetricNameLabel && label != model.BucketLabel && label.IsValidLegacy() {
			matchers = append(matchers, fmt.Sprintf("%s=%q", label, value))
		}
	}
	result, _ := p.rawQuery(ctx, selector(metric, matchers...)+"[5m]") // without it, the checks learn the interval as they go
	ranges, _ := result.(model.Matrix)
	var gaps []time.Duration
	for _, stream := range ranges {
		for i := 1; i < len(stream.Values); i++ {
			gaps = append(gaps, stream.Values[i].Timestamp.Sub(stream.Values[i-1].Timestamp))
		}
		for i := 1; i < len(stream.Histograms); i++ {
			gaps = append(gaps, stream.Histograms[i].Timestamp.Sub(stream.Histograms[i-1].Timestamp))
		}
	}
	if len(gaps) == 0 {
		return 0
	}
	slices.Sort(gaps)
	return gaps[len(gaps)/2]
}

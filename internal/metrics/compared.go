package metrics

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

// Compared is a metric that a compare check names.
type Compared struct {
	Name string           `json:"name"`
	Kind judge.MetricKind `json:"kind"`
	Only []Match          `json:"only,omitempty"`
}

// names of a histogram include its bare one, under which Prometheus stores a native one.
func (c Compared) names() []string {
	if c.Kind == judge.HistogramKind {
		return []string{c.Name, c.Name + sumSuffix, c.Name + countSuffix}
	}
	return []string{c.Name}
}

func (f Family) comparedNames() (names []string) {
	for _, metric := range f.Compared {
		names = append(names, metric.names()...)
	}
	return names
}

func (c Counter) measures(series model.Vector) (measures []judge.Measure) {
	for i, metric := range c.Compared {
		measure, sumName := judge.Measure{IsLevel: metric.Kind == judge.GaugeKind}, metric.Name
		if metric.Kind == judge.HistogramKind {
			sumName += sumSuffix
		}
		for _, s := range series {
			_, ignored := c.ignored.first(s)
			switch value := float64(s.Value); {
			case ignored, math.IsNaN(value), math.IsInf(value, 0):
			case nameOf(s) == sumName && c.compared[i].all(s):
				measure.Sum, measure.Present = measure.Sum+value, true
			case nameOf(s) == metric.Name+countSuffix && metric.Kind == judge.HistogramKind && c.compared[i].all(s):
				measure.Count += value
			}
		}
		measures = append(measures, measure)
	}
	return measures
}

// FindCompared looks for the metric where the request metrics are. It returns a *MisnamedError if the pods have no such series.
func (f *Found) FindCompared(
	ctx context.Context, client *kube.Client, prometheus *Prometheus, pods []*corev1.Pod, check spec.CompareCheck,
) (Compared, error) {
	names := Compared{Name: check.Metric, Kind: judge.HistogramKind}.names()
	if f.Endpoint == nil {
		read, err := prometheus.survey(ctx, names, f.Labels.matchers(pods[0].Namespace, pods))
		if err != nil {
			return Compared{}, err
		}
		read.types[check.Metric] = prometheus.typeOf(ctx, check.Metric)
		return recogniseCompared(read, check)
	}
	caller := client.PodCaller(pods[0].Namespace)
	defer caller.Close()
	var all page
	for _, pod := range pods { // a pod has no series of a counter that it has yet to raise
		read, err := scrape(ctx, caller, pod.Name, new(*f.Endpoint), textFormat, only(names))
		if err != nil {
			return Compared{}, fmt.Errorf("pod %s at %s: %w", pod.Name, f.Endpoint, err)
		}
		all.series, all.types = append(all.series, read.series...), read.types
	}
	return recogniseCompared(all, check)
}

// typeOf is empty where the store keeps no metadata.
func (p *Prometheus) typeOf(ctx context.Context, metric string) string {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	all, _ := p.api.Metadata(ctx, metric, "") // the name then tells
	if len(all[metric]) == 0 {
		return ""
	}
	return string(all[metric][0].Type)
}

func recogniseCompared(read page, check spec.CompareCheck) (Compared, error) {
	found, byName := Compared{Name: check.Metric, Kind: judge.GaugeKind}, read.byName()
	series, declared := byName[check.Metric], read.types[check.Metric]
	looksLikeCounter := slices.ContainsFunc([]string{"_total", countSuffix, sumSuffix, bucketSuffix},
		func(suffix string) bool { return strings.HasSuffix(check.Metric, suffix) })
	switch {
	case len(byName[check.Metric+sumSuffix]) > 0 && len(byName[check.Metric+countSuffix]) > 0:
		found.Kind, series = judge.HistogramKind, byName[check.Metric+sumSuffix]
	case len(series) == 0:
		return found, &MisnamedError{"stable's pods have no series of " + check.Metric}
	case declared == "counter", declared != "gauge" && looksLikeCounter:
		found.Kind = judge.CounterKind
	}
	for _, label := range slices.Sorted(maps.Keys(check.Labels)) {
		match := Match{model.LabelName(label), check.Labels[label]}
		found.Only = append(found.Only, match)
		matches := func(s *model.Sample) bool {
			_, matched := compile([]Match{match}).first(s)
			return matched
		}
		if !slices.ContainsFunc(series, matches) {
			return found, &MisnamedError{fmt.Sprintf("no series of %s in stable's pods has %s=~%q", check.Metric, label, match.Pattern)}
		}
	}
	return found, nil
}

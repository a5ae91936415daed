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

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/spec"
)

// Every store accepts a query with namesInQuery metrics. At most maxNames of a pod's metrics are looked at.
const namesInQuery, maxNames = 40, 400

// PodLabels are the labels by which a Prometheus knows a pod.
type PodLabels struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
}

var usualPodLabels = []PodLabels{
	{"namespace", "pod"}, {"kubernetes_namespace", "kubernetes_pod_name"}, {"k8s_namespace_name", "k8s_pod_name"}, {"namespace", "pod_name"},
}

func (l PodLabels) matchers(namespace string, pods []*corev1.Pod) []string {
	return []string{fmt.Sprintf("%s=%q", l.Namespace, namespace), fmt.Sprintf("%s=~%q", l.Pod, NamePattern(pods))}
}

// Find looks for the request metrics of some of stable's pods, and returns nil if Prometheus has none.
func (p *Prometheus) Find(ctx context.Context, stable []*corev1.Pod, own spec.Metrics) (*Found, error) {
	var tried []PodLabels
	for _, labels := range usualPodLabels {
		labels = PodLabels{cmp.Or(p.config.NamespaceLabel, labels.Namespace), cmp.Or(p.config.PodLabel, labels.Pod)}
		if slices.Contains(tried, labels) {
			continue
		}
		tried = append(tried, labels)
		if found, err := p.findUnder(ctx, labels, stable, own); found != nil || err != nil {
			return found, err
		}
	}
	return nil, nil
}

func (p *Prometheus) findUnder(ctx context.Context, labels PodLabels, stable []*corev1.Pod, own spec.Metrics) (*Found, error) {
	ofStable := labels.matchers(stable[0].Namespace, stable)
	read, err := p.survey(ctx, namesToAskFor(own), ofStable)
	if err != nil {
		return nil, err
	}
	family, err := recognise(read, own, probes.Of(stable[0].Spec), own.Path)
	lacksCounter, lacksDurations := family == nil && own.Requests == "", family != nil && family.Durations == "" && own.Durations == ""
	if err == nil && (lacksCounter || lacksDurations) { // the program may have its own names for them
		var names []string
		names, err = p.namesOf(ctx, ofStable)
		if err != nil {
			return nil, err
		}
		read, err = p.survey(ctx, sortedSet(append(names, namesToAskFor(own)...)), ofStable)
		if err != nil {
			return nil, err
		}
		family, err = recognise(read, own, probes.Of(stable[0].Spec), own.Path)
	}
	if family == nil {
		return nil, err
	}
	family.Native = read.types[family.Durations] == nativeType
	found := &Found{Family: *family, Labels: &labels}
	found.Overhead, _ = assumedOverhead(*family, read.series, stable[0])
	found.Interval = p.interval(ctx, family.stored(family.Requests), read.byName()[family.Requests][0])
	querier := Querier{Prometheus: p, Namespace: stable[0].Namespace, Labels: labels, Counter: family.Counter()}
	reading, err := querier.Read(ctx, Pods{Stable: stable})
	if len(reading.Samples) > 0 {
		found.Sample = slices.MaxFunc(reading.Samples, func(a, b judge.Sample) int { return cmp.Compare(a.Errors.Requests, b.Errors.Requests) })
	}
	return found, err
}

// namesToAskFor has each histogram under all of its names, and under the bare one of a native histogram.
func namesToAskFor(own spec.Metrics) (names []string) {
	counters, durations := usualCounters, usualDurations
	if own.Requests != "" {
		counters = []string{own.Requests}
	}
	if own.Durations != "" {
		durations = []string{strings.TrimSuffix(own.Durations, bucketSuffix)}
	}
	for _, counter := range counters {
		if histogram, isCount := strings.CutSuffix(counter, countSuffix); isCount {
			durations = append(slices.Clone(durations), histogram)
		}
	}
	for _, histogram := range durations {
		names = append(names, histogram, histogram+countSuffix, histogram+sumSuffix, histogram+bucketSuffix)
	}
	return sortedSet(slices.Concat(counters, names))
}

// namesOf lists the pods' metrics that may be about requests. It returns none if the store cannot list names.
func (p *Prometheus) namesOf(ctx context.Context, matchers []string) (names []string, _ error) {
	const lookBack = 5 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	ofPods := []string{selector("", matchers...)}
	values, warnings, err := p.api.LabelValues(ctx, model.MetricNameLabel, ofPods, time.Now().Add(-lookBack), time.Now())
	if err := cmp.Or(err, partialAnswer(warnings)); err != nil && !isUnsupported(err) {
		return nil, p.explain(err)
	}
	for _, value := range values {
		name := string(value)
		isOfRuntime := slices.ContainsFunc([]string{"go_", "jvm_", "nodejs_", "python_", "process_", "container_", "kube_", "prober_"},
			func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		mayCount := hasCounterSuffix(name) || hasDurationWord(name) || hasRequestWord(name)
		if mayCount && !isOfRuntime && model.IsValidLegacyMetricName(name) && len(names) < maxNames {
			names = append(names, name)
		}
	}
	return names, nil
}

// nativeType marks, among a page's types, a histogram that the store keeps as a native one.
const nativeType = "native"

// survey reads the metrics with all of their labels. Of buckets it reads only the bounds, since nothing else matters here.
func (p *Prometheus) survey(ctx context.Context, names, matchers []string) (page, error) {
	read := page{types: map[string]string{}}
	for some := range slices.Chunk(names, namesInQuery) {
		var parts []string
		for _, name := range some {
			expression := selector(name, matchers...)
			if strings.HasSuffix(name, bucketSuffix) {
				expression = by("sum", []model.LabelName{model.BucketLabel}, expression)
			}
			parts = append(parts, part(name, expression))
		}
		series, _, err := p.queryParts(ctx, parts)
		if err != nil {
			return page{}, err
		}
		for _, s := range series {
			// Only a native histogram gives buckets that have all of their labels.
			if histogram, isBucket := strings.CutSuffix(nameOf(s), bucketSuffix); isBucket && len(s.Metric) > 2 {
				read.types[histogram] = nativeType
			}
		}
		read.series = append(read.series, series...)
	}
	return read, nil
}

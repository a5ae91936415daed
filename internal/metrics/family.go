// Package metrics reads request counters and histograms, from pods or from Prometheus.
package metrics

import (
	"cmp"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// Match holds for a series whose label has a value that the whole pattern matches.
type Match struct {
	Label   model.LabelName `json:"label"`
	Pattern string          `json:"pattern"`
}

// Family is one library's way of counting requests.
type Family struct {
	Requests string `json:"requests"`
	// Durations is a histogram's name, without _bucket. It is empty if the pods have none.
	Durations string `json:"durations,omitempty"`
	// A series counts as errors if any of Errors holds, and not at all if any of Ignored does.
	Errors  []Match `json:"errors"`
	Ignored []Match `json:"ignored,omitempty"`
	// GetBuckets says how to turn the histogram on.
	GetBuckets string `json:"-"`
}

const (
	serverError = `5..`
	// The gRPC codes that OpenTelemetry's conventions lay at the server's door, by name and by number.
	grpcErrorNames   = `(?i:unknown|deadline_?exceeded|unimplemented|internal|unavailable|data_?loss)`
	grpcErrorNumbers = `2|4|12|13|14|15`

	usualProbePaths = `/(healthz?|healthcheck|livez?|liveness|readyz?|readiness|metrics)|/(actuator|health|q/health)/.*`
)

func anyOf(pattern string, labels ...model.LabelName) (matches []Match) {
	for _, label := range labels {
		matches = append(matches, Match{label, pattern})
	}
	return matches
}

// candidateFamilies returns what to look for in a pod: the user's own metric, or else the usual ones.
func candidateFamilies(own spec.Metrics, pod corev1.PodSpec) []Family {
	status := anyOf(serverError, "code", "status", "status_code", "http_response_status_code", "http_status_code")
	probes := anyOf(probePaths(own, pod), "path", "handler", "route", "endpoint", "exported_endpoint", "uri", "url", "http_route", "http_target")
	grpcProbes := anyOf(`/?grpc\.(health|reflection)\..*`, "grpc_service", "grpc_method")
	if own.Requests != "" {
		if own.ErrorLabel != "" {
			status = anyOf(serverError, model.LabelName(own.ErrorLabel))
		}
		for i := range status {
			status[i].Pattern = cmp.Or(own.ErrorValues, serverError)
		}
		return []Family{{own.Requests, strings.TrimSuffix(own.Durations, "_bucket"), status, probes, "name a histogram under metrics.durations"}}
	}
	const classic = "expose the histogram with classic buckets"
	histogram := func(name string, errors, ignored []Match, getBuckets string) Family {
		return Family{name + "_count", name, errors, ignored, getBuckets}
	}
	return []Family{
		{"http_requests_total", "http_request_duration_seconds", status, probes, "expose the histogram http_request_duration_seconds"},
		histogram("http_request_duration_seconds", status, probes, classic),
		// OpenTelemetry, now and before its HTTP conventions were stable.
		histogram("http_server_request_duration_seconds", status, probes, classic),
		histogram("http_server_duration_milliseconds", status, probes, classic),
		histogram("http_server_requests_seconds", status, probes, "set management.metrics.distribution.percentiles-histogram.http.server.requests=true"),
		{"grpc_server_handled_total", "grpc_server_handling_seconds", anyOf(grpcErrorNames, "grpc_code"), grpcProbes, "enable the interceptor's handling-time histogram"},
		histogram("grpc_server_call_duration_seconds", anyOf(grpcErrorNames, "grpc_status"), grpcProbes, classic),
		{
			"istio_requests_total", "istio_request_duration_milliseconds",
			[]Match{{"response_code", serverError}, {"grpc_response_status", grpcErrorNumbers}},
			anyOf("source", "reporter"), "enable REQUEST_DURATION in Istio's Telemetry",
		},
	}
}

func httpProbes(pod corev1.PodSpec) (probes []*corev1.Probe) {
	for _, container := range pod.Containers {
		probes = append(probes, container.StartupProbe, container.ReadinessProbe, container.LivenessProbe)
	}
	return slices.DeleteFunc(probes, func(probe *corev1.Probe) bool { return probe == nil || probe.HTTPGet == nil })
}

func probesPerSecond(pod corev1.PodSpec) (rate float64) {
	for _, probe := range httpProbes(pod) {
		rate += 1 / float64(max(probe.PeriodSeconds, 1))
	}
	return rate
}

// probePaths leaves out a probe of "/", where users' requests go too.
func probePaths(own spec.Metrics, pod corev1.PodSpec) string {
	paths := []string{own.Path}
	for _, probe := range httpProbes(pod) {
		paths = append(paths, strings.Split(probe.HTTPGet.Path, "?")[0])
	}
	pattern := usualProbePaths
	for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
		if strings.Trim(path, "/") != "" {
			pattern += "|" + regexp.QuoteMeta(path)
		}
	}
	return pattern
}

func (f Family) buckets() string { return f.Durations + "_bucket" }

func names(families ...Family) (all []string) {
	for _, family := range families {
		if all = append(all, family.Requests); family.Durations != "" {
			all = append(all, family.buckets())
		}
	}
	return all
}

func nameOf(series *model.Sample) string { return string(series.Metric[model.MetricNameLabel]) }

// recognise returns the best of the families that the series have: one that has counted users' requests, then one with a histogram.
func recognise(families []Family, series model.Vector) (best *Family) {
	bestScore := -1
	for _, family := range families {
		if !slices.ContainsFunc(series, func(s *model.Sample) bool {
			return nameOf(s) == family.Requests && slices.ContainsFunc(family.Errors, func(m Match) bool { return s.Metric[m.Label] != "" })
		}) {
			continue
		}
		score := 1
		if !slices.ContainsFunc(series, func(s *model.Sample) bool {
			return nameOf(s) == family.buckets() && s.Metric[model.BucketLabel] != "+Inf"
		}) {
			family.Durations, score = "", 0
		}
		if counted, _ := family.Counter().Count(series); counted.Requests > 0 {
			score += 2
		}
		if score > bestScore {
			best, bestScore = &family, score
		}
	}
	return best
}

// Counter adds up the series of one pod.
type Counter struct {
	Family
	failed, ignored func(*model.Sample) bool
}

// Counter needs patterns that are valid, as those of a valid request are.
func (f Family) Counter() Counter { return Counter{f, compile(f.Errors), compile(f.Ignored)} }

func compile(matches []Match) func(*model.Sample) bool {
	patterns := make([]*regexp.Regexp, len(matches))
	for i, match := range matches {
		patterns[i] = regexp.MustCompile("^(?:" + match.Pattern + ")$")
	}
	return func(series *model.Sample) bool {
		for i, match := range matches {
			if value, has := series.Metric[match.Label]; has && patterns[i].MatchString(string(value)) {
				return true
			}
		}
		return false
	}
}

// Count takes a series that is absent for zero, as libraries add one at its first request.
func (c Counter) Count(series model.Vector) (errors judge.Tally, durations judge.Histogram) {
	perSecond := 1.0
	if strings.HasSuffix(c.Durations, "_milliseconds") || strings.HasSuffix(c.Durations, "_ms") {
		perSecond = 1000
	}
	within := map[float64]int64{}
	for _, s := range series {
		const largest = 1 << 53
		if usable := s.Value >= 0 && s.Value < largest; !usable || c.ignored(s) {
			continue
		}
		count := int64(math.Round(float64(s.Value)))
		bound, err := strconv.ParseFloat(string(s.Metric[model.BucketLabel]), 64)
		switch {
		case nameOf(s) == c.Requests:
			if errors.Requests += count; c.failed(s) {
				errors.Bad += count
			}
		case nameOf(s) != c.buckets(), err != nil:
		case math.IsInf(bound, 1):
			durations.Count += count
		case bound > 0:
			within[bound/perSecond] += count
		}
	}
	durations.Bounds = slices.Sorted(maps.Keys(within))
	for _, bound := range durations.Bounds {
		durations.Within = append(durations.Within, within[bound])
	}
	return errors, durations
}

package metrics

import (
	"cmp"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

// A library is what Serin knows about one that exposes request metrics. It sets only the fields that it needs.
// Most metrics are recognised by their shape, with no row here. But some stores cannot list a pod's metrics, and are asked for these.
type library struct {
	// requests is its counter, and durations its histogram, unless requests is that histogram's count.
	requests, durations string
	// unit is the histogram's, if its name does not say it.
	unit spec.Unit
	// port is set if its page is on a port of its own, which pods seldom declare. path is set if that is not /metrics.
	port int32
	path string
	// exceptions and started are as in Family. errors mark a request as failed whatever its HTTP status is.
	exceptions, started string
	errors              []Match
	// isMesh is set for a sidecar, which also sees the requests that the application drops.
	isMesh bool
	// perHandler is set if it counts a request once in each handler that the request passes.
	perHandler bool
	// bucketsAdvice says how to turn its histogram on.
	bucketsAdvice string
}

var libraries = []library{
	{requests: "http_requests_total", durations: "http_request_duration_seconds"},
	{requests: "http_requests_received_total"},        // prometheus-net
	{requests: "http_request_duration_seconds_count"}, // express-prom-bundle, Fastify
	// Rack
	{requests: "http_server_requests_total", durations: "http_server_request_duration_seconds", exceptions: "http_server_exceptions_total"},
	// OpenTelemetry, with and without the unit, and before its HTTP conventions were stable
	{requests: "http_server_request_duration_seconds_count", port: 9464},
	{requests: "http_server_request_duration_count", unit: spec.Seconds},
	{requests: "http_server_duration_milliseconds_count"},
	{requests: "http_server_duration_count", unit: spec.Milliseconds},
	{requests: "rpc_server_call_duration_seconds_count"},
	{durations: "rpc_server_duration", unit: spec.Milliseconds},
	{requests: "rails_requests_total", durations: "rails_request_duration_seconds", port: 9394}, // yabeda
	{requests: "rails_requests_total", durations: "rails_request_duration"},
	{requests: "http_server_requests_seconds_count", // Spring
		bucketsAdvice: "set management.metrics.distribution.percentiles-histogram.http.server.requests=true"},
	{requests: "http_server_requests_seconds_count", port: 9000, path: "/q/metrics"}, // Quarkus
	{requests: "grpc_server_handled_total", durations: "grpc_server_handling_seconds", started: "grpc_server_started_total",
		bucketsAdvice: "enable the interceptor's handling-time histogram"},
	{requests: "grpc_server_call_duration_seconds_count"},
	{requests: "echo_requests_total", durations: "echo_request_duration_seconds"},
	{requests: "gin_requests_total", durations: "gin_request_duration_seconds"},
	{requests: "starlette_requests_total", durations: "starlette_request_duration_seconds"},
	{requests: "flask_http_request_duration_seconds_count"},
	{requests: "django_http_responses_total_by_status_view_method_total", durations: "django_http_requests_latency_seconds_by_view_method"},
	{requests: "caddy_http_request_duration_seconds_count", port: 2019, perHandler: true},
	{requests: "envoy_http_downstream_rq_xx", durations: "envoy_http_downstream_rq_time", unit: spec.Milliseconds,
		port: 9901, path: "/stats/prometheus"},
	{durations: "envoy_cluster_upstream_rq_time", unit: spec.Milliseconds},
	{requests: "istio_requests_total", durations: "istio_request_duration_milliseconds", isMesh: true,
		port: 15020, path: "/stats/prometheus", bucketsAdvice: "enable REQUEST_DURATION in Istio's Telemetry"},
	// Linkerd, whose label "error" marks a stream that broke after its status was sent
	{requests: "response_total", durations: "response_latency_ms", isMesh: true, started: "request_total", errors: []Match{{"error", ".+"}}},
}

// usualPaths are tried first, on the application's own ports.
var usualPaths = []string{"/metrics", "/actuator/prometheus"}

var usualCounters, usualDurations, rarerPaths, libraryEndpoints = indexLibraries()

// indexLibraries leaves out the rows with no counter, which only give a histogram's unit.
func indexLibraries() (counters, durations, paths []string, endpoints []kube.Endpoint) {
	for _, l := range libraries {
		if l.requests != "" {
			counters = append(counters, l.requests)
		}
		if l.requests != "" && l.durations != "" {
			durations = append(durations, l.durations)
		}
		if l.path != "" {
			paths = append(paths, l.path)
		}
		if l.port != 0 {
			endpoints = append(endpoints, kube.Endpoint{Port: l.port, Path: cmp.Or(l.path, usualPaths[0])})
		}
	}
	return counters, durations, append(paths, "/prometheus"), endpoints
}

// findLibrary returns the first row that matches, or an empty one.
func findLibrary(matches func(library) bool) library {
	if i := slices.IndexFunc(libraries, matches); i >= 0 {
		return libraries[i]
	}
	return library{}
}

func libraryOf(counter string) library {
	return findLibrary(func(l library) bool { return l.requests == counter })
}

func libraryUnit(histogram string) spec.Unit {
	return findLibrary(func(l library) bool {
		return cmp.Or(l.durations, strings.TrimSuffix(l.requests, countSuffix)) == histogram
	}).unit
}

// BucketsAdvice says how to get a histogram with buckets.
func (f Family) BucketsAdvice() string {
	return cmp.Or(libraryOf(f.Requests).bucketsAdvice,
		"expose a histogram of request durations, and name it under metrics.durations if Serin does not find it")
}

package metrics

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/spec"
)

// usualCounters are those of the common libraries. A store that cannot list a pod's metrics is asked for these.
var usualCounters = []string{
	"http_requests_total", "http_requests_received_total", "http_request_duration_seconds_count",
	"http_server_requests_total", "http_server_requests_seconds_count",
	"http_server_request_duration_seconds_count", "http_server_request_duration_count",
	"http_server_duration_milliseconds_count", "http_server_duration_count",
	"grpc_server_handled_total", "grpc_server_call_duration_seconds_count", "rpc_server_call_duration_seconds_count",
	"echo_requests_total", "gin_requests_total", "starlette_requests_total", "rails_requests_total",
	"flask_http_request_duration_seconds_count", "django_http_responses_total_by_status_view_method_total",
	"caddy_http_request_duration_seconds_count", "envoy_http_downstream_rq_xx", "istio_requests_total", "response_total",
}

// usualDurations go with those of the counters that are not a histogram's count.
var usualDurations = []string{
	"http_request_duration_seconds", "http_server_request_duration_seconds", "grpc_server_handling_seconds",
	"echo_request_duration_seconds", "gin_request_duration_seconds", "starlette_request_duration_seconds",
	"rails_request_duration_seconds", "rails_request_duration", "django_http_requests_latency_seconds_by_view_method",
	"envoy_http_downstream_rq_time", "istio_request_duration_milliseconds", "response_latency_ms",
}

// unitOfName has the histograms whose names do not say it.
var unitOfName = map[string]spec.Unit{
	"http_server_duration":           spec.Milliseconds, // OpenTelemetry, before its HTTP conventions were stable
	"rpc_server_duration":            spec.Milliseconds,
	"envoy_http_downstream_rq_time":  spec.Milliseconds,
	"envoy_cluster_upstream_rq_time": spec.Milliseconds,
	"http_server_request_duration":   spec.Seconds,
}

func hasWord(words string) func(name string) bool {
	return regexp.MustCompile(`(?i)(^|[_:])(` + words + `)([_:]|$)`).MatchString
}

var (
	namesRequests = hasWord(`requests?|reqs?|rq|responses?|handled|http|g?rpc`)
	namesServer   = hasWord(`server|inbound|incoming|http|g?rpc|handled|istio|response`)
	namesInbound  = hasWord(`server|inbound|incoming|envoy_http_downstream`)
	namesOutbound = hasWord(`clients?|outbound|outgoing|upstream|downstream|egress|external|dependency|dependencies|backend|remote|` +
		`httpclient|okhttp|feign|resilience4j|circuit_?breaker`)
	// namesOtherWork is what has an outcome too, and is no request of a user.
	namesOtherWork = hasWord(`db|database|sql|query|queries|redis|cache|kafka|mongo|mongodb|s3|aws|dns|repository|jobs?|tasks?|cron|` +
		`scheduled|background|worker|workqueue|reconcile|gc|jvm|logs?|logback|reloads?|refresh|sync|flush|retries|publish|published|sent|otel|otelcol`)
	// namesNoRequests counts only some requests, or what is not a request though it has an HTTP status.
	namesNoRequests = hasWord(`promhttp|scrapes?|probes?|health|healthchecks?|errors?|failures?|failed|exceptions?|active|` +
		`envoy_cluster|caddy_admin|control`)

	namesDuration = hasWord(`durations?|latency|latencies|time|handling|elapsed|seconds|milliseconds|ms`)
	namesSize     = hasWord(`size|bytes|length|active|connections?|cx|queue|wait|view_runtime|db_runtime|body`)
	namesInFlight = hasWord(`in_?progress|in_?flight|active_requests|requests_active|rq_active`)
	// namesStatistic is a figure about a gauge, and not the gauge.
	namesStatistic = hasWord(`sum|bucket|max|limit|created`)
)

// isOfMesh reports the counter of a sidecar, which also sees the requests that the application drops.
func isOfMesh(counter string) bool {
	return counter == "istio_requests_total" || counter == "response_total"
}

// mayCountRequests tells the name of a counter of requests from the first word of a line that is no metric.
func mayCountRequests(name string) bool {
	return slices.Contains(usualCounters, name) || model.IsValidLegacyMetricName(name) && namesRequests(name) && !callsOthers(name) &&
		(strings.HasSuffix(name, "_total") || strings.HasSuffix(name, countSuffix))
}

func callsOthers(name string) bool { return namesOutbound(name) && !namesInbound(name) }

func unitInName(name string) spec.Unit {
	words := strings.Split(name, "_")
	for i, word := range slices.Backward(words) {
		// Early in a name, "ms" and "us" are more likely a microservice and a region.
		isPlaced := len(word) > 2 || i == len(words)-1 || i > 0 && namesDuration(words[i-1])
		if unit := spec.Unit(word); len(word) > 1 && isPlaced && unit.PerSecond() > 0 {
			return unit
		}
	}
	return unitOfName[name]
}

// sharedWords counts the words with which two names begin, whatever their number.
func sharedWords(a, b string) (count int) {
	first, second := strings.Split(a, "_"), strings.Split(b, "_")
	for count < min(len(first), len(second)) && strings.TrimSuffix(first[count], "s") == strings.TrimSuffix(second[count], "s") {
		count++
	}
	return count
}

// BucketsAdvice says how to get a histogram with buckets.
func (f Family) BucketsAdvice() string {
	switch {
	case strings.HasPrefix(f.Requests, "http_server_requests_seconds"):
		return "set management.metrics.distribution.percentiles-histogram.http.server.requests=true"
	case f.Requests == "grpc_server_handled_total":
		return "enable the interceptor's handling-time histogram"
	case f.Requests == "istio_requests_total":
		return "enable REQUEST_DURATION in Istio's Telemetry"
	default:
		return "expose a histogram of request durations, and name it under metrics.durations if Serin does not find it"
	}
}

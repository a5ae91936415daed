package metrics

import (
	"regexp"
	"slices"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/spec"
)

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
		`scheduled|background|worker|workqueue|reconcile|gc|jvm|logs?|logback|reloads?|refresh|sync|flush|retries|` +
		`publish|published|sent|otel|otelcol`)
	// namesNoRequests counts only some requests, or what is not a request though it has an HTTP status.
	namesNoRequests = hasWord(`promhttp|scrapes?|probes?|health|healthchecks?|errors?|failures?|failed|exceptions?|active|` +
		`envoy_cluster|caddy_admin|control`)

	namesDuration = hasWord(`durations?|latency|latencies|time|handling|elapsed|seconds|milliseconds|ms`)
	namesSize     = hasWord(`size|bytes|length|active|connections?|cx|queue|wait|view_runtime|db_runtime|body`)
	namesInFlight = hasWord(`in_?progress|in_?flight|active_requests|requests_active|rq_active`)
	// namesStatistic is a figure about a gauge, and not the gauge.
	namesStatistic = hasWord(`sum|bucket|max|limit|created`)
)

func isOfMesh(counter string) bool { return libraryOf(counter).isMesh }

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
	return libraryUnit(name)
}

// sharedWords counts the words with which two names begin, whatever their number.
func sharedWords(a, b string) (count int) {
	first, second := strings.Split(a, "_"), strings.Split(b, "_")
	for count < min(len(first), len(second)) && strings.TrimSuffix(first[count], "s") == strings.TrimSuffix(second[count], "s") {
		count++
	}
	return count
}

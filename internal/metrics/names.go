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
	hasRequestWord  = hasWord(`requests?|reqs?|rq|responses?|handled|http|g?rpc`)
	hasServerWord   = hasWord(`server|inbound|incoming|http|g?rpc|handled|istio|response`)
	hasInboundWord  = hasWord(`server|inbound|incoming|envoy_http_downstream`)
	hasOutboundWord = hasWord(`clients?|outbound|outgoing|upstream|downstream|egress|external|dependency|dependencies|backend|remote|` +
		`httpclient|okhttp|feign|resilience4j|circuit_?breaker`)
	// hasOtherWorkWord matches work that has an outcome too, but is not a user's request.
	hasOtherWorkWord = hasWord(`db|database|sql|query|queries|redis|cache|kafka|mongo|mongodb|s3|aws|dns|repository|jobs?|tasks?|cron|` +
		`scheduled|background|worker|workqueue|reconcile|gc|jvm|logs?|logback|reloads?|refresh|sync|flush|retries|` +
		`publish|published|sent|otel|otelcol`)
	// hasNonRequestWord matches metrics that count only some requests, or things that have an HTTP status and are not requests.
	hasNonRequestWord = hasWord(`promhttp|scrapes?|probes?|health|healthchecks?|errors?|failures?|failed|exceptions?|active|` +
		`envoy_cluster|caddy_admin|control`)

	hasDurationWord = hasWord(`durations?|latency|latencies|time|handling|elapsed|seconds|milliseconds|ms`)
	hasSizeWord     = hasWord(`size|bytes|length|active|connections?|cx|queue|wait|view_runtime|db_runtime|body`)
	hasInFlightWord = hasWord(`in_?progress|in_?flight|active_requests|requests_active|rq_active`)
	// hasStatisticWord matches a figure about a gauge, such as its maximum.
	hasStatisticWord = hasWord(`sum|bucket|max|limit|created`)
)

func isOfMesh(counter string) bool { return libraryOf(counter).isMesh }

// mayCountRequests reports whether a line that could not be parsed begins with the name of a request counter.
func mayCountRequests(name string) bool {
	return slices.Contains(usualCounters, name) ||
		model.IsValidLegacyMetricName(name) && hasRequestWord(name) && !isOutbound(name) && hasCounterSuffix(name)
}

func hasCounterSuffix(name string) bool {
	return strings.HasSuffix(name, "_total") || strings.HasSuffix(name, countSuffix)
}

func isOutbound(name string) bool { return hasOutboundWord(name) && !hasInboundWord(name) }

func unitInName(name string) spec.Unit {
	words := strings.Split(name, "_")
	for i, word := range slices.Backward(words) {
		// Early in a name, "ms" and "us" are more likely a microservice and a region.
		isPlaced := len(word) > 2 || i == len(words)-1 || i > 0 && hasDurationWord(words[i-1])
		if unit := spec.Unit(word); len(word) > 1 && isPlaced && unit.PerSecond() > 0 {
			return unit
		}
	}
	return libraryUnit(name)
}

// sharedWords counts the words with which both names begin, singular or plural.
func sharedWords(a, b string) (count int) {
	first, second := strings.Split(a, "_"), strings.Split(b, "_")
	for count < min(len(first), len(second)) && strings.TrimSuffix(first[count], "s") == strings.TrimSuffix(second[count], "s") {
		count++
	}
	return count
}

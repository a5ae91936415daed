package metrics

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/probes"
	"github.com/serin-rollouts/serin/spec"
)

// routeLabels say what was called. The last few hold a name, and not a path.
var routeLabels = []model.LabelName{
	"http_route", "route", "path", "uri", "url", "handler", "exported_endpoint", "endpoint", "http_target", "url_path", "url_rule",
	"grpc_method", "rpc_method", "view", "controller",
}

// nonUserSeries match the series that count no user's request: outgoing calls, probes, and a proxy's own pages.
var nonUserSeries = []Match{
	{"direction", "(?i:out(bound|going)?|egress)"}, {"reporter", "source"}, {"span_kind", "(?i:(span_kind_)?client)"}, {"kind", "(?i:client)"},
	{"grpc_service", grpcProbes}, {"grpc_method", grpcProbes}, {"rpc_service", grpcProbes}, {"rpc_method", grpcProbes},
	{"envoy_http_conn_manager_prefix", "admin|async-client"},
	{"target_port", "4191"}, {"route_name", "probe"}, {"authz_name", "probe"}, // Linkerd
	{"view", healthViews}, {"controller", healthViews},
}

const (
	grpcProbes = `/?grpc\.(health|reflection)\..*`
	// A name that only begins with "health" may be what the service is about.
	healthViews = `(?i:(.*[^a-z])?(healthz?|(health[_-]?check|readiness|liveness|prometheus)([^a-z].*)?))`
)

// outboundLabels name the other end of a call, which a server's own metric has no need of.
var outboundLabels = []model.LabelName{
	"client_name", "clientName", "upstream", "peer_service", "net_peer_name", "target_host", "dependency",
}

// A recogniser finds a page's request metric by its name, its labels and their values.
type recogniser struct {
	page
	metrics map[string]model.Vector
	own     spec.Metrics
	// nonUserPaths matches the paths of probes and scrapes.
	nonUserPaths string
}

// A candidate is a metric that counts requests by status.
type candidate struct {
	Family
	isCode bool
	// all counts its requests, and users those that no label shows to be probes or scrapes.
	all, users int64
}

// A MisnamedError means that a metric which the user has named exists, but does not fit the user's description.
type MisnamedError struct{ problem string }

func (e *MisnamedError) Error() string { return e.problem }

// recognise returns nil if the page has no request metric.
func recognise(read page, own spec.Metrics, probed []probes.Probe, pagePath string) (*Family, error) {
	r := recogniser{page: read, metrics: read.byName(), own: own, nonUserPaths: probes.PathPattern(probed, pagePath)}
	find := r.byShape
	if own.Requests != "" {
		find = r.named
	}
	family, err := find()
	if family != nil && own.Durations != "" && family.Durations == "" && r.candidateOf(*family, true).all > 0 { // else it may be idle
		return nil, &MisnamedError{fmt.Sprintf("there is no histogram or summary %s beside %s", own.Durations, family.Requests)}
	}
	return family, err
}

func (r recogniser) byShape() (*Family, error) {
	var candidates []candidate
	for _, name := range slices.Sorted(maps.Keys(r.metrics)) {
		status := r.statusOfRequests(name)
		if status != nil && r.hasLabels(name) {
			family := r.describe(name)
			status.applyTo(&family, labelValues(r.metrics[name]))
			candidates = append(candidates, r.candidateOf(family, status.isCode))
		}
	}
	if len(candidates) == 0 {
		return nil, nil
	}
	return new(choose(candidates).Family), nil
}

func (r recogniser) named() (*Family, error) {
	name, label := r.own.Requests, model.LabelName(r.own.ErrorLabel)
	series := r.metrics[name]
	if len(series) == 0 {
		return nil, nil
	}
	family, labels, status := r.describe(name), labelValues(series), statusOf(name, series, label)
	if status != nil {
		label = status.label
	}
	if label == "" && r.own.ErrorValues != "" {
		label = firstOf(labels, "code", "status", "status_code", "http_response_status_code", "http_status_code")
	}
	switch {
	case !r.hasLabels(name):
		return nil, &MisnamedError{fmt.Sprintf("%s lacks a label of metrics.labels: check their names", name)}
	case label != "" && len(labels[label]) == 0:
		return nil, &MisnamedError{fmt.Sprintf("%s has no label %s, which metrics.errorLabel names", name, label)}
	case r.own.ErrorValues != "" && label != "":
		if err := applyErrorValues(&family, label, r.own.ErrorValues, labels[label]); err != nil {
			return nil, err
		}
	case status != nil:
		status.applyTo(&family, labels)
	default:
		return nil, &MisnamedError{"no label of " + name + " tells Serin which requests failed: set metrics.errorLabel and errorValues"}
	}
	return &family, nil
}

func firstOf(labels map[model.LabelName][]string, wanted ...model.LabelName) model.LabelName {
	for _, label := range wanted {
		if len(labels[label]) > 0 {
			return label
		}
	}
	return ""
}

// hasLabels keeps a misspelt filter from letting every series through.
func (r recogniser) hasLabels(name string) bool {
	labels := labelValues(r.metrics[name])
	for label := range r.own.Labels {
		if len(labels[model.LabelName(label)]) == 0 {
			return false
		}
	}
	return true
}

// statusOfRequests is nil unless the metric counts the requests that the pod answers.
func (r recogniser) statusOfRequests(name string) *status {
	countsOther := hasNonRequestWord(name) && !hasInboundWord(name) || strings.HasSuffix(name, "exceptions_total") ||
		strings.Contains(name, "_active_")
	if !r.isCounter(name) || countsOther || isOutbound(name) || firstOf(labelValues(r.metrics[name]), outboundLabels...) != "" {
		return nil
	}
	status := statusOf(name, r.metrics[name], "")
	if status == nil || !status.isCode && hasOtherWorkWord(name) && !hasServerWord(name) {
		return nil
	}
	return status
}

func (r recogniser) isCounter(name string) bool {
	namedAsOne := hasCounterSuffix(name) || slices.Contains(usualCounters, name)
	return r.types[name] == "counter" || r.types[name] != "gauge" && namedAsOne
}

// describe fills in everything but which statuses are errors.
func (r recogniser) describe(name string) Family {
	family, labels := Family{Requests: name}, labelValues(r.metrics[name])
	for _, label := range slices.Sorted(maps.Keys(r.own.Labels)) {
		family.Only = append(family.Only, Match{model.LabelName(label), r.own.Labels[label]})
	}
	r.addDurations(&family)
	seen := labelValues(slices.Concat(r.metrics[name], r.metrics[family.Durations+countSuffix]))
	for _, match := range nonUserSeries {
		if _, chosen := r.own.Labels[string(match.Label)]; !chosen && (len(seen[match.Label]) > 0 || isOfMesh(name)) {
			family.Ignored = append(family.Ignored, match)
		}
	}
	for _, label := range routeLabels {
		if label == "endpoint" && len(seen["job"]) > 0 && !isRoute(label, seen[label]) {
			continue // the name of the scraped port, which may well be "metrics"
		}
		if len(seen[label]) > 0 || label == "http_route" { // OpenTelemetry adds that only once a route has matched
			family.Ignored = append(family.Ignored, Match{label, r.nonUserPaths})
		}
		if family.Route == "" && isRoute(label, labels[label]) {
			family.Route = label
		}
	}
	r.addCompanions(&family)
	return family
}

// isRoute requires a path in the labels that have other uses too. A ServiceMonitor, for one, puts the port's name into "endpoint".
func isRoute(label model.LabelName, values []string) bool {
	if label == "endpoint" || label == "handler" {
		return slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, "/") })
	}
	return len(values) > 0
}

func (r recogniser) addDurations(family *Family) {
	family.Durations = cmp.Or(strings.TrimSuffix(r.own.Durations, bucketSuffix), r.durationsOf(family.Requests))
	var largest float64
	for _, s := range r.metrics[family.Durations+bucketSuffix] {
		if bound, err := strconv.ParseFloat(string(s.Metric[model.BucketLabel]), 64); err == nil && s.Metric[model.BucketLabel] != "+Inf" {
			largest = max(largest, bound)
		}
	}
	family.MeanOnly = largest == 0
	if family.MeanOnly && len(r.metrics[family.Durations+sumSuffix]) == 0 {
		family.Durations, family.MeanOnly = "", false
		return
	}
	if r.types[family.Durations] == nativeType {
		largest = 0 // those bounds are Serin's own, and say nothing of the unit
	}
	declared := spec.Unit(r.units[family.Durations])
	family.PerSecond = cmp.Or(r.own.Unit.PerSecond(), declared.PerSecond(), unitInName(family.Durations).PerSecond(), perSecondOf(largest))
}

// perSecondOf tells the unit from the largest bound, which people set somewhere between a quarter of a second and a few minutes.
func perSecondOf(largestBound float64) float64 {
	const maxSeconds = 240
	perSecond := 1.0
	for largestBound/perSecond > maxSeconds && perSecond < spec.Nanoseconds.PerSecond() {
		perSecond *= 1000
	}
	return perSecond
}

// durationsOf finds the histogram or the summary that times the requests of a counter.
func (r recogniser) durationsOf(counter string) (best string) {
	isDuration := func(name string) bool { return hasDurationWord(name) && !hasSizeWord(name) }
	own, isCount := strings.CutSuffix(counter, countSuffix)
	if isCount && isDuration(own) && len(r.metrics[own+sumSuffix])+len(r.metrics[own+bucketSuffix]) > 0 {
		return own
	}
	bestScore := 0
	for _, series := range slices.Sorted(maps.Keys(r.metrics)) {
		name, timed := strings.CutSuffix(series, sumSuffix)
		if !timed {
			name, timed = strings.CutSuffix(series, bucketSuffix)
		}
		if !timed || !isDuration(name) || isOutbound(name) || hasOtherWorkWord(name) && !hasOtherWorkWord(counter) {
			continue
		}
		shared, ofRequests := sharedWords(name, counter), hasRequestWord(name)
		// One word in common may only be the program's name, and two protocols have different requests.
		if !ofRequests && shared < strings.Count(counter, "_") || grpcName.MatchString(name) != grpcName.MatchString(counter) ||
			isOfMesh(counter) && shared == 0 {
			continue
		}
		hasRoute := firstOf(labelValues(r.metrics[series]), routeLabels...) != ""
		score := 1 + 8*shared + scoreOf(slices.Contains(usualDurations, name), hasRoute, len(r.metrics[name+bucketSuffix]) > 0)
		if score > bestScore {
			best, bestScore = name, score
		}
	}
	return best
}

// addCompanions adds the metrics that show the requests which the counter misses.
func (r recogniser) addCompanions(family *Family) {
	known := libraryOf(family.Requests) // these have no series until their first event, so the page may not show them
	family.Exceptions, family.Started = known.exceptions, known.started
	if known.perHandler {
		family.Only = append(family.Only, r.outermostHandler(family.Requests)...)
	}
	for _, name := range slices.Sorted(maps.Keys(r.metrics)) {
		if !family.CountsInFlight() && r.countsUnfinished(name) && sharedWords(name, family.Requests) > 0 {
			family.InFlight = name
		}
	}
}

// countsUnfinished tells a gauge of requests in flight from what else is said of them, such as their age or their limit.
func (r recogniser) countsUnfinished(name string) bool {
	if !hasInFlightWord(name) || isOutbound(name) {
		return false
	}
	if strings.Contains(name, "_active_seconds") { // Micrometer's timer of running tasks, whose count is a gauge
		return strings.HasSuffix(name, "count")
	}
	return !r.isCounter(name) && !hasStatisticWord(name)
}

// outermostHandler is for Caddy, which counts a request once in each handler that it passes.
func (r recogniser) outermostHandler(counter string) []Match {
	counts, busiest := map[model.LabelValue]model.SampleValue{}, model.LabelValue("")
	for _, s := range r.metrics[counter] {
		handler := s.Metric["handler"]
		counts[handler] += s.Value
		if handler != "metrics" && (busiest == "" || counts[handler] > counts[busiest]) {
			busiest = handler
		}
	}
	if _, chosen := r.own.Labels["handler"]; chosen || !model.LabelName(busiest).IsValidLegacy() {
		return nil
	}
	return []Match{{"handler", string(busiest)}}
}

func (r recogniser) candidateOf(family Family, isCode bool) candidate {
	var users, all judge.Sample
	family.Counter().Count(r.metrics[family.Requests], &users)
	Family{Requests: family.Requests}.Counter().Count(r.metrics[family.Requests], &all)
	return candidate{family, isCode, all.Errors.Requests, users.Errors.Requests}
}

// choose first picks the requests to judge, and then the best of the metrics that count those same requests.
func choose(candidates []candidate) candidate {
	merit := func(c candidate) int {
		return scoreOf(hasRequestWord(c.Requests), c.users > 0, hasServerWord(c.Requests), c.isCode, isOfMesh(c.Requests))
	}
	busiest := slices.MaxFunc(candidates, func(a, b candidate) int { return cmp.Or(merit(a)-merit(b), cmp.Compare(a.users, b.users)) })
	if isOfMesh(busiest.Requests) {
		return busiest
	}
	twins := slices.DeleteFunc(candidates, func(c candidate) bool {
		const alike = 10 // a page is not written at one instant, and a library may count its own scrapes in only some metrics
		differs := max(c.all-busiest.all, busiest.all-c.all) > busiest.all/alike
		return differs || c.isCode != busiest.isCode || c.Requests != busiest.Requests && sharedWords(c.Requests, busiest.Requests) == 0
	})
	detail := func(c candidate) int {
		hasBuckets, isUsual := c.Durations != "" && !c.MeanOnly, slices.Contains(usualCounters, c.Requests)
		return scoreOf(c.Route != "", hasBuckets, !hasSizeWord(c.Requests), isUsual, strings.HasSuffix(c.Requests, "_total"))
	}
	return slices.MaxFunc(twins, func(a, b candidate) int { return detail(a) - detail(b) })
}

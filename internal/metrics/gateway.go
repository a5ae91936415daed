package metrics

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

const sideLabel = "serin_side"

// Gateway is the series in which a gateway, or the proxies of a mesh's callers, count what each side has answered.
type Gateway struct {
	Name   string `json:"name"`
	Family Family `json:"family"`
	// Canary and Stable select each side's series.
	Canary []Match `json:"canary"`
	Stable []Match `json:"stable"`
	// Interval is how often Prometheus scrapes them, if that is known.
	Interval time.Duration `json:"interval,omitempty"`
	// Bounds are those of its histogram when it was found.
	Bounds []float64 `json:"-"`
}

// Sides are the names by which a gateway may know the two sides.
type Sides struct {
	Namespace, Stable, Canary string
	// Services has the canary's for each of stable's, if a route divides the requests. Most gateways can tell nothing else apart.
	Services map[string]string
}

func anyOf(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = regexp.QuoteMeta(name)
	}
	return "(" + strings.Join(quoted, "|") + ")"
}

// knownGateways lists a gateway once for each label that it may have, since Prometheus renames a label that clashes with a target's.
func knownGateways(sides Sides) (gateways []Gateway) {
	namespace := regexp.QuoteMeta(sides.Namespace)
	add := func(name string, family Family, scope []Match, label model.LabelName, canary, stable string) {
		gateways = append(gateways, Gateway{
			Name: name, Family: family,
			Canary: append(slices.Clone(scope), Match{label, canary}), Stable: append(slices.Clone(scope), Match{label, stable}),
		})
	}
	proxy := func(requests string, status, grpcStatus model.LabelName) Family {
		return Family{
			Requests: requests, Durations: libraryOf(requests).durations,
			Errors:       append([]Match{{status, httpErrors}, {grpcStatus, grpcErrorNumbers}}, libraryOf(requests).errors...),
			ClientErrors: []Match{{status, `4\d\d`}, {grpcStatus, grpcClientNumbers}},
		}
	}
	canary, stable := regexp.QuoteMeta(sides.Canary), regexp.QuoteMeta(sides.Stable)
	istio := proxy("istio_requests_total", "response_code", "grpc_response_status")
	linkerd := proxy("response_total", "status_code", "grpc_status")
	if len(sides.Services) > 0 {
		canaries, stables := anyOf(slices.Sorted(maps.Values(sides.Services))), anyOf(slices.Sorted(maps.Keys(sides.Services)))
		// When a Service has no endpoint, Istio's series name no workload, but they still name the Service.
		scope := []Match{{"reporter", "source"}, {"destination_service_namespace", namespace}}
		add("Istio", istio, scope, "destination_service_name", canaries, stables)
		// For gRPC, Traefik's code is gRPC's, so 0 is no error.
		traefik := Family{
			Requests: "traefik_service_requests_total", Durations: "traefik_service_request_duration_seconds",
			Errors: []Match{{"code", `5\d\d|499|` + grpcErrorNumbers}}, ClientErrors: []Match{{"code", `4\d\d|` + grpcClientNumbers}},
			Ignored: []Match{{"protocol", "websocket|sse"}},
		}
		service := func(names string) string {
			return `(.*-svc-)?` + namespace + `-` + names + `-((http|grpc)-)?[0-9]+@kubernetesgateway`
		}
		for _, label := range []model.LabelName{"exported_service", "service"} {
			add("Traefik", traefik, nil, label, service(canaries), service(stables))
		}
	}
	add("Istio", istio, []Match{{"reporter", "source"}, {"destination_workload_namespace", namespace}}, "destination_workload", canary, stable)
	add("Linkerd", linkerd, []Match{{"direction", "outbound"}, {"dst_namespace", namespace}}, "dst_deployment", canary, stable)
	return gateways
}

// FindGateway returns nil if Prometheus has no gateway's series that tell stable from a canary.
func (p *Prometheus) FindGateway(ctx context.Context, sides Sides, own spec.GatewayCheck) (*Gateway, error) {
	candidates := knownGateways(sides)
	if own.Requests != "" {
		label := model.LabelName(own.Label)
		family := Family{Requests: own.Requests, Durations: strings.TrimSuffix(own.Durations, bucketSuffix)}
		candidates = []Gateway{{Name: "the gateway", Family: family, Canary: []Match{{label, own.Canary}}, Stable: []Match{{label, own.Stable}}}}
	}
	var parts []string
	for i, candidate := range candidates {
		ofStable := selector(candidate.Family.Requests, asPromQL("=~", candidate.Stable...)...)
		parts = append(parts, part(fmt.Sprint(i), fmt.Sprintf("topk(%d, %s)", routesAsked, ofStable)))
	}
	series, _, err := p.queryParts(ctx, parts)
	if err != nil {
		return nil, err
	}
	found := page{series: series}.byName()
	for i, candidate := range candidates {
		if ofStable := found[fmt.Sprint(i)]; len(ofStable) > 0 {
			return p.inspectGateway(ctx, candidate, ofStable)
		}
	}
	return nil, nil
}

func (p *Prometheus) inspectGateway(ctx context.Context, gateway Gateway, series model.Vector) (*Gateway, error) {
	family := &gateway.Family
	if len(family.Errors) == 0 {
		status := statusOf(family.Requests, series, "")
		if status == nil {
			return nil, &MisnamedError{fmt.Sprintf("no label of %s holds statuses", family.Requests)}
		}
		status.applyTo(family, labelValues(series))
	}
	gateway.Interval = p.interval(ctx, family.Requests, series[0])
	reading, err := GatewayQuerier{Prometheus: p, Gateway: gateway, Counter: family.Counter()}.Read(ctx, Pods{})
	for _, sample := range reading.Samples {
		gateway.Bounds = sample.Durations.Bounds
	}
	if len(gateway.Bounds) == 0 {
		family.Durations = ""
	} else if unitInName(family.Durations) == "" { // it was read as seconds
		family.PerSecond = perSecondOf(slices.Max(gateway.Bounds))
		for i := range gateway.Bounds {
			gateway.Bounds[i] /= family.PerSecond
		}
	}
	return &gateway, err
}

// GatewayQuerier reads a gateway's counters from Prometheus, and gives each side as one sample.
type GatewayQuerier struct {
	Prometheus *Prometheus
	Gateway    Gateway
	Counter    Counter
	// Promoted is set once stable's series are those of the new pods. They are then given as the canary's.
	Promoted bool
}

// Read sends one query. A side that has no series yet has had no request.
func (q GatewayQuerier) Read(ctx context.Context, pods Pods) (Reading, error) {
	var parts []string
	for side, selected := range map[string][]Match{"canary": q.Gateway.Canary, "stable": q.Gateway.Stable} {
		parts = append(parts, labelled(sideLabel, side, strings.Join(q.Counter.parts(nil, asPromQL("=~", selected...)...), " or ")))
	}
	slices.Sort(parts)
	series, at, err := q.Prometheus.queryParts(ctx, parts)
	reading, scraped := Reading{Reading: judge.Reading{At: at}}, scrapedAt(series)
	if scraped.IsZero() {
		return reading, err
	}
	ofSide := func(side model.LabelValue) model.Vector {
		return slices.DeleteFunc(slices.Clone(series), func(s *model.Sample) bool { return s.Metric[sideLabel] != side })
	}
	// The canary's latency counts once its newest pod is warm, and not while it has none.
	canary := judge.Sample{Pod: "canary", Canary: true, WholeSide: true, At: scraped, ReadySince: at}
	if len(pods.Canary) > 0 {
		canary.ReadySince = health.ReadySince(pods.Canary[len(pods.Canary)-1])
	}
	stable := judge.Sample{Pod: "stable", WholeSide: true, At: scraped}
	if q.Promoted {
		canary.Pod = stable.Pod
		q.Counter.Count(ofSide("stable"), &canary)
		reading.Samples = []judge.Sample{canary} // the failures that it has counted may be those of the old pods
		return reading, nil
	}
	q.Counter.Count(ofSide("canary"), &canary)
	q.Counter.Count(ofSide("stable"), &stable)
	reading.Samples, reading.Failures = []judge.Sample{canary, stable}, q.Counter.failures(ofSide("canary"))
	return reading, nil
}

// Observe fails if Prometheus has stopped scraping the gateway.
func (q GatewayQuerier) Observe(traffic *judge.Traffic, rules judge.Rules, reading Reading, _ Pods) error {
	reading.Split.CanaryPods, reading.Split.StablePods = min(reading.Split.CanaryPods, 1), min(reading.Split.StablePods, 1)
	traffic.Observe(rules, reading.Reading)
	if traffic.Overdue("stable", time.Time{}, reading.Reading) {
		return fmt.Errorf("the Prometheus has no recent %s for either side: check that it scrapes %s", q.Counter.Requests, q.Gateway.Name)
	}
	return nil
}

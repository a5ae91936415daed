package metrics

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

func sidesOfShop(routed bool) Sides {
	sides := Sides{Namespace: "prod", Stable: "shop", Canary: "shop-canary"}
	if routed {
		sides.Services = map[string]string{"shop": "shop-canary"}
	}
	return sides
}

// A gatewayShape writes a gateway's series. Its labels have $NS and $APP for the workload.
type gatewayShape struct{ requests, durations, bound, labels, status string }

func (g gatewayShape) series(namespace, app string, counts map[string]int) (text string) {
	labels, all := strings.NewReplacer("$NS", namespace, "$APP", app).Replace(g.labels), 0
	for status, count := range counts {
		text += fmt.Sprintf("%s{%s,%s=%q} %d\n", g.requests, labels, g.status, status, count)
		all += count
	}
	for _, bound := range []string{g.bound, "+Inf"} {
		text += fmt.Sprintf("%s_bucket{%s,le=%q} %d\n", g.durations, labels, bound, all)
	}
	return text
}

func traefikWith(labels string) gatewayShape {
	return gatewayShape{
		"traefik_service_requests_total",
		"traefik_service_request_duration_seconds",
		"0.3",
		`protocol="http",` + labels,
		"code",
	}
}

func istioWith(labels string) gatewayShape {
	return gatewayShape{"istio_requests_total", "istio_request_duration_milliseconds", "300", labels, "response_code"}
}

func linkerdWith(labels string) gatewayShape {
	return gatewayShape{"response_total", "response_latency_ms", "300", labels, "status_code"}
}

func TestGatewayTellsTheSidesFromEachOtherAndFromTheirNeighbours(t *testing.T) {
	for name, c := range map[string]struct {
		gatewayShape
		routed bool
		own    spec.GatewayCheck
	}{
		"Traefik up to 3.7.0": {gatewayShape: traefikWith(`service="$NS-$APP-http-80@kubernetesgateway"`), routed: true},
		"Traefik 3.7.9": {
			gatewayShape: traefikWith(`service="httproute-prod-shop-gw-edge-web-ep-web-0-1a2b-svc-$NS-$APP-0@kubernetesgateway"`), routed: true,
		},
		"Traefik, renamed by Prometheus": {
			gatewayShape: traefikWith(`service="traefik",exported_service="$NS-$APP-http-80@kubernetesgateway"`), routed: true,
		},
		"Istio by workload": {gatewayShape: istioWith(`reporter="source",destination_workload_namespace="$NS",destination_workload="$APP"`)},
		"Istio by Service": {
			gatewayShape: istioWith(`reporter="source",destination_workload="unknown",` +
				`destination_service_namespace="$NS",destination_service_name="$APP"`),
			routed: true,
		},
		"Linkerd": {gatewayShape: linkerdWith(`direction="outbound",dst_namespace="$NS",dst_deployment="$APP",error=""`)},
		"the user's own, with no unit in its name": {
			gatewayShape: gatewayShape{"edge_responses_total", "edge_response_time", "300", `pool="$NS/$APP"`, "status"},
			own: spec.GatewayCheck{
				Requests: "edge_responses_total", Durations: "edge_response_time", Label: "pool", Canary: "prod/shop-canary", Stable: "prod/shop",
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			text := c.series("prod", "shop", map[string]int{"200": 90}) +
				c.series("prod", "shop-canary", map[string]int{"200": 6, "404": 1, "502": 2, "499": 1})
			for _, other := range [][2]string{{"prod", "shop-2"}, {"prod", "shop-canary-2"}, {"prod", "my-shop"}, {"pre-prod", "shop"}} {
				text += c.series(other[0], other[1], map[string]int{"500": 1000})
			}
			store := storeThat(t, holding(parse(t, text, survey()).series))
			gateway, err := store.FindGateway(t.Context(), sidesOfShop(c.routed), c.own)
			require.NoError(t, err)
			require.NotNil(t, gateway)
			assert.Equal(t, []float64{0.3}, gateway.Bounds)
			assert.Equal(t, 15*time.Second, gateway.Interval)

			reading, err := GatewayQuerier{Prometheus: store.Prometheus, Gateway: *gateway, Counter: gateway.Family.Counter()}.
				Read(t.Context(), Pods{})
			require.NoError(t, err)
			require.Len(t, reading.Samples, 2)
			canary, stable := reading.Samples[0], reading.Samples[1]
			assert.Equal(t, judge.Tally{Requests: 10, Bad: 3}, canary.Errors)
			assert.EqualValues(t, 1, canary.ClientErrors)
			assert.Equal(t, judge.Histogram{Bounds: []float64{0.3}, Within: []int64{10}, Count: 10}, canary.Durations)
			assert.Equal(t, judge.Tally{Requests: 90}, stable.Errors)
			assert.Len(t, reading.Failures, 3)
		})
	}
}

func TestSeriesThatCannotTellTheSidesApartAreNoGateway(t *testing.T) {
	for name, shape := range map[string]gatewayShape{
		"Traefik with no route":  traefikWith(`service="$NS-$APP-http-80@kubernetesgateway"`),
		"Istio's own sidecar":    istioWith(`reporter="destination",destination_workload_namespace="$NS",destination_workload="$APP"`),
		"Linkerd's inbound side": linkerdWith(`direction="inbound",dst_namespace="$NS",dst_deployment="$APP"`),
	} {
		series := parse(t, shape.series("prod", "shop", map[string]int{"200": 90}), survey()).series
		gateway, err := storeThat(t, holding(series)).FindGateway(t.Context(), sidesOfShop(false), spec.GatewayCheck{})
		require.NoError(t, err)
		assert.Nil(t, gateway, name)
	}
}

func TestCodeZeroIsAnErrorToIstioAndGRPCsSuccessToTraefik(t *testing.T) {
	const text = `traefik_service_requests_total{protocol="grpc",code="0"} 8
		traefik_service_requests_total{protocol="grpc",code="14"} 2
		istio_requests_total{response_code="200",grpc_response_status="0"} 8
		istio_requests_total{response_code="0",response_flags="DC"} 2
		response_total{status_code="200",error=""} 8
		response_total{classification="failure",error="connect"} 2`
	for _, gateway := range knownGateways(sidesOfShop(true)) {
		var sample judge.Sample
		gateway.Family.Counter().Count(parse(t, text, survey()).series, &sample)
		assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, sample.Errors, gateway.Name)
	}
}

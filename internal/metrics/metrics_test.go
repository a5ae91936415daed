package metrics

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

func count(t *testing.T, own spec.Metrics, page string) (*Family, judge.Tally, judge.Histogram) {
	t.Helper()
	families := candidateFamilies(own, fixture.Parse[corev1.PodSpec](t, `containers: [{readinessProbe: {httpGet: {path: "/am-i-up?full"}}, livenessProbe: {httpGet: {path: /}}}]`))
	series, err := parse(strings.NewReader(strings.ReplaceAll(page, "\t", "")), names(families...))
	require.NoError(t, err)
	family := recognise(families, series)
	if family == nil {
		return nil, judge.Tally{}, judge.Histogram{}
	}
	errors, durations := family.Counter().Count(series)
	return family, errors, durations
}

// Each page has ten requests of users, two of them failed and seven within 100 ms, and some that must not count.
func TestUsualFamilies(t *testing.T) {
	for name, page := range map[string]string{
		"Prometheus client": `# TYPE http_requests_total counter
			http_requests_total{code="200",path="/"} 5
			http_requests_total{code="404",path="/cart"} 3
			http_requests_total{code="503",path="/cart"} 2
			http_requests_total{code="503",path="/am-i-up"} 40
			http_requests_total_created{code="200"} 1.7e9
			not a metric at all {
			http_request_duration_seconds_bucket{le="0.1"} 7
			http_request_duration_seconds_bucket{le="+Inf"} 10`,
		"status classes, and only a histogram": `http_request_duration_seconds_count{status="2xx"} 8
			http_request_duration_seconds_count{status="5xx"} 2
			http_request_duration_seconds_count{status="2xx",handler="/metrics"} 90
			http_request_duration_seconds_bucket{status="2xx",le="0.1"} 7
			http_request_duration_seconds_bucket{status="2xx",le="+Inf"} 8
			http_request_duration_seconds_bucket{status="5xx",le="0.1"} 0
			http_request_duration_seconds_bucket{status="5xx",le="+Inf"} 2`,
		"OpenTelemetry": `http_server_request_duration_seconds_count{http_response_status_code="200",http_route="/cart/{id}"} 8
			http_server_request_duration_seconds_count{http_response_status_code="500",error_type="500"} 2
			http_server_request_duration_seconds_count{http_response_status_code="200",http_route="/healthz"} 40
			http_server_request_duration_seconds_bucket{le="0.1"} 7
			http_server_request_duration_seconds_bucket{le="+Inf"} 10`,
		"older OpenTelemetry": `http_server_duration_milliseconds_count{http_status_code="200"} 8 1700000000000
			http_server_duration_milliseconds_count{http_status_code="502"} 2
			http_server_duration_milliseconds_bucket{le="0"} 0
			http_server_duration_milliseconds_bucket{le="100"} 7
			http_server_duration_milliseconds_bucket{le="+Inf"} 10`,
		"Micrometer": `http_server_requests_seconds_count{outcome="SUCCESS",status="200",uri="/cart",} 8.0
			http_server_requests_seconds_count{outcome="SERVER_ERROR",status="500",uri="/cart",} 2.0
			http_server_requests_seconds_count{outcome="SERVER_ERROR",status="503",uri="/actuator/health/**",} 40.0
			http_server_requests_seconds_bucket{uri="/cart",le="0.1",} 7.0
			http_server_requests_seconds_bucket{uri="/cart",le="+Inf",} 10.0
			http_server_requests_seconds_bucket{uri="/actuator/prometheus",le="+Inf",} 33.0`,
		"gRPC interceptors": `grpc_server_handled_total{grpc_code="OK",grpc_service="shop.Cart"} 5
			grpc_server_handled_total{grpc_code="NotFound",grpc_service="shop.Cart"} 3
			grpc_server_handled_total{grpc_code="DeadlineExceeded",grpc_service="shop.Cart"} 2
			grpc_server_handled_total{grpc_code="OK",grpc_service="grpc.health.v1.Health"} 40
			grpc_server_handling_seconds_bucket{le="0.1"} 7
			grpc_server_handling_seconds_bucket{le="+Inf"} 10`,
		"gRPC's own": `grpc_server_call_duration_seconds_count{grpc_status="OK",grpc_method="shop.Cart/Get"} 8
			grpc_server_call_duration_seconds_count{grpc_status="DATA_LOSS",grpc_method="shop.Cart/Get"} 2
			grpc_server_call_duration_seconds_count{grpc_status="OK",grpc_method="grpc.health.v1.Health/Check"} 40
			grpc_server_call_duration_seconds_bucket{le="0.1"} 7
			grpc_server_call_duration_seconds_bucket{le="+Inf"} 10`,
		"Istio, beside an app without buckets": `http_requests_total{code="200"} 99
			istio_requests_total{reporter="destination",response_code="200",grpc_response_status="0"} 8
			istio_requests_total{reporter="destination",response_code="200",grpc_response_status="13"} 1
			istio_requests_total{reporter="destination",response_code="503",grpc_response_status=""} 1
			istio_requests_total{reporter="source",response_code="503"} 40
			istio_request_duration_milliseconds_bucket{reporter="destination",le="100"} 7
			istio_request_duration_milliseconds_bucket{reporter="destination",le="+Inf"} 10
			istio_request_duration_milliseconds_bucket{reporter="source",le="+Inf"} 40`,
	} {
		_, errors, durations := count(t, spec.Metrics{}, page)
		assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, errors, name)
		assert.Equal(t, judge.Histogram{Bounds: []float64{0.1}, Within: []int64{7}, Count: 10}, durations, name)
	}
}

func TestCounterWithoutAStatusIsNotTakenForErrorFree(t *testing.T) {
	family, _, _ := count(t, spec.Metrics{}, `http_requests_total{method="GET"} 10`)
	assert.Nil(t, family)
}

func TestUsersOwnMetric(t *testing.T) {
	family, errors, _ := count(t, spec.Metrics{Requests: "orders_total", ErrorLabel: "result", ErrorValues: "lost|late", Durations: "absent"},
		`orders_total{result="shipped"} 7
		orders_total{result="lately shipped"} 1
		orders_total{result="late"} 2
		orders_total{result="lost"} NaN`)
	assert.Equal(t, judge.Tally{Requests: 10, Bad: 2}, errors)
	assert.Empty(t, family.Durations)
}

type endless struct{}

func (endless) Read(data []byte) (int, error) {
	return copy(data, strings.Repeat("other 1\n", 500)), nil
}

func TestPageThatNeverEndsIsCutOff(t *testing.T) {
	_, err := parse(endless{}, nil)
	assert.ErrorIs(t, err, errTooLarge)
}

func TestEndpointsFromAnnotationsAndMonitors(t *testing.T) {
	pod := fixture.Parse[*corev1.Pod](t, `{metadata: {namespace: prod, labels: {app: shop},
		annotations: {prometheus.io/scrape: "true", prometheus.io/port: "15020", prometheus.io/path: /stats/prometheus}},
		spec: {containers: [{ports: [{name: web, containerPort: 8080}, {name: admin, containerPort: 9090}, {name: dns, containerPort: 53, protocol: UDP}]}]}}`)
	services := fixture.Parse[[]corev1.Service](t, `[{metadata: {namespace: prod, labels: {team: a}, annotations: {prometheus.io/scrape: "true"}},
		spec: {ports: [{name: metrics, port: 80, targetPort: admin}]}}]`)
	monitors := fixture.Parse[[]*monitor](t, `[
		{metadata: {namespace: prod}, spec: {selector: {matchLabels: {app: shop}}, podMetricsEndpoints: [{port: web, path: /pod}, {portNumber: 7000}]}},
		{metadata: {namespace: monitoring}, spec: {namespaceSelector: {any: true}, selector: {matchLabels: {team: a}}, endpoints: [{port: metrics, scheme: HTTPS}]}},
		{metadata: {namespace: monitoring}, spec: {selector: {}, podMetricsEndpoints: [{port: web, path: /elsewhere}]}},
		{metadata: {namespace: prod}, spec: {selector: {matchLabels: {app: other}}, podMetricsEndpoints: [{port: web, path: /other}]}}]`)

	assert.Equal(t, []kube.Endpoint{{Port: 15020, Path: "/stats/prometheus"}, {Port: 8080, Path: "/metrics"}, {Port: 9090, Path: "/metrics"}}, annotated(pod, services))
	assert.Equal(t, []kube.Endpoint{{Port: 8080, Path: "/pod"}, {Port: 7000, Path: "/metrics"}, {Scheme: "https", Port: 9090, Path: "/metrics"}}, monitored(pod, services, monitors))
}

func TestClosedPortIsNothingThereAndSilenceIsNot(t *testing.T) {
	assert.False(t, Blocked(io.EOF))
	assert.False(t, Blocked(statusError(404)))
	assert.True(t, Blocked(context.DeadlineExceeded))
}

func TestPodThatTwoJobsScrapeCountsOnce(t *testing.T) {
	series := model.Vector{
		{Metric: model.Metric{"pod": "a", "job": "two"}, Value: 11},
		{Metric: model.Metric{"pod": "a", "job": "one"}, Value: 10},
		{Metric: model.Metric{"pod": "b", "job": "one"}, Value: 99},
	}
	assert.Equal(t, series[1:2], Querier{Labels: PodLabels{Pod: "pod"}}.oneCopy(series, "a"))
}

package metrics

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/kube"
)

func TestEndpointsFromAnnotationsAndMonitors(t *testing.T) {
	pod := fixture.Parse[*corev1.Pod](t, `{metadata: {namespace: prod, labels: {app: shop},
		annotations: {prometheus.io/scrape: "true", prometheus.io/port: "15020", prometheus.io/path: /stats/prometheus}},
		spec: {containers: [{ports: [{name: web, containerPort: 8080}, {name: admin, containerPort: 9090},
			{name: dns, containerPort: 53, protocol: UDP}]}]}}`)
	services := fixture.Parse[[]corev1.Service](
		t,
		`[{metadata: {namespace: prod, labels: {team: a}, annotations: {prometheus.io/scrape: "true"}},
		spec: {ports: [{name: metrics, port: 80, targetPort: admin}]}}]`,
	)
	monitors := fixture.Parse[[]*monitor](t, `[
		{metadata: {namespace: prod}, spec: {selector: {matchLabels: {app: shop}},
			podMetricsEndpoints: [{port: web, path: /pod}, {portNumber: 7000}]}},
		{metadata: {namespace: monitoring}, spec: {namespaceSelector: {any: true}, selector: {matchLabels: {team: a}},
			endpoints: [{port: metrics, scheme: HTTPS}]}},
		{metadata: {namespace: monitoring}, spec: {selector: {}, podMetricsEndpoints: [{port: web, path: /elsewhere}]}},
		{metadata: {namespace: prod}, spec: {selector: {matchLabels: {app: other}}, podMetricsEndpoints: [{port: web, path: /other}]}}]`)

	assert.Equal(
		t,
		[]kube.Endpoint{{Port: 15020, Path: "/stats/prometheus"}, {Port: 8080, Path: "/metrics"}, {Port: 9090, Path: "/metrics"}},
		annotated(pod, services),
	)
	assert.Equal(
		t,
		[]kube.Endpoint{{Port: 8080, Path: "/pod"}, {Port: 7000, Path: "/metrics"}, {Scheme: "https", Port: 9090, Path: "/metrics"}},
		monitored(pod, services, monitors),
	)
}

func TestPortsThatOnlyAServiceOrAProbeNamesAreTriedToo(t *testing.T) {
	pod := fixture.Parse[*corev1.Pod](
		t,
		`{spec: {containers: [{ports: [{containerPort: 8080}], readinessProbe: {httpGet: {port: 8081}}}]}}`,
	)
	services := fixture.Parse[[]corev1.Service](
		t,
		`[{spec: {ports: [{targetPort: 3000}, {targetPort: 53, protocol: UDP}, {targetPort: 8080}]}}]`,
	)
	assert.Equal(t, []int32{3000, 8080, 8081}, portsOf(pod, services))
}

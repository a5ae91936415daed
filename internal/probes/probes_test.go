package probes_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/probes"
)

func of(t *testing.T, containers string) []probes.Probe {
	t.Helper()
	return probes.Of(fixture.Parse[corev1.PodSpec](t, `containers: [`+containers+`]`))
}

func TestEachKindOfProbeIsReadAsTheApplicationSeesIt(t *testing.T) {
	const grpcHealth = "/grpc.health.v1.Health/Check"
	for probe, want := range map[string]probes.Probe{
		`httpGet: {port: web, path: "ping?full"}`:               {At: kube.Endpoint{Port: 8080, Path: "/ping?full"}, Path: "/ping"},
		`httpGet: {port: 8443, scheme: HTTPS}`:                  {At: kube.Endpoint{Scheme: "https", Port: 8443, Path: "/"}, Path: "/"},
		`grpc: {port: 9000}`:                                    {Path: grpcHealth},
		`exec: {command: [/bin/grpc_health_probe, "-addr=:9"]}`: {Path: grpcHealth, Command: true},
		`exec: {command: [cat, /tmp/ready]}`:                    {Command: true},
		`exec: {command: [curl, "localhost:3000/up"]}`:          {At: kube.Endpoint{Port: 3000, Path: "/up"}, Path: "/up", Command: true},
		`exec: {command: [curl, "https://127.0.0.1/up"]}`: {At: kube.Endpoint{Scheme: "https", Port: 443, Path: "/up"},
			Path: "/up", Command: true},
		`exec: {command: [sh, -c, "wget localhost:$PORT/up"]}`: {Path: "/up", Command: true},
		`exec: {command: [curl, "localhost:99999/up"]}`:        {Path: "/up", Command: true},
	} {
		want.PerSecond = 0.1
		assert.Equal(t, []probes.Probe{want}, of(t, `{ports: [{name: web, containerPort: 8080}], readinessProbe: {`+probe+`}}`), probe)
	}
}

func TestProbesThatSendTheApplicationNoRequestAreLeftOut(t *testing.T) {
	assert.Empty(t, of(t, `{readinessProbe: {tcpSocket: {port: 80}}},
		{name: istio-proxy, readinessProbe: {httpGet: {port: 15021}}}, {name: linkerd-proxy, livenessProbe: {httpGet: {port: 4191}}}`))
}

func TestIstiosRewrittenProbesHaveThePathsThatTheTeamWrote(t *testing.T) {
	const application = `{name: shop, readinessProbe: {httpGet: {port: 15020, path: /app-health/shop/readyz}},
		livenessProbe: {httpGet: {port: 15020, path: /app-health/shop/livez}}}`
	const sidecar = `{name: istio-proxy, env: [{name: ISTIO_KUBE_APP_PROBERS, value:
		'{"/app-health/shop/readyz": {"httpGet": {"path": "/ping?x", "port": 8080}, "timeoutSeconds": 1},
		"/app-health/shop/livez": {"tcpSocket": {"port": 8080}}}'}]}`

	want := probes.Probe{At: kube.Endpoint{Port: 15020, Path: "/app-health/shop/readyz"}, Path: "/ping", PerSecond: 0.1}
	assert.Equal(t, []probes.Probe{want}, of(t, application+","+sidecar))
	assert.Len(t, probes.Unlabelled(of(t, application)), 2, "with no word of their paths")
}

func TestRateLeavesOutStartupProbes(t *testing.T) {
	all := of(t, `{startupProbe: {httpGet: {port: 80, path: /up}, periodSeconds: 1},
		readinessProbe: {httpGet: {port: 80, path: /up}, periodSeconds: 2}, livenessProbe: {httpGet: {port: 80}}}`)
	assert.InDelta(t, 0.6, probes.PerSecond(all), 1e-9)
	assert.InDelta(t, 0.1, probes.PerSecond(probes.Unlabelled(all)), 1e-9)
}

func TestPatternMatchesProbesAndScrapesAndNoPathOfUsers(t *testing.T) {
	pattern := regexp.MustCompile("^(?:" + probes.PathPattern([]probes.Probe{{Path: "/v1.0/ping"}, {Path: "/"}, {}}, "/stats?all") + ")$")
	for _, path := range []string{"/v1.0/ping", "v1.0/ping/", "/stats", "/healthz", "/metrics/", "/actuator/health/**", "/q/health/ready"} {
		assert.Regexp(t, pattern, path)
	}
	for _, path := range []string{"/", "", "/v1x0/ping", "/v1.0/ping/pong", "/healthy-food", "/api/metrics"} {
		assert.NotRegexp(t, pattern, path)
	}
}

func TestProbesBeforeAPodWasReadyAreBoundedByItsStart(t *testing.T) {
	pod := fixture.Parse[*corev1.Pod](t, `{spec: {containers: [{readinessProbe: {httpGet: {port: 80}, periodSeconds: 2}}]}, status: {
		containerStatuses: [{state: {running: {startedAt: "2026-01-01T10:00:00Z"}}}],
		conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-01-01T10:00:09Z"}]}}`)
	assert.EqualValues(t, 5, probes.BeforeReady(pod))
	pod.Status.Conditions = nil
	assert.Zero(t, probes.BeforeReady(pod))
}

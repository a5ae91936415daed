package flagger_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/starter/internal/convert/converttest"
)

const weights = "stepWeights: [10, 30], "

func canary(provider, analysis string) string {
	return fmt.Sprintf(`apiVersion: flagger.app/v1beta1
kind: Canary
metadata: {name: shop-release}
spec:
  provider: %s
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  service: {name: web, port: 80}
  analysis: {%s}
`, provider, analysis)
}

func withTemplate(provider, query string) string {
	return canary("istio", weights+`metrics: [{name: Own Metric, templateRef: {name: t}, thresholdRange: {min: 1, max: 2},
    templateVariables: {odd: "{{ target }}"}}]`) + fmt.Sprintf(`---
{apiVersion: flagger.app/v1beta1, kind: MetricTemplate, metadata: {name: t}, spec: {provider: {%s}, query: '%s'}}
`, provider, query)
}

func withQuery(query string) string {
	return withTemplate("type: prometheus, address: 'http://prom'", query)
}

func withWebhook(hook string) string {
	return canary("istio", weights+"webhooks: [{name: w, "+hook+"}]")
}

func TestStrategies(t *testing.T) {
	const istio = "{mode: route, route: virtualservice/web}"
	for name, test := range map[string]struct{ provider, analysis, traffic, steps string }{
		"the last step may pass maxWeight": {"istio", "stepWeight: 20, maxWeight: 50", istio, "[{weight: 20}, {weight: 40}, {weight: 60}]"},
		"no maxWeight is 100": {"traefik", "stepWeight: 60", "{mode: route, route: traefikservice/web}",
			"[{weight: 60}, {weight: 100}]"},
		"listed weights": {"gatewayapi:v1", weights, "{mode: route, route: httproute/web}", "[{weight: 10}, {weight: 30}]"},
		"an Ingress": {"nginx\n  ingressRef: {name: in}", "stepWeights: [5]", "{mode: route, route: ingress/in}",
			"[{weight: 5}]"},
		"no provider": {"", "stepWeights: [5]", "{mode: route}", "[{weight: 5}]"},
		"blue/green":  {"istio", "iterations: 4, interval: 30s", "{mode: none}", "[{weight: 100, hold: 2m}]"},
		"no router":   {"kubernetes", weights + "interval: 1s", "{mode: none}", "[{weight: 100, hold: 1m40s}]"},
		"mirror": {"istio", "iterations: 2, mirror: true, mirrorWeight: 20", "{mode: mirror, route: virtualservice/web}",
			"[{weight: 20, hold: 2m}]"},
		"a header": {"istio", "iterations: 2, match: [{headers: {cookie: {regex: a}}}, {headers: {x-try: {exact: me}}}]", istio,
			"[{weight: 0, header: {name: x-try, value: me}, hold: 2m, approval: {}}, {weight: 10, hold: 1m}]"},
	} {
		t.Run(name, func(t *testing.T) {
			result := converttest.Convert(t, canary(test.provider, test.analysis))
			assert.Equal(t, "shop", result.Deployment)
			converttest.Equal(t, test.traffic, result.Traffic)
			converttest.Equal(t, test.steps, result.Steps)
			assert.Contains(t, result.Notes, "deleted with the Canary")
		})
	}
}

func TestBuiltInMetrics(t *testing.T) {
	for given, wanted := range map[string]string{
		"name: request-success-rate, thresholdRange: {min: 99.9}": "errors: {max: 0.1%}",
		"name: request-success-rate, threshold: 95":               "errors: {max: 5%}",
		"name: request-duration, thresholdRange: {max: 1500}":     "latency: {max: 1.5s}",
		"name: request-duration, threshold: 500":                  "latency: {max: 500ms}",
	} {
		converttest.Equal(t, "[{"+wanted+"}]", converttest.Convert(t, canary("istio", weights+"metrics: [{"+given+"}]")).Checks)
	}
}

func TestQueriesFollowTheCanary(t *testing.T) {
	for _, test := range []struct{ given, wanted string }{
		{`e{workload="{{ target }}", namespace="{{namespace}}"}[{{ interval }}]`,
			`e{workload=~"{{.Canary}}", namespace="{{.Namespace}}"}[1m]`},
		{`e{deployment="shop"} / e{deployment="{{ target }}-primary"}`, `e{deployment=~"{{.Canary}}"} / e{deployment=~"{{.Deployment}}"}`},
		{`e{pod=~"{{ target }}-[0-9a-zA-Z]+(-[0-9a-zA-Z]+)"}`, `e{pod=~"{{.CanaryPods}}"}`},
		{`e{pod=~"shop-.*", pod!~"shop-primary-.*"}`, `e{pod=~"{{.CanaryPods}}|{{.StablePods}}", pod!~"{{.StablePods}}"}`},
		{`e{app="{{ target }}"}`, `e{pod=~"{{.CanaryPods}}"}`},
		{`e{service=" {{- service -}} -canary"}`, `e{service="web-canary"}`},
		{`e{ingress="shop", canary!="", a="{{ variables.odd }}"}`, `e{ingress="shop", canary!="", a="{{"{{"}} target }}"}`},
	} {
		result := converttest.Convert(t, withQuery(test.given))
		converttest.Equal(t, "[{name: own-metric, promql: {min: 1, max: 2, interval: 1m, query: '"+test.wanted+"'}}]", result.Checks)
		assert.NotContains(t, result.Notes, "does not single out")
	}
}

func TestPrometheusLoginIsNotPrinted(t *testing.T) {
	result := converttest.Convert(t, withTemplate("address: 'http://prom', secretRef: {name: s}, headers: {X-Key: [hunter2]}", "up"))

	converttest.Equal(t, "{url: 'http://prom', bearerToken: {env: PROMETHEUS_TOKEN}, headers: {X-Key: {env: PROMETHEUS_X_KEY}}}",
		result.Prometheus)
	assert.NotContains(t, result.File, "hunter2")
}

func TestCommandBecomesAJobThatKubernetesDoesNotExpand(t *testing.T) {
	result := converttest.Convert(t, withWebhook(`type: pre-rollout, timeout: 30s, metadata: {type: bash, cmd: 'echo $(HOME) $$ {{.ID}}'}`))

	converttest.Equal(t, `[{name: w, job: {image: "ghcr.io/fluxcd/flagger-loadtester:0.38.0", timeout: 1m30s,
  command: [bash, -c, 'echo $$(HOME) $$$$ {{.ID}}']}}]`, result.Checks)
}

func TestGatesBecomeApprovals(t *testing.T) {
	converttest.Equal(t, "manual", converttest.Convert(t, withWebhook("type: confirm-promotion, url: 'http://gate'")).Promote)
	converttest.Equal(t, "[{weight: 0, hold: 0s, approval: {}}, {weight: 10, approval: {}}, {weight: 30, approval: {}}]",
		converttest.Convert(t, withWebhook("type: confirm-traffic-increase, url: 'http://gate'")).Steps)
}

func TestHarmlessWebhooksAreOnlyListed(t *testing.T) {
	for _, hook := range []string{
		"url: 'http://tester', metadata: {cmd: hey hunter2}", "type: event, url: 'http://chat/hunter2'",
		"type: confirm-rollout, url: 'http://flagger-loadtester/gate/approve'", "type: rollback, url: 'http://loadtester/rollback/check'",
	} {
		result := converttest.Convert(t, withWebhook(hook))
		assert.Empty(t, result.Checks)
		assert.Contains(t, result.Notes, " w left out")
		assert.NotContains(t, result.File, "hunter2")
	}
}

func TestWhatWouldBeLessSafeIsRefused(t *testing.T) {
	const header = "match: [{headers: {a: {exact: b}}}]"
	for _, test := range []struct{ given, problem string }{
		{canary("linkerd", weights), "stdin:5: the provider linkerd"},
		{canary("nginx", weights), "needs an Ingress"},
		{canary("istio", weights) + "  suspend: true\n", "stdin:9: spec.suspend"},
		{strings.Replace(canary("istio", weights), "Deployment", "DaemonSet", 1), "only Deployments"},
		{canary("istio", ""), "has no steps"},
		{canary("istio", "stepWeights: [30, 10]"), "only rise"},
		{canary("istio", weights+header), "all users would reach"},
		{canary("istio", weights+"mirror: true"), "mirrored test would be lost"},
		{canary("istio", weights+"sessionAffinity: {cookieName: a}"), "one version"},
		{canary("istio", weights+"newGate: {}"), "newGate is not known"},
		{canary("traefik", "iterations: 1, "+header), "cannot match a header"},
		{canary("traefik", "iterations: 1, mirror: true"), "mirrors only through"},
		{canary("istio", "iterations: 1, match: [{headers: {a: {exact: b}, c: {exact: d}}}]"), "one header"},
		{canary("istio", "iterations: 1, match: [{headers: {a: {exact: b}}, sourceLabels: {app: c}}]"), "more requests would reach"},
		{canary("istio", weights+"metrics: [{name: request-success-rate, threshold: 100}]"), "below 100"},
		{canary("istio", weights+"metrics: [{name: a, threshold: 1}]"), "not built in"},
		{canary("istio", weights+"metrics: [{name: a, threshold: 1, query: up}]"), "write its address"},
		{canary("istio", weights+"metrics: [{name: a, templateRef: {name: gone}}]"), "MetricTemplate gone is not in the input"},
		{withTemplate("type: datadog", "a"), "only Prometheus"},
		{withQuery(`e{job="{{ target }}"}`), "would judge only stable"},
		{withQuery(`e{service="web-primary"}`), "Flagger's primary"},
		{withQuery(`e{a="{{ variables.unset }}"}`), "has no value"},
		{withQuery(`e{a="{{ target | len }}"}`), "not one of Flagger's variables"},
		{withWebhook("url: 'http://judge'"), "at every interval"},
		{withWebhook("type: pre-rollout, metadata: {type: helmv3, cmd: test shop}"), "cannot run"},
		{withWebhook("type: confirm-rollout, url: 'http://freeze/gate/approve'"), "may start"},
		{withWebhook("type: rollback, url: 'http://alerts'"), "can roll the canary back"},
		{withWebhook("type: confirm-all"), "not known"},
	} {
		t.Run(test.problem, func(t *testing.T) { converttest.Refused(t, test.given, test.problem) })
	}
}

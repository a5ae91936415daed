package argo_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/starter/internal/convert/converttest"
)

const (
	use = `{templates: [{templateName: t}], args: [{name: new, valueFrom: {podTemplateHashValue: Latest}},
    {name: old, valueFrom: {podTemplateHashValue: Stable}}, {name: limit, value: "5"}]}`
	jobPod = "provider: {job: {spec: {template: {spec: {containers: [{name: t, image: t, args: ['%s']}]}}}}}"
)

func template(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: argoproj.io/v1alpha1, kind: AnalysisTemplate, metadata: {name: %s}, spec: {%s}}\n", name, spec)
}

// analyzed is a Rollout with a router, whose one step runs these metrics.
func analyzed(metrics ...string) string {
	return canary(istio+"steps: [{setWeight: 10}, {analysis: "+use+"}]") + template("t", `args: [{name: new}, {name: old},
  {name: limit, value: "1"}, {name: odd, value: 'a"{{args.limit}}'}, {name: key, valueFrom: {secretKeyRef: {name: s, key: k}}},
  {name: ns, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}],
  metrics: [{name: M_1, `+strings.Join(metrics, "}, {name: m2, ")+"}]")
}

func query(text string) string {
	return "successCondition: 'result[0] <= 1', provider: {prometheus: {address: 'http://prom', query: '" + text + "'}}"
}

func TestConditions(t *testing.T) {
	for condition, wanted := range map[string]struct{ min, max *float64 }{
		`successCondition: "result[0] >= 0.95"`:                                  {min: new(0.95)},
		`successCondition: "result[0] < {{ args.limit }}"`:                       {max: new(math.Nextafter(5, 0))},
		`successCondition: "result > 0"`:                                         {min: new(math.SmallestNonzeroFloat64)},
		`successCondition: "result[0] == 0"`:                                     {new(0.0), new(0.0)},
		`successCondition: "len(result) > 0 && (1 <= result[0]) and result<=2"`:  {new(1.0), new(2.0)},
		`successCondition: "len(result) == 0 || all(result, {# <= 1e3})"`:        {max: new(1000.0)},
		`failureCondition: "result[0] >= 10"`:                                    {max: new(math.Nextafter(10, 0))},
		`failureCondition: "result[0] < -1 || result[0] > 1"`:                    {new(-1.0), new(1.0)},
		`successCondition: "result[0] >= 0.9", failureCondition: "result < 0.5"`: {min: new(0.9)},
	} {
		result := converttest.Convert(t, analyzed(condition+", provider: {prometheus: {address: 'http://prom', query: up}}"))
		assert.Equal(t, wanted.min, result.Checks[0].PromQL.Min, condition)
		assert.Equal(t, wanted.max, result.Checks[0].PromQL.Max, condition)
		assert.Empty(t, result.Checks[0].NoData)
	}
}

func TestConditionsThatAreNoRangeAreRefused(t *testing.T) {
	for _, condition := range []string{
		`successCondition: "result[0] != 0"`, `successCondition: "result[0] < 1 || result[0] > 2"`, `successCondition: "result[1] < 1"`,
		`successCondition: "result[0] * 2 < 1"`, `successCondition: "len(result) > 0"`, `successCondition: "!(result[0] < 1)"`,
		`failureCondition: "result[0] > 1 && result[0] < 2"`, `failureCondition: "result[0] == 0"`,
		`successCondition: "(len(result) == 0 || result[0] > 1) && result[0] < 2"`,
	} {
		converttest.Refused(t, analyzed(condition+", provider: {prometheus: {address: 'http://prom', query: up}}"), "a min")
	}
}

func TestQueries(t *testing.T) {
	for given, wanted := range map[string]string{
		`e{rollouts_pod_template_hash="{{args.new}}"} / e{rollouts_pod_template_hash = "{{ args.old }}"}`: `e{pod=~"{{.CanaryPods}}"} / ` +
			`e{pod=~"{{.StablePods}}"}`,
		`e{kubernetes_pod_name!~"shop-{{args.old}}-.*"}`:  `e{kubernetes_pod_name!~"{{.StablePods}}"}`,
		`e{service="shop-next", namespace="{{args.ns}}"}`: `e{service="shop-next", namespace="{{.Namespace}}"}`,
		`e{ingress="shop"} # {{args.odd}}`:                `e{ingress="shop"} # a"{{"{{"}}args.limit}}`,
	} {
		assert.Equal(t, wanted, converttest.Convert(t, analyzed(query(given))).Checks[0].PromQL.Query)
	}
}

func TestInlineAnalysisHoldsItsStepAndAllowsNoFailure(t *testing.T) {
	result := converttest.Convert(t, analyzed("initialDelay: 1m, interval: 30s, count: '{{args.limit}}', failureLimit: 2, "+query("up")))

	converttest.Equal(t, "[{weight: 10, hold: 3m}]", result.Steps)
	converttest.Equal(t, "[{name: m-1, promql: {query: up, max: 1, interval: 30s}}]", result.Checks)
	assert.Contains(t, result.Notes, "failureLimit left out")
	assert.Contains(t, result.Notes, "does not single out the canary")
}

func TestBackgroundAnalysisWithNestedTemplatesAndDryRun(t *testing.T) {
	source := canary("steps: [{setWeight: 10}], analysis: {templates: [{templateName: a}], dryRun: [{metricName: ^t}]}")
	result := converttest.Convert(t, source+
		template("a", "templates: [{templateName: b}], metrics: [{name: errors, interval: 1h, "+query(`e{app="shop"}`)+"}]")+
		template("b", "templates: [{templateName: a}], metrics: [{name: try, "+query("up")+"}]"))

	converttest.Equal(t, "[{weight: 10, hold: 0s}]", result.Steps)
	converttest.Equal(t, `[{name: errors-2, promql: {query: 'e{app="shop"}', max: 1, interval: 5m}},
  {name: try, advisory: true, promql: {query: up, max: 1}}]`, result.Checks)
}

func TestWebAndJobChecks(t *testing.T) {
	for _, test := range []struct{ given, wanted string }{
		{"provider: {web: {url: 'http://shop-next.{{args.ns}}/ok'}}", "http: {url: 'http://shop-next.{{.Namespace}}/ok', failures: 5}"},
		{`successCondition: 'result contains "up"', provider: {web: {url: 'http://a'}}`, "http: {url: 'http://a', contains: up, failures: 1}"},
		{fmt.Sprintf(jobPod, "shop-next {{args.odd}}"), `job: {pod: {containers: [{name: t, image: t, resources: {},
  args: ['shop-next a"{{args.limit}}']}]}}`},
	} {
		converttest.Equal(t, "[{name: m-1, "+test.wanted+"}]", converttest.Convert(t, analyzed(test.given)).Checks)
	}
}

func TestPrometheusLoginIsNotPrinted(t *testing.T) {
	result := converttest.Convert(t, analyzed(strings.Replace(query("up"), "query:",
		"headers: [{key: Authorization, value: 'Bearer {{args.key}}'}, {key: X-Scope-OrgID, value: hunter2}], query:", 1)))

	converttest.Equal(t,
		"{url: 'http://prom', bearerToken: {env: PROMETHEUS_TOKEN}, headers: {X-Scope-OrgID: {env: PROMETHEUS_X_SCOPE_ORGID}}}",
		result.Prometheus)
	assert.NotContains(t, result.File, "hunter2")
}

func TestAnalysisThatWouldBeLessSafeIsRefused(t *testing.T) {
	at := func(address string) string { return strings.Replace(query("up"), "http://prom", address, 1) }
	for _, test := range []struct{ given, problem string }{
		{analyzed(query(`e{service="shop.prod.svc"}`)), "would judge only stable"},
		{analyzed(query(`e{pod=~"shop-[a-z0-9]+-[a-z0-9]+"}`)), "would judge only stable"},
		{analyzed(query(`e{replicaset="shop-{{args.new}}"}`)), "do not have Argo's hash"},
		{analyzed(query(`e{a="{{args.key}}"}`)), "is a secret"},
		{analyzed(query(`e{a="{{args.other}}"}`)), "not an argument"},
		{analyzed(query("up"), at("http://other")), "one Prometheus"},
		{analyzed(at("")), "write its address"},
		{analyzed(at("http://me:hunter2@prom")), "holds a password"},
		{analyzed("interval: 1m, " + query("up")), "never end"},
		{analyzed("provider: {datadog: {query: a}}"), "datadog cannot be converted"},
		{analyzed("provider: {}"), "no provider"},
		{analyzed("provider: {web: {url: 'http://a/?api_key=hunter2'}}"), "holds a password"},
		{analyzed("provider: {web: {url: 'http://a', method: POST}}"), "plain GET"},
		{analyzed("provider: {web: {url: 'http://a', headers: [{key: a, value: hunter2}]}}"), "plain GET"},
		{analyzed("provider: {web: {url: 'http://shop.prod'}}"), "only stable"},
		{analyzed(`successCondition: 'result == "OK"', provider: {web: {url: 'http://a'}}`), "is less than"},
		{analyzed(fmt.Sprintf(jobPod, "shop.example.com")), "test only stable"},
		{analyzed(fmt.Sprintf(jobPod, "shop-next {{args.ns}}")), "give -n"},
		{analyzed("count: 3, interval: 1m, " + fmt.Sprintf(jobPod, "shop-next")), "runs a Job once"},
		{strings.Replace(analyzed(query("up")), "{name: old},", "{name: old}, {name: unset},", 1), "unset has no value"},
		{strings.Replace(analyzed(query("up")), "metadata.namespace", `"metadata.labels['version']"`, 1), "change with each release"},
		{analyzed(query("up")) + template("t", ""), "in the input twice"},
	} {
		t.Run(test.problem, func(t *testing.T) {
			assert.NotContains(t, converttest.Refused(t, test.given, test.problem)[0], "hunter2")
		})
	}
}

package argo_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/starter/internal/convert/argo"
	"github.com/serin-rollouts/serin/starter/internal/convert/converttest"
)

const (
	services = "stableService: shop, canaryService: shop-next, "
	istio    = services + "trafficRouting: {istio: {virtualService: {name: shop}}}, "
)

func rollout(strategy string) string {
	return fmt.Sprintf(`apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop, labels: {region: eu, version: "7"}}
spec:
  selector: {matchLabels: {app: shop}}
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: "shop:v1"}]}}
  strategy: {%s}
`, strategy)
}

func canary(settings string) string { return rollout("canary: {" + settings + "}") }

func TestSteps(t *testing.T) {
	const header = "{setHeaderRoute: {name: h, match: [{headerName: X-Try, headerValue: {exact: me}}]}}"
	for name, test := range map[string]struct{ given, steps, note string }{
		"pauses add up": {"steps: [{setWeight: 10}, {pause: {duration: 30}}, {pause: {duration: 1m}}, {setWeight: 20}]",
			"[{weight: 10, hold: 1m30s}, {weight: 20, hold: 0s}]", ""},
		"each gate is kept, in order": {"steps: [{setWeight: 10}, {pause: {}}, {pause: {duration: 1h}}, {pause: }]",
			"[{weight: 10, hold: 0s, approval: {}}, {weight: 10, hold: 1h, approval: {}}]", "ends after 24h"},
		"a duration of 0 is no gate": {"steps: [{setWeight: 10}, {pause: {duration: 0}}]", "[{weight: 10, hold: 0s}]", ""},
		"pods give at most half": {"steps: [{setWeight: 60}, {pause: {duration: 1m}}, {setWeight: 100}, {pause: {}}]",
			"[{weight: 50, hold: 1m, approval: {}}]", "setWeight 100 becomes 50"},
		"a last 100 is the promotion": {istio + "steps: [{setWeight: 60}, {pause: {duration: 1m}}, {setWeight: 100}]",
			"[{weight: 60, hold: 1m}]", "Serin's promotion"},
		"a 100 that waits is a step": {istio + "steps: [{setWeight: 60}, {setWeight: 100}, {pause: {}}]",
			"[{weight: 60, hold: 0s}, {weight: 100, hold: 0s, approval: {}}]", ""},
		"a gate before traffic": {istio + "steps: [{setCanaryScale: {replicas: 1}}, {pause: {}}]",
			"[{weight: 0, hold: 0s, approval: {}}, {weight: 100}]", "setCanaryScale left out"},
		"a header": {istio + "steps: [" + header + ", {pause: {}}, {setHeaderRoute: {name: h}}, {setWeight: 5}]",
			"[{weight: 0, header: {name: X-Try, value: me}, hold: 0s, approval: {}}, {weight: 5, hold: 0s}]", ""},
		"a mirror of everything": {istio + "steps: [{setMirrorRoute: {percentage: 30, match: [{path: {prefix: /}}]}}, {pause: {duration: 5m}}]",
			"[{weight: 30, hold: 5m}]", ""},
		"another total": {"trafficRouting: {maxTrafficWeight: 1000, nginx: {stableIngress: shop}}, steps: [{setWeight: 255}]",
			"[{weight: 25, hold: 0s}]", "rounded down"},
		"none": {"", "null", "default steps"},
	} {
		t.Run(name, func(t *testing.T) {
			result := converttest.Convert(t, canary(test.given))
			converttest.Equal(t, test.steps, result.Steps)
			assert.Contains(t, result.Notes, test.note)
		})
	}
}

func TestRouters(t *testing.T) {
	for given, routes := range map[string]string{
		"istio: {virtualServices: [{name: a}, {name: b}]}":                               "[virtualservice/a, virtualservice/b]",
		"nginx: {stableIngress: a}, alb: {ingresses: [b], servicePort: 80}":              "[ingress/a, ingress/b]",
		"traefik: {weightedTraefikServiceName: a}":                                       "[traefikservice/a]",
		"plugins: {argoproj-labs/gatewayAPI: {httpRoute: a, grpcRoutes: [{name: b}]}}":   "[httproute/a, grpcroute/b]",
		"plugins: {argoproj-labs/gatewayAPI: {httpRoutes: [{name: a}], namespace: out}}": "[httproute/out/a]",
	} {
		result := converttest.Convert(t, canary(services+"trafficRouting: {"+given+"}, steps: [{setWeight: 80}]"))
		converttest.Equal(t, "{mode: route, drain: 30s, routes: "+routes+"}", result.Traffic)
		converttest.Equal(t, "{services: {shop: shop-next}}", result.Canary)
	}
}

func TestVirtualServiceInAnotherNamespace(t *testing.T) {
	documents, _ := manifest.Read("file", strings.NewReader(canary("trafficRouting: {istio: {virtualService: {name: a.b.edge}}}")))

	assert.Equal(t, []string{"virtualservice/edge/a.b"}, argo.Convert(documents[0], documents, "").Request.Traffic.Routes)
}

func TestBlueGreen(t *testing.T) {
	for given, steps := range map[string]string{
		"":                            "[{weight: 100, hold: 30s}]",
		"autoPromotionEnabled: false": "[{weight: 0, hold: 0s, approval: {}}, {weight: 100, hold: 30s}]",
		"autoPromotionSeconds: 60, scaleDownDelaySeconds: 600": "[{weight: 0, hold: 1m}, {weight: 100, hold: 10m}]",
	} {
		result := converttest.Convert(t, rollout("blueGreen: {activeService: shop, "+given+"}"))
		converttest.Equal(t, steps, result.Steps)
		converttest.Equal(t, "{mode: route, drain: 30s}", result.Traffic)
	}
}

func TestWhatWouldBeLessSafeIsRefused(t *testing.T) {
	const header = "{setHeaderRoute: {match: [{headerName: a, headerValue: {%s: b}}]}}"
	for _, test := range []struct{ given, problem string }{
		{"steps: [{setWeight: 80}, {setWeight: 20}]", "lowers the weight"},
		{"steps: [{setWeight: 101}]", "out of range"},
		{"steps: [{pause: {}}, {setWeight: 20}]", "before any traffic"},
		{"steps: [{setWeight: 5}, {pause: {duration: soon}}]", "not a duration"},
		{"steps: [{experiment: {duration: 1m}}]", "no experiments"},
		{"steps: [{newGate: {}}]", "steps[0].newGate is not known"},
		{"analysi: {}", "did you mean analysis?"},
		{"trafficRouting: {smi: {}}", "smi cannot be converted"},
		{"trafficRouting: {plugins: {argoproj-labs/gatewayAPI: {tcpRoutes: [{name: a}]}}}", "tcpRoutes cannot be converted"},
		{"trafficRouting: {alb: {ingress: a, stickinessConfig: {enabled: true}}}", "one version"},
		{"trafficRouting: {nginx: {stableIngress: a, annotationPrefix: own.example}}", "would ignore"},
		{istio + "steps: [" + fmt.Sprintf(header, "regex") + "]", "exact value"},
		{istio + "steps: [{setWeight: 5}, " + fmt.Sprintf(header, "exact") + "]", "before the first setWeight"},
		{istio + "steps: [{setMirrorRoute: {match: [{method: {exact: GET}}]}}]", "such as writes"},
		{istio + "steps: [{setMirrorRoute: {match: [{path: {prefix: /}}]}}, {setWeight: 5}]", "in all its steps or in none"},
		{"analysis: {templates: [{templateName: gone}]}", "AnalysisTemplate gone is not in the input"},
	} {
		t.Run(test.problem, func(t *testing.T) { converttest.Refused(t, canary(test.given), test.problem) })
	}
}

func TestRuleThatArgoKeepsOnStableIsRefused(t *testing.T) {
	converttest.Refused(t, canary(services+"trafficRouting: {istio: {virtualService: {name: shop, routes: [web]}}}")+`---
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata: {name: shop}
spec:
  http:
    - {name: web, route: [{destination: {host: shop}}]}
    - {name: other, route: [{destination: {host: blog}}]}
    - {name: pay, route: [{destination: {host: shop.prod.svc.cluster.local}, weight: 100}]}
`, "stdin:16: Argo keeps this rule on stable")
}

func TestAllProblemsComeAtOnceWithTheirLines(t *testing.T) {
	text := canary("\n    trafficRouting: {appMesh: {}},\n    steps: [{setWeight: 9},\n    {setWeight: 8}]") + "  paused: true\n"

	converttest.Refused(t, text, "stdin:8: spec.strategy.canary.trafficRouting.appMesh", "stdin:10: this lowers", "stdin:11: spec.paused")
}

func TestKeysThatAreLeftOutAreListedInTheFile(t *testing.T) {
	result := converttest.Convert(t, canary("dynamicStableScale: true")+"  paused: false\n  \"new\\nkey: x\": 1\nstatus: {phase: Healthy}\n")

	for _, note := range []string{
		"stdin:7: spec.strategy.canary.dynamicStableScale left out", "stdin:8: spec.paused left out: it is switched off",
		"stdin:9: spec.new key: x left out: Serin has no equivalent", "stdin:10: status left out",
	} {
		assert.Contains(t, result.File, "\n# - "+note)
	}
}

func TestDeployment(t *testing.T) {
	text := canary("maxSurge: 2, stableMetadata: {labels: {role: old}}, canaryMetadata: {labels: {role: new}}") +
		"  replicas: 3\n  progressDeadlineSeconds: 90\n"
	text = strings.Replace(text, "name: shop,", `name: shop, namespace: prod, annotations: {team: a, rollout.argoproj.io/revision: "4"},`, 1)

	result := converttest.Convert(t, text)

	_, deployment, _ := strings.Cut(result.File, "\n---\n")
	assert.YAMLEq(t, `
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: prod, labels: {region: eu, version: "7"}, annotations: {team: a}}
spec:
  replicas: 3
  progressDeadlineSeconds: 90
  selector: {matchLabels: {app: shop}}
  strategy: {rollingUpdate: {maxSurge: 2}}
  template: {metadata: {labels: {app: shop, role: old}}, spec: {containers: [{name: app, image: "shop:v1", resources: {}}]}}
`, deployment)
	converttest.Equal(t, "{podLabels: {role: new}}", result.Canary)
	converttest.Equal(t, "1m30s", result.ReadyTimeout)
	assert.Contains(t, result.Notes, "rollout.argoproj.io/revision left out")
}

func TestWorkloadRefGivesNoDeployment(t *testing.T) {
	result := converttest.Convert(t, `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: shop-rollout},
  spec: {replicas: 3, workloadRef: {apiVersion: apps/v1, kind: Deployment, name: shop}, strategy: {canary: {}}}}`)

	assert.Equal(t, "shop", result.Deployment)
	assert.Nil(t, result.Template)
	assert.Contains(t, result.Notes, "replicas left out")
}

package kanary_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec/kanary"
)

func convert(t *testing.T, settings string) (protocol.Request, manifest.Problems) {
	t.Helper()
	documents, problems := manifest.Read("k.yaml",
		strings.NewReader(`{apiVersion: kanary.k8s-operators.dev/v1alpha1, kind: KanaryDeployment, metadata: {name: k}, status: {currentHash: x},
		spec: {deploymentName: d, serviceName: s, template: {spec: {rollbackTo: {}, template: {spec: {containers: [{name: a, image: b}]}}}},
		`+settings+`}}`))
	require.Empty(t, problems)
	return kanary.Convert(documents[0])
}

// assertGives compares the fields of the Rollout's spec that want has.
func assertGives(t *testing.T, settings, want string) {
	t.Helper()
	request, problems := convert(t, settings)
	require.Empty(t, problems, settings)
	assert.Empty(t, append(request.Problems(), request.Origin.Warnings...), settings)
	data, err := json.Marshal(request.Rollout)
	require.NoError(t, err)
	have := fixture.Parse[map[string]any](t, string(data))
	for field, value := range fixture.Parse[map[string]any](t, "{"+want+"}") {
		assert.Equal(t, value, have[field], "%s of %s", field, settings)
	}
}

func TestNamesAndLabelsAreKanarys(t *testing.T) {
	assertGives(t, "traffic: {source: Both}", `traffic: {mode: pods}, replicas: 1, canary: {name: d-kanary-k, services: {s: s-kanary-k},
		labels: {kanary.k8s-operators.dev/iskanary: "true", kanary.k8s-operators.dev/name: k},
		podLabels: {kanary.k8s-operators.dev/canary-pod: "true", kanary.k8s-operators.dev/name: k}}`)
}

func TestScaleTrafficAndSchedule(t *testing.T) {
	for settings, want := range map[string]string{
		`schedule: "", scale: {static: {replicas: 3}}`:        "replicas: 3, at: null, traffic: {mode: none}",
		"traffic: {source: service}":                          "traffic: {mode: pods}",
		"traffic: {source: kanary-service}":                   "traffic: {mode: none}",
		"traffic: {source: mirror, mirror: {activate: true}}": "traffic: {mode: mirror}",
		"schedule: 2030-01-02T03:04:05Z":                      `at: "2030-01-02T03:04:05Z"`,
		"validations: {noUpdate: true}":                       "promote: never",
		"scale: {hpa: {}, static: {replicas: 3}}": `replicas: null,
			autoscaling: {minReplicas: 1, maxReplicas: 10,
			metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}}]}`,
		`scale: {hpa: {maxReplicas: 4, metrics: [{type: Pods, pods: {metricName: rps, targetAverageValue: 5}},
			{type: Object, object: {target: {kind: Ingress, name: i}, metricName: hits, targetValue: 2k}},
			{type: external, external: {metricName: queue, targetAverageValue: 30}}]}}`: `autoscaling: {minReplicas: 1, maxReplicas: 4, metrics: [
			{type: Pods, pods: {metric: {name: rps}, target: {type: AverageValue, averageValue: "5"}}},
			{type: Object, object: {describedObject: {kind: Ingress, name: i}, metric: {name: hits}, target: {type: Value, value: 2k}}},
			{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "30"}}}]}`,
	} {
		assertGives(t, settings, want)
	}
}

func TestManualVerdictsBecomeApprovals(t *testing.T) {
	const watch = "{labelWatch: {podInvalidationLabels: {bad: true}}}"
	for items, want := range map[string]string{
		"":                                       "hold: 0s, approval: {timeout: 24h}",
		"{manual: {status: valid}}":              "hold: 0s",
		"{manual: {statusAfterDeadline: valid}}": "hold: 6m",
		"{manual: {statusAfterDeadline: invalid}}": "hold: 0s, approval: {timeout: 6m}",
		"{manual: {}}, " + watch:                   "hold: 6m, approval: {timeout: 24h}",
		"{manual: {status: valid}}, " + watch:      "hold: 6m",
	} {
		assertGives(t, "validations: {initialDelay: 1m, validationPeriod: 5m, items: ["+items+"]}", "warmup: 1m, steps: [{weight: 1, "+want+"}]")
	}
}

func TestDetectors(t *testing.T) {
	for detector, want := range map[string]string{
		"valueInRange: {max: 0.35}, allPodsQuery: true":                         "min: 0, max: 0.35",
		"continuousValueDeviation: {}, valueInRange: {}":                        "min: 0.9, max: 1.1, podLabel: pod",
		"discreteValueOutOfList: {key: code, goodValues: [200]}, podNamekey: p": `max: 0, podLabel: p, values: {label: code, good: ["200"]}`,
	} {
		assertGives(t, "validations: {maxIntervalPeriod: 5s, items: [{promQL: {query: up, "+detector+"}}]}",
			`prometheus: {url: "http://prometheus:9090"}, checks: [{promql: {query: up, interval: 5s, failures: 2, `+want+`}}]`)
	}
}

func TestOlderSpellingsMeanWhatTheirAuthorsMeant(t *testing.T) {
	const watch = "labelWatch: {podInvalidationLabels: {matchLabels: {a: b}}}"
	for _, settings := range []string{
		"validations: {items: [{" + watch + "}]}", "validation: {items: [{" + watch + "}]}", "validation: {" + watch + "}",
		"validation: null, items: [{" + watch + "}]", "validations: {items: [{labelWatch: {podInvalidationLabels: {a: b}}}]}",
	} {
		assertGives(t, settings, "checks: [{labels: {pods: a=b}}], steps: [{weight: 1, hold: 15m}]")
	}
}

func TestWhatKanaryLetSlipIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"traffic: {source: servce}":                                 "is not known",
		"scale: {static: {replicas: 0}}":                            "tests nothing",
		"schedule: tonight":                                         "is not a time",
		"validations: {validationPeriod: 60}":                       "is not a duration",
		"validation: {manual: {statusAfterDeadline: pass}}":         "use none, valid or invalid",
		"validation: {manual: {status: invalid}}":                   "has been rejected",
		"validation: {labelWatch: {podInvalidationLabels: {}}}":     "matches everything",
		"validation: {promQL: {query: up}}":                         "needs one of valueInRange",
		"validation: {promQL: {query: up, valueInRange: {min: 5}}}": "could never pass",
	} {
		_, problems := convert(t, settings)
		require.Len(t, problems, 1, settings)
		assert.Regexp(t, "^k.yaml:3: .*"+want, problems[0].String())
	}
}

func TestUnknownKeyIsOnlyAWarning(t *testing.T) {
	request, problems := convert(t, "validations: {noUpdates: true}")

	assert.Empty(t, problems)
	assert.Equal(t, []string{"k.yaml:3: spec.validations: unknown key noUpdates: did you mean noUpdate? (ignored, as by Kanary)"},
		request.Origin.Warnings)
}

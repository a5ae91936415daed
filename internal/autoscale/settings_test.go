package autoscale_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

func applied(t *testing.T, existing, settings string) *autoscale.HPA {
	return autoscale.Apply(fixture.Parse[*autoscale.HPA](t, existing), workload.Ref{Kind: workload.Deployment, Name: "shop"},
		fixture.Parse[spec.HPASettings](t, settings))
}

func TestPolicyReplacesItsOwnTypeAndTheServersDefaults(t *testing.T) {
	const onePod = `{keepOtherPolicies: true, scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 0}]}}`
	for have, want := range map[string]string{
		`[{type: Percent, value: 100, periodSeconds: 15}]`: `[{type: Pods, value: 1, periodSeconds: 15}]`,

		`[{type: Pods, value: 4, periodSeconds: 60}, {type: Percent, value: 5, periodSeconds: 30}]`: `[{type: Pods, value: 1, periodSeconds: 60},
			{type: Percent, value: 5, periodSeconds: 30}]`,
	} {
		hpa := applied(t, `{spec: {behavior: {scaleDown: {policies: `+have+`}}}}`, onePod)
		assert.Equal(t, fixture.Parse[[]autoscalingv2.HPAScalingPolicy](t, want), hpa.Spec.Behavior.ScaleDown.Policies)
	}
}

func TestProblemsNameTheField(t *testing.T) {
	for settings, want := range map[string]string{
		`{minReplicas: 0}`:  "minReplicas is 0",
		`{minReplicas: 11}`: "maxReplicas 10 is below minReplicas 11",
		`{scaleUp: {stabilizationWindowSeconds: 3601}}`:                          "scaleUp.stabilizationWindowSeconds is 3601",
		`{scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 1801}]}}`: "scaleDown.policies[0].periodSeconds is 1801",
		`{metrics: [{type: External,
			external: {metric: {name: q}, target: {type: Value, averageValue: 1}}}]}`: "metrics[0].external.target has type Value: give it a value",
		`{metrics: [{type: Pods, pods: {metric: {name: q}, target: {type: Value, value: 1}}}]}`: "metrics[0].pods.target.type",
		`{metrics: [{type: Pods, resource: {name: cpu, target: {}}}]}`:                          "metrics[0]: type must be",
	} {
		problems := autoscale.Problems(applied(t, "null", settings))
		require.Len(t, problems, 1, settings)
		assert.Contains(t, problems[0], want)
	}
	assert.Empty(t, autoscale.Problems(applied(t, "null",
		`{scaleUp: {stabilizationWindowSeconds: 3600, policies: [{type: Pods, value: 1, periodSeconds: 1800}]}}`)))
}

func TestExportAsV1KeepsWhatItsAnnotationsHold(t *testing.T) {
	documents, problems := manifest.Read("hpa.yaml", strings.NewReader(`
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata:
  name: old
  annotations:
    autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Pods","pods":{"metricName":"rps","targetAverageValue":"5"}}]'
    autoscaling.alpha.kubernetes.io/behavior: '{"ScaleDown":{"StabilizationWindowSeconds":60}}'
spec: {scaleTargetRef: {kind: Deployment, name: shop}, maxReplicas: 3, targetCPUUtilizationPercentage: 70}
status: {currentReplicas: 1}`))
	require.Empty(t, problems)

	settings, problems := autoscale.Read(documents[0])

	require.Empty(t, problems)
	hpa := autoscale.Apply(nil, workload.Ref{Kind: workload.Deployment, Name: "shop"}, settings)
	assert.Equal(t, "rps ?/5, cpu ?/70 %", autoscale.Targets(hpa))
	assert.EqualValues(t, 60, *hpa.Spec.Behavior.ScaleDown.StabilizationWindowSeconds)
	assert.Empty(t, hpa.Annotations)
}

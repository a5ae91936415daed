package autoscale_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/workload"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

const (
	at100m = `metrics: [{type: Resource, resource: {name: cpu, target: {type: AverageValue, averageValue: 100m}}}]`
	at50   = `metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]`
)

// input has a pod that requests 100m for each word: its CPU, with ! if it has never been ready, or - for no metrics.
func input(t *testing.T, spec, status, pods string) autoscale.Input {
	in := autoscale.Input{
		HPA:   fixture.Parse[*autoscale.HPA](t, `{metadata: {name: shop}, spec: {maxReplicas: 100, `+spec+`}, status: {`+status+`}}`),
		Usage: map[string]*metricsv1beta1.PodMetrics{}, Controller: autoscale.DefaultController, Now: now,
	}
	for i, word := range strings.Fields(pods) {
		name, ready := fmt.Sprint("pod-", i), "True"
		cpu, unready := strings.CutSuffix(word, "!")
		if unready {
			ready = "False"
		}
		in.Pods = append(in.Pods,
			fixture.Parse[*corev1.Pod](t, `{metadata: {name: `+name+`}, spec: {containers: [{name: app, resources: {requests: {cpu: 100m}}}]},
			status: {phase: Running, startTime: "2026-01-01T00:00:00Z",
			conditions: [{type: Ready, status: "`+ready+`", lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`))
		if cpu != "-" {
			in.Usage[name] = fixture.Parse[*metricsv1beta1.PodMetrics](t, `{containers: [{name: app, usage: {cpu: `+cpu+`}}]}`)
		}
	}
	in.Size = workload.Size{Desired: int32(len(in.Pods)), Current: int32(len(in.Pods)), Selector: "app=shop"}
	return in
}

func TestWorkedExamplesOfKubernetesDocs(t *testing.T) {
	desired := func(spec, pods string) int32 { return autoscale.Explain(input(t, spec, "", pods)).Desired }
	idle := func(pods int) string { return strings.Repeat("0 ", pods) }
	policies := at100m + `,
		behavior: {scaleDown: {policies: [{type: Pods, value: 4, periodSeconds: 60}, {type: Percent, value: 10, periodSeconds: 60}]}}`

	assert.EqualValues(t, 4, desired(at100m, "200m 200m"), "twice the target doubles")
	assert.EqualValues(t, 2, desired(at100m, "50m 50m 50m 50m"), "half of it halves")
	assert.EqualValues(t, 2, desired(at100m, "110m 110m"), "within 10 % nothing happens")
	assert.EqualValues(t, 72, desired(policies, idle(80)), "a tenth of 80 pods")
	assert.EqualValues(t, 64, desired(policies, idle(72)), "7.2 pods are rounded up")
	assert.EqualValues(t, 35, desired(policies, idle(39)), "below 40, the 4 pods are more")
	assert.EqualValues(t, 2, desired(at100m+`, behavior: {scaleUp: {tolerance: "0.05"}}`, "106m"), "a tolerance of its own")
	assert.EqualValues(t, 7, *autoscale.Explain(input(t, at50, "", "305m")).Recommended, "the walkthrough's 305 % for 50 %")
}

func TestPodsWithoutASampleOnlyDampTheChange(t *testing.T) {
	for pods, want := range map[string][]string{
		"100m 100m - 100m!": {"2 pods unready or without metrics, and taken as idle: 100 % becomes 50 %",
			"50 % / 50 % = 1.00 is within the tolerance of 10 %, so it stays at 4"},
		"60m - -": {
			"2 pods unready or without metrics, and taken as idle: 60 % becomes 20 %", "that turns the direction round, so it stays at 3",
		},
		"0 0 0 -":       {"1 pod without metrics, and taken as fully used: 0 % becomes 25 %", "ceil(4 pods × 25 % / 50 %) = 2"},
		"10m 10m 900m!": {"1 unready pod left out", "ceil(2 pods × 10 % / 50 %) = 1"},
	} {
		assert.Equal(t, want, autoscale.Explain(input(t, at50, "", pods)).Metrics[0].Arithmetic, pods)
	}
}

func TestSaysWhyItIsNotScaling(t *testing.T) {
	const external = `{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "10"}}}`
	for cause, spoil := range map[autoscale.Cause]func(*autoscale.Input){
		autoscale.NoRequests:   func(in *autoscale.Input) { in.Pods[1].Spec.Containers[0].Resources.Requests = nil },
		autoscale.NoMetricsAPI: func(in *autoscale.Input) { in.UsageObstacle = autoscale.WithoutMetricsAPI() },
		autoscale.NoMetrics:    func(in *autoscale.Input) { in.Usage = nil },
		autoscale.NoPods:       func(in *autoscale.Input) { in.Pods = nil },
		autoscale.Overlap:      func(in *autoscale.Input) { in.Others = []string{"other"} },
		autoscale.ScaledToZero: func(in *autoscale.Input) { in.Size.Desired = 0 },
		autoscale.AtMaximum:    func(in *autoscale.Input) { in.HPA.Spec.MaxReplicas = 2 },
		autoscale.RateLimited: func(in *autoscale.Input) {
			*in = input(t, at50+", behavior: {scaleUp: {selectPolicy: Disabled}}", "", "90m 90m")
		},
		autoscale.Stabilizing: func(in *autoscale.Input) {
			*in = input(t, at50, `conditions: [{type: AbleToScale, status: "True", reason: ScaleDownStabilized}]`, "0 0")
		},
		autoscale.BadMetric: func(in *autoscale.Input) { *in = input(t, strings.Replace(at50, "[", "["+external+",", 1), "", "0 0") },
	} {
		in := input(t, at50, "", "90m 90m")
		require.Equal(t, "scaling from 2 to 4", autoscale.Explain(in).Summary)
		spoil(&in)

		explained := autoscale.Explain(in)

		assert.Equal(t, "not scaling", explained.Summary, cause)
		assert.Equal(t, cause, explained.Obstacles[len(explained.Obstacles)-1].Cause)
	}
}

func TestOtherMetricsGoByTheControllersReport(t *testing.T) {
	in := input(t, `metrics: [{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "10"}}}]`,
		`currentMetrics: [{type: External, external: {metric: {name: queue}, current: {averageValue: "15"}}}]`, "0 0")

	assert.Equal(t, []string{"the controller last reported 15", "ceil(2 pods × 15 / 10) = 3"}, autoscale.Explain(in).Metrics[0].Arithmetic)
}

func TestConditionsAreToldInTheSameWords(t *testing.T) {
	inactive := func(message string) autoscale.Input {
		return input(t, at50, `conditions: [{type: ScalingActive, status: "False", reason: FailedGetResourceMetric,
			lastTransitionTime: "2026-01-01T12:00:00Z", message: `+message+`}]`, "-")
	}
	unrequested, unmeasured := inactive("missing request for cpu in container app of Pod pod-0"), inactive("no metrics returned")
	unrequested.Pods[0].Spec.Containers[0].Resources.Requests = nil

	assert.Equal(t, autoscale.Explain(unrequested).Obstacles[0], *autoscale.Reported(unrequested.HPA, now))
	assert.Nil(t, autoscale.Reported(unmeasured.HPA, now.Add(time.Minute)), "the first metrics take a while")
	assert.Equal(t, autoscale.Explain(unmeasured).Obstacles[0], *autoscale.Reported(unmeasured.HPA, now.Add(time.Hour)))
}

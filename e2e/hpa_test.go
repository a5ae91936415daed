package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/spec"
)

type items[T any] struct{ Items []T }

func TestHPAIsCreatedFoundByItsTargetAndDeleted(t *testing.T) {
	s := openShop(t)
	s.grant("scaler", documentedRole(t).Rules...)
	s.flags = []string{"--as", s.account("scaler")}
	listed := func(args ...string) []hpa {
		return output[items[hpa]](s.serin(append([]string{"hpa", "get", "-o", "json"}, args...)...)).Items
	}

	assert.Contains(t, s.adjusts(spec.Planned, "hpa", "set", "deploy/shop", "--dry-run").Results[0].Diff,
		spec.Change{Field: "spec.maxReplicas", To: "10"})
	require.Empty(t, listed())
	s.adjusts(spec.Changed, "hpa", "set", "deploy/shop", "--label", "team=web")
	assert.False(t, s.adjusts(spec.Unchanged, "hpa", "set", "deploy/shop", "--min", "1", "--cpu", "80", "--scale-down-window", "300s").Changed)
	assert.Equal(t, "shop-hpa", listed("-l", "team=web")[0].Name)
	assert.Empty(t, listed("-l", "team=other"))

	s.adjusts(spec.Planned, "hpa", "delete", "shop-hpa", "--dry-run")
	assert.True(t, s.adjusts(spec.Changed, "hpa", "delete", "deployment/shop").Changed)
	s.adjusts(spec.Refused, "hpa", "delete", "shop-hpa")
	assert.False(t, s.adjusts(spec.Unchanged, "hpa", "delete", "shop-hpa", "--ignore-not-found").Changed)
}

func TestPartialUpdateKeepsOtherMetricsAndBehaviour(t *testing.T) {
	s := openShop(t)
	s.put(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: legacy, labels: {team: web}}, spec: {
		scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}, minReplicas: 4, maxReplicas: 6,
		metrics: [{type: Pods, pods: {metric: {name: rps}, target: {type: AverageValue, averageValue: "5"}}},
		{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 500}}}],
		behavior: {scaleDown: {stabilizationWindowSeconds: 900, policies: [{type: Percent, value: 5, periodSeconds: 60}]}}}}`)
	want := s.hpa("legacy").Spec
	want.MaxReplicas, want.Metrics[1] = 9, autoscale.CPUMetric(400)
	want.Behavior.ScaleDown.Policies = append(want.Behavior.ScaleDown.Policies,
		autoscalingv2.HPAScalingPolicy{Type: "Pods", Value: 2, PeriodSeconds: 120})

	s.adjusts(spec.Changed, "hpa", "set", "shop", "--scale-down-pods", "2/2m")
	report := s.adjusts(spec.Changed, "hpa", "set", "-f", s.file("v1.yaml",
		`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: other},
			spec: {scaleTargetRef: {kind: Deployment, name: shop}, maxReplicas: 9, targetCPUUtilizationPercentage: 400}}`))

	assert.Len(t, report.Results[0].Diff, 2)
	assert.Contains(t, lines(report.Warnings), "already has HPA legacy")
	assert.Equal(t, want, s.hpa("legacy").Spec)
	assert.Equal(t, "web", s.hpa("legacy").Labels["team"])
}

func TestHPAThatCouldNotWorkIsRefused(t *testing.T) {
	s := newShop(t)
	delete(s.pod().Containers[0].Resources.Requests, "cpu")
	tap := s.open().proxyAPI()
	valueless := s.file("hpa.yaml",
		`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: q}, spec: {scaleTargetRef: {kind: Deployment, name: shop},
		maxReplicas: 9, metrics: [{type: External, external: {metric: {name: q}, target: {type: Value, averageValue: 5}}}]}}`)

	for want, args := range map[string][]string{
		"container shop has no cpu request":    {"shop"},
		"there is no Deployment gone":          {"deploy/gone"},
		"maxReplicas 2 is below minReplicas 3": {"shop", "--memory", "90", "--min", "3", "--max", "2"},
		"use 0 to 3600 seconds":                {"shop", "--memory", "90", "--scale-up-window", "61m"},
		"external.target has type Value":       {"-f", valueless},
	} {
		report := s.adjusts(spec.Refused, append([]string{"hpa", "set"}, args...)...)
		assert.Contains(t, report.Reason+lines(report.Details), want)
	}
	assert.Empty(t, tap.seen(isWrite))
}

func TestWaitNeedsBothBounds(t *testing.T) {
	s := openShop(t)

	raised := s.adjusts(spec.Changed, "hpa", "set", "shop", "--min", "6", "--cpu", "500", "--wait")
	assert.EqualValues(t, 6, s.sizeOf("deploy", "shop").Ready)
	assert.Contains(t, string(raised.Results[0].Result), "AbleToScale")
	s.adjusts(spec.Changed, "hpa", "set", "shop", "--min", "1", "--max", "3")
	s.adjusts(spec.Verified, "hpa", "wait", "deploy/shop")
	assert.LessOrEqual(t, s.sizeOf("deploy", "shop").Ready, int32(3))

	s.adjusts(spec.Changed, "scale", "shop", "--replicas", "0")
	assert.Contains(t, s.adjusts(spec.TimedOut, "hpa", "wait", "shop-hpa", "--timeout", "2s").Reason, "0 ready pods")
}

func explainHPAs(s *shop, args ...string) []autoscale.Explanation {
	s.Helper()
	return output[items[autoscale.Explanation]](s.serin(append([]string{"hpa", "explain", "-o", "json"}, args...)...).exits(0)).Items
}

const hpaOf = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: %s},
	spec: {minReplicas: 4, maxReplicas: 9, scaleTargetRef: %s}}`

func TestOneBrokenHPADoesNotHideTheOthers(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	s.put(hpaOf, "a", "{apiVersion: apps/v1, kind: Deployment, name: gone}")
	s.put(hpaOf, "b", "{apiVersion: nowhere.example/v1, kind: Thing, name: shop}")
	s.put(hpaOf, "c", "{apiVersion: apps/v1, kind: Deployment, name: shop}")
	causes := func() (causes []autoscale.Cause) {
		for _, e := range explainHPAs(s) {
			causes = append(causes, e.Obstacles[0].Cause)
		}
		return causes
	}

	s.proxyAPI().injectFault(func(r *http.Request) int {
		if strings.Contains(r.URL.Path, "metrics.k8s.io") {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	assert.Equal(t, []autoscale.Cause{autoscale.BadTarget, autoscale.BadTarget, autoscale.NoMetricsAPI}, causes())
	s.put(hpaOf, "d", "{apiVersion: apps/v1, kind: Deployment, name: shop}")
	assert.Equal(t, []autoscale.Cause{autoscale.Overlap, autoscale.Overlap}, causes()[2:])
	assert.NoDirExists(t, s.home, "reads need no Temporal")
}

func TestExplainCallsDoNotGrowWithPodsOrHPAs(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	for i := range 6 {
		name := fmt.Sprint("app", i)
		s.put(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {selector: {matchLabels: {app: %[1]s}}, template: %s}}`,
			name, s.podTemplate(name))
		s.put(hpaOf, name, "{apiVersion: apps/v1, kind: Deployment, name: "+name+"}")
	}

	assert.Len(t, explainHPAs(s), 6)
	assert.Len(t, tap.seen(func(*http.Request) bool { return true }), 4, "HPAs, Deployments, pods and their usage")
}

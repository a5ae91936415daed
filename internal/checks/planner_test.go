package checks

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/spec"
)

// planned plans for a Deployment with no ready pod, so that no source is asked.
func planned(t *testing.T, checks string) *Planner {
	t.Helper()
	planner := &Planner{
		Request: fixture.Parse[spec.Request](t, "{checks: "+checks+"}").WithDefaults(),
		Canary:  fixture.Parse[*appsv1.Deployment](t, "{spec: {template: {metadata: {labels: {app: shop}}}}}"),
	}
	planner.Plan(t.Context())
	return planner
}

func TestPlanWarnsOfNoDataWhereItHasNoEffect(t *testing.T) {
	for checks, warnings := range map[string]int{
		"[{job: {image: tests}, noData: pass}]":          1,
		"[{labels: {pods: alert=firing}, noData: fail}]": 1,
		"[{job: {image: tests}}, {labels: {pods: a=b}}]": 0,
		"[{http: {path: /, port: 80}, noData: fail}]":    0,
	} {
		planner := planned(t, checks)

		assert.Empty(t, planner.Problems, checks)
		assert.Len(t, planner.Warnings, warnings, checks)
		for _, warning := range planner.Warnings {
			assert.Contains(t, warning, "noData has no effect")
		}
	}
}

func TestPlanSaysWhetherAHangWouldShowOnceStableIsGone(t *testing.T) {
	notes := func(rollout string, lastWeight int32, gauge string) string {
		p := &builtInPlanner{
			Planner: &Planner{Request: fixture.Parse[spec.Request](t, rollout).WithDefaults(), plan: Plan{Weights: []int32{lastWeight}}},
			metrics: &metrics.Found{},
		}
		p.metrics.Family.InFlight = gauge
		p.noteHangsWithoutStable(FromMetrics)
		return strings.Join(p.Notes, "\n")
	}

	assert.Empty(t, notes("{}", 50, ""))
	assert.Empty(t, notes("{bake: 1m, promote: never}", 50, ""))
	assert.Contains(t, notes("{}", 100, "http_in_flight"), "at 100 % is looked for in http_in_flight")
	assert.Contains(t, notes("{bake: 1m}", 100, ""), "at 100 % or in the bake may be missed")
}

func TestQueryIsAWitnessOnlyIfItSinglesOutTheCanary(t *testing.T) {
	for check, isWitness := range map[string]bool{
		`promql: {query: 'sum(failures)', max: 1}`:                              false,
		`promql: {query: 'failures{pod=~"{{.StablePods}}"}', max: 1}`:           false,
		`promql: {query: 'failures{pod=~"{{.CanaryPods}}"}', max: 1}`:           true,
		`promql: {query: 'failures{deployment="shop-next"}', max: 1}`:           true,
		`promql: {query: failures, podLabel: pod, max: 1}`:                      true,
		`datadog: {query: 'sum:failures{service:shop}', max: 1}`:                false,
		`datadog: {query: 'sum:failures{kube_deployment:{{.Canary}}}', max: 1}`: true,
	} {
		planner := builtInPlanner{Planner: &Planner{
			Request:   fixture.Parse[spec.Request](t, "{checks: [{"+check+"}]}").WithDefaults(),
			Variables: Variables{Canary: "shop-next"}, Services: []corev1.Service{{}}, Serving: []*corev1.Pod{{}},
		}}

		assert.Equal(t, !isWitness, planner.needsWitness(), check)
	}
}

func TestMistakeInACheckIsNoErrorOfItsSource(t *testing.T) {
	for checks, cause := range map[string]spec.Cause{
		"[{labels: {pods: app=shop}}]":                 spec.CauseInvalid,
		"[{http: {path: /}}]":                          spec.CauseInvalid,
		"[{http: {url: 'http://{{.Typo}}'}}]":          spec.CauseInvalid,
		"[{promql: {query: 'up{{.Typo}}', max: 1}}]":   spec.CauseInvalid,
		"[{errors: {}}]":                               spec.CauseSourceError,
		"[{errors: {}}, {labels: {pods: 'app=shop'}}]": spec.CauseSourceError,
	} {
		planner := planned(t, checks)

		assert.NotEmpty(t, planner.Problems, checks)
		assert.Equal(t, cause, planner.Cause(), checks)
	}
}

package checks

import (
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/datadog"
	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/spec"
)

func resultOf(check Check) result {
	return result{check: check, status: &spec.CheckStatus{}, failures: new(int32), memory: &Memory{}}
}

func TestOnlyANewFiringAlertIsBlamedOnTheRelease(t *testing.T) {
	planned := time.Unix(1000, 0)
	slow := model.LabelSet{"alertname": "Slow"}
	for name, test := range map[string]struct {
		alert   metrics.Alert
		serving time.Time
		want    spec.CheckState
	}{
		"new":                    {metrics.Alert{Labels: slow, StartsAt: planned.Add(time.Second)}, planned, spec.CheckFailed},
		"new, from Prometheus":   {metrics.Alert{Labels: slow}, planned, spec.CheckFailed},
		"pending":                {metrics.Alert{Labels: slow, Pending: true}, planned, spec.CheckPending},
		"its silence has ended":  {metrics.Alert{Labels: slow, StartsAt: planned.Add(-time.Hour)}, planned, spec.CheckPending},
		"before the canary runs": {metrics.Alert{Labels: slow}, time.Time{}, spec.CheckPending},
		"passed with --force":    {metrics.Alert{Labels: model.LabelSet{}}, planned, spec.CheckPassing},
	} {
		r := resultOf(Check{Ignored: []string{metrics.Alert{Labels: model.LabelSet{}}.ID()}})
		judgeAlerts(r, []metrics.Alert{test.alert}, test.serving)
		assert.Equal(t, test.want, r.status.State, name)
		assert.Equal(t, test.want == spec.CheckPending, r.memory.InDoubt, name)
	}
}

func TestBakeKeepsThePastAndDropsChecksThatNeedTheOldPods(t *testing.T) {
	plan := Plan{Variables: Variables{Deployment: "shop", Canary: "shop-canary"}, Checks: []Check{
		{Check: spec.Check{Name: "both", PromQL: &spec.PromQLCheck{Query: "{{.StablePods}}"}}},
		{Check: spec.Check{Name: "memory", Memory: &spec.UsageCheck{}}},
		{Check: spec.Check{Name: "own", HTTP: &spec.HTTPCheck{URL: "http://{{.CanaryHost}}"}}},
	}}
	canary := NewState(plan)
	canary.Memory = []Memory{{}, {Gauge: judge.Gauge{Canary: 9, Stable: 7, High: 2}}, {}}
	canary.Traffic.Errors.Baseline, canary.Traffic.Errors.Total.Canary = judge.Tally{Requests: 900, Bad: 3}, judge.Tally{Requests: 5}

	bake, state := ForBake(plan, canary)

	assert.Equal(t, plan.Checks[1:2], bake.Checks)
	assert.Equal(t, "shop", bake.Variables.Canary)
	assert.Equal(t, []Memory{{Past: &pastUsage{Used: 7}}}, state.Memory)
	assert.Equal(t, canary.Traffic.Errors.Baseline, state.Traffic.Errors.Baseline)
	assert.Zero(t, state.Traffic.Errors.Total)
}

func TestAlertFromBeforeTheCanaryServedIsNotBlamedOnItUnlessItReturns(t *testing.T) {
	r, serving := resultOf(Check{}), time.Unix(1000, 0)
	firing := []metrics.Alert{{Labels: model.LabelSet{"alertname": "Slow"}}}
	judgeAlerts(r, firing, time.Time{})
	judgeAlerts(r, firing, serving)
	assert.Equal(t, spec.CheckPending, r.status.State)
	judgeAlerts(r, nil, serving)
	judgeAlerts(r, firing, serving)
	assert.Equal(t, spec.CheckFailed, r.status.State)
}

func TestEachPointOfDatadogCountsOnceAndLateOnesNeverPassAStep(t *testing.T) {
	warm, stepBegan := time.Unix(100, 0), time.Unix(200, 0)
	from := func(seconds int64, values ...float64) (series datadog.Series) {
		for i, value := range values {
			series.Points = append(series.Points, datadog.Point{From: time.Unix(seconds+int64(i), 0), Value: value})
		}
		return series
	}
	for name, test := range map[string]struct {
		series []datadog.Series
		want   spec.CheckState
	}{
		"good":                     {[]datadog.Series{from(210, 1)}, spec.CheckPassing},
		"bad":                      {[]datadog.Series{from(210, 1), from(210, 9, 9)}, spec.CheckFailed},
		"bad between two queries":  {[]datadog.Series{from(210, 9, 9, 1)}, spec.CheckFailed},
		"one bad point":            {[]datadog.Series{from(210, 1, 9)}, spec.CheckPending},
		"bad, but not in a row":    {[]datadog.Series{from(210, 9, 1, 9, 1)}, spec.CheckPassing},
		"none":                     {nil, spec.CheckNoData},
		"good, of an earlier step": {[]datadog.Series{from(150, 1)}, spec.CheckPending},
		"bad, of an earlier step":  {[]datadog.Series{from(150, 9, 9)}, spec.CheckFailed},
		"bad, of the warm-up":      {[]datadog.Series{from(90, 9, 9)}, spec.CheckPending},
		"one series has no point":  {[]datadog.Series{from(210, 1), {}}, spec.CheckPending},
	} {
		r := resultOf(Check{Check: spec.Check{Datadog: &spec.DatadogCheck{Max: new(5.0), Polling: spec.Polling{Failures: new(int32(2))}}}})
		for range 2 {
			judgeDatadog(r, "q", test.series, warm, stepBegan)
		}
		assert.Equal(t, test.want, r.status.State, name)
	}
}

func TestBakePassesOnlyOnFreshData(t *testing.T) {
	now := time.Unix(1000, 0)
	for want, test := range map[string]struct {
		state spec.CheckState
		due   time.Time
	}{
		"": {spec.CheckPassing, now},
		"check own has too little to judge by: nothing":       {spec.CheckNoData, now},
		"check own was not read at its end, as no worker ran": {spec.CheckPassing, now.Add(-time.Minute)},
	} {
		plan := Plan{Checks: []Check{{Check: spec.Check{Name: "own", PromQL: &spec.PromQLCheck{}}}}}
		_, state := ForBake(plan, NewState(plan))
		runner := &Runner{env: &env{plan: plan, goal: BakeGoal, state: &state}, schedules: []*schedule{{indexes: []int{0}, due: test.due}}}
		runner.result(0).set(test.state, "nothing")
		assert.Equal(t, want, runner.Unsettled(now))
	}
}

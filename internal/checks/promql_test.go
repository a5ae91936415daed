package checks

import (
	"math"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func TestEverySeriesIsJudgedAndNoneButNumbersPass(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	atMost, atLeast := spec.PromQLCheck{Max: new(1.0)}, spec.PromQLCheck{Min: new(0.5)}
	for _, c := range []struct {
		check  spec.PromQLCheck
		values []float64
		want   spec.CheckState
	}{
		{atMost, []float64{0, 1}, spec.CheckPassing},
		{atMost, []float64{0, 2}, spec.CheckFailed},
		{atMost, []float64{2, 0}, spec.CheckFailed},
		{atLeast, []float64{1, 0.4}, spec.CheckFailed},
		{atMost, nil, spec.CheckNoData},
		{atLeast, nil, spec.CheckNoData},
		{atMost, []float64{nan}, spec.CheckNoData},
		{atLeast, []float64{nan}, spec.CheckNoData},
		{atMost, []float64{nan, 0}, spec.CheckPassing},
		{atMost, []float64{nan, 2}, spec.CheckFailed},
		{atMost, []float64{inf}, spec.CheckFailed},
		{atLeast, []float64{-inf}, spec.CheckFailed},
		{atLeast, []float64{inf, 1}, spec.CheckNoData},
		{atMost, []float64{-inf}, spec.CheckNoData},
	} {
		var series model.Vector
		for _, value := range c.values {
			series = append(series, &model.Sample{Value: model.SampleValue(value)})
		}
		state, _ := inRange(c.check, series)
		assert.Equal(t, c.want, state, "%v, %s", c.values, rangeOf(c.check))
	}
}

func TestSmallRatesOfBadValuesCountForEachPod(t *testing.T) {
	count := func(pod, code model.LabelValue, value model.SampleValue) *model.Sample {
		return &model.Sample{Metric: model.Metric{"pod": pod, "code": code}, Value: value}
	}
	check := spec.PromQLCheck{
		Max:      new(0.0),
		PodLabel: "pod",
		Values:   &spec.Values{Label: "code", Good: []string{"200"}, Bad: []string{"ignored"}},
	}

	state, worst := inRange(
		check,
		badValueShares(check, model.Vector{count("a", "200", 0.995), count("a", "503", 0.005), count("b", "200", 9), count("idle", "200", 0)}),
	)

	assert.Equal(t, spec.CheckFailed, state)
	assert.Equal(t, model.LabelValue("a"), worst.Metric["pod"])
	assert.InDelta(t, 0.5, float64(worst.Value), 1e-9)
}

func TestQueryDoesNotPassWhileAReadyPodHasNoSeries(t *testing.T) {
	pods := fixture.Parse[[]*corev1.Pod](t, `[{metadata: {name: first}}, {metadata: {name: second}}]`)
	weigh := func(podNames ...model.LabelValue) spec.CheckStatus {
		var series model.Vector
		for _, name := range podNames {
			series = append(series, &model.Sample{Metric: model.Metric{"pod": name}})
		}
		check := Check{Check: spec.Check{PromQL: &spec.PromQLCheck{Max: new(1.0), PodLabel: "pod"}}}
		r := result{check: check, status: &spec.CheckStatus{}, failures: new(int32), memory: &Memory{}}
		judgeQuery(r, *check.PromQL, "up", series, pods)
		return *r.status
	}
	assert.Equal(t, spec.CheckNoData, weigh("first").State)
	assert.Contains(t, weigh("first").Summary, "pod second")
	assert.Equal(t, spec.CheckPassing, weigh("first", "second").State)
}

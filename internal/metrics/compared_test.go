package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/matcher"
	"github.com/serin-rollouts/serin/spec"
)

const businessPage = `# TYPE orders counter
orders{shop="eu"} 3
orders{shop="us"} 4
# TYPE free_total gauge
free_total -2
lookups_total{result="miss"} 5
lookups_total{result="hit"} 50
basket_euros_sum 90.5
basket_euros_count 3
queue_depth 7
queue_depth{lane="slow"} NaN
`

func TestComparedMetricsAreRecognisedAndAddedUp(t *testing.T) {
	read, err := readText(strings.NewReader(businessPage), survey())
	require.NoError(t, err)
	for _, test := range []struct {
		check spec.CompareCheck
		kind  judge.MetricKind
		want  judge.Measure
	}{
		{spec.CompareCheck{Metric: "orders"}, judge.CounterKind, judge.Measure{Sum: 7}},
		{spec.CompareCheck{Metric: "free_total"}, judge.GaugeKind, judge.Measure{Sum: -2, IsLevel: true}},
		{spec.CompareCheck{Metric: "lookups_total", Labels: map[string]string{"result": "mi.*"}}, judge.CounterKind, judge.Measure{Sum: 5}},
		{spec.CompareCheck{Metric: "basket_euros"}, judge.HistogramKind, judge.Measure{Sum: 90.5, Count: 3}},
		{spec.CompareCheck{Metric: "queue_depth"}, judge.GaugeKind, judge.Measure{Sum: 7, IsLevel: true}},
	} {
		found, err := recogniseCompared(read, test.check)
		require.NoError(t, err)
		test.want.Present = true
		assert.Equal(t, test.kind, found.Kind, test.check.Metric)
		assert.Equal(t, []judge.Measure{test.want}, Family{Compared: []Compared{found}}.Counter().measures(read.series), test.check.Metric)
	}

	_, err = recogniseCompared(read, spec.CompareCheck{Metric: "ordres"})
	require.EqualError(t, err, "stable's pods have no series of ordres")
	_, err = recogniseCompared(read, spec.CompareCheck{Metric: "orders", Labels: map[string]string{"shpo": "eu"}})
	assert.ErrorContains(t, err, `has shpo=~"eu"`)
}

func TestMatcherThatNoRuleCanSatisfyIsFound(t *testing.T) {
	rules := []model.LabelSet{{"alertname": "Slow", "severity": "critical"}, {"alertname": "Full", "team": "{{ $labels.owner }}"}}
	for text, want := range map[string]bool{
		`severity=critical`: true, `severity="critcal"`: false, `sevrity="critical"`: false, `alertname=~"Slow|Down"`: true,
		`alertname="Down"`: false, `team="any"`: true, `namespace="prod"`: true, `severity!="info"`: true,
	} {
		parsed, err := matcher.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, maySatisfy(rules, []string{"namespace"}, parsed), text)
	}
}

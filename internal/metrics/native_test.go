package metrics

import (
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/judge"
)

func TestNativeHistogramHasTheSameBoundsAtEachResolution(t *testing.T) {
	for _, c := range []struct {
		factor   float64
		exemplar prometheus.Labels
	}{{1.1, nil}, {2, nil}, {1.1, prometheus.Labels{"trace_id": "4bf9"}}} {
		registry := prometheus.NewRegistry()
		options := prometheus.HistogramOpts{Name: "http_request_duration_seconds", NativeHistogramBucketFactor: c.factor}
		durations := prometheus.NewHistogramVec(options, []string{"code"})
		registry.MustRegister(durations, prometheus.NewGauge(prometheus.GaugeOpts{Name: "a_gauge"}))
		for code, all := range map[string][]float64{"200": {0, 0.003, 0.1, 0.1, 0.125, 0.126}, "500": {3, 100}} {
			for _, seconds := range all {
				durations.WithLabelValues(code).(prometheus.ExemplarObserver).ObserveWithExemplar(seconds, c.exemplar)
			}
		}

		found := mustFind(t, podWith(t, ""), ports{"8080": promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP})
		require.True(t, found.Family.Native, "%+v", c)
		assert.Equal(t, judge.Tally{Requests: 8, Bad: 2}, found.Sample.Errors)
		read := found.Sample.Durations
		require.Len(t, read.Bounds, 17)
		assert.EqualValues(t, 8, read.Count)
		assert.InDelta(t, 103.454, read.Sum, 1e-9)
		for bound, within := range map[float64]int64{1.0 / 1024: 1, 0.0625: 2, 0.125: 5, 0.25: 6, 4: 7, 64: 7} {
			assert.Equal(t, within, read.Within[slices.Index(read.Bounds, bound)], "%+v, within %v", c, bound)
		}
	}
}

func TestHistogramWithNoBucketsInAnyFormatGivesOnlyTheMean(t *testing.T) {
	found := mustFind(t, podWith(t, ""), ports{"8080": serving("/metrics", `http_request_duration_seconds_bucket{code="200",le="+Inf"} 4
		http_request_duration_seconds_sum{code="200"} 2
		http_request_duration_seconds_count{code="200"} 4`)})
	assert.False(t, found.Family.Native)
	assert.True(t, found.Family.MeanOnly)
	assert.Equal(t, judge.Histogram{Count: 4, Sum: 2}, found.Sample.Durations)
}

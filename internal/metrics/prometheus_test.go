package metrics

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

const scrapeTime = model.Time(1_700_000_100_000)

var (
	// partOfQuery has the labels that are kept, the metric, its matchers, and the name of the part.
	partOfQuery = regexp.MustCompile(
		`(?:by \(([\w, ]*)\) \()?(timestamp\()?(\w+)\{((?:\w+[=!~]+"(?:[^"\\]|\\.)*",?)*)\}\)*, "serin_part", "(\w+)"`,
	)
	oneMatcher = regexp.MustCompile(`(\w+)([=!~]+)("(?:[^"\\]|\\.)*")`)
	endOfSide  = regexp.MustCompile(`"serin_side", "(\w+)"`)
)

// holding answers as a store with these series would, for as much of PromQL as this package writes. It scrapes every 15 s.
func holding(series model.Vector) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		switch query := r.FormValue("query"); {
		case strings.HasSuffix(r.URL.Path, "/values"):
			_ = json.NewEncoder(w).
				Encode(map[string]any{"status": "success", "data": slices.Sorted(maps.Keys(page{series: series}.byName()))})
		case strings.HasSuffix(query, "[5m]"):
			reply(
				w,
				model.Matrix{
					{Metric: model.Metric{}, Values: []model.SamplePair{{Timestamp: scrapeTime - 15_000}, {Timestamp: scrapeTime}}},
				},
			)
		default:
			answer := model.Vector{}
			for _, at := range partOfQuery.FindAllStringIndex(query, -1) {
				added := model.Metric{}
				if side := endOfSide.FindStringSubmatch(query[at[1]:]); side != nil {
					added[sideLabel] = model.LabelValue(side[1])
				}
				answer = append(answer, evaluate(series, partOfQuery.FindStringSubmatch(query[at[0]:at[1]]), added)...)
			}
			reply(w, answer)
		}
	}
}

func evaluate(series model.Vector, part []string, added model.Metric) model.Vector {
	groups := map[string]*model.Sample{}
	for _, s := range series {
		if nameOf(s) != part[3] || !selects(part[4], s) {
			continue
		}
		labels := s.Metric.Clone()
		if strings.HasPrefix(part[0], "by (") {
			maps.DeleteFunc(labels, func(label model.LabelName, _ model.LabelValue) bool {
				return !slices.Contains(strings.Split(part[1], ", "), string(label))
			})
		}
		maps.Copy(labels, added)
		labels[partLabel] = model.LabelValue(part[5])
		if groups[labels.String()] == nil {
			groups[labels.String()] = &model.Sample{Metric: labels, Timestamp: scrapeTime + 5000}
		}
		if group := groups[labels.String()]; part[2] != "" {
			group.Value = model.SampleValue(scrapeTime.Unix())
		} else {
			group.Value, group.Histogram = group.Value+s.Value, s.Histogram
		}
	}
	return slices.Collect(maps.Values(groups))
}

func selects(matchers string, series *model.Sample) bool {
	for _, matcher := range oneMatcher.FindAllStringSubmatch(matchers, -1) {
		pattern, _ := strconv.Unquote(matcher[3])
		if matcher[2] == "=" {
			pattern = regexp.QuoteMeta(pattern)
		}
		if fullMatch(pattern).MatchString(string(series.Metric[model.LabelName(matcher[1])])) == (matcher[2] == "!~") {
			return false
		}
	}
	return true
}

// scraped gives a page's series as a store has them, once for each pod.
func scraped(t *testing.T, text string, pods ...model.LabelValue) (all model.Vector) {
	t.Helper()
	for _, pod := range pods {
		for _, s := range parse(t, text, survey()).series {
			if own, clashes := s.Metric["endpoint"]; clashes {
				s.Metric["exported_endpoint"] = own
			}
			maps.Copy(s.Metric, model.Metric{"namespace": "prod", "pod": pod, "job": "shop", "endpoint": "metrics"})
			all = append(all, s)
		}
	}
	return all
}

func TestStoreGivesTheCountsThatThePodsPageDoes(t *testing.T) {
	for _, library := range []string{
		"echo", "spring", "prometheus-net", "otel-js-old", "django", "rack", "grpc-middleware", "istio", "linkerd", "unlisted",
	} {
		t.Run(library, func(t *testing.T) {
			store := storeThat(t, holding(scraped(t, pageOf(t, library), "shop-1", "shop-10", "shop-canary-1")))
			stable := podWith(t, `readinessProbe: {httpGet: {port: 8080, path: /am-i-up}}`)
			pods := Pods{Canary: podsNamed("shop-canary-1"), Stable: []*corev1.Pod{stable}}
			found, err := store.Find(t.Context(), pods.Stable, spec.Metrics{Path: "/metrics"})
			require.NoError(t, err)
			require.NotNil(t, found)
			assert.Equal(t, 15*time.Second, found.Interval)

			before := len(store.asked())
			reading, err := Querier{store.Prometheus, "prod", *found.Labels, found.Family.Counter()}.Read(t.Context(), pods)
			require.NoError(t, err)
			assert.Len(t, store.asked(), before+1)
			require.Len(t, reading.Samples, 2)
			_, want := count(t, spec.Metrics{}, pageOf(t, library), pageOf(t, library))
			for _, sample := range reading.Samples {
				assert.Equal(t, want.Errors, sample.Errors)
				assert.Equal(t, want.ClientErrors, sample.ClientErrors)
				assert.Equal(t, want.Durations.Bounds, sample.Durations.Bounds)
				assert.Equal(t, want.Durations.Within, sample.Durations.Within)
				assert.InDelta(t, want.Durations.Sum, sample.Durations.Sum, 1e-9)
				assert.Equal(t, scrapeTime.Time(), sample.At)
			}
			assert.Len(t, reading.Failures, 2)
		})
	}
}

func TestNativeHistogramInAStoreIsReadInSecondsThoughItsNameHasNoUnit(t *testing.T) {
	series := scraped(t, `http_request_duration{code="200"} 0`, "shop-1")
	series[0].Histogram = &model.SampleHistogram{Count: 10, Sum: 2, Buckets: model.HistogramBuckets{
		{Lower: 0.0625, Upper: 0.125, Count: 8}, {Lower: 0.5, Upper: 1, Count: 2},
	}}
	found, err := storeThat(t, holding(series)).Find(t.Context(), podsNamed("shop-1"), spec.Metrics{})
	require.NoError(t, err)
	require.NotNil(t, found)
	assert.Equal(t, judge.Tally{Requests: 10}, found.Sample.Errors)
	read := found.Sample.Durations
	assert.InDelta(t, 2, read.Sum, 1e-9)
	require.Contains(t, read.Bounds, 0.125)
	assert.EqualValues(t, 8, read.Within[slices.Index(read.Bounds, 0.125)])
}

func TestHistogramWithAnUnusualNameIsFoundInAStoreBesideAUsualCounter(t *testing.T) {
	series := scraped(t, `http_requests_total{code="200"} 8
		http_request_duration_ms_bucket{le="100"} 7
		http_request_duration_ms_bucket{le="+Inf"} 8
		http_request_duration_ms_sum 400
		http_request_duration_ms_count 8`, "shop-1")
	found, err := storeThat(t, holding(series)).Find(t.Context(), podsNamed("shop-1"), spec.Metrics{})
	require.NoError(t, err)
	assert.Equal(t, []float64{0.1}, found.Sample.Durations.Bounds)
}

func TestStoreThatFailsToListNamesIsNotTakenToHaveNone(t *testing.T) {
	for code, fails := range map[int]bool{400: false, 404: false, 501: false, 429: true, 503: true} {
		store := storeThat(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/values") {
				w.WriteHeader(code)
				return
			}
			reply(w, model.Vector{})
		})
		found, err := store.Find(t.Context(), podsNamed("shop-1"), spec.Metrics{})
		assert.Nil(t, found)
		assert.Equal(t, fails, err != nil, "%d: %v", code, err)
	}
}

func TestPodThatTwoJobsScrapeCountsOnce(t *testing.T) {
	series := model.Vector{
		{Metric: model.Metric{"pod": "a", "job": "two"}, Value: 11},
		{Metric: model.Metric{"pod": "a", "job": "one"}, Value: 10},
		{Metric: model.Metric{"pod": "b", "job": "one"}, Value: 99},
	}
	assert.Equal(t, series[1:2], Querier{Labels: PodLabels{Pod: "pod"}}.fromOneScraper(series, "a"))
}

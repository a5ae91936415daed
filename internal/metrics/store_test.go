package metrics

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

// A fakeStore remembers its queries, and refuses a pattern for the name as Google's and Azure's do.
type fakeStore struct {
	*Prometheus
	mu      sync.Mutex
	queries []string
}

func storeThat(t *testing.T, answer http.HandlerFunc) *fakeStore {
	t.Helper()
	store := &fakeStore{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		store.mu.Lock()
		defer store.mu.Unlock()
		store.queries = append(store.queries, r.FormValue("query"))
		assert.NotContains(t, r.FormValue("query")+r.FormValue("match[]"), model.MetricNameLabel)
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	var err error
	store.Prometheus, err = Connect(nil, &http.Transport{}, "prod", spec.Prometheus{URL: server.URL}, nil)
	require.NoError(t, err)
	t.Cleanup(store.Close)
	return store
}

func (s *fakeStore) asked() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queries
}

func reply(w http.ResponseWriter, result model.Value) {
	_ = json.NewEncoder(w).
		Encode(map[string]any{"status": "success", "data": map[string]any{"resultType": result.Type(), "result": result}})
}

const oneSeries = `"status": "success", "data": {"resultType": "vector", "result": [{"metric": {}, "value": [1700000000, "1"]}]}`

func TestPartialAnswerIsAFailingSource(t *testing.T) {
	for extra, partial := range map[string]bool{
		`"warnings": ["receive series from store-1: rpc error: code = Unavailable"]`:     true,
		`"warnings": ["PromQL info: metric might not be a counter", "no store matched"]`: true,
		`"isPartial": true`:  true,
		`"isPartial": false`: false,
		`"warnings": ["PromQL warning: bucket label is missing"]`: false,
	} {
		series, err := storeThat(t, answering(200, "{"+oneSeries+", "+extra+"}")).Query(t.Context(), "up")
		if partial {
			assert.ErrorIs(t, err, errPartial, extra)
		} else {
			require.NoError(t, err, extra)
			assert.Len(t, series, 1)
		}
	}
}

func TestNoCacheIsSentUnlessTheStoreRejectsIt(t *testing.T) {
	for _, rejects := range []bool{false, true} {
		store := storeThat(t, func(w http.ResponseWriter, r *http.Request) {
			if sent := r.FormValue("nocache") == "1"; sent == rejects {
				answering(400, `{"status": "error", "errorType": "bad_data", "error": "nocache"}`)(w, r)
				return
			}
			answering(200, "{"+oneSeries+"}")(w, r)
		})
		require.NoError(t, store.Try(t.Context()))
		assert.Equal(t, !rejects, store.NoCache)
		_, err := store.Query(t.Context(), "up")
		assert.NoError(t, err)
	}
}

func TestStoreThatRejectsEverythingFailsTheFirstQuery(t *testing.T) {
	assert.ErrorContains(t, storeThat(t, answering(401, "")).Try(t.Context()), "401")
}

func TestStoreThatAsksForALongPauseGetsNoQueryMeanwhile(t *testing.T) {
	store := storeThat(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "120")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	require.ErrorIs(t, store.Try(t.Context()), errThrottled)
	_, err := store.Query(t.Context(), "up")
	require.ErrorIs(t, err, errThrottled)
	assert.Len(t, store.asked(), 1)
}

func TestBackOffDoublesUpToAMinuteAndEndsWithAnAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var held throttle
		pauseAfter := func(code int, retryAfter string) time.Duration {
			began := time.Now()
			held.note(&http.Response{StatusCode: code, Header: http.Header{"Retry-After": {retryAfter}}})
			if err := held.wait(t.Context()); err != nil {
				require.ErrorIs(t, err, errThrottled)
				require.Zero(t, time.Since(began), "a long pause must fail at once")
				time.Sleep(time.Until(held.until)) // on the test's own clock
			}
			return time.Since(began)
		}
		for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 32, 60, 60} {
			assert.Equal(t, seconds*time.Second, pauseAfter(429, ""))
		}
		assert.Zero(t, pauseAfter(200, ""))
		assert.Equal(t, time.Second, pauseAfter(429, "soon"))
		assert.Equal(t, 7*time.Second, pauseAfter(429, "7"))
		assert.Equal(t, 2*time.Minute, pauseAfter(429, "86400"))
	})
}

func TestBackOffEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		held := throttle{until: time.Now().Add(time.Second)}
		assert.ErrorIs(t, held.wait(ctx), context.Canceled)
	})
}

func TestQueryRefusesWhatIsNotOneNumberForEachSeries(t *testing.T) {
	for advice, result := range map[string]model.Value{
		"rate()":               model.Matrix{},
		"histogram_quantile()": model.Vector{{Histogram: &model.SampleHistogram{Count: 1}}},
	} {
		_, err := storeThat(t, func(w http.ResponseWriter, _ *http.Request) { reply(w, result) }).Query(t.Context(), "up")
		assert.ErrorContains(t, err, advice)
	}
}

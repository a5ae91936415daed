package metrics

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

func TestSlowScrapesOfAPodWithUsersAreNotTakenForItsRequests(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, usersInEachScrape := range []int64{0, 1, 20} {
			for _, counted := range []int64{0, 1} {
				var scrapes atomic.Int64
				began := time.Now()
				scrape := func() int64 {
					time.Sleep(time.Second) // on the test's own clock
					return scrapes.Add(1)*counted + usersInEachScrape*int64(time.Since(began)/time.Second)
				}
				found := isCounted(scrapesAtOnce, func() { scrape() }, scrape)
				assert.Equal(t, counted == 1, found, "with %d requests of users in each", usersInEachScrape)
			}
		}
	})
}

func TestOneRushOfUsersDoesNotDecideWhetherScrapesCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for rushAt := range time.Duration(15) {
			for _, counted := range []int64{0, 1} {
				var scrapes atomic.Int64
				began := time.Now()
				scrape := func() int64 {
					time.Sleep(time.Second)
					requests := scrapes.Add(1)*counted + int64(time.Since(began)/time.Second)
					if time.Since(began) > rushAt*time.Second {
						requests += 50
					}
					return requests
				}
				found := isCounted(scrapesAtOnce, func() { scrape() }, scrape)
				assert.Equal(t, counted == 1, found, "with a rush in second %d", rushAt)
			}
		}
	})
}

// countingPod counts the requests for each path under the given labels, and those for other paths not at all.
func countingPod(labels map[string]string) http.HandlerFunc {
	var mu sync.Mutex
	counts := map[string]int{labels["/cart"]: 50, labels["/ping"]: 5}
	delete(counts, "")
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == "/metrics" {
			for series, count := range counts {
				_, _ = fmt.Fprintf(w, "http_requests_total{%s} %d\n", series, count)
			}
		}
		if series, counted := labels[r.URL.Path]; counted {
			counts[series]++
		}
	}
}

func TestProbesAndScrapesThatNoLabelTellsApartAreTakenOff(t *testing.T) {
	const bare, cart, ping = `code="200"`, `code="200",route="/cart"`, `code="200",route="/ping"`
	probing := func(path string) string { return `httpGet: {port: 8080, path: ` + path + `}` }
	for name, c := range map[string]struct {
		probe  string
		labels map[string]string
		want   Overhead
	}{
		"neither counts":              {probing("/ping"), map[string]string{"/cart": bare}, Overhead{}},
		"probes count, as in Express": {probing("/ping"), map[string]string{"/cart": bare, "/ping": bare}, Overhead{Probes: 0.5}},
		"both count": {probing("/ping"), map[string]string{"/cart": bare, "/ping": bare, "/metrics": bare},
			Overhead{Scrapes: true, Probes: 0.5}},
		"probes have their path": {probing("/ping"), map[string]string{"/cart": cart, "/ping": ping}, Overhead{}},
		"only scrapes have no route": {probing("/ping"), map[string]string{"/cart": cart, "/ping": ping, "/metrics": bare},
			Overhead{Scrapes: true}},
		"only probes have no route": {probing("/ping"), map[string]string{"/cart": cart, "/ping": bare}, Overhead{Probes: 0.5}},
		"the route lacks a prefix": {probing("/api/ping"), map[string]string{"/cart": cart, "/ping": ping, "/api/ping": ping},
			Overhead{Probes: 0.5}},
		"the probe is of /":              {probing("/"), map[string]string{"/cart": cart, "/": `code="200",route="/"`}, Overhead{Probes: 0.5}},
		"a view has a name of its own":   {probing("/ping"), map[string]string{"/ping": `code="200",view="pong"`}, Overhead{Probes: 0.5}},
		"a script's probe is not tested": {`exec: {command: [./check]}`, map[string]string{"/cart": bare}, Overhead{Probes: 0.5, Unsure: true}},
	} {
		found := mustFind(t, podWith(t, `readinessProbe: {periodSeconds: 2, `+c.probe+`}`), ports{"8080": countingPod(c.labels)})
		assert.Equal(t, c.want, found.Overhead, name)
	}
}

func TestWhetherScrapesCountIsSeenThoughThePageComesFromACache(t *testing.T) {
	for _, counted := range []int{0, 1} {
		synctest.Test(t, func(t *testing.T) {
			var (
				mu            sync.Mutex
				requests, old int
				rendered      time.Time
			)
			// A listener would keep the test's clock from moving.
			client, err := kube.NewClient(
				&rest.Config{Host: "http://localhost", Transport: roundTripper(func(*http.Request) (*http.Response, error) {
					mu.Lock()
					defer mu.Unlock()
					if time.Since(rendered) > 300*time.Millisecond {
						old, rendered = requests, time.Now()
					}
					requests += counted
					answer := httptest.NewRecorder()
					_, _ = fmt.Fprintf(answer, `http_server_request_duration_seconds_count{http_response_status_code="200"} %d`, 10+old)
					return answer.Result(), nil
				})},
			)
			require.NoError(t, err)
			found, err := (&Search{Client: client, Pod: podWith(t, ""), Named: spec.Metrics{Path: "/metrics"}}).Run(t.Context())
			require.NoError(t, err)
			assert.Equal(t, Overhead{Scrapes: counted == 1}, found.Overhead)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (r roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return r(request) }

package e2e

import (
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/spec"
)

// startPrometheus returns once it has scraped all of stable.
func startPrometheus(s *shop, every time.Duration, more ...string) sandbox.Prometheus {
	s.Helper()
	onlyOnSandbox(s.TB, "it can start a Prometheus")
	prometheus, err := cluster.sandbox.StartPrometheus(s.Context(), s.namespace, every, more...)
	require.NoError(s, err)
	s.Cleanup(func() { assert.NoError(s, prometheus.Stop()) })
	s.eventually("Prometheus has scraped stable", func() bool {
		response, err := http.Get(prometheus.URL + "/api/v1/query?query=" + url.QueryEscape("sum(up) >= 4"))
		require.NoError(s, err)
		defer func() { _ = response.Body.Close() }()
		answer, err := io.ReadAll(response.Body)
		return err == nil && strings.Contains(string(answer), `"value"`)
	})
	return prometheus
}

// inFrontOf answers with the injected status, or else passes the request on.
func inFrontOf(s *shop, prometheus sandbox.Prometheus, inject faultInjector) *httptest.Server {
	target, err := url.Parse(prometheus.URL)
	require.NoError(s, err)
	front := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if code := inject(r); code != 0 {
			http.Error(w, http.StatusText(code), code)
			return
		}
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	s.Cleanup(front.Close)
	return front
}

func TestThirtySecondScrapeCountsEachRequestOnce(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	traffic := s.sendTraffic(usualLoad)
	prometheus := startPrometheus(s, 30*time.Second)

	status := s.judged("bad", "--prometheus", prometheus.URL).ends(spec.Failed, "errors")

	served, counted := traffic().Versions["bad"], checkNamed(t, status, "errors").Canary
	assert.Contains(t, lines(status.Notes), "in Prometheus")
	assert.LessOrEqual(t, counted.Total, int64(served.Requests))
	assert.LessOrEqual(t, counted.Bad, int64(served.Codes["500"]))
	assert.Greater(t, counted.Total, int64(served.Requests/3))
}

func TestPrometheusIsReachedAsAServiceThroughTheAPIServer(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	prometheus := startPrometheus(s, time.Second)
	relay := *s
	relay.manifest, relay.service = sandbox.Shop(s.namespace, image("v1"))
	relay.manifest.Name, relay.service.Name, relay.manifest.Spec.Replicas = "prometheus", "prometheus", new(int32(1))
	relay.manifest.Spec.Selector.MatchLabels["app"], relay.manifest.Spec.Template.Labels["app"] = "p", "p"
	relay.service.Spec.Selector["app"] = "p"
	relay.setEnv("RELAY_PORT", prometheus.URL[strings.LastIndex(prometheus.URL, ":")+1:])
	relay.open()
	address := "http://prometheus." + s.namespace + ".svc"

	s.judged("slow", "--prometheus", address).ends(spec.Failed, "latency")
	status := s.judged("v2", "--prometheus", address).isPromoted()

	assert.Contains(t, lines(status.Notes), "in Prometheus")
}

func TestPrometheusSecretsStayOutOfTheHistory(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	front := inFrontOf(s, startPrometheus(s, time.Second), func(r *http.Request) int {
		if r.Header.Get("Authorization") != "Bearer s3cret-token" || r.Header.Get("X-Scope-OrgID") != "s3cret-tenant" {
			return http.StatusUnauthorized
		}
		return 0
	})
	front.StartTLS()
	ca := s.file("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})))
	file := s.withSpec(`prometheus: {url: "` + front.URL + `", ca: {file: "` + ca + `"}, bearerToken: {env: TOKEN},
		headers: {X-Scope-OrgID: {file: "` + s.file("tenant", "s3cret-tenant\n") + `"}}},
		checks: [{promql: {query: "scalar(vector(1))", min: 1}}]`)

	s.rollout("v2", file).isRefused(spec.CauseSourceError, "the variable TOKEN is not set")
	s.env = []string{"TOKEN=wrong"}
	s.rollout("v2", file).isRefused(spec.CauseSourceError, "401")
	s.env = []string{"TOKEN=s3cret-token"}
	s.rollout("v2", "--warmup", "0s", file).isPromoted()

	saved, err := filepath.Glob(filepath.Join(s.home, "connections", "*"))
	require.NoError(t, err)
	assert.Empty(t, saved)
	temporal := s.dialTemporal()
	assert.NotContains(t, s.histories(temporal), "s3cret")
}

func TestPrometheusOutageHoldsTheWeightAndIsNotTheReleasesFault(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	var down atomic.Bool
	front := inFrontOf(s, startPrometheus(s, time.Second), func(*http.Request) int {
		if down.Load() {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	front.Start()

	brief := s.judged("v2", "--prometheus", front.URL, "--hold", "4s", "--promote", "never").awaitOutput("Step 1 of 2: holding")
	down.Store(true)
	brief.awaitOutput("Step 1 of 2: waiting up to")
	assert.EqualValues(t, 1, *s.deployment("shop-canary").Spec.Replicas)
	down.Store(false)
	brief.ends(spec.Verified, spec.CausePassed)

	long := s.judged("v2", "--prometheus", front.URL, "--hold", "1h", "--evidence-timeout", "3s").awaitOutput("Step 1 of 2: holding")
	down.Store(true)
	assert.Contains(t, long.ends(spec.Inconclusive, spec.CauseSourceError).Reason, "the Prometheus at "+front.URL)
	s.judged("v2", "--prometheus", front.URL).isRefused(spec.CauseSourceError, "503", "leave out --prometheus")
	s.assertUntouched()
}

func TestQueries(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	prometheus := startPrometheus(s, time.Second)
	ask := func(tag, check string, flags ...string) *command {
		return s.rollout(tag, append(flags, "--warmup", "0s", "--promote", "never",
			s.withSpec(`prometheus: {url: "`+prometheus.URL+`"}, checks: [{errors: {}, advisory: true}, {promql: {interval: 1s, `+check+`}}]`))...)
	}

	// Mistakes are caught in the plan.
	ask("v2", `query: "sum(", max: 1`).isRefused(spec.CauseSourceError, "parse error")
	ask("v2", `query: "up[1m]", max: 1`).isRefused(spec.CauseSourceError, "gives a range")
	ask("v2", `query: "up{pod=~'{{.CanaryPod}}'}", max: 1`).isRefused(spec.CauseInvalid, "CanaryPod:", "{{.CanaryPods}}")
	vague := ask("v2", `query: "http_reqests_total", max: 1`, "--dry-run").ends(spec.Planned, spec.CausePassed)
	assert.Contains(t, lines(vague.Warnings), "does not single out the canary")
	assert.Contains(t, lines(vague.Warnings), "finds nothing")

	// One bad series among good ones fails, and the result has the query as it was sent.
	failed := checkNamed(t, ask("bad", `query: "sum by (code) (http_requests_total{pod=~'{{.CanaryPods}}',code=~'5..'})", max: 0`,
		"--hold", "1h").ends(spec.Failed, "promql"), "promql")
	assert.Regexp(t, `^\d+ for \{code="500"\}, and it must be at most 0$`, failed.Summary)
	assert.Regexp(t, `pod=~'shop-canary-\w+-\w+'`, failed.Query)

	// The next attempt sees only its own pods.
	ask("v2", `query: "sum(max_over_time(http_requests_total{pod=~'{{.CanaryPods}}',code='500'}[5m]))", max: 0`).
		ends(spec.Verified, spec.CausePassed)

	// NaN never passes, and survives JSON.
	undefined := ask("v2", `query: "vector(0) / 0", max: 1`, "--evidence-timeout", "2s").ends(spec.Inconclusive, spec.CauseNoData)
	assert.Equal(t, "NaN", checkNamed(t, undefined, "promql").Value)
}

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
)

func checkNamed(t *testing.T, status spec.Status, name string) spec.CheckStatus {
	t.Helper()
	i := slices.IndexFunc(status.Checks, func(check spec.CheckStatus) bool { return check.Name == name })
	require.GreaterOrEqual(t, i, 0, "no check %s", name)
	return status.Checks[i]
}

// relayTo makes the shop's pods pass their requests to the handler, with their tag in X-Version.
func relayTo(s *shop, handler http.HandlerFunc) {
	onlyOnSandbox(s.TB, "its pods can stand for any server")
	server := httptest.NewServer(handler)
	s.Cleanup(server.Close)
	s.setEnv("RELAY_PORT", server.URL[strings.LastIndex(server.URL, ":")+1:])
}

func TestHarmfulReleasesFailOnThePodsOwnMetrics(t *testing.T) {
	t.Parallel()
	for tag, want := range map[string]spec.Cause{"bad": "errors", "flaky": "errors", "slow": "latency"} {
		t.Run(tag, func(t *testing.T) {
			s := openShop(t)
			traffic := s.sendTraffic(usualLoad)

			status := s.judged(tag).ends(spec.Failed, want)

			assert.Regexp(t, `^canary ([\d.]+ % errors \(\d+ of [\d,]+\), stable .*answered 500$|takes 30\d ms on average, stable [\d.]+ ms)`,
				status.Reason)
			assert.Positive(t, checkNamed(t, status, string(want)).Canary.Bad)
			s.assertNoneDropped(traffic(), "v1", tag)
			s.assertUntouched()
		})
	}
}

func TestErrorsOnBothSidesFailOnlyAnAbsoluteLimit(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	s.setEnv("ERROR_RATE", "0.1")
	s.open().sendTraffic(usualLoad)

	limited := s.judged("v2", "--max-error-rate", "1%").ends(spec.Failed, "errors")
	status := s.judged("v2").isPromoted()

	assert.Contains(t, limited.Reason, "above the limit of 1 %")
	assert.Positive(t, checkNamed(t, status, "errors").Stable.Bad)
}

func TestCanaryThatGotNoRequestNeverPasses(t *testing.T) {
	s := openShop(t)

	status := s.judged("v2").ends(spec.Inconclusive, spec.CauseNoData)

	assert.Contains(t, status.Reason, "no request came to either side")
	assert.Contains(t, lines(status.Next), "--checks health")
	s.assertUntouched()
}

func TestQuietServiceIsToldHowLongItWouldNeed(t *testing.T) {
	s := openShop(t)
	s.sendTraffic(5)

	status := s.judged("v2", "--steps", "50", "--evidence-timeout", "20s").ends(spec.Inconclusive, spec.CauseNoData)

	assert.Regexp(t, `the proof needs about \d+ more, which would take \d`, status.Reason)
}

func TestEachCheckSaysWhatMissingDataMeans(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.judged("v2", "--evidence-timeout", "3s",
		s.withSpec("checks: [{errors: {}, noData: fail}, {latency: {}, noData: pass}]")).ends(spec.Failed, spec.CauseNoData)
	s.judged("v2", s.withSpec("checks: [{errors: {}, noData: pass}, {latency: {}, advisory: true}]")).isPromoted()
}

func TestChecksHealthStillFailsOnEvidenceOfHarm(t *testing.T) {
	s := openShop(t)
	s.sendTraffic(usualLoad)
	s.rollout("bad", "--hold", "1h").ends(spec.Failed, "errors")
}

func TestErrorsThatBeginAtTheGateStopTheRollout(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("bad")

	s.sendTraffic(usualLoad)

	rollout.ends(spec.Failed, "errors")
	s.assertUntouched()
}

func TestAdvisoryCheckWarnsAndTheLiveStatusHasItsNumbers(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	rollout := s.rolloutAtGate("bad", s.withSpec("checks: [{errors: {}, advisory: true}]"))

	s.eventually("the status shows it", func() bool {
		return regexp.MustCompile(`(?s)✘ errors +canary .*the canary answered 500 \(\d+\)`).
			MatchString(s.serin("status", "shop").exits(0).stdout.String())
	})
	s.steer("abort").exits(0)

	rollout.ends(spec.Aborted, spec.CauseRequested)
	status := s.judged("bad", "--hold", "5s", s.withSpec("checks: [{errors: {}, advisory: true}]")).isPromoted()
	assert.Contains(t, lines(status.Warnings), "advisory check errors failed")
}

func TestPortForwardServesWhereTheProxyIsBlocked(t *testing.T) {
	s := openShop(t)
	s.sendTraffic(usualLoad)
	s.grant("forwarder", documentedRulesWithout(t, "pods/proxy")...)
	s.grant("blind", documentedRulesWithout(t, "pods/proxy", "pods/portforward")...)

	s.judged("bad", "--as", s.account("blind")).isRefused(spec.CauseSourceError, "could not look", "--prometheus", "--checks health")
	status := s.judged("bad", "--as", s.account("forwarder")).ends(spec.Failed, "errors")

	assert.Contains(t, lines(status.Notes), "by port-forward")
}

func TestPlanThatRunsOutOfTimeIsTriedAgainAndBlamesNoSource(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	s.manifest.Spec.Template.Annotations = nil // so that the search for metrics lists the monitors
	s.open().sendTraffic(usualLoad)
	var triedWrites, stalled atomic.Bool
	s.proxyAPI().injectFault(func(r *http.Request) int {
		if r.URL.Query().Has("dryRun") { // the checks are planned after these
			triedWrites.Store(true)
		}
		if triedWrites.Load() && strings.HasSuffix(r.URL.Path, "/podmonitors") && !stalled.Swap(true) {
			<-r.Context().Done()
		}
		return 0
	})

	s.judged("v2", "--dry-run").ends(spec.Planned, spec.CausePassed)

	assert.True(t, stalled.Load())
}

func TestSerinsOwnScrapesProveNothing(t *testing.T) {
	s := newShop(t)
	var requests [2]atomic.Int64
	s.manifest.Spec.Replicas = new(int32(1))
	relayTo(s, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, "http_requests_total{code=\"200\"} %d\n", requests[r.Header.Get("X-Version")[1]-'1'].Add(1))
	})
	s.open()

	status := s.judged("v2").ends(spec.Inconclusive, spec.CauseNoData)

	assert.Zero(t, checkNamed(t, status, "errors").Canary.Total)
}

func TestMetricsAreFoundOnADeclaredPortWithoutAnnotations(t *testing.T) {
	s := newShop(t)
	var scrapes atomic.Int64
	relayTo(s, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/actuator/prometheus" {
			http.NotFound(w, r)
			return
		}
		n := scrapes.Add(1)
		_, _ = fmt.Fprintf(w, "http_server_requests_seconds_count{status=\"200\",uri=\"/cart\",} %d.0\n", 10*n)
		if r.Header.Get("X-Version") == "v2" { // a series that stable does not have at all
			_, _ = fmt.Fprintf(w, "http_server_requests_seconds_count{status=\"500\",uri=\"/cart\",} %d.0\n", 10*n)
		}
	})
	s.manifest.Spec.Template.Annotations = nil
	s.pod().Containers[0].Ports = append(s.pod().Containers[0].Ports, corev1.ContainerPort{ContainerPort: 9000})
	s.open()

	status := s.judged("v2").ends(spec.Failed, "errors")

	assert.Contains(t, lines(status.Notes), "percentiles-histogram")
	assert.Contains(t, lines(status.Notes), ":8080/actuator/prometheus")
}

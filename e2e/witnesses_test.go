package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func evidenceOf(t *testing.T, status spec.Status, witness spec.Witness) spec.Evidence {
	t.Helper()
	i := slices.IndexFunc(status.Evidence, func(evidence spec.Evidence) bool { return evidence.Witness == witness })
	require.GreaterOrEqual(t, i, 0, "no evidence from %s", witness)
	return status.Evidence[i]
}

// assertCustomerIsHidden looks for the e-mail address and the token that the sandbox's shop logs.
func assertCustomerIsHidden(s *shop, status spec.Status) {
	s.Helper()
	result, err := json.Marshal(status)
	require.NoError(s, err)
	events := history(s, s.dialTemporal(), s.workflowID(), "").String()
	for _, text := range []string{string(result), s.serin("report", "shop").exits(0).stdout.String(), events} {
		assert.NotContains(s, text, "buyer@")
		assert.NotContains(s, text, "4f9c2d7a1b8e")
	}
}

func TestPanicsThatNoMetricCountsFailOnTheLogs(t *testing.T) {
	s := openShop(t)
	onlyOnSandbox(t, "its shop can panic")
	s.sendTraffic(usualLoad)

	status := s.judged("panicky", "--hold", "1h").ends(spec.Failed, "logs")

	assert.Zero(t, evidenceOf(t, status, spec.WitnessMetrics).Canary.Errors)
	kinds := evidenceOf(t, status, spec.WitnessLogs).LogKinds
	require.Len(t, kinds, 1)
	assert.Contains(t, kinds[0].Text, "panic recovered: no cart for")
	assertCustomerIsHidden(s, status)
	s.assertUntouched()
}

func TestCrashIsQuotedWithoutPersonalData(t *testing.T) {
	s := openShop(t)
	onlyOnSandbox(t, "its shop logs a customer")

	status := s.rollout("crash").ends(spec.Failed, spec.CauseCrash)

	assert.Contains(t, lines(status.Details), "asked for the prices as")
	assertCustomerIsHidden(s, status)
}

func TestBuiltInCheckCanBeTunedOrTurnedOff(t *testing.T) {
	s := openShop(t)
	onlyOnSandbox(t, "its shop can panic")
	s.sendTraffic(usualLoad)
	const missingOff = "{missingRequests: {}, disabled: true}"

	s.judged("v2", s.withSpec("checks: [{logs: {containers: [shoop]}}]")).isRefused(spec.CauseSourceError, "no container shoop")
	status := s.judged("panicky", s.withSpec("checks: [{logs: {ignore: [no cart]}}, "+missingOff+"]")).isPromoted()

	assert.Zero(t, evidenceOf(t, status, spec.WitnessLogs).Canary.Traces)
	assert.False(t, slices.ContainsFunc(status.Checks, func(check spec.CheckStatus) bool { return check.Kind == spec.CheckMissingRequests }))
}

func TestCanaryThatHangsIsNeverPromoted(t *testing.T) {
	s := openShop(t)
	onlyOnSandbox(t, "its shop can hang")
	s.sendTraffic(usualLoad)

	status := s.judged("v2", "--env", "HANG_RATE=0.5", "--steps", "50").status()

	assert.Contains(t, []spec.Cause{"missing-requests", spec.CauseInDoubt}, status.Cause, status.Reason)
	missing := evidenceOf(t, status, spec.WitnessMissingRequests).Canary
	assert.Less(t, missing.Requests, missing.Expected)
	s.assertUntouched()
}

func TestCanaryThatHangsWithAllOfTheTrafficIsNotHeld(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	onlyOnSandbox(t, "its shop can hang")
	r.sendThroughGateway(usualLoad)
	file := r.withSpec("traffic: {route: shop, drain: 0s}, steps: [{weight: 0, hold: 5s}, {weight: 100, hold: 1h}]")

	status := r.steer("rollout", file, "--image", image("v2"), "--env", "HANG_RATE=0.8").ends(spec.Inconclusive, spec.CauseInDoubt)

	assert.Contains(t, status.Reason, "finished requests fell from")
	r.assertAsItBegan()
}

func TestClientErrorsFailOnlyWhereStableHasFewer(t *testing.T) {
	s := newShop(t)
	s.setEnv("ERROR_RATE", "0.2")
	s.setEnv("ERROR_CODE", "404")
	s.open().sendTraffic(usualLoad)

	status := s.judged("v2", "--env", "ERROR_RATE=1", "--env", "ERROR_CODE=401").ends(spec.Failed, "client-errors")
	s.judged("v2").isPromoted()

	assert.Contains(t, status.Reason, "the canary answered 401")
}

func TestSlowdownWithinOneBucketFailsOnTheMean(t *testing.T) {
	s := newShop(t)
	s.setEnv("DELAY_MS", "105")
	s.open().sendTraffic(usualLoad)

	status := s.judged("v2", "--env", "DELAY_MS=235", "--steps", "50").ends(spec.Failed, "latency")

	assert.Regexp(t, `^canary takes 2[34]\d ms on average, stable 1[01]\d ms`, status.Reason)
}

func TestAccessLinesJudgeAServiceWithoutMetrics(t *testing.T) {
	s := newShop(t)
	onlyOnSandbox(t, "its shop can log requests")
	s.setEnv("NO_METRICS", "1")
	s.setEnv("ACCESS_LOG", "1")
	s.open().sendTraffic(usualLoad)

	failed := s.judged("bad").ends(spec.Failed, "errors")
	promoted := s.judged("v2").isPromoted()

	assert.Contains(t, failed.Reason, "the canary answered 500 on /")
	assert.NotContains(t, promoted.Reason, "pod health alone")
	assert.Greater(t, evidenceOf(t, promoted, spec.WitnessLogs).Canary.Requests, int64(250))
}

func TestServiceWithNoWitnessIsRefusedUnlessPodHealthIsAccepted(t *testing.T) {
	s := newShop(t)
	relayTo(s, http.NotFound)
	s.open()

	s.judged("v2").isRefused(spec.CauseNoWitness, ":8080/metrics", "no access lines", "--prometheus", "--checks health")
	s.judged("v2", "--max-error-rate", "1%").isRefused(spec.CauseSourceError, "no request metric")
	s.judged("v2", "--dry-run", s.withSpec("checks: [{http: {path: /, status: 404}}]")).exits(0)
	status := s.judged("v2", "--checks", "health").isPromoted()

	assert.Contains(t, status.Reason, "judged on pod health alone")
}

func TestNoModePromotesWhileTheCanarysMetricsCannotBeRead(t *testing.T) {
	s := newShop(t)
	var scrapes atomic.Int64
	relayTo(s, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Version") != "v1" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintf(w, "http_requests_total{code=\"200\",path=\"/cart\"} %d\n", scrapes.Add(1))
	})
	s.open()

	s.rollout("v2", "--checks", "health", "--evidence-timeout", "3s").ends(spec.Inconclusive, spec.CauseSourceError)

	byHand := s.rollout("v2", "--hold", "1h", "--evidence-timeout", "15s")
	s.eventually("it holds", func() bool { return s.steer("status").exits(0).status().Phase == spec.PhaseHolding })
	s.steer("promote").exits(0)
	byHand.ends(spec.Inconclusive, spec.CauseSourceError)
	s.assertUntouched()
}

func TestMemoryFailsAReleaseOnlyIfItIsListed(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	onlyOnSandbox(t, "its pods report the usage that they are told")
	hungry := []string{"--env", "EXTRA_MEMORY=200", "--warmup", "0s", "--hold", "1h"}

	status := s.rollout("v2", append(hungry, s.withSpec("checks: [{memory: {}}]"))...).ends(spec.Failed, "memory")

	assert.Greater(t, evidenceOf(t, status, spec.WitnessMemory).Canary.MemoryBytes, int64(200<<20))
	assert.True(t, checkNamed(t, status, "cpu").Advisory)
}

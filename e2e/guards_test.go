package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

func (s *shop) setDefaults(fields string) {
	s.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: serin-defaults}, data: {spec: %q}}`, fields)
}

func TestFreezeHoldsBackStartsAndPromotionsAndNoUndo(t *testing.T) {
	s := openShop(t)
	freeze := fmt.Sprintf("force: true\nfreezes: [{from: 2020-01-01, to: %s, timeZone: UTC, reason: The big sale}]",
		time.Now().AddDate(0, 0, 2).Format(time.DateOnly))
	running := s.rolloutAtGate("v2")
	s.setDefaults(freeze)
	s.steer("approve").exits(0)
	running.awaitOutput("waiting to promote it, as releases are frozen: The big sale")
	s.assertRunsBeside("v1")
	colleague := newColleague(s)
	colleague.steer("pause").exits(0)
	colleague.steer("resume").exits(0)
	assert.Contains(t, colleague.steer("status").status().Reason, "The big sale")
	s.setDefaults("{}")
	running.isPromoted()

	s.setDefaults(freeze)
	ownWindow := s.withSpec("windows: [{timeZone: UTC}]")
	s.rollout("v3", ownWindow).isRefused(spec.CauseFrozen, "The big sale", "the next opening is at")
	assert.Equal(t, spec.PhaseScheduled, s.rollout("v3", "--at", "next-window", "--detach").exits(0).status().Phase)
	assert.Contains(t, lines(s.rollout("v3", "--force", "--dry-run").status().Warnings), "--force would pass this: releases are frozen")
	s.isUndone() // which aborts the scheduled one
	s.assertRuns("v1")
}

func TestGuardsThatLackAPermissionAreRefused(t *testing.T) {
	s := openShop(t)
	s.grant("unguarded", documentedRulesWithout(t, "configmaps", "patch replicasets")...)
	try := func(flags ...string) *command {
		return s.rollout("v2", append(flags, "--dry-run", "--as", s.account("unguarded"))...)
	}

	try().isRefused(spec.CauseForbidden, "get on configmaps", "give --force")
	try("--force", "--bake", "1m").isRefused(spec.CauseForbidden, "patch on replicasets")
	assert.Contains(t, lines(try("--force").exits(0).status().Warnings), "did not read the namespace's freezes")
}

func TestPromotionWaitsWhileFreezesCannotBeRead(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	setRules := func(rules []rbacv1.PolicyRule) {
		_, err := cluster.RbacV1().Roles(s.namespace).Update(t.Context(), &rbacv1.Role{ObjectMeta: named("releaser"), Rules: rules},
			metav1.UpdateOptions{})
		require.NoError(t, err)
	}
	running := s.rolloutAtGate("v2", "--as", s.account("releaser"))

	setRules(documentedRulesWithout(t, "configmaps"))
	s.eventually("the permission is gone", func() bool { return !s.mayGet("releaser", "", "configmaps") })
	s.steer("approve").exits(0)

	running.awaitOutput("waiting to promote it, as Serin lacks the permission to get ConfigMap serin-defaults")
	s.assertRunsBeside("v1")
	setRules(documentedRole(t).Rules)
	running.isPromoted()
}

func TestFewerOrdersFailAReleaseThatAnswersWell(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for _, source := range []string{"pods", "Prometheus"} {
		t.Run(source, func(t *testing.T) {
			s := newShop(t)
			s.setEnv("ORDER_RATE", "0.3")
			s.open().sendTraffic(usualLoad)
			flags := []string{s.withSpec("checks: [{compare: {metric: shop_orders_total, worse: lower}}]")}
			if source == "Prometheus" {
				flags = append(flags, "--prometheus", startPrometheus(s, time.Second).URL)
			}

			status := s.judged("v2", append(flags, "--env", "ORDER_RATE=0.1")...).ends(spec.Failed, "compare")

			assert.Contains(t, status.Reason, "shop_orders_total for each request: canary 0.")
			assert.Equal(t, spec.CheckPassing, checkNamed(t, s.judged("v2", flags...).isPromoted(), "compare").State)
			s.judged("v3", append(flags[1:], s.withSpec("checks: [{compare: {metric: ordres, worse: lower}}]"))...).
				isRefused(spec.CauseInvalid, "no series of ordres")
		})
	}
}

// startAlertmanager returns the address of a real one.
func startAlertmanager(s *shop) string {
	program, err := exec.LookPath("prometheus-alertmanager")
	if err != nil {
		program, err = exec.LookPath("alertmanager")
	}
	if err != nil {
		s.Skip("needs alertmanager or prometheus-alertmanager on the PATH")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s, err)
	require.NoError(s, listener.Close())
	address := listener.Addr().String()
	s.startProgram(program, "--web.listen-address="+address, "--cluster.listen-address=", "--storage.path="+s.TempDir(),
		"--config.file="+s.file("alertmanager.yml", "{route: {receiver: none}, receivers: [{name: none}]}"))
	s.eventually("Alertmanager answers", func() bool { return post("http://"+address+"/api/v2/alerts", "[]") == nil })
	return address
}

func post(url, body string) error {
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("it answered %s", response.Status)
	}
	if response != nil {
		_ = response.Body.Close() // only its status counts
	}
	return err
}

func TestAlertsHoldTheStartBackAndFailARelease(t *testing.T) {
	s := openShop(t)
	alertmanager := startAlertmanager(s)
	rules := s.file("rules.yml", `groups: [{name: shop, rules: [{alert: Errors, labels: {severity: page},
		expr: 'sum by (namespace) (http_requests_total{code="500"}) > 0'}]}]`)
	prometheus := startPrometheus(s, time.Second, "rule_files: ["+rules+"]",
		`alerting: {alertmanagers: [{static_configs: [{targets: ["`+alertmanager+`"]}]}]}`)
	s.sendTraffic(usualLoad)
	checking := func(source, severity string) []string {
		return []string{"--prometheus", prometheus.URL, s.withSpec(fmt.Sprintf(`checks: [{errors: {}, disabled: true}, {alerts: {
			%s interval: 1s, matchers: [severity=%s, 'namespace="{{.Namespace}}"']}}]`, source, severity))}
	}
	byAlertmanager, api := "url: 'http://"+alertmanager+"',", "http://"+alertmanager+"/api/v2/"

	assert.Contains(t, lines(s.rollout("v2", append(checking("", "pgae"), "--dry-run")...).status().Warnings), `matches severity="pgae"`)
	require.NoError(t, post(api+"alerts", `[{"labels": {"alertname": "Incident", "severity": "page", "namespace": "`+s.namespace+`"}}]`))
	s.rollout("v2", append(checking(byAlertmanager, "page"), "--evidence-timeout", "1s")...).
		isRefused(spec.CauseAlertFiring, "alert Incident is firing")

	waiting := s.rollout("bad", append(checking(byAlertmanager, "page"), "--hold", "5m")...).awaitOutput("to start, as alert Incident")
	s.assertUntouched()
	require.NoError(t, post(api+"silences", `{"matchers": [{"name": "alertname", "value": "Incident", "isRegex": false}],
		"startsAt": "2020-01-01T00:00:00Z", "endsAt": "2100-01-01T00:00:00Z", "createdBy": "test", "comment": "known"}`))
	assert.Contains(t, waiting.ends(spec.Failed, "alerts").Reason, "alert Errors is firing, and began during the release")
	s.assertUntouched()

	if !testing.Short() { // it first waits for the last canary's alert to end
		assert.Contains(t, s.rollout("bad", append(checking("", "page"), "--hold", "5m")...).ends(spec.Failed, "alerts").Reason, "alert Errors")
	}
}

func TestDatadogIsAskedWithinItsRateLimit(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	var asked, blockedUntil, value atomic.Int64
	datadog := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now := time.Now()
		assert.Equal(t, "api-secret app-secret", r.Header.Get("DD-API-KEY")+" "+r.Header.Get("DD-APPLICATION-KEY"))
		assert.GreaterOrEqual(t, now.UnixMilli(), blockedUntil.Load(), "it was asked before its limit had reset")
		if asked.Add(1) == 2 {
			blockedUntil.Store(now.Add(4 * time.Second).UnixMilli())
			w.Header().Set("X-RateLimit-Reset", "5")
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		_, _ = fmt.Fprintf(w, `{"status": "ok", "series": [{"scope": "*", "interval": 1, "pointlist": [[%d, %d], [%d, 99]]}]}`,
			now.Add(-2*time.Second).UnixMilli(), value.Load(), now.UnixMilli())
	}))
	defer datadog.Close()
	s.env = []string{"DD_API_KEY=api-secret", "DD_APP_KEY=app-secret"}
	check := s.withSpec(`checks: [{datadog: {url: "` + datadog.URL + `",
		query: "avg:slow{kube_deployment:{{.Canary}}}", max: 5, interval: 1s}}]`)

	s.rollout("v2", check, "--warmup", "0s").isPromoted()
	value.Store(7)
	status := s.rollout("v3", check, "--warmup", "0s").ends(spec.Failed, "datadog")

	assert.Equal(t, "avg:slow{kube_deployment:shop-canary}", checkNamed(t, status, "datadog").Query)
	assert.NotContains(t, s.histories(s.dialTemporal()), "-secret")
}

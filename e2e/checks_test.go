package e2e

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/spec"
)

func TestHTTPCheckCallsTheCanaryAlone(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]string{"pods": "path: /cart", "Service": `url: "http://{{.CanaryHost}}/cart"`} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t)
			file := s.withSpec("checks: [{name: cart, http: {" + target + ", interval: 1s}}]")

			status := s.rollout("v2", "--env", "ERROR_RATE=1", "--traffic", "none", file).ends(spec.Failed, "http")
			s.rollout("v2", file).isPromoted()

			assert.Regexp(t, `^check cart: \S*/cart .*answers 500$`, status.Reason)
			s.assertRuns("v2")
		})
	}
}

func TestHTTPCheckForgivesOneBadAnswerAndTellsAWrongOneFromNone(t *testing.T) {
	s := openShop(t)
	var calls atomic.Int32
	gate := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) > 1 && r.URL.Path == "/"+s.namespace {
			_, _ = w.Write([]byte("go ahead"))
		}
	}))
	file := s.withSpec(`checks: [{http: {url: "` + gate.URL + `/{{.Namespace}}", contains: go ahead, interval: 1s}}]`)

	s.rollout("v2", "--promote", "never", file).ends(spec.Verified, spec.CausePassed)
	gate.Close()
	status := s.rollout("v2", "--evidence-timeout", "3s", file).ends(spec.Inconclusive, spec.CauseSourceError)

	assert.Contains(t, status.Reason, "gives no answer")
}

// raiseAlert labels a canary pod, and returns its name.
func raiseAlert(s *shop) string {
	s.Helper()
	pod := s.pods(canary.RolloutLabel)[0].Name
	_, err := cluster.CoreV1().Pods(s.namespace).Patch(s.Context(), pod, types.MergePatchType,
		[]byte(`{"metadata":{"labels":{"alert":"firing"}}}`), metav1.PatchOptions{})
	require.NoError(s, err)
	return pod
}

func TestLabelOnACanaryPodFailsIt(t *testing.T) {
	s := openShop(t)
	s.rollout("v2", s.withSpec("checks: [{labels: {pods: app=shop}}]")).isRefused(spec.CauseInvalid, "could never pass")
	rollout := s.rolloutAtGate("v2", s.withSpec("checks: [{labels: {pods: alert=firing}}]"))

	pod := raiseAlert(s)

	assert.Equal(t, "check labels: pod "+pod+" is labelled alert=firing", rollout.ends(spec.Failed, "labels").Reason)
}

func TestFailedSmokeTestQuotesItsLogAndIsRemoved(t *testing.T) {
	s := openShop(t)

	status := s.rollout("v2", s.withSpec(`checks: [{name: smoke, job: {image: "`+image("crash")+`"}}]`)).ends(spec.Failed, "job")

	assert.Contains(t, lines(status.Details), "cannot open the price list")
	jobs, err := cluster.BatchV1().Jobs(s.namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, jobs.Items)
	s.assertUntouched()
}

func TestSmokeTestThatCannotRunIsNotTheReleasesFault(t *testing.T) {
	s := openShop(t)
	s.rollout("v2", s.withSpec(`checks: [{job: {image: "`+image("typo")+`", timeout: 8s}}]`)).ends(spec.Inconclusive, spec.CauseSourceError)
}

func TestSmokeTestIsGivenTheCanarysAddress(t *testing.T) {
	onlyOnSandbox(t, "it can run any image")
	s := openShop(t)
	rollout := s.rolloutAtGate("v2", s.withSpec("checks: [{name: smoke, job: {image: tests}}]"))

	pods := s.pods("job-name")
	require.Len(t, pods, 1)
	assert.Equal(t, "http://shop-canary."+s.namespace+".svc:80", pods[0].Spec.Containers[0].Env[1].Value)
	assert.EqualValues(t, 1, s.endpoints("shop-canary"))
	s.steer("approve").exits(0)

	assert.Equal(t, spec.CheckPassing, checkNamed(t, rollout.isPromoted(), "smoke").State)
}

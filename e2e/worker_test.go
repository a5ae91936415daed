package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

func useSharedTemporal(s *shop) {
	s.env, s.flags = s.onRunner().temporalEnv(), []string{"--cluster", "eu"}
}

// listensAt is for a worker that was given --listen.
func (c *command) listensAt() string {
	return regexp.MustCompile(`"address":"(.*?)"`).FindStringSubmatch(c.stderr.String())[1]
}

func TestDeployedAccountCannotReadSecrets(t *testing.T) {
	s := newShop(t)
	s.put(`{apiVersion: v1, kind: Secret, metadata: {name: key}}`)

	_, getErr := deployed.CoreV1().Secrets(s.namespace).Get(t.Context(), "key", metav1.GetOptions{})
	_, listErr := deployed.CoreV1().Secrets(s.namespace).List(t.Context(), metav1.ListOptions{})

	assert.True(t, apierrors.IsForbidden(getErr), getErr)
	assert.True(t, apierrors.IsForbidden(listErr), listErr)
}

func TestManifestsForOneNamespaceHaveNothingClusterWide(t *testing.T) {
	t.Parallel()
	objects, err := kustomize("namespace")
	require.NoError(t, err)
	require.Len(t, objects, 6)
	for _, object := range objects {
		assert.Equal(t, "default", object.GetNamespace(), object.GetKind())
		assert.NoError(t, applyObject(t.Context(), object, metav1.DryRunAll))
	}
}

func TestRolloutOutlivesItsWorkers(t *testing.T) {
	s := openShop(t)
	useSharedTemporal(s)
	assert.Contains(t, s.rollout("v2").exits(1).stdout.String(), "no worker polls task queue serin-eu")
	killed := s.startWorker()
	rollout := s.rollout("v2", "--steps", "20,50", "--hold", "3s", "--promote", "manual").awaitOutput("holding for")

	stopped := s.startWorker()
	killed.signal(os.Kill)
	rollout.awaitOutput("serin approve")
	last := s.startWorker("--listen", "127.0.0.1:0")
	stopped.signal(syscall.SIGTERM).exits(0)
	s.steer("approve").exits(0)

	rollout.isPromoted()
	s.assertRuns("v2")
	for line := range strings.Lines(stopped.stderr.String()) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
	address := last.listensAt()
	s.startProgram("worker", "--probe", address).exits(0)
	response, err := http.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	metrics, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Contains(t, string(metrics), `serin_rollouts_total{cause="passed",outcome="promoted"} 1`)
}

func TestSharedWorkerStaysWithinItsLimits(t *testing.T) {
	s := openShop(t)
	useSharedTemporal(s)
	allowed, other := startWebhook(s, http.StatusOK), startWebhook(s, http.StatusOK)
	s.env = append(s.env, "TOKEN=sesame")
	s.startWorker("--namespaces", s.namespace, "--allow-url", allowed.URL, "--secret", "TOKEN="+allowed.URL+"/prometheus")
	withPrometheus := func(settings string) *command {
		return s.rollout("v2", "-f", s.file("rollout.yaml",
			`{apiVersion: serin.dev/v1, kind: Rollout, metadata: {name: shop}, spec: {prometheus: {`+settings+`}}}`), "--checks", "auto")
	}
	elsewhere := *s
	elsewhere.namespace = s.anotherNamespace()

	assert.Contains(t, elsewhere.rollout("v2").exits(2).stdout.String(), "--namespaces "+s.namespace+": check --namespace")
	assert.Contains(t, elsewhere.serin("scale", "shop", "--replicas", "0", "-o", "json").exits(2).stdout.String(), "--namespaces")
	assert.Contains(t, withPrometheus(`url: "`+other.URL+`"`).exits(2).stdout.String(), "--allow-url")
	assert.Contains(t, withPrometheus(`url: "`+allowed.URL+`/mine", bearerToken: {env: TOKEN}`).exits(2).stdout.String(), "--secret TOKEN=")
	assert.Empty(t, append(other.bodies(), allowed.bodies()...))

	status := s.rollout("v2", "--notify", allowed.URL+"/hook", "--notify", other.URL, "--notify", "TOKEN",
		"--promote", "never").ends(spec.Verified, spec.CausePassed)
	assert.Contains(t, lines(status.Warnings), "--allow-url")
	assert.Contains(t, lines(status.Warnings), "--secret TOKEN")
	assert.Len(t, allowed.bodies(), 2)
	assert.Empty(t, other.bodies())
}

func TestSharedWorkerEntersKubeNamespacesOnlyWhenTheyAreNamed(t *testing.T) {
	s := newShop(t)
	useSharedTemporal(s)
	s.namespace = "kube-system"
	unlimited := s.startWorker()

	s.rollout("v2", "--dry-run").isRefused(spec.CauseForbidden, "kube-system", "--namespaces")

	unlimited.signal(syscall.SIGTERM).exits(0)
	s.startWorker("--namespaces", "kube-system")
	s.rollout("v2", "--dry-run").isRefused(spec.CauseNotFound)
}

func TestNamespaceOutsideAWorkersLimitsGetsNoAdviceAboutRoles(t *testing.T) {
	s := openShop(t)
	s.grant("worker", documentedRole(t).Rules...)
	useSharedTemporal(s)
	worker, _ := actAs(*s, "worker")
	worker.env = append(worker.env, s.env...)
	worker.startWorker("--namespaces", s.namespace)
	elsewhere := *s
	elsewhere.namespace = s.anotherNamespace()

	reason := elsewhere.rollout("v2").ends(spec.Refused, spec.CauseForbidden).Reason

	assert.Contains(t, reason, "serves only --namespaces")
	assert.NotContains(t, reason, "Role")
}

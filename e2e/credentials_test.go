package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
)

// holdWithRevokedToken returns a rollout in its hold, once the cluster rejects the token that it was started with.
func holdWithRevokedToken(s *shop) (releaser *shop, rollout *command) {
	s.Helper()
	releaser, token := actAs(*s, "releaser")
	rollout = releaser.rollout("v2", "--hold", "1h").awaitOutput("holding for 1h")
	revoke(s, token)
	return releaser, rollout
}

func revoke(s *shop, token string) {
	s.Helper()
	require.NoError(s, cluster.CoreV1().ServiceAccounts(s.namespace).Delete(s.Context(), "releaser", metav1.DeleteOptions{}))
	revoked, err := clientOf(s.kubeconfigWith(token))
	require.NoError(s, err)
	s.eventually("the token is rejected", func() bool {
		_, err := revoked.User(s.Context())
		return apierrors.IsUnauthorized(err)
	})
}

func TestAbortUsesItsCallersCredentialsWhenTheSavedOnesAreRevoked(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	_, rollout := holdWithRevokedToken(s)

	s.steer("abort", "--timeout", "45s").exits(0)

	rollout.ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

func TestInterruptUsesTheKubeconfigAsItIsNow(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	releaser, rollout := holdWithRevokedToken(s)
	require.NoError(t, os.WriteFile(releaser.kubeconfig, []byte(s.read(deployed.kubeconfig)), 0o600))

	rollout.signal(os.Interrupt).ends(spec.Aborted, spec.CauseRequested)

	s.assertUntouched()
}

func TestServerAndCommandEndWhenTheHomeIsGone(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	rollout := s.rollout("v2", "--hold", "1h").awaitOutput("holding for 1h")
	server, err := os.FindProcess(home.Home(s.home).LastServer().PID)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Kill() }) // `server stop` cannot find it

	// The first try fails if the server creates a file meanwhile.
	s.eventually("the home is deleted", func() bool { return os.RemoveAll(s.home) == nil })

	assert.Contains(t, rollout.ends("", spec.CauseUnreachable).Reason, "serin cleanup")
	s.eventually("the server has ended", func() bool {
		return errors.Is(server.Signal(syscall.Signal(0)), os.ErrProcessDone) || isZombie(server.Pid)
	})
	assert.NoDirExists(t, s.home)
}

func TestStopAfterAKillKeepsOnlyTheConnectionsOfRunningRollouts(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	saved := func() []string {
		paths, err := filepath.Glob(filepath.Join(s.home, "connections", "*"))
		require.NoError(t, err)
		return paths
	}
	s.rollout("v2", "--promote", "manual", "--detach").exits(0)
	running := saved()
	require.Len(t, running, 1)
	s.serin("server", "env").exits(0)
	require.NoError(t, home.Home(s.home).Connections().Save(home.NewKey(), []byte(s.read(s.kubeconfig))))
	s.killServer()
	s.eventually("the server is dead", func() bool {
		server, err := home.Home(s.home).Running()
		return err == nil && server == nil
	})

	s.serin("server", "stop").exits(0)

	assert.Equal(t, running, saved())
	s.steer("abort").exits(0)
	s.assertUntouched()
}

// isZombie is for containers, whose first process may never collect an orphan that has ended.
func isZombie(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && strings.Contains(string(stat), ") Z ")
}

func TestRenewedTokenReachesEveryCallOfAClientInUse(t *testing.T) {
	s := openShop(t)
	connections := home.Home(t.TempDir()).Connections()
	require.NoError(t, connections.Save("key", []byte(s.read(s.kubeconfigWith("expired")))))
	client, err := connections.Client("key")
	require.NoError(t, err)
	caller, pods, pod := client.PodCaller(s.namespace), client.CoreV1().Pods(s.namespace), s.pods("")[0]
	defer caller.Close()
	get := func(forward bool) error {
		at := kube.Endpoint{Port: pod.Spec.Containers[0].Ports[0].ContainerPort, Path: "/metrics", Forward: forward}
		response, err := caller.Get(t.Context(), pod.Name, at, "text/plain")
		if err != nil {
			return err
		}
		assert.NoError(t, response.Body.Close())
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	}
	calls := map[string]func() error{
		"proxy":        func() error { return get(false) },
		"port-forward": func() error { return get(true) },
		"logs":         func() error { return pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).Do(t.Context()).Error() },
		"watch": func() error {
			stream, err := pods.Watch(t.Context(), metav1.ListOptions{})
			if err == nil {
				stream.Stop()
			}
			return err
		},
	}
	for name, call := range calls {
		require.Error(t, call(), name)
	}

	require.NoError(t, connections.Save("key", []byte(s.read(deployed.kubeconfig))))

	for name, call := range calls {
		assert.NoError(t, call(), name)
	}
}

func TestRouteIsRefusedInAJobThatWillNotStay(t *testing.T) {
	s := newShop(t)
	s.env = []string{"CI=true"}

	s.rollout("v2", "--route", "shop", "--detach").isRefused(spec.CauseUnsafe, "--force")
}

func TestAbortOfAReleaseUsesItsCallersCredentialsToo(t *testing.T) {
	s := openShop(t)
	file := s.file("release.yaml", `{apiVersion: serin.dev/v1, kind: Release, metadata: {name: `+s.namespace+`}, spec: {
  rollout: {image: "`+image("v2")+`", hold: 1h, checkMode: health}, waves: [{targets: [{deployment: shop}]}]}}`)
	s.grant("releaser", documentedRole(t).Rules...)
	releaser, token := actAs(*s, "releaser")
	release := releaser.serin("rollout", "-f", file, "-o", "json").awaitOutput("starting")
	s.eventually("the canary runs", func() bool { return len(s.pods(ofSerin.LabelSelector)) > 0 })
	revoke(s, token)

	s.serin("abort", "release/"+s.namespace, "--timeout", "60s").exits(0)

	release.ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

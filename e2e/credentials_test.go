package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/spec"
)

// holdWithRevokedToken returns a rollout in its hold, once the cluster rejects the token that it was started with.
func (s *shop) holdWithRevokedToken() (releaser *shop, rollout *command) {
	s.Helper()
	s.grant("releaser", documentedRole(s.TB.(*testing.T)).Rules...)
	releaser, token := s.actAs("releaser")
	rollout = releaser.rollout("v2", "--hold", "1h").awaitOutput("holding for 1h")
	require.NoError(s, cluster.CoreV1().ServiceAccounts(s.namespace).Delete(s.Context(), "releaser", metav1.DeleteOptions{}))
	revoked, err := clientOf(s.kubeconfigWith(token))
	require.NoError(s, err)
	s.eventually("the token is rejected", func() bool {
		_, err := revoked.User(s.Context())
		return apierrors.IsUnauthorized(err)
	})
	return releaser, rollout
}

func (s *shop) kubeconfigWith(token string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), "kubeconfig")
	require.NoError(s, writeKubeconfig(path, &clientcmdapi.AuthInfo{Token: token}))
	return path
}

func TestAbortUsesItsCallersCredentialsWhenTheSavedOnesAreRevoked(t *testing.T) {
	s := openShop(t)
	_, rollout := s.holdWithRevokedToken()

	s.steer("abort", "--timeout", "45s").exits(0)

	rollout.ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

func TestInterruptUsesTheKubeconfigAsItIsNow(t *testing.T) {
	s := openShop(t)
	releaser, rollout := s.holdWithRevokedToken()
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

	require.NoError(t, os.RemoveAll(s.home))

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

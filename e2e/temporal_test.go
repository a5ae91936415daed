package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/spec"
)

func TestRolloutRunsFromTemporalAlone(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	temporal := s.dialTemporal()
	input := fmt.Sprintf(`{"namespace": %q, "deployment": "shop", "images": {"shop": %q}, "hold": "0s",
		"checkMode": "health", "promote": "manual"}`, s.namespace, image("v2"))

	run, err := temporal.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: "by-hand", TaskQueue: "serin"},
		"Rollout", json.RawMessage(input))
	require.NoError(t, err)
	var status spec.Status
	s.eventually("it waits for an approval", func() bool {
		answer, err := temporal.QueryWorkflow(t.Context(), "by-hand", "", "status")
		return err == nil && answer.Get(&status) == nil && status.Phase == spec.PhaseAwaitingApproval
	})
	assert.Equal(t, status.ID, s.steer("status").exits(0).status().ID, "commands find it too")
	require.NoError(t, temporal.SignalWorkflow(t.Context(), "by-hand", "", "approve", nil))

	require.NoError(t, run.Get(t.Context(), &status))
	assert.Equal(t, spec.Promoted, status.Outcome)
	assert.Len(t, status.Steps, 3)
	s.assertRuns("v2")
	s.eventually("a search finds it", func() bool {
		query := fmt.Sprintf("SerinNamespace = %q AND SerinDeployment = 'shop' AND SerinOutcome = 'promoted'", s.namespace)
		found, err := temporal.CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query})
		return err == nil && found.GetCount() == 1
	})
}

// actAs returns a copy of the shop with a kubeconfig whose credential plugin takes a service account's token from the caller's environment.
func actAs(s shop, account string) (_ *shop, token string) {
	s.Helper()
	accounts := cluster.CoreV1().ServiceAccounts(s.namespace)
	create(&s, accounts, &corev1.ServiceAccount{ObjectMeta: named(account)})
	issued, err := accounts.CreateToken(s.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(s, err)
	user := &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode, Command: "sh",
		Args: []string{
			"-c", `echo "{\"apiVersion\":\"client.authentication.k8s.io/v1\",\"kind\":\"ExecCredential\",\"status\":{\"token\":\"$MY_TOKEN\"}}"`,
		},
	}}
	s.kubeconfig, s.env = filepath.Join(s.TempDir(), "kubeconfig"), []string{"MY_TOKEN=" + issued.Status.Token}
	require.NoError(s, writeKubeconfig(s.kubeconfig, user))
	return &s, issued.Status.Token
}

func TestEachCallerActsAsItselfOnOneServer(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	s.grant("releaser", documentedRole(t).Rules...)
	s.grant("reader", readEverything)
	releaser, token := actAs(*s, "releaser")
	reader, _ := actAs(*s, "reader")

	rollout := releaser.rolloutAtGate("v2", "--traffic", "none")
	saved, err := filepath.Glob(filepath.Join(s.home, "connections", "*"))
	require.NoError(t, err)
	require.Len(t, saved, 1)
	info, err := os.Stat(saved[0])
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	reader.rollout("v3", "--dry-run").isRefused(spec.CauseForbidden, s.account("reader"))
	reader.steer("approve").exits(0)

	status := rollout.isPromoted()
	assert.Equal(t, s.account("releaser"), status.User)
	isOfOtherNamespaces := func(warning string) bool { return strings.Contains(warning, "istio.io of other namespaces") }
	assert.Empty(t, slices.DeleteFunc(status.Warnings, isOfOtherNamespaces), "the documented Role is enough for every check")
	assert.NoFileExists(t, saved[0])
	temporal := s.dialTemporal()
	histories := s.histories(temporal)
	assert.Contains(t, histories, s.account("releaser"))
	assert.NotContains(t, histories, token[len(token)-40:])
}

func TestSlimProgramsUseAnExternalTemporal(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	server := *s
	server.ownHome()
	s.env = server.temporalEnv()
	s.startProgram("worker", "--cluster", "eu").awaitOutput("Serving a cluster")
	s.rollout("v2", "--cluster", "eu", "--token", "mine").isRefused(spec.CauseInvalid, "--token would have no effect")
	s.kubeconfig = filepath.Join(t.TempDir(), "none")

	s.startProgram("starter", "rollout", "shop", "-n", s.namespace, "--cluster", "eu", "--image", image("v2"),
		"--hold", "0s", "--checks", "health", "-o", "json").isPromoted()

	assert.Equal(t, spec.Promoted, s.steer("status", "--cluster", "eu").exits(0).status().Outcome)
	s.assertRuns("v2")
}

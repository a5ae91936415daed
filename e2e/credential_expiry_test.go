package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

func TestHoldsThatOutlastTheTokenAreRefused(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	_, tokenForAnHour := actAs(*s, "releaser")
	s.kubeconfig = s.kubeconfigWith(tokenForAnHour)
	release := s.file("release.yaml", `{apiVersion: serin.dev/v1, kind: Release, metadata: {name: `+s.namespace+`}, spec: {
  rollout: {image: "`+image("v2")+`", hold: 40m}, waves: [{targets: [{deployment: shop}]}]}}`)

	s.rollout("v2", "--steps", "20,50", "--hold", "40m").isRefused(spec.CauseUnsafe, "credentials expire in", "--force")
	s.serin("rollout", "-f", release, "-o", "json").isRefused(spec.CauseUnsafe, "credentials expire in")
	s.rollout("v2", "--hold", "40m", "--dry-run").exits(0)
	s.rollout("v2", "--hold", "2h", "--dry-run", "--force").exits(0)

	s.assertUntouched()
}

func TestWaitsFromTheSettingsThatOutlastTheTokenAreRefused(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	_, tokenForAnHour := actAs(*s, "releaser")
	s.kubeconfig = s.kubeconfigWith(tokenForAnHour)
	freezeIn := func(wait time.Duration) string {
		from := time.Now().UTC().Add(wait)
		return fmt.Sprintf("freezes: [{from: %q, to: %q, reason: Sale}]", from.Format(time.RFC3339), from.AddDate(0, 0, 1).Format(time.RFC3339))
	}
	twoWaves := s.file("release.yaml", `{apiVersion: serin.dev/v1, kind: Release, metadata: {name: `+s.namespace+`}, spec: {
  rollout: {image: "`+image("v2")+`"}, waves: [{targets: [{deployment: shop}], hold: 40m}, {targets: [{deployment: cart}]}]}}`)

	for _, settings := range []string{"hold: 2h", "bake: 2h", freezeIn(-time.Hour), "hold: 10m\n" + freezeIn(5*time.Minute)} {
		s.setDefaults(settings)
		s.steer("rollout", "--image", image("v2"), "--at", "next-window").isRefused(spec.CauseUnsafe, "credentials expire in")
	}
	s.setDefaults("bake: 30m")
	s.serin("rollout", "-f", twoWaves, "-o", "json", "--dry-run").isRefused(spec.CauseUnsafe, "credentials expire in", "cart")
	s.setDefaults("{}")
	s.serin("rollout", "-f", twoWaves, "-o", "json", "--dry-run").isRefused(spec.CauseNotFound) // by the plan of cart

	s.assertRuns("v1")
}

func TestCanaryIsRolledBackWhileTheSessionStillAllowsIt(t *testing.T) {
	s := openShop(t)
	s.grant("releaser", documentedRole(t).Rules...)
	_, token := actAs(*s, "releaser")
	plugin := s.file("aws", `#!/bin/sh
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "'"$AWS_SESSION_TOKEN"'"}}'`)
	require.NoError(t, os.Chmod(plugin, 0o700)) //nolint:gosec // it must run
	s.kubeconfig = filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, writeKubeconfig(s.kubeconfig, &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
		Command: plugin, APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
	}}))
	end := time.Now().Add(connect.TimeToRollBack + 15*time.Second)
	s.env = append(s.env, "AWS_SESSION_TOKEN="+token, "AWS_CREDENTIAL_EXPIRATION="+end.Format(time.RFC3339))

	s.rollout("v2", "--hold", "1m").isRefused(spec.CauseUnsafe, "credentials expire in")
	s.rollout("v2", "--hold", "1h", "--force").ends(spec.Inconclusive, spec.CauseCredentialsExpiring)

	s.assertUntouched()
}

package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: eu,
  clusters: [{name: eu, cluster: {server: "https://eu.test"}}, {name: us, cluster: {server: "https://us.test"}}],
  contexts: [{name: eu, context: {cluster: eu, namespace: prod}}, {name: us, context: {cluster: us, namespace: west}}]}`

// open only reads settings, so nothing need listen at these addresses.
func open(t *testing.T, flags string) (*Session, *connect.Kubernetes, error) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config"), []byte(kubeconfig), 0o600))
	t.Setenv("KUBECONFIG", filepath.Join(dir, "config"))
	t.Setenv("SERIN_HOME", dir)
	t.Setenv("TEMPORAL_ADDRESS", "")
	t.Setenv("TEMPORAL_CONFIG_FILE", filepath.Join(dir, "none"))
	kubernetes, settings := connect.NewKubernetes(), connect.NewTemporal()
	kubernetes.Flags.AddFlagSet(settings.Flags)
	require.NoError(t, kubernetes.Flags.Parse(strings.Fields(flags)))
	s, err := Open(kubernetes, settings, true)
	return s, kubernetes, err
}

func TestFlagsChooseTheTemporalAndTheCluster(t *testing.T) {
	for flags, want := range map[string]struct {
		embedded, hasReader           bool
		cluster, namespace, taskQueue string
	}{
		"":                                  {true, true, "eu.test", "prod", "serin"},
		"--context us":                      {true, true, "us.test", "west", "serin"},
		"--temporal-address t.test:1 -n qa": {false, false, "default", "qa", "serin"},
		"--temporal-address t.test:1 --cluster us --context us": {false, true, "us", "west", "serin-us"},
	} {
		s, _, err := open(t, flags)

		require.NoError(t, err, flags)
		assert.Equal(t, want.embedded, s.Temporal.Embedded(), flags)
		assert.Equal(t, want.hasReader, s.Reader() != nil, flags)
		assert.Equal(t, []string{want.cluster, want.namespace, want.taskQueue}, []string{s.Cluster, s.Namespace, s.Temporal.taskQueue}, flags)
	}
	_, _, err := open(t, "--temporal-address t.test:1 --as admin")
	assert.ErrorContains(t, err, "--as would have no effect")
}

func TestTargetIsResolvedInItsOwnContext(t *testing.T) {
	for _, test := range []struct {
		flags              string
		target             spec.WaveTarget
		namespace, refusal string
	}{
		{namespace: "prod"},
		{target: spec.WaveTarget{Context: "us"}, namespace: "west"},
		{target: spec.WaveTarget{Context: "us", Namespace: "own"}, namespace: "own"},
		{target: spec.WaveTarget{Context: "asia"}, refusal: "asia"},
		{target: spec.WaveTarget{Cluster: "us"}, refusal: "no Temporal is set"},
		{flags: "-n qa", target: spec.WaveTarget{Namespace: "own"}, refusal: "--namespace says qa"},
		{flags: "--token t", target: spec.WaveTarget{Context: "us"}, refusal: "--token would also apply"},
	} {
		s, kubernetes, err := open(t, test.flags)
		require.NoError(t, err)

		err = s.ResolveTarget(kubernetes, &test.target)

		if test.refusal != "" {
			assert.ErrorContains(t, err, test.refusal)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, test.namespace, test.target.Namespace)
	}
}

func TestRollbackGetsOnlyCredentialsForItsOwnCluster(t *testing.T) {
	s, kubernetes, err := open(t, "")
	require.NoError(t, err)
	require.NoError(t, s.ResolveTarget(kubernetes, &spec.WaveTarget{Context: "us"}))

	for _, host := range []string{"https://us.test", "https://eu.test"} {
		config, err := configFor(&rest.Config{Host: host}, s.contexts)
		require.NoError(t, err)
		assert.Equal(t, host, config.Host)
	}
	_, err = configFor(&rest.Config{Host: "https://asia.test"}, s.contexts)
	assert.ErrorContains(t, err, "another cluster")
}

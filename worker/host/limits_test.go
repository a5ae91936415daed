package host

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

func TestOnlyAllowedAddressesAreCalled(t *testing.T) {
	worker, err := newSharedConnections(nil, []string{"https://metrics.test/team", "http://*.shop.test"}, nil)
	require.NoError(t, err)
	for address, allowed := range map[string]bool{
		"https://metrics.test/team":              true,
		"https://METRICS.test/team/api?x=1":      true,
		"http://a.shop.test/":                    true,
		"http://metrics.test/team":               false,
		"https://metrics.test/teams":             false,
		"https://metrics.test/team/%2e%2e/admin": false,
		"https://metrics.test:8443/team":         false,
		"https://metrics.test.other.test/team":   false,
		"https://metrics.test@other.test/team":   false,
		"http://workshop.test/":                  false,
	} {
		assert.Equal(t, allowed, worker.Permit(address) == nil, address)
	}
}

func TestSecretGoesOnlyWhereItsOwnerSaid(t *testing.T) {
	t.Setenv("TOKEN", "sesame")
	worker, err := newSharedConnections(nil, []string{"https://other.test"}, []string{"TOKEN=https://metrics.test"})
	require.NoError(t, err)

	value, err := worker.Secret("", spec.Secret{Env: "TOKEN"}, "https://metrics.test/prometheus")
	require.NoError(t, err)
	assert.Equal(t, "sesame", value)
	for _, address := range []string{"https://other.test", ""} {
		_, err = worker.Secret("", spec.Secret{Env: "TOKEN"}, address)
		assert.Error(t, err, address)
	}
	_, err = worker.Secret("", spec.Secret{Env: "PATH"}, "https://metrics.test")
	assert.Error(t, err)
}

func TestFenceKeepsCallsInTheNamespaces(t *testing.T) {
	for call, allowed := range map[string]bool{
		"PATCH /apis/apps/v1/namespaces/shop/deployments/a": true,
		"GET /apis/apps/v1": true,
		"POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews": true,
		"PATCH /apis/apps/v1/namespaces/cart/deployments/a":           false,
		"GET /apis/apps/v1/deployments":                               false,
		"GET /api/v1/namespaces/cart/pods/a/proxy":                    false,
		"DELETE /api/v1/namespaces/cart/services/a":                   false,
		"DELETE /api/v1/namespaces/shop":                              false,
	} {
		method, path, _ := strings.Cut(call, " ")
		assert.Equal(t, allowed, namespaceFilter{only: []string{"shop"}}.allows(method, path), call)
	}
	notOwn := namespaceFilter{except: []string{"serin"}}
	assert.False(t, notOwn.allows(http.MethodPatch, "/apis/apps/v1/namespaces/serin/deployments/serin"))
	assert.True(t, notOwn.allows(http.MethodPatch, "/apis/apps/v1/namespaces/shop/deployments/shop"))
}

func TestOnlyAWorkerWithoutNamespacesReadsAcrossTheCluster(t *testing.T) {
	for _, list := range []string{
		"/api/v1/nodes", "/apis/coordination.k8s.io/v1/leases", "/apis/monitoring.coreos.com/v1/podmonitors",
		"/apis/cilium.io/v2/ciliumclusterwidenetworkpolicies",
	} {
		assert.False(t, namespaceFilter{only: []string{"shop"}}.allows(http.MethodGet, list), list)
		assert.True(t, namespaceFilter{except: []string{"serin"}}.allows(http.MethodGet, list), list)
		assert.False(t, namespaceFilter{except: []string{"serin"}}.allows(http.MethodDelete, list), list)
	}
}

func TestKubeNamespacesAreServedOnlyByName(t *testing.T) {
	const deployment = "/apis/apps/v1/namespaces/kube-system/deployments/coredns"
	for _, unnamed := range []namespaceFilter{{}, {except: []string{"serin"}}} {
		assert.False(t, unnamed.allows(http.MethodPatch, deployment))
		assert.Contains(t, unnamed.denialMessage(deployment), "serves kube-system only if its --namespaces names it")
		assert.True(t, unnamed.allows(http.MethodPatch, "/apis/apps/v1/namespaces/kubeflow/deployments/a"))
		assert.True(t, unnamed.allows(http.MethodGet, "/api/v1/namespaces/kube-system/services/prometheus"))
	}
	assert.True(t, namespaceFilter{only: []string{"kube-system"}}.allows(http.MethodPatch, deployment))
}

func TestLimitsThatWouldNotHoldAreRefused(t *testing.T) {
	command := Command(connect.NewKubernetes(), connect.NewTemporal())
	command.SetArgs([]string{"--namespaces", ""})
	command.SilenceErrors, command.SilenceUsage = true, true
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	require.ErrorContains(t, command.Execute(), "check for an unset variable")
	_, err := newSharedConnections(nil, nil, []string{"KEY=https://prometheus:9090"})
	require.ErrorContains(t, err, "needs a whole host name")
}

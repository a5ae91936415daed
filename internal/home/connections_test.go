package home_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
)

func TestClientInUseTakesRenewedCredentialsOfItsOwnCluster(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(r.Header.Get("Authorization")))
	}))
	defer server.Close()
	connections := home.Home(t.TempDir()).Connections()
	save := func(host, token string) {
		config := &rest.Config{Host: host, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
		kubeconfig, err := connect.Portable(config)
		require.NoError(t, err)
		require.NoError(t, connections.Save("key", kubeconfig))
	}
	save(server.URL, "first")
	client, err := connections.Client("key")
	require.NoError(t, err)
	sent := func() string {
		header, err := client.CoreV1().RESTClient().Get().DoRaw(t.Context())
		require.NoError(t, err)
		return string(header)
	}
	require.Equal(t, "Bearer first", sent())

	save(server.URL, "second")
	assert.Equal(t, "Bearer second", sent())
	save(server.URL+"/another", "foreign")
	assert.Equal(t, "Bearer second", sent())
	require.NoError(t, connections.Forget("key"))
	assert.Equal(t, "Bearer second", sent())
}

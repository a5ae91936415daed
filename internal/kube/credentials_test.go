package kube_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/internal/kube"
)

func TestEachOIDCUserActsAsItself(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
	}))
	defer server.Close()

	for _, user := range []string{"ann", "bob"} {
		claims := fmt.Appendf(nil, `{"sub": %q, "exp": %d}`, user, time.Now().Add(time.Hour).Unix())
		token := "e30." + base64.RawURLEncoding.EncodeToString(claims) + ".signed"
		client, err := kube.NewClient(&rest.Config{Host: server.URL, AuthProvider: &clientcmdapi.AuthProviderConfig{
			Name: "oidc", Config: map[string]string{"idp-issuer-url": server.URL, "client-id": "kubectl", "id-token": token},
		}})
		require.NoError(t, err)

		sent, err := client.CoreV1().RESTClient().Get().DoRaw(t.Context())

		require.NoError(t, err)
		assert.Equal(t, token, string(sent), user)
	}
}

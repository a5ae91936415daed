package connect_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/serin-rollouts/serin/internal/connect"
)

func TestExpiryIsKnownOnlyForCredentialsThatDoNotRenewThemselves(t *testing.T) {
	end := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	token := "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, end.Unix())) + ".signed"
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	signed, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{NotAfter: end}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	certificate := rest.TLSClientConfig{CertData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})}
	t.Setenv("AWS_SESSION_TOKEN", "session")
	t.Setenv("AWS_CREDENTIAL_EXPIRATION", end.Format(time.RFC3339))
	oidc := func(refresh string) *rest.Config {
		login := map[string]string{"id-token": token, "refresh-token": refresh}
		return &rest.Config{AuthProvider: &clientcmdapi.AuthProviderConfig{Config: login}}
	}
	plugin := func(command string, args ...string) *rest.Config {
		return &rest.Config{ExecProvider: &clientcmdapi.ExecConfig{Command: command, Args: args}}
	}

	for name, config := range map[string]*rest.Config{
		"token": {BearerToken: token}, "certificate": {TLSClientConfig: certificate}, "OIDC": oidc(""), "AWS session": plugin("/bin/aws"),
	} {
		assert.True(t, end.Equal(connect.Expiry(config)), name)
	}
	for name, config := range map[string]*rest.Config{
		"none": {}, "opaque token": {BearerToken: "opaque"}, "token file": {BearerToken: token, BearerTokenFile: "token"},
		"certificate and opaque token": {BearerToken: "opaque", TLSClientConfig: certificate},
		"OIDC that refreshes":          oidc("refresh"), "AWS profile": plugin("aws", "--profile", "ci"),
		"other plugin": plugin("kubelogin"),
	} {
		assert.Zero(t, connect.Expiry(config), name)
	}
}

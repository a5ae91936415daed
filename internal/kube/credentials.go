package kube

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"

	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // kubectl accepts this auth provider too
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// credentials are a connection's settings, and the transport that adds them to a request.
type credentials struct {
	config    *rest.Config
	transport http.RoundTripper
}

func newCredentials(config *rest.Config) (credentials, error) {
	config = rest.CopyConfig(config)
	config.UserAgent = "serin"
	// No client-side rate limit: a rollback must not queue behind other rollouts. API Priority and Fairness still applies.
	config.QPS = -1
	// A timeout for every request would cut watches short. Each activity has its own.
	config.Timeout = 0
	config.WarningHandlerWithContext = warningRouter{}
	err := isolateAuthProvider(config)
	var transport http.RoundTripper
	if err == nil {
		transport, err = rest.TransportFor(config)
	}
	if err != nil {
		return credentials{}, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	return credentials{config, transport}, nil
}

func parseCredentials(kubeconfig []byte) (credentials, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return credentials{}, err
	}
	return newCredentials(config)
}

// renewingTransport sends each request with the latest credentials. It swaps the whole transport, which holds any client certificate.
type renewingTransport struct {
	// read is nil if the credentials are never renewed.
	read func() (kubeconfig []byte, _ error)

	mu         sync.Mutex
	kubeconfig []byte
	current    credentials
}

// latest keeps the current credentials if the kubeconfig is gone or broken, or is for another cluster.
func (r *renewingTransport) latest() credentials {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.read == nil {
		return r.current
	}
	if kubeconfig, err := r.read(); err == nil && !bytes.Equal(kubeconfig, r.kubeconfig) {
		r.kubeconfig = kubeconfig
		if renewed, err := parseCredentials(kubeconfig); err == nil && SameCluster(r.current.config, renewed.config) {
			r.current = renewed
		}
	}
	return r.current
}

func (r *renewingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.latest().transport.RoundTrip(request)
}

// NewRenewingClient reads its kubeconfig before each call, so that new credentials reach whoever holds the client.
func NewRenewingClient(read func() (kubeconfig []byte, _ error)) (*Client, error) {
	kubeconfig, err := read()
	if err != nil {
		return nil, err
	}
	first, err := parseCredentials(kubeconfig)
	if err != nil {
		return nil, err
	}
	return newClient(&renewingTransport{read: read, kubeconfig: kubeconfig, current: first})
}

// SameCluster compares the CAs too, where both have one: a tunnel's address may lead to another cluster each day.
func SameCluster(a, b *rest.Config) bool {
	first, firstErr := Authority(a)
	second, secondErr := Authority(b)
	return Address(a) == Address(b) && firstErr == nil && secondErr == nil && (first == second || first == "" || second == "")
}

// isolateAuthProvider gives each login its own auth provider. client-go keeps one in a process for each address, issuer and client ID,
// with the tokens of whoever came first. It uses the address only as that key, so a digest of the tokens can go into it.
func isolateAuthProvider(config *rest.Config) error {
	if config.AuthProvider == nil || config.ExecProvider != nil { // client-go refuses the two together
		return nil
	}
	login, err := json.Marshal(config.AuthProvider.Config)
	if err != nil {
		return err
	}
	key := fmt.Sprintf("%s#%x", config.Host, sha256.Sum256(login))
	provider, err := rest.GetAuthProvider(key, config.AuthProvider, config.AuthConfigPersister)
	if err != nil {
		return err
	}
	config.AuthProvider = nil
	config.Wrap(provider.WrapTransport)
	return nil
}

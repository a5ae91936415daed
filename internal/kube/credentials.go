package kube

import (
	"bytes"
	"fmt"
	"net/http"
	"sync"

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
	// A rollback must not queue behind other rollouts here. The server's own fairness limits Serin.
	config.QPS = -1
	// A timeout for every request would cut watches short. Each activity has its own.
	config.Timeout = 0
	config.WarningHandlerWithContext = warningRouter{}
	err := separateLogin(config)
	var transport http.RoundTripper
	if err == nil {
		transport, err = rest.TransportFor(config)
	}
	if err != nil {
		return credentials{}, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	return credentials{config, transport}, nil
}

func credentialsIn(kubeconfig []byte) (credentials, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return credentials{}, err
	}
	return newCredentials(config)
}

// renewable sends each request with the latest credentials. It swaps the whole transport, as a client certificate is part of that.
type renewable struct {
	// read is nil if they are never renewed.
	read func() (kubeconfig []byte, _ error)

	mu         sync.Mutex
	kubeconfig []byte
	current    credentials
}

// latest keeps what it has if the kubeconfig is gone or broken, or is for another cluster.
func (r *renewable) latest() credentials {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.read == nil {
		return r.current
	}
	if kubeconfig, err := r.read(); err == nil && !bytes.Equal(kubeconfig, r.kubeconfig) {
		r.kubeconfig = kubeconfig
		if renewed, err := credentialsIn(kubeconfig); err == nil && SameCluster(r.current.config, renewed.config) {
			r.current = renewed
		}
	}
	return r.current
}

func (r *renewable) RoundTrip(request *http.Request) (*http.Response, error) {
	return r.latest().transport.RoundTrip(request)
}

// NewRenewingClient reads its kubeconfig before each call, so that new credentials reach whoever holds the client.
func NewRenewingClient(read func() (kubeconfig []byte, _ error)) (*Client, error) {
	kubeconfig, err := read()
	if err != nil {
		return nil, err
	}
	first, err := credentialsIn(kubeconfig)
	if err != nil {
		return nil, err
	}
	return newClient(&renewable{read: read, kubeconfig: kubeconfig, current: first})
}

// LatestConfig is for calls that make a transport of their own, as a port-forward does.
func (c *Client) LatestConfig() *rest.Config { return c.transport.latest().config }

// SameCluster compares the CAs too, where both have one: a tunnel's address may lead to another cluster each day.
func SameCluster(a, b *rest.Config) bool {
	first, firstErr := Authority(a)
	second, secondErr := Authority(b)
	return Address(a) == Address(b) && firstErr == nil && secondErr == nil && (first == second || first == "" || second == "")
}

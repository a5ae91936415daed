// Package kube is Serin's side of the Kubernetes API: clients, shared watches,
// permissions, and which errors are worth another try.
package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
)

// maxTurns is how many callers may hold a turn at once: see TakeTurn.
const maxTurns = 16

// Client is one identity on one cluster.
type Client struct {
	kubernetes.Interface
	// Config says where the cluster is. Its credentials are those that the client began with.
	Config *rest.Config
	// transport adds the latest credentials to each request.
	transport *renewingTransport
	dynamic   dynamic.Interface
	metrics   metricsclient.PodMetricsesGetter

	turns     chan struct{}
	informers informerPool
}

// NewClient does not contact the cluster.
func NewClient(config *rest.Config) (*Client, error) {
	fixed, err := newCredentials(config)
	if err != nil {
		return nil, err
	}
	return newClient(&renewingTransport{current: fixed})
}

func newClient(transport *renewingTransport) (*Client, error) {
	config, httpClient := transport.current.config, &http.Client{Transport: transport}
	typed, typedErr := kubernetes.NewForConfigAndClient(config, httpClient)
	untyped, untypedErr := dynamic.NewForConfigAndClient(config, httpClient)
	metrics, metricsErr := metricsclient.NewForConfigAndClient(config, httpClient)
	if err := cmp.Or(typedErr, untypedErr, metricsErr); err != nil {
		return nil, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	return &Client{
		Interface: typed, Config: config, transport: transport, dynamic: untyped, metrics: metrics,
		turns: make(chan struct{}, maxTurns), informers: informerPool{running: map[cacheKey]*informer{}},
	}, nil
}

// LatestConfig is for calls that make a transport of their own, as a port-forward does.
func (c *Client) LatestConfig() *rest.Config { return c.transport.latest().config }

// NewWatchSet returns a set with no watches yet. The caller must close it.
func (c *Client) NewWatchSet(namespace string) *WatchSet {
	return &WatchSet{Changed: make(chan struct{}, 1), client: c, namespace: namespace, informers: map[cacheKey]*informer{}}
}

// PodCaller returns a caller for the pods of a namespace, which must be closed.
func (c *Client) PodCaller(namespace string) *PodCaller { return newPodCaller(c, namespace) }

// TakeTurn limits memory use, by limiting how many callers hold lists of whole namespaces. It is safe to call end twice.
func (c *Client) TakeTurn(ctx context.Context) (end func(), _ error) {
	select {
	case c.turns <- struct{}{}:
		return sync.OnceFunc(func() { <-c.turns }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for other plans: %w", ctx.Err())
	}
}

// Address is the server without its scheme. The path stays, since some proxies tell clusters apart by it.
func Address(config *rest.Config) string {
	server, err := url.Parse(config.Host)
	if err != nil || server.Host == "" {
		return strings.TrimRight(config.Host, "/")
	}
	return strings.TrimRight(server.Host+server.Path, "/")
}

// Authority is a digest of the cluster's CA, which is the same under all of its addresses. It is empty without one.
func Authority(config *rest.Config) (string, error) {
	config = rest.CopyConfig(config)
	config.CertFile, config.KeyFile = "", ""
	if err := rest.LoadTLSFiles(config); err != nil {
		return "", fmt.Errorf("read the cluster's CA: %w", err)
	}
	certificate, _ := pem.Decode(config.CAData)
	if certificate == nil {
		return "", nil
	}
	sum := sha256.Sum256(certificate.Bytes)
	return fmt.Sprintf("%x", sum[:8]), nil
}

type warningsKey struct{}

// WithWarnings passes on what the server warns of, such as Pod Security, in calls made with the context.
func WithWarnings(ctx context.Context, warn func(text string)) context.Context {
	return context.WithValue(ctx, warningsKey{}, warn)
}

type warningRouter struct{}

func (warningRouter) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if warn, ok := ctx.Value(warningsKey{}).(func(string)); ok {
		warn(text)
	}
}

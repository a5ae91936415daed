// Package kube is Serin's side of the Kubernetes API: clients, shared watches,
// permissions, and which errors are worth another try.
package kube

import (
	"context"
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const turnsAtOnce = 16

// Client is one identity on one cluster.
type Client struct {
	kubernetes.Interface
	// Config says where the cluster is. Its credentials are those that the client began with.
	Config *rest.Config
	// transport adds the credentials to whatever it is given.
	transport *renewable
	dynamic   dynamic.Interface

	turns chan struct{}

	cachesMu sync.Mutex
	feeds    map[cacheKey]*sharedCache
}

// NewClient makes no call.
func NewClient(config *rest.Config) (*Client, error) {
	fixed, err := newCredentials(config)
	if err != nil {
		return nil, err
	}
	return newClient(&renewable{current: fixed})
}

func newClient(transport *renewable) (_ *Client, err error) {
	config := transport.current.config
	client := &Client{Config: config, transport: transport, feeds: map[cacheKey]*sharedCache{}, turns: make(chan struct{}, turnsAtOnce)}
	client.Interface, err = kubernetes.NewForConfigAndClient(config, &http.Client{Transport: client.transport})
	if err == nil {
		client.dynamic, err = dynamic.NewForConfigAndClient(config, &http.Client{Transport: client.transport})
	}
	if err != nil {
		return nil, fmt.Errorf("set up the connection to %s: %w", config.Host, err)
	}
	return client, nil
}

// TakeTurn bounds how many callers hold lists of whole namespaces. A turn may be ended more than once.
func (c *Client) TakeTurn(ctx context.Context) (end func(), _ error) {
	select {
	case c.turns <- struct{}{}:
		return sync.OnceFunc(func() { <-c.turns }), nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for other plans: %w", ctx.Err())
	}
}

// User is who the server takes the client for. It is empty if the server will not say.
func (c *Client) User(ctx context.Context) (string, error) {
	review, err := c.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return review.Status.UserInfo.Username, nil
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

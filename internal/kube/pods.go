package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"
)

const forwardIdleTimeout = 30 * time.Second

// Endpoint is a URL on any pod. Scheme is http if it is empty.
type Endpoint struct {
	Scheme string `json:"scheme,omitempty"`
	Port   int32  `json:"port"`
	Path   string `json:"path"`
	// Forward is set where the pod proxy is blocked. A port-forward goes through the kubelet instead.
	Forward bool `json:"forward,omitempty"`
}

func (e Endpoint) String() string { return fmt.Sprintf(":%d%s", e.Port, e.Path) }

// PodCaller sends GETs to the pods of a namespace. It must be closed.
type PodCaller struct {
	client    *Client
	namespace string
	forwarded *http.Transport
}

func newPodCaller(c *Client, namespace string) *PodCaller {
	p := &PodCaller{client: c, namespace: namespace}
	p.forwarded = &http.Transport{
		DialContext: p.forward, IdleConnTimeout: forwardIdleTimeout,
		// The API server has vouched for which pod this is. Its own proxy checks no certificate either.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	return p
}

// Close ends the port-forwards.
func (p *PodCaller) Close() { p.forwarded.CloseIdleConnections() }

// Get follows no redirect. Its error is a *NoHTTPError if the call got to the pod, and any other if it did not.
func (p *PodCaller) Get(ctx context.Context, pod string, at Endpoint, accept string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, cmp.Or(at.Scheme, "http")+"://"+pod+at.String(), nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	if !at.Forward {
		response, err := proxy{p.client, "pods", p.namespace, pod}.RoundTrip(request)
		return response, classifyProxyError(err)
	}
	request.Host = fmt.Sprint("localhost:", at.Port)
	response, err := p.forwarded.RoundTrip(request)
	if _, broken := errors.AsType[*forwardError](err); err == nil || broken || ctx.Err() != nil {
		return response, err
	}
	return nil, &NoHTTPError{err}
}

// Redirected returns where on the same pod an answer redirects to. It reports false for any other answer.
func (p *PodCaller) Redirected(response *http.Response, from Endpoint) (Endpoint, bool) {
	location, err := response.Location()
	if err != nil || response.StatusCode/100 != 3 {
		return from, false
	}
	// A pod knows itself only by the Host header, which has the API server's name, the pod's address or localhost.
	host := location.Hostname()
	if host != response.Request.URL.Hostname() && host != "localhost" && net.ParseIP(host) == nil {
		return from, false
	}
	from.Path = proxyPrefix.ReplaceAllString(location.RequestURI(), "")
	return from, strings.HasPrefix(from.Path, "/")
}

// proxyPrefix is what the API server puts before a path in a pod's redirect.
var proxyPrefix = regexp.MustCompile(`^.*/api/v1/namespaces/[^/]+/pods/[^/]+/proxy`)

// forward opens a port-forward to the pod, with no listener on this machine.
func (p *PodCaller) forward(_ context.Context, _, address string) (_ net.Conn, err error) {
	defer func() {
		if err != nil {
			err = &forwardError{err}
		}
	}()
	pod, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	dialer, err := p.dialer(pod)
	if err != nil {
		return nil, err
	}
	session, _, err := dialer.Dial(portforward.PortForwardProtocolV1Name)
	if err != nil {
		return nil, err
	}
	open := func(kind string) (httpstream.Stream, error) {
		header := http.Header{}
		header.Set(corev1.StreamType, kind)
		header.Set(corev1.PortHeader, port)
		header.Set(corev1.PortForwardRequestIDHeader, "0")
		return session.CreateStream(header)
	}
	errorStream, err := open(corev1.StreamTypeError)
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	data, err := open(corev1.StreamTypeData)
	if err != nil {
		return nil, errors.Join(err, session.Close())
	}
	return newForwardedConn(session, data, errorStream), nil
}

// dialer tries WebSockets first, as kubectl does: many proxies in front of API servers do not pass SPDY.
func (p *PodCaller) dialer(pod string) (httpstream.Dialer, error) {
	address := p.client.CoreV1().RESTClient().Post().Namespace(p.namespace).Resource("pods").Name(pod).SubResource("portforward").URL()
	config := p.client.LatestConfig()
	transport, upgrader, err := spdy.RoundTripperFor(config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, config)
	if err != nil {
		return nil, err
	}
	plain := spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address)
	return portforward.NewFallbackDialerForStreaming(websocket, plain, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

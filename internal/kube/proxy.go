package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const maxStatusBytes = 16 << 10

// proxy sends requests to one port of a pod or a Service, through the API server.
type proxy struct {
	client                    *Client
	resource, namespace, name string
}

// RoundTrip returns the API server's own errors as errors, so that they are not taken for the pod's answer.
func (p proxy) RoundTrip(request *http.Request) (*http.Response, error) {
	port := request.URL.Port()
	if port == "" {
		port = map[string]string{"http": "80", "https": "443"}[request.URL.Scheme]
	}
	target := p.client.CoreV1().RESTClient().Get().Namespace(p.namespace).Resource(p.resource).
		Name(request.URL.Scheme + ":" + p.name + ":" + port).SubResource("proxy").URL()
	request = request.Clone(request.Context())
	// A path that climbed out of the proxy would reach the API itself, with the caller's credentials.
	if strings.Contains(request.URL.Path+"/", "/../") {
		return nil, fmt.Errorf("the path %q has '..' in it", request.URL.Path)
	}
	target.Path, target.RawQuery = target.Path+"/"+strings.TrimPrefix(request.URL.Path, "/"), request.URL.RawQuery
	request.URL, request.Host = target, ""
	response, err := p.client.transport.RoundTrip(request)
	if err != nil || response.StatusCode < http.StatusBadRequest {
		return response, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxStatusBytes))
	_ = response.Body.Close() // it was only read
	response.Body = io.NopCloser(bytes.NewReader(body))
	var status metav1.Status
	switch {
	case err != nil:
		return nil, err
	case response.StatusCode == http.StatusTooManyRequests:
		return nil, &ThrottledError{response}
	case json.Unmarshal(body, &status) == nil && status.Kind == "Status":
		return nil, &apierrors.StatusError{ErrStatus: status}
	case response.Header.Get("Audit-Id") == "": // the API server marks all that it answers or passes on, and a load balancer does not
		return nil, fmt.Errorf("the API server answered %s", response.Status)
	default:
		return response, nil
	}
}

// ThrottledError is a 429 through the proxy. The API server throttles in plain text, so it may be its own answer or the pod's.
type ThrottledError struct{ Response *http.Response }

func (e *ThrottledError) Error() string { return "the API server answered " + e.Response.Status }

var serviceHost = regexp.MustCompile(`^([a-z][-a-z0-9]*)(?:\.([-a-z0-9]+)(\.svc(?:\.cluster\.local)?)?)?$`)

// Dispatcher sends requests for one host: through the API server if it names a Service, such as
// prometheus.monitoring, and else directly. Inside the cluster such names resolve, so all go directly.
type Dispatcher struct {
	Client *Client
	// Namespace is for a name that has none.
	Namespace string
	Direct    http.RoundTripper

	mu        sync.Mutex
	transport http.RoundTripper
}

// RoundTrip turns a POST of a form into a GET where it goes through the API server, since that needs fewer rights.
func (d *Dispatcher) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := d.choose(request.Context(), request.URL.Hostname())
	if err != nil {
		return nil, err
	}
	if _, proxied := transport.(proxy); proxied && request.Body != nil {
		form, err := io.ReadAll(request.Body)
		if err != nil {
			return nil, err
		}
		request = request.Clone(request.Context())
		request.URL.RawQuery = strings.TrimPrefix(request.URL.RawQuery+"&"+string(form), "&")
		request.Method, request.Body, request.GetBody, request.ContentLength = http.MethodGet, nil, nil, 0
	}
	return transport.RoundTrip(request)
}

func (d *Dispatcher) choose(ctx context.Context, host string) (http.RoundTripper, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	parts, apiHost := serviceHost.FindStringSubmatch(host), os.Getenv("KUBERNETES_SERVICE_HOST")
	switch {
	case d.transport != nil:
		return d.transport, nil
	case parts == nil, host == "localhost", apiHost != "" && strings.Contains(d.Client.Config.Host, apiHost):
		return d.Direct, nil
	}
	name, namespace := parts[1], cmp.Or(parts[2], d.Namespace)
	var err error
	if mayBeADomain := parts[3] == ""; mayBeADomain {
		_, err = d.Client.CoreV1().Services(namespace).Get(ctx, name, metav1.GetOptions{})
	}
	switch {
	case err == nil:
		d.transport = proxy{d.Client, "services", namespace, name}
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		d.transport = d.Direct
	default:
		return nil, fmt.Errorf("look for Service %s: %w", host, err)
	}
	return d.transport, nil
}

package host

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/words"
)

// systemPrefix is reserved for Kubernetes' own namespaces, whose pods can often take over the cluster.
const systemPrefix = "kube-"

// namespaceFilter is a transport that answers 403 to calls outside the worker's namespaces, whichever activity makes them.
type namespaceFilter struct {
	// only is empty for all but Kubernetes' own.
	only, except []string
	next         http.RoundTripper
	// prefix is the path under which a proxy serves the API, if any.
	prefix string
}

func (f namespaceFilter) RoundTrip(request *http.Request) (*http.Response, error) {
	called := strings.TrimPrefix(path.Clean(request.URL.Path), f.prefix)
	if f.allows(request.Method, called) {
		return f.next.RoundTrip(request)
	}
	body, err := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure,
		Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden,
		Message: f.denialMessage(called), Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: kube.Fenced}}},
	})
	return &http.Response{
		StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}},
		Body: io.NopCloser(bytes.NewReader(body)), Request: request,
	}, err
}

func (f namespaceFilter) allows(method, path string) bool {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	groupVersion := 3
	if parts[0] == "api" {
		groupVersion = 2
	}
	if isDiscovery := len(parts) <= groupVersion; isDiscovery {
		return method == http.MethodGet
	}
	parts = parts[groupVersion:]
	switch {
	case parts[0] != "namespaces" || len(parts) < 3: // plans list policies and monitors across the cluster, and `cleanup -A` lists Leases
		isClass := parts[0] == "gatewayclasses" || parts[0] == "ingressclasses"
		return strings.HasPrefix(parts[0], "selfsubject") || method == http.MethodGet && (isClass || len(f.only) == 0)
	case f.serves(parts[1]):
		return true
	default: // a route's Gateway, and the Service behind a URL that is allowed, are often elsewhere
		return method == http.MethodGet && len(parts) > 3 && (parts[2] == "gateways" || parts[2] == "services")
	}
}

func (f namespaceFilter) serves(namespace string) bool {
	byDefault := len(f.only) == 0 && !strings.HasPrefix(namespace, systemPrefix)
	return (byDefault || slices.Contains(f.only, namespace)) && !slices.Contains(f.except, namespace)
}

func (f namespaceFilter) denialMessage(path string) string {
	_, rest, _ := strings.Cut(path, "/namespaces/")
	switch namespace, _, _ := strings.Cut(rest, "/"); {
	case len(f.only) > 0:
		return "this worker serves only --namespaces " + words.List(f.only)
	case slices.Contains(f.except, namespace):
		return "this worker was started with --except-namespaces " + words.List(f.except)
	case strings.HasPrefix(namespace, systemPrefix):
		return "this worker stays out of " + systemPrefix + "* namespaces, and serves " + namespace + " only if its --namespaces names it"
	default:
		return "this worker changes nothing outside a namespace"
	}
}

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

// fence keeps every call within the namespaces, whichever activity makes it.
type fence struct {
	// only is empty for all.
	only, except []string
	next         http.RoundTripper
	// prefix is the path under which a proxy serves the API, if any.
	prefix string
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if f.allows(request.Method, strings.TrimPrefix(path.Clean(request.URL.Path), f.prefix)) {
		return f.next.RoundTrip(request)
	}
	body, err := json.Marshal(metav1.Status{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: http.StatusForbidden, Reason: metav1.StatusReasonForbidden,
		Message: f.objection(), Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: kube.Fenced}}},
	})
	return &http.Response{
		StatusCode: http.StatusForbidden, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(bytes.NewReader(body)), Request: request,
	}, err
}

func (f fence) allows(method, path string) bool {
	parts := strings.Split(strings.Trim(path, "/"), "/")
	groupVersion := 3
	if parts[0] == "api" {
		groupVersion = 2
	}
	if isDiscovery := len(parts) <= groupVersion; isDiscovery {
		return method == http.MethodGet
	}
	switch parts = parts[groupVersion:]; {
	case parts[0] != "namespaces" || len(parts) < 3:
		return strings.HasPrefix(parts[0], "selfsubject") || method == http.MethodGet && (parts[0] == "gatewayclasses" || len(f.only) == 0)
	case (len(f.only) == 0 || slices.Contains(f.only, parts[1])) && !slices.Contains(f.except, parts[1]):
		return true
	default: // a route's Gateway, and the Service behind a URL that is allowed, are often elsewhere
		return method == http.MethodGet && len(parts) > 3 && (parts[2] == "gateways" || parts[2] == "services")
	}
}

func (f fence) objection() string {
	if len(f.only) == 0 {
		return "this worker was started with --except-namespaces " + words.List(f.except)
	}
	return "this worker serves only --namespaces " + words.List(f.only)
}

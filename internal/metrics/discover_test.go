package metrics

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/kube"
)

// ports are those that are open in every pod.
type ports map[string]http.HandlerFunc

var proxied = regexp.MustCompile(`^/api/v1/namespaces/prod/pods/https?:([^:]+):(\d+)/proxy(/.*)$`)

// clusterWith is an API server that has only a pod proxy. A handler finds the pod's name in the request's Host.
func clusterWith(t *testing.T, open ports) *kube.Client {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Audit-Id", "1")
		switch call := proxied.FindStringSubmatch(r.URL.Path); {
		case call == nil:
			http.NotFound(w, r)
		case open[call[2]] == nil:
			apiError(http.StatusServiceUnavailable, "error trying to reach service: connect: connection refused")(w, r)
		default:
			r.Host, r.URL.Path = call[1], call[3]
			open[call[2]](w, r)
		}
	}))
	t.Cleanup(server.Close)
	client, err := kube.NewClient(&rest.Config{Host: server.URL})
	require.NoError(t, err)
	return client
}

func apiError(code int, message string) http.HandlerFunc {
	return answering(code, fmt.Sprintf(`{"kind": "Status", "code": %d, "message": %q}`, code, message))
}

func answering(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

func serving(path, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != path {
			http.NotFound(w, r)
			return
		}
		_, _ = io.WriteString(w, text)
	}
}

// podWith has a container with the port 8080 and these fields.
func podWith(t *testing.T, fields string) *corev1.Pod {
	t.Helper()
	return fixture.Parse[*corev1.Pod](
		t,
		`{metadata: {name: shop-1, namespace: prod}, spec: {containers: [{ports: [{containerPort: 8080}], `+fields+`}]}}`,
	)
}

func search(t *testing.T, pod *corev1.Pod, open ports) (*Found, error) {
	t.Helper()
	return (&Search{Client: clusterWith(t, open), Pod: pod}).Run(t.Context())
}

func mustFind(t *testing.T, pod *corev1.Pod, open ports) *Found {
	t.Helper()
	found, err := search(t, pod, open)
	require.NoError(t, err)
	require.NotNil(t, found)
	return found
}

func TestEachLibraryIsFoundOnItsUsualPage(t *testing.T) {
	for _, c := range []struct{ library, port, path string }{
		{"echo", "8080", "/metrics"}, {"spring", "8080", "/actuator/prometheus"}, {"quarkus", "8080", "/q/metrics"},
		{"quarkus", "9000", "/q/metrics"}, {"otel-js-new", "9464", "/metrics"}, {"yabeda", "9394", "/metrics"}, {"caddy", "2019", "/metrics"},
		{"envoy", "9901", "/stats/prometheus"}, {"istio", "15020", "/stats/prometheus"}, {"linkerd", "4191", "/metrics"},
	} {
		t.Run(c.library+" on "+c.port, func(t *testing.T) {
			t.Parallel()
			pod := podWith(t, `readinessProbe: {httpGet: {port: 8080, path: /am-i-up}}`)
			if c.library == "linkerd" {
				pod.Spec.Containers = append(
					pod.Spec.Containers,
					corev1.Container{Name: "linkerd-proxy", Ports: []corev1.ContainerPort{{ContainerPort: 4191}}},
				)
			}
			open := ports{"8080": http.NotFound}
			open[c.port] = serving(c.path, pageOf(t, c.library))
			found := mustFind(t, pod, open)
			assert.Equal(t, ":"+c.port+c.path, found.Endpoint.String())
			assert.EqualValues(t, 10, found.Sample.Errors.Requests)
			assert.Zero(t, found.Overhead)
			assert.False(t, found.SeveralProcesses)
		})
	}
}

func TestRedirectOnTheSamePodIsFollowedAndRemembered(t *testing.T) {
	text := pageOf(t, "fastapi")
	found := mustFind(t, podWith(t, ""), ports{"8080": func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/metrics" {
			http.Redirect(w, r, "/metrics/", http.StatusTemporaryRedirect)
			return
		}
		serving("/metrics/", text)(w, r)
	}})
	assert.Equal(t, "/metrics/", found.Endpoint.Path)
}

func TestCouldNotLookIsNotTakenForHasNone(t *testing.T) {
	for name, c := range map[string]struct {
		answer                  http.HandlerFunc
		hidesUsual, hidesStated bool
	}{
		"no such page":        {http.NotFound, false, false},
		"a web page":          {answering(200, "<html>\nrequest a demo {\nhttp is fun\n</html>"), false, false},
		"only other metrics":  {answering(200, "go_goroutines 4\n"), false, false},
		"a closed port":       {nil, false, true},
		"a bad request":       {answering(400, ""), false, true},
		"a login":             {answering(401, ""), true, true},
		"a failing page":      {answering(500, ""), true, true},
		"a spoilt counter":    {answering(200, "http_requests_total{code=200} 4\nzebras{ 1\n"), true, true},
		"no right to proxy":   {apiError(403, "pods/proxy is forbidden"), true, true},
		"a dropped call":      {apiError(503, "error trying to reach service: i/o timeout"), true, true},
		"a throttling server": {answering(429, ""), true, true},
	} {
		for scrape, hidden := range map[string]bool{"false": c.hidesUsual, "true": c.hidesStated} {
			pod := podWith(t, "")
			pod.Annotations = map[string]string{"prometheus.io/scrape": scrape}
			found, err := search(t, pod, ports{"8080": c.answer})
			assert.Nil(t, found, name)
			assert.Equal(t, hidden, err != nil, "%s, with scrape=%s: %v", name, scrape, err)
		}
	}
}

func TestGuessThatFailsHidesNothing(t *testing.T) {
	for _, err := range []error{statusError(500), context.DeadlineExceeded, errTooLarge} {
		assert.False(t, mayHaveMetrics(err, guessed), err)
		assert.True(t, mayHaveMetrics(err, usual), err)
	}
}

func TestReachTriesAPortForwardOnlyWhereTheProxyGotNoAnswer(t *testing.T) {
	caller := clusterWith(t, nil).PodCaller("prod")
	_, closed := caller.Get(t.Context(), "shop-1", kube.Endpoint{Port: 8080, Path: "/"}, "") //nolint:bodyclose // there is none
	silence := context.DeadlineExceeded
	for name, c := range map[string]struct {
		byProxy, byForward, want error
		forward, blocked         bool
	}{
		"a page":                         {nil, silence, nil, false, false},
		"an answer":                      {statusError(404), nil, statusError(404), false, false},
		"a guarded port":                 {silence, nil, nil, true, false},
		"a port on localhost":            {closed, nil, nil, true, false},
		"a closed port":                  {closed, closed, closed, false, false},
		"a closed port, with no forward": {closed, silence, closed, false, false},
		"no way to the pod":              {silence, io.EOF, io.EOF, true, true},
	} {
		var at kube.Endpoint
		err := CallPod(&at, func() error { return map[bool]error{false: c.byProxy, true: c.byForward}[at.Forward] })
		assert.ErrorIs(t, err, c.want, name)
		assert.Equal(t, c.forward, at.Forward, name)
		assert.Equal(t, c.blocked, Unreachable(err), name)
	}
}

func TestErrorsAreSortedByTypeAndNotByTheirWords(t *testing.T) {
	assert.True(t, Unreachable(errors.New("dial tcp: connection refused")))
	assert.False(t, Unreachable(fmt.Errorf("timeout: %w", statusError(504))))
}

func TestSeveralProcessesBehindOnePortAreNoticed(t *testing.T) {
	for name, c := range map[string]struct {
		mark  string
		mixed bool
	}{
		"by their start":        {"process_start_time_seconds 1700000000.N", false},
		"by their first series": {"process_start_time_seconds 1700000000\n" + `http_requests_created{code="200"} 170000000N`, false},
		"by counts that fall":   {"", true},
	} {
		var scrapes atomic.Int64
		found := mustFind(t, podWith(t, ""), ports{"8080": func(w http.ResponseWriter, r *http.Request) {
			worker := "1"
			if r.URL.Path == "/metrics" && scrapes.Add(1)%2 == 0 {
				worker = "2"
			}
			serving("/metrics", strings.ReplaceAll(`http_requests_total{code="200"} N00`+"\n"+c.mark, "N", worker))(w, r)
		}})
		assert.True(t, found.SeveralProcesses, name)
		assert.Equal(t, c.mixed, found.Mixed, name)
	}
}

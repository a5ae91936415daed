package e2e

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/lock"
)

// wiretap stands between serin and the real API server, to note its calls and spoil some.
type wiretap struct {
	*httptest.Server
	mu    sync.Mutex
	calls []*http.Request
	spoil spoiler
	// landed hears of each write that the server has accepted, and says whether to lose the reply.
	landed func(*http.Request) bool
}

// A spoiler returns the HTTP status to answer a call with, or 0 to let it through.
type spoiler func(*http.Request) int

// Two more answers of a spoiler: let the call through and lose the reply, or do neither.
const cutAfterWrite, hangUp = -1, -2

func (s *shop) tapAPI() *wiretap {
	s.Helper()
	server, err := url.Parse(cluster.Config.Host)
	require.NoError(s, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(deployed.Config)
	require.NoError(s, err)
	tap := &wiretap{landed: func(*http.Request) bool { return false }}
	proxy.ModifyResponse = func(response *http.Response) error {
		if isWrite(response.Request) && response.StatusCode < http.StatusMultipleChoices && tap.landed(response.Request) {
			panic(http.ErrAbortHandler)
		}
		return nil
	}
	tap.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		markProgress(r)
		switch code := tap.note(r); code {
		case 0:
			proxy.ServeHTTP(w, r)
		case cutAfterWrite:
			proxy.ServeHTTP(httptest.NewRecorder(), r)
			fallthrough
		case hangUp:
			panic(http.ErrAbortHandler)
		default:
			http.Error(w, "spoiled by the test", code)
		}
	}))
	s.Cleanup(func() {
		assert.NoError(s, tap.Config.Close()) // unlike the test server's own Close, it ends watches
	})
	s.kubeconfig = s.kubeconfigFor(tap.URL)
	return tap
}

// sharesProgress is a header by which spoilers know a write of the progress on the Lease, as they cannot read a body twice.
const sharesProgress = "Test-Shares-Progress"

func markProgress(r *http.Request) {
	if r.Method != http.MethodPatch || !strings.Contains(r.URL.Path, "/leases/") {
		return
	}
	body, _ := io.ReadAll(r.Body) // the proxy fails on one that was cut short
	r.Body = io.NopCloser(bytes.NewReader(body))
	if bytes.Contains(body, []byte(path.Base(lock.ProgressKey))) {
		r.Header.Set(sharesProgress, "yes")
	}
}

func (s *shop) kubeconfigFor(server string) string {
	return s.file("kubeconfig", fmt.Sprintf(
		`{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}], contexts: [{name: c, context: {cluster: c}}]}`, server))
}

func (w *wiretap) note(r *http.Request) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, r.Clone(context.Background()))
	if w.spoil == nil {
		return 0
	}
	return w.spoil(r)
}

func (w *wiretap) spoilWith(spoil spoiler) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spoil = spoil
}

// seen returns "METHOD path" for each call that matches.
func (w *wiretap) seen(matches func(*http.Request) bool) (calls []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, call := range w.calls {
		if matches(call) {
			calls = append(calls, call.Method+" "+call.URL.Path)
		}
	}
	return calls
}

func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews")
}

type watcher interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// record keeps every state that the objects go through, in the server's order.
func record[T metav1.Object](s *shop, objects watcher) (states func() []T) {
	s.Helper()
	stream, err := objects.Watch(s.Context(), metav1.ListOptions{})
	require.NoError(s, err)
	var mu sync.Mutex
	var seen []T
	go func() {
		for event := range stream.ResultChan() {
			if object, ok := event.Object.(T); ok {
				mu.Lock()
				seen = append(seen, object)
				mu.Unlock()
			}
		}
	}()
	return func() []T {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

func (s *shop) onlyHere() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: s.namespace}}
}

// admitOnly rejects the namespace's new objects for which the CEL expression is false.
// It returns once a dry run of the offender is rejected.
func (s *shop) admitOnly(resources []string, expression string, offender func(dryRun metav1.CreateOptions) error) {
	s.Helper()
	api := cluster.AdmissionregistrationV1()
	create(s, api.ValidatingAdmissionPolicies(), &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named(s.namespace), Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{NamespaceSelector: s.onlyHere(), ResourceRules: []admissionv1.NamedRuleWithOperations{{
			RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: resources},
			},
		}}},
		Validations: []admissionv1.Validation{{Expression: expression, Message: "against house rules"}},
	}})
	create(s, api.ValidatingAdmissionPolicyBindings(), &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named(s.namespace), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: s.namespace, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}})
	s.Cleanup(func() {
		assert.NoError(s, api.ValidatingAdmissionPolicyBindings().Delete(context.Background(), s.namespace, metav1.DeleteOptions{}))
		assert.NoError(s, api.ValidatingAdmissionPolicies().Delete(context.Background(), s.namespace, metav1.DeleteOptions{}))
	})
	s.eventually("the policy is in force", func() bool {
		err := offender(metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err != nil && strings.Contains(err.Error(), "against house rules")
	})
}

// admitOnlyPods is admitOnly for a rule that an unlabelled v2 pod breaks.
func (s *shop) admitOnlyPods(expression string) {
	s.Helper()
	s.admitOnly([]string{"pods"}, expression, func(dryRun metav1.CreateOptions) error {
		pod := &corev1.Pod{ObjectMeta: named("offender"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "shop", Image: image("v2")}}}}
		pod.Labels = map[string]string{"app": "none"}
		_, err := cluster.CoreV1().Pods(s.namespace).Create(s.Context(), pod, dryRun)
		return err
	})
}

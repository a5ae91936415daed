package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/workload"
)

// apiProxy stands between serin and the real API server, to record its calls and make some fail.
type apiProxy struct {
	*httptest.Server
	mu     sync.Mutex
	calls  []*http.Request
	inject faultInjector
	// landed is called for each write that the server has accepted, and says whether to lose the reply.
	landed func(*http.Request) bool
}

// A faultInjector returns the HTTP status to answer a call with, or 0 to let it through.
type faultInjector func(*http.Request) int

// Two more answers of a faultInjector: let the call through and lose the reply, or do neither.
const cutAfterWrite, hangUp = -1, -2

func (s *shop) proxyAPI() *apiProxy {
	s.Helper()
	return s.proxyAPIAs(deployed.Config)
}

func (s *shop) proxyAPIAs(user *rest.Config) *apiProxy {
	s.Helper()
	server, err := url.Parse(cluster.Config.Host)
	require.NoError(s, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(user)
	require.NoError(s, err)
	tap := &apiProxy{landed: func(*http.Request) bool { return false }}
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

// sharesProgress is a header by which fault injectors know a write of the progress on the Lease, as they cannot read a body twice.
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
		`{apiVersion: v1, kind: Config, current-context: c, clusters: [{name: c, cluster: {server: %q}}],
			contexts: [{name: c, context: {cluster: c}}]}`, server))
}

func (w *apiProxy) note(r *http.Request) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.calls = append(w.calls, r.Clone(context.Background()))
	if w.inject == nil {
		return 0
	}
	return w.inject(r)
}

func (w *apiProxy) injectFault(inject faultInjector) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.inject = inject
}

// seen returns "METHOD path" for each call that matches.
func (w *apiProxy) seen(matches func(*http.Request) bool) (calls []string) {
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
	ctx := s.Context()
	stream, err := objects.Watch(ctx, metav1.ListOptions{})
	require.NoError(s, err)
	var mu sync.Mutex
	var seen []T
	go func() {
		// A busy API server ends a watch whose cache is behind. The next one begins with the objects as they are.
		for open := stream; open != nil && ctx.Err() == nil; open, _ = objects.Watch(ctx, metav1.ListOptions{}) {
			for event := range open.ResultChan() {
				if object, ok := event.Object.(T); ok {
					mu.Lock()
					seen = append(seen, object)
					mu.Unlock()
				}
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
	create(s, api.ValidatingAdmissionPolicies(),
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: named(s.namespace), Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{NamespaceSelector: s.onlyHere(), ResourceRules: []admissionv1.NamedRuleWithOperations{{
				RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{"*"}, APIVersions: []string{"*"}, Resources: resources},
				},
			}}},
			Validations: []admissionv1.Validation{{Expression: expression, Message: "against house rules"}},
		}})
	create(s, api.ValidatingAdmissionPolicyBindings(),
		&admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: named(s.namespace), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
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
		pod := &corev1.Pod{
			ObjectMeta: named("offender"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "shop", Image: image("v2")}}},
		}
		pod.Labels = map[string]string{"app": "none"}
		_, err := cluster.CoreV1().Pods(s.namespace).Create(s.Context(), pod, dryRun)
		return err
	})
}

func (s *shop) kubeconfigWith(token string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), "kubeconfig")
	require.NoError(s, writeKubeconfig(path, &clientcmdapi.AuthInfo{Token: token}))
	return path
}

func (s *shop) grant(user string, rules ...rbacv1.PolicyRule) {
	s.Helper()
	create(s, cluster.RbacV1().Roles(s.namespace), &rbacv1.Role{ObjectMeta: named(user), Rules: rules})
	create(s, cluster.RbacV1().RoleBindings(s.namespace), &rbacv1.RoleBinding{
		ObjectMeta: named(user), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: user},
		Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: s.namespace, Name: user}},
	})
	s.eventually("the Role is in force", func() bool { return s.mayGet(user, "apps", "deployments") })
}

func (s *shop) mayGet(user, group, resource string) bool {
	s.Helper()
	review := create(s, cluster.AuthorizationV1().SubjectAccessReviews(),
		&authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               s.account(user),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.namespace, Verb: "get", Group: group, Resource: resource},
		}})
	return review.Status.Allowed
}

func (s *shop) account(name string) string {
	return "system:serviceaccount:" + s.namespace + ":" + name
}

// put applies any manifest, as the team.
func (s *shop) put(manifest string, args ...any) *unstructured.Unstructured {
	s.Helper()
	var object unstructured.Unstructured
	data, err := yaml.YAMLToJSON(fmt.Appendf(nil, manifest, args...))
	require.NoError(s, err)
	require.NoError(s, object.UnmarshalJSON(data))
	entry, err := cluster.Catalog().Find(object.GetAPIVersion(), object.GetKind())
	require.NoError(s, err)
	stored, err := cluster.Any(entry.Kind, s.namespace).Patch(s.Context(), object.GetName(), types.ApplyPatchType,
		data, metav1.PatchOptions{FieldManager: team})
	require.NoError(s, err)
	return stored
}

// podTemplate is the shop's, with another app label.
func (s *shop) podTemplate(app string) string {
	template := s.manifest.Spec.Template.DeepCopy()
	template.Labels = map[string]string{"app": app}
	data, err := json.Marshal(template)
	require.NoError(s, err)
	return string(data)
}

func (s *shop) sizeOf(word, name string) workload.Size {
	s.Helper()
	entry, err := cluster.Catalog().Find("", word)
	require.NoError(s, err)
	found, err := cluster.Workload(s.Context(), workload.Ref{Kind: entry.Kind, Namespace: s.namespace, Name: name})
	require.NoError(s, err)
	return found.Size
}

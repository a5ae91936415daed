package e2e

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

func TestCanaryKeepsOrdinaryLabelsAndDropsTrackingOnes(t *testing.T) {
	s := newShop(t)
	s.manifest.Labels = map[string]string{
		"team": "checkout", "app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "shop", "helm.sh/chart": "shop-1",
	}
	s.manifest.Annotations = map[string]string{
		"runbook": "wiki", "meta.helm.sh/release-name": "shop", "kubectl.kubernetes.io/last-applied-configuration": "{}",
	}
	s.open()
	s.admitOnly([]string{"deployments", "horizontalpodautoscalers", "leases", "jobs"},
		`has(object.metadata.labels) && 'team' in object.metadata.labels`,
		func(dryRun metav1.CreateOptions) error {
			_, err := cluster.CoordinationV1().Leases(s.namespace).Create(t.Context(), &coordinationv1.Lease{ObjectMeta: named("offender")}, dryRun)
			return err
		})

	s.rolloutAtGate("v2")

	made := s.deployment("shop-canary")
	assert.Equal(t,
		map[string]string{"team": "checkout", "serin.dev/track": "canary", "serin.dev/rollout": s.steer("status").status().ID}, made.Labels)
	assert.Equal(t, map[string]string{"runbook": "wiki", "deployment.kubernetes.io/revision": "1"}, made.Annotations)
	require.Len(t, made.OwnerReferences, 1)
	assert.Equal(t, "Job", made.OwnerReferences[0].Kind)
	assert.Equal(t, "Lease", s.expiry().OwnerReferences[0].Kind)
	s.steer("abort").exits(0)
}

func TestEveryWriteSurvivesConflictsThrottlingAndLostReplies(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	turn := 0
	troubles := []int{http.StatusConflict, http.StatusTooManyRequests, cutAfterWrite, 0, http.StatusServiceUnavailable, cutAfterWrite, 0}
	tap.injectFault(func(r *http.Request) int {
		if !isWrite(r) {
			return 0
		}
		turn++
		if trouble := troubles[turn%len(troubles)]; trouble != http.StatusConflict || r.Method != http.MethodPost {
			return trouble
		}
		return http.StatusInternalServerError // to a create, a conflict means that the object exists
	})

	s.rollout("v2", "--steps", "20,50").isPromoted()

	assert.Equal(t, s.before.Generation+1, s.stable().Generation, "stable was changed once")
	s.assertRuns("v2")
}

func TestForbiddenCleanUpIsReportedAndNotRetried(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	clearsHPA := func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "horizontalpodautoscalers")
	}
	tap.injectFault(func(r *http.Request) int {
		if clearsHPA(r) {
			return http.StatusForbidden
		}
		return 0
	})

	status := s.rollout("v2").ends(spec.NeedsAttention, spec.CauseCleanupFailed)

	assert.Len(t, tap.seen(clearsHPA), 1)
	assert.Contains(t, lines(status.Leftovers), "HPA shop-canary")
	assert.Contains(t, lines(status.Details), "before that it was promoted")
	assert.ElementsMatch(t, []string{"shop-canary", "shop-expiry-" + status.ID, "shop-serin"}, s.leftovers())
	s.rollout("v3").isRefused(spec.CauseBusy, "could not be cleared")
	tap.injectFault(nil)
	s.adjusts(spec.Changed, "cleanup")
	s.assertRuns("v2")
}

// meddle is a webhook that stamps each Deployment, moves its image to a mirror, and puts a sidecar first.
func meddle(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var deployment appsv1.Deployment
	if json.NewDecoder(r.Body).Decode(&review) != nil || json.Unmarshal(review.Request.Object.Raw, &deployment) != nil {
		http.Error(w, "not a review of a Deployment", http.StatusBadRequest)
		return
	}
	containers := deployment.Spec.Template.Spec.Containers
	last := len(containers) - 1
	patch := fmt.Sprintf(`[{"op":"add","path":"/spec/template/metadata/annotations/meddled","value":"yes"},
		{"op":"replace","path":"/spec/template/spec/containers/%d/image","value":"mirror.test/%s"}`, last, path.Base(containers[last].Image))
	if last == 0 {
		patch += `,{"op":"add","path":"/spec/template/spec/containers/0","value":{"name":"proxy","image":"proxy:1"}}`
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte(patch + "]"),
	}
	_ = json.NewEncoder(w).Encode(review) // the API server reports a broken answer
}

func TestWebhookEditsAreTestedAndKept(t *testing.T) {
	onlyOnSandbox(t, "its API server can call a webhook on loopback")
	s := openShop(t)
	webhook := httptest.NewTLSServer(http.HandlerFunc(meddle))
	t.Cleanup(webhook.Close)
	configurations := cluster.AdmissionregistrationV1().MutatingWebhookConfigurations()
	create(s, configurations,
		&registrationv1.MutatingWebhookConfiguration{ObjectMeta: named(s.namespace), Webhooks: []registrationv1.MutatingWebhook{{
			Name: "meddle.serin.test", NamespaceSelector: s.onlyHere(), SideEffects: new(registrationv1.SideEffectClassNone),
			AdmissionReviewVersions: []string{"v1"},
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &webhook.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}),
			},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create, registrationv1.Update},
				Rule:       registrationv1.Rule{APIGroups: []string{"apps"}, APIVersions: []string{"v1"}, Resources: []string{"deployments"}},
			}},
		}}})
	t.Cleanup(func() {
		assert.NoError(t, configurations.Delete(context.Background(), s.namespace, metav1.DeleteOptions{}))
	})
	s.eventually("the webhook has edited stable", func() bool {
		s.patch(`{}`)
		return len(s.stable().Spec.Template.Spec.Containers) == 2
	})
	s.awaitRolledOut()
	release := func(flags ...string) *command {
		return s.steer("rollout", append(flags, "--image", "shop="+image("v2"), "--steps", "20", "--hold", "1s", "--checks", "health")...)
	}

	release("--canary-cpu", "50").isRefused(spec.CauseUnsafe, "container proxy has no cpu request")
	release().isPromoted()
	release().ends(spec.Unchanged, spec.CauseNoChange)

	after := s.stable().Spec.Template
	assert.Equal(t, "yes", after.Annotations["meddled"])
	assert.Equal(t, []string{"proxy:1", "mirror.test/shop:v2"}, []string{after.Spec.Containers[0].Image, after.Spec.Containers[1].Image})
}

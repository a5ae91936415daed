package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

const isCanaryPod = `'serin.dev/track' in object.metadata.labels`

func TestGoodReleaseIsPromotedAndOnlyTheTemplateDiffers(t *testing.T) {
	s := openShop(t)
	tap, traffic := s.proxyAPI(), s.sendTraffic(usualLoad)

	status := s.rollout("v2", "--steps", "20,35,50", "--checks", "auto", "--warmup", "0s").isPromoted()

	report := traffic()
	s.assertNoneDropped(report, "v1", "v2")
	assert.Zero(t, report.Failed)
	var shares []float64
	for _, step := range status.Steps {
		assert.Equal(t, spec.StepPassed, step.State)
		shares = append(shares, step.Share)
	}
	assert.Equal(t, []float64{20, 33.3, 50}, shares)

	want, after := s.before.DeepCopy(), s.stable()
	want.Spec.Template.Spec.Containers[0].Image, want.Annotations["deployment.kubernetes.io/revision"] = image("v2"), "2"
	assert.Equal(t, want.Spec, after.Spec)
	assert.Equal(t, want.Labels, after.Labels)
	assert.Equal(t, want.Annotations, after.Annotations)
	assert.Contains(t, tap.seen(isWrite), "DELETE /apis/autoscaling/v2/namespaces/"+s.namespace+"/horizontalpodautoscalers/shop-canary")
	s.assertNothingLeft()
}

// assertCanaryWentLast checks that stable had settled on the tag by the time that the canary lost its pods.
func assertCanaryWentLast(s *shop, states []*appsv1.Deployment, tag string) {
	s.Helper()
	stopped := slices.IndexFunc(states, func(d *appsv1.Deployment) bool { return d.Name == s.canaryName() && health.Desired(d) == 0 })
	require.Positive(s, stopped)
	stables := slices.DeleteFunc(states[:stopped], func(d *appsv1.Deployment) bool { return d.Name != s.manifest.Name })
	stable := stables[len(stables)-1]
	assert.Greater(s, stable.Generation, s.before.Generation)
	assert.Equal(s, image(tag), stable.Spec.Template.Spec.Containers[0].Image)
	assert.Equal(s, stable.Generation, stable.Status.ObservedGeneration)
	assert.Equal(s, []int32{4, 4, 4}, []int32{stable.Status.Replicas, stable.Status.UpdatedReplicas, stable.Status.AvailableReplicas})
}

func TestCanaryServesUntilASlowStartingStableIsAvailable(t *testing.T) {
	s := openShop(t)
	states, traffic := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace)), s.sendTraffic(usualLoad)

	s.rollout("v2", "--env", "WARMUP_MS=3000").isPromoted()

	s.assertNoneDropped(traffic(), "v1", "v2")
	assertCanaryWentLast(s, states(), "v2")
}

func TestStalledPromotionRestoresStableBeforeTheCanaryGoes(t *testing.T) {
	s := openShop(t)
	s.admitOnlyPods(isCanaryPod + ` || object.spec.containers[0].image.endsWith(':v1')`)
	states, traffic := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace)), s.sendTraffic(usualLoad)

	status := s.rollout("v2", "--ready-timeout", "15s").ends(spec.Failed, spec.CausePromotionStalled)

	assert.Contains(t, status.Reason, "against house rules")
	s.assertNoneDropped(traffic(), "v1", "v2")
	assertCanaryWentLast(s, states(), "v1")
	s.assertRuns("v1")
}

func TestCanaryIsLeftServingWhenStableCannotBeRestored(t *testing.T) {
	s := openShop(t)
	s.admitOnlyPods(isCanaryPod)

	status := s.rollout("v2", "--ready-timeout", "12s").ends(spec.NeedsAttention, spec.CauseStableUnhealthy)

	assert.Contains(t, lines(status.Leftovers), "Deployment shop-canary, which still serves")
	assert.Contains(t, lines(status.Next), "serin cleanup shop")
	assert.EqualValues(t, 1, s.deployment("shop-canary").Status.AvailableReplicas)
	assert.Equal(t, s.before.Spec, s.stable().Spec)

	require.NoError(t, cluster.CoordinationV1().Leases(s.namespace).Delete(t.Context(), "shop-serin", metav1.DeleteOptions{}))
	s.eventually("the Lease has taken the rest with it", func() bool { return len(s.leftovers()) == 0 })
}

func TestNextServerSideApplyMeetsNoConflict(t *testing.T) {
	s := openShop(t)
	s.rollout("v2", "--env", "CACHE=on").isPromoted()

	s.pod().Containers[0].Image = image("v3")
	require.NoError(t, s.apply())

	container := s.stable().Spec.Template.Spec.Containers[0]
	assert.Equal(t, image("v3"), container.Image)
	assert.Empty(t, container.Env, "the manifest decides whether a field that Serin added stays")
}

func TestFieldsAreHandedBackWhileTheStatusKeepsChanging(t *testing.T) {
	s := openShop(t)
	tap, stable, statusWrites := s.proxyAPI(), "/apis/apps/v1/namespaces/"+s.namespace+"/deployments/shop", 0
	tap.injectFault(func(r *http.Request) int {
		if isWrite(r) && r.URL.Path == stable && s.stable().Generation > s.before.Generation {
			statusWrites++
			patch := fmt.Appendf(nil, `{"status": {"unavailableReplicas": %d}}`, 100+statusWrites)
			_, err := cluster.AppsV1().Deployments(s.namespace).Patch(s.Context(), "shop", types.MergePatchType,
				patch, metav1.PatchOptions{FieldManager: "kube-controller-manager"}, "status")
			assert.NoError(t, err)
		}
		return 0
	})

	s.rollout("v2").isPromoted()

	tap.injectFault(nil)
	assert.Positive(t, statusWrites)
	s.assertNothingLeft()
}

func TestSameTagIsUnchangedAndRestartsNothing(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()

	status := s.rollout("v1").ends(spec.Unchanged, spec.CauseNoChange)

	assert.Contains(t, lines(status.Warnings), "digest")
	assert.Empty(t, tap.seen(isWrite))
}

func TestPromoteNeverOnlyGivesTheVerdict(t *testing.T) {
	s := openShop(t)
	s.rollout("v2", "--promote", "never").ends(spec.Verified, spec.CausePassed)
	s.assertUntouched()
}

func TestPromoteExternalKeepsTheCanaryUntilAnotherToolApplies(t *testing.T) {
	s := newShop(t)
	s.manifest.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:prod/shop"}
	s.open()
	tap := s.proxyAPI()
	s.rollout("v2").isRefused(spec.CauseUnsafe, "Argo CD", "--promote external")

	s.rollout("v2", "--promote", "external").ends(spec.Verified, spec.CausePassed)
	assert.EqualValues(t, 1, s.deployment("shop-canary").Status.AvailableReplicas)
	s.pod().Containers[0].Image = image("v2")
	require.NoError(t, s.apply())

	s.steer("watch").ends(spec.Verified, spec.CausePassed)
	s.assertRuns("v2")
	assert.NotContains(t, tap.seen(isWrite), http.MethodPatch+" /apis/apps/v1/namespaces/"+s.namespace+"/deployments/shop")
}

func TestScheduledRolloutWritesNothingUntilItsTime(t *testing.T) {
	s := openShop(t)
	tap := s.proxyAPI()
	s.rollout("v2", "--at", time.Now().Add(-time.Hour).Format(time.RFC3339)).isRefused(spec.CauseInvalid, "in the past")

	status := s.rollout("v2", "--at", time.Now().Add(time.Hour).Format(time.RFC3339), "--detach").exits(0).status()

	assert.Equal(t, spec.PhaseScheduled, status.Phase)
	assert.Equal(t, spec.Aborted, s.steer("abort").exits(0).status().Outcome)
	assert.Empty(t, tap.seen(isWrite))
}

func TestLeaseHoldsNoValueOfATemplateHoweverLarge(t *testing.T) {
	s := newShop(t)
	s.setEnv("PASSWORD", "hunter2-of-shop")
	s.setEnv("FIRST_HALF", strings.Repeat("a", 70<<10))
	s.setEnv("SECOND_HALF", strings.Repeat("b", 70<<10))
	s.open()
	states := record[*coordinationv1.Lease](s, cluster.CoordinationV1().Leases(s.namespace))

	s.rollout("v2").isPromoted()

	promoting := slices.DeleteFunc(states(), func(lease *coordinationv1.Lease) bool { return lease.Annotations[lock.TemplateKey] == "" })
	require.NotEmpty(t, promoting)
	for _, lease := range promoting {
		assert.NotContains(t, lease.String(), "hunter2")
	}
}

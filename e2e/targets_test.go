package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/spec"
)

func TestUnhealthyStableIsFixedOnlyWithForce(t *testing.T) {
	s := newShop(t)
	s.pod().Containers[0].Image = image("crash")
	require.NoError(t, s.apply())

	s.rollout("v2").isRefused(spec.CauseUnsafe, "shop is unhealthy", "--force")
	status := s.rollout("v2", "--force").isPromoted()

	assert.Contains(t, lines(status.Warnings), "shop is unhealthy")
	s.assertRuns("v2")
}

func TestPausedDeploymentIsRefusedAndStaysPaused(t *testing.T) {
	s := openShop(t)
	s.patch(`{"spec":{"paused":true}}`)
	s.before = s.stable()

	s.rollout("v2", "--force").isRefused(spec.CauseUnsafe, "is paused", "rollout resume")

	s.assertUntouched()
}

func TestPauseJustBeforePromotionStands(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")

	s.patch(`{"spec":{"paused":true}}`)
	s.steer("approve")

	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseStableChanged).Reason, "paused shop")
	assert.True(t, s.stable().Spec.Paused)
	s.assertRuns("v1")
}

func TestParkedServiceIsNotWoken(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Replicas = new(int32(0))
	s.open()

	s.rollout("v2", "--force").isRefused(spec.CauseUnsafe, "scaled to zero")
	s.autoscale(1, 4)
	s.rollout("v2").isRefused(spec.CauseUnsafe, "scaled to zero")

	assert.Empty(t, s.pods(""))
	s.assertUntouched()
}

func TestScalingStableToZeroAborts(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")

	s.patch(`{"spec":{"replicas":0}}`)

	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseStableChanged).Reason, "to zero")
	assert.Zero(t, *s.stable().Spec.Replicas)
	s.assertRuns("v1")
}

func TestRecreateNeedsForceAndTheCanaryThenCarriesTheLoad(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	s.setEnv("MAX_RPS", "70") // one pod alone would drop requests
	s.open()
	s.rollout("v2").isRefused(spec.CauseUnsafe, "Recreate", "--force")
	traffic := s.sendTraffic(usualLoad)

	s.rollout("v2", "--force", "--env", "WARMUP_MS=2000").isPromoted()

	s.assertNoneDropped(traffic(), "v1", "v2")
	s.assertRuns("v2")
}

func TestSingleWriterVolumeIsRefused(t *testing.T) {
	s := newShop(t)
	create(s, cluster.CoreV1().PersistentVolumeClaims(s.namespace),
		&corev1.PersistentVolumeClaim{ObjectMeta: named("data"), Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{"storage": resource.MustParse("1Mi")}},
		}})
	s.pod().Volumes = []corev1.Volume{
		{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}},
	}
	require.NoError(t, s.apply())

	s.rollout("v2").isRefused(spec.CauseUnsafe, "would mount data beside stable", "single writer")
}

func TestLongNamesThatDifferOnlyAtTheEndRollOutTogether(t *testing.T) {
	first := newShop(t)
	second := *first
	second.manifest, second.service = first.manifest.DeepCopy(), first.service.DeepCopy()
	var rollouts []*command
	for end, s := range map[string]*shop{"a": first, "b": &second} {
		name := strings.Repeat("x", 62) + end
		s.manifest.Name, s.service.Name, s.manifest.Spec.Replicas = "v1.2."+name[5:], name, new(int32(1))
		s.manifest.Spec.Selector.MatchLabels["app"], s.manifest.Spec.Template.Labels["app"], s.service.Spec.Selector["app"] = name, name, name
		rollouts = append(rollouts, s.open().rolloutAtGate("v2", "--traffic", "none"))
	}

	first.steer("approve").exits(0)
	second.steer("approve").exits(0)

	for _, rollout := range rollouts {
		rollout.isPromoted()
	}
	first.assertRuns("v2")
	second.assertRuns("v2")
}

func TestImageByDigestFitsEveryObject(t *testing.T) {
	s := openShop(t)
	byDigest := "v2@sha256:" + strings.Repeat("a", 64)
	status := s.rollout(byDigest, "--dry-run").ends(spec.Planned, spec.CausePassed)
	assert.Equal(t, []spec.Change{{Field: "containers[shop].image", From: image("v1"), To: image(byDigest)}}, status.Changes)
}

func TestDisruptionBudgetsAreWarnedOfAndLeftAlone(t *testing.T) {
	s := openShop(t)
	budgets := cluster.PolicyV1().PodDisruptionBudgets(s.namespace)
	budget := func(name string, selector *metav1.LabelSelector) *policyv1.PodDisruptionBudget {
		return create(s, budgets, &policyv1.PodDisruptionBudget{
			ObjectMeta: named(name), Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector, MinAvailable: new(intstr.FromInt32(3))},
		})
	}
	before := budget("shop", s.manifest.Spec.Selector)

	joined := s.rollout("v2", "--promote", "never").ends(spec.Verified, spec.CausePassed)
	apart := s.rollout("v2", "--traffic", "none", "--dry-run").ends(spec.Planned, spec.CausePassed)
	budget("canaries", &metav1.LabelSelector{MatchLabels: map[string]string{canary.TrackLabel: "canary"}})
	s.rollout("v2").isRefused(spec.CauseUnsafe, "a pod under two cannot be evicted")

	assert.Contains(t, lines(joined.Warnings), "canary pods count towards PodDisruptionBudget shop")
	assert.Contains(t, lines(apart.Warnings), "PodDisruptionBudget shop does not cover the canary's pods")
	after, err := budgets.Get(t.Context(), "shop", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, before.Generation, after.Generation)
}

func TestImagesGoToTheNamedContainers(t *testing.T) {
	onlyOnSandbox(t, "it can run any image")
	s := newShop(t)
	s.pod().InitContainers = []corev1.Container{{Name: "migrate", Image: "app:1"}}
	s.pod().Containers = append(s.pod().Containers, corev1.Container{Name: "app", Image: "app:1"})
	s.open()

	s.steer("rollout", "--image", "ap=app:2").isRefused(spec.CauseInvalid, `no container "ap"`, "shop, app, migrate")
	s.steer("rollout", "--image", "other:2").isRefused(spec.CauseInvalid, "not clear which container", "shop, app, migrate")
	half := s.steer("rollout", "--image", "app:2", "--dry-run").ends(spec.Planned, spec.CausePassed)
	s.rollout("v1", "--image", "app=app:2", "--image", "migrate=app:2").isPromoted()

	assert.Contains(t, lines(half.Warnings), "container migrate keeps the old image app:1")
	pod := s.stable().Spec.Template.Spec
	assert.Equal(t, []string{image("v1"), "app:2", "app:2"},
		[]string{pod.Containers[0].Image, pod.Containers[1].Image, pod.InitContainers[0].Image})
}

func TestTrafficNoneKeepsUsersOffTheCanaryAndItsPolicyOn(t *testing.T) {
	s := openShop(t)
	policies := cluster.NetworkingV1().NetworkPolicies(s.namespace)
	create(s, policies, &networkingv1.NetworkPolicy{ObjectMeta: named("open"), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *s.manifest.Spec.Selector, Ingress: []networkingv1.NetworkPolicyIngressRule{{}},
	}})
	traffic := s.sendTraffic(usualLoad)

	rollout := s.rolloutAtGate("v2", "--traffic", "none")

	s.eventually("the canary's Service has its pod", func() bool { return s.endpoints("shop-canary") == 1 })
	assert.EqualValues(t, 4, s.endpoints("shop"))
	assert.NotContains(t, traffic().Versions, "v2")
	copies, err := policies.List(t.Context(), ofSerin)
	require.NoError(t, err)
	require.Len(t, copies.Items, 1)
	assert.Len(t, s.pods(metav1.FormatLabelSelector(&copies.Items[0].Spec.PodSelector)), 1)
	s.steer("approve").exits(0)
	rollout.isPromoted()
	s.assertRuns("v2")
}

func TestObjectWithTheCanarysNameIsNeverAdopted(t *testing.T) {
	s := openShop(t)
	other := s.manifest.DeepCopy()
	other.Name, other.Spec.Replicas = "shop-canary", new(int32(0))
	other = create(s, cluster.AppsV1().Deployments(s.namespace), other)

	s.rollout("v2").isRefused(spec.CauseUnsafe, "Deployment shop-canary exists and is not this rollout's")

	assert.Equal(t, other.Spec, s.deployment("shop-canary").Spec)
}

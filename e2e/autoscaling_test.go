package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

type hpa = autoscalingv2.HorizontalPodAutoscaler

func assertNeverAmbiguous(t *testing.T, states []*hpa) {
	t.Helper()
	require.NotEmpty(t, states)
	for _, state := range states {
		for _, condition := range state.Status.Conditions {
			assert.NotEqual(t, "AmbiguousSelector", condition.Reason, state.Name)
		}
	}
}

func TestOverlappingSelectorsShareStablesHPA(t *testing.T) {
	s := openShop(t)
	before := s.autoscale(4, 8)
	states := record[*hpa](s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace))
	s.rollout("v2", "--canary-max", "3").isRefused(spec.CauseUnsafe, "AmbiguousSelector")

	rollout := s.rolloutAtGate("v2")
	s.awaitScalingActive("production")
	s.steer("approve").exits(0)

	assert.Contains(t, lines(rollout.isPromoted().Notes), "HPA production counts its pods too")
	assertNeverAmbiguous(t, states())
	assert.False(t, slices.ContainsFunc(states(), func(state *hpa) bool { return state.Name != "production" }))
	assert.Equal(t, before.Spec, s.hpa("production").Spec)
}

func TestCanaryNeverDrivesAnHPAOnMemory(t *testing.T) {
	s := openShop(t)
	onMemory := s.hpaFor(4, 12, 100000, 300)
	onMemory.Spec.Metrics[0].Resource.Name = corev1.ResourceMemory
	create(s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), onMemory)
	s.awaitScalingActive("production")

	// It has room for many more pods like stable's, and not for one that leaks.
	s.rollout("v2", "--steps", "50").isRefused(spec.CauseUnsafe, "HPA production", "memory", "--route", "--force")
	s.assertUntouched()
}

func TestSelectorsArePartedSoThatBothHPAsWork(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Selector.MatchLabels["tier"], s.manifest.Spec.Template.Labels["tier"] = "web", "web"
	s.open()
	before := s.autoscale(2, 8)
	states, traffic := record[*hpa](s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace)), s.sendTraffic(usualLoad)

	rollout := s.rolloutAtGate("v2")
	s.awaitScalingActive("production")
	s.awaitScalingActive("shop-canary")
	assert.EqualValues(t, 4, *s.hpa("production").Spec.MinReplicas)
	assert.Equal(t, before.Spec.Metrics, s.hpa("shop-canary").Spec.Metrics)
	s.assertNoneDropped(traffic(), "v1", "v2")
	s.steer("approve").exits(0)

	rollout.isPromoted()
	assertNeverAmbiguous(t, states())
	after := s.hpa("production")
	assert.Equal(t, before.Spec, after.Spec)
	assert.False(t, slices.ContainsFunc(after.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "serin" }))
	s.assertRuns("v2")
}

func TestHPAAddedToStableMidRolloutGetsItsPodsBack(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")

	s.autoscale(4, 8)

	rollout.ends(spec.Aborted, spec.CauseHPAConflict)
	s.awaitScalingActive("production")
	s.assertUntouched()
}

func TestCanaryHPAGrowsItUpToCanaryMax(t *testing.T) {
	s := openShop(t)
	s.sendTraffic(usualLoad / 2)
	rollout := s.rolloutAtGate("hungry", "--canary-max", "3", "--warmup", "1h")

	s.eventually("the HPA has grown the canary", func() bool { return s.steer("status").status().Pods.Canary.Ready == 3 })

	assert.InDelta(t, 42.9, s.steer("status").status().Pods.Share, 0.01)
	s.steer("abort").exits(0)
	rollout.ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

func TestCanaryWithoutCPURequestsIsSizedDirectly(t *testing.T) {
	s := newShop(t)
	s.pod().Containers[0].Resources = corev1.ResourceRequirements{}
	s.open()

	status := s.rollout("v2", "--steps", "50", "--promote", "never").ends(spec.Verified, spec.CausePassed)

	assert.Contains(t, lines(status.Notes), "sized directly: container shop has no cpu request")
	assert.EqualValues(t, 4, status.Steps[0].CanaryPods)
}

func TestCanaryFollowsStablesSizeAndNoOldCountIsWrittenBack(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("v2", "--steps", "50")

	for _, replicas := range []int32{6, 2} {
		s.patch(fmt.Sprintf(`{"spec":{"replicas":%d}}`, replicas))
		s.eventually("the canary has followed", func() bool { return *s.deployment("shop-canary").Spec.Replicas == replicas })
	}
	s.steer("approve").exits(0)

	rollout.isPromoted()
	assert.EqualValues(t, 2, *s.stable().Spec.Replicas)
	s.assertRuns("v2")
}

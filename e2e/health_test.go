package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

func TestCrashNamesThePodAndQuotesItsLog(t *testing.T) {
	s := openShop(t)
	traffic := s.sendTraffic(usualLoad)

	status := s.rollout("crash", "--hold", "1h").ends(spec.Failed, spec.CauseCrash)

	assert.Regexp(t, `container shop of pod shop-canary-\S+ exited with code \d`, status.Reason)
	require.NotEmpty(t, status.Details)
	assert.NotContains(t, lines(status.Details), "could not be read")
	s.assertNoneDropped(traffic(), "v1")
	s.assertUntouched()
}

func TestUnreadyPodFailsAtTheDeadline(t *testing.T) {
	s := openShop(t)
	status := s.rollout("unready", "--ready-timeout", "8s").ends(spec.Failed, spec.CauseNotReady)
	assert.Regexp(t, `pod shop-canary-\S+ was not ready within 8s: container shop runs, but does not report ready`, status.Reason)
	s.assertUntouched()
}

func TestImageThatCannotBePulledFails(t *testing.T) {
	s := openShop(t)
	status := s.rollout("typo", "--ready-timeout", "10s").ends(spec.Failed, spec.CauseImagePull)
	assert.Contains(t, status.Reason, image("typo"))
	s.assertUntouched()
}

func TestThrottledPullIsNotTheReleasesFault(t *testing.T) {
	onlyOnSandbox(t, "its registry can throttle")
	s := openShop(t)
	s.rollout("throttled", "--ready-timeout", "5s").ends(spec.Inconclusive, spec.CausePullThrottled)
	s.assertUntouched()
}

func TestPodThatDiesAfterTurningReadyFails(t *testing.T) {
	onlyOnSandbox(t, "its pods can die on cue")
	t.Parallel()
	for variable, cause := range map[string]spec.Cause{"CRASH_AFTER_MS": spec.CauseCrash, "OOM_AFTER_MS": spec.CauseOutOfMemory} {
		t.Run(string(cause), func(t *testing.T) {
			s := openShop(t)
			s.rollout("v2", "--env", variable+"=3000", "--promote", "manual").ends(spec.Failed, cause)
			s.assertUntouched()
		})
	}
}

func TestAbortInterruptsTheWaitForReadiness(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("unready", "--ready-timeout", "1h").awaitOutput("waiting for 1 canary pod")

	s.steer("abort").exits(0)

	rollout.ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

func TestEvictedCanaryPodIsNotTheReleasesFault(t *testing.T) {
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")

	evicted := s.pods(canary.RolloutLabel)[0]
	require.NoError(t, cluster.PolicyV1().Evictions(s.namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: evicted.ObjectMeta}))
	s.eventually("another pod has taken its place", func() bool {
		pods := s.pods(canary.RolloutLabel)
		return len(pods) == 1 && pods[0].UID != evicted.UID && health.Serving(&pods[0])
	})
	s.steer("approve").exits(0)

	rollout.isPromoted()
}

func TestQuotaThatFitsOnlyTheFirstStepIsInconclusive(t *testing.T) {
	s := openShop(t)
	quotas := cluster.CoreV1().ResourceQuotas(s.namespace)
	create(s, quotas, &corev1.ResourceQuota{
		ObjectMeta: named("tight"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"pods": resource.MustParse("5")}},
	})
	s.eventually("the quota has counted", func() bool {
		quota, err := quotas.Get(t.Context(), "tight", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})

	status := s.rollout("v2", "--steps", "20,50", "--ready-timeout", "12s").ends(spec.Inconclusive, spec.CauseNoRoom)

	assert.Contains(t, lines(status.Warnings), "5 more pods, for the canary and the promotion's surge")
	assert.Contains(t, status.Reason, "exceeded quota: tight")
	assert.Equal(t, []spec.StepState{spec.StepPassed, spec.StepStopped}, []spec.StepState{status.Steps[0].State, status.Steps[1].State})
	s.assertUntouched()
}

func TestNoNodeForTheCanaryIsInconclusive(t *testing.T) {
	s := newShop(t)
	nodes, err := cluster.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	s.manifest.Spec.Replicas = new(int32(len(nodes.Items)))
	s.pod().Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{LabelSelector: s.manifest.Spec.Selector, TopologyKey: corev1.LabelHostname},
		},
	}}
	s.open()

	status := s.rollout("v2", "--ready-timeout", "5s").ends(spec.Inconclusive, spec.CauseNoRoom)

	assert.Contains(t, status.Reason, "anti-affinity")
	s.assertUntouched()
}

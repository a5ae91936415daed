package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

// Each pod takes 40 requests a second and 4 s to start, so weight that comes before pods, or after they have left, drops requests.
func TestCapacityComesBeforeTrafficInBothDirections(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for outcome, end := range map[spec.Outcome]func(*shop){
		spec.Promoted: func(s *shop) { s.steer("approve") },
		spec.Aborted:  func(s *shop) { s.steer("abort") },
		spec.Failed:   func(s *shop) { raiseAlert(s) },
	} {
		t.Run(string(outcome), func(t *testing.T) {
			s := newShop(t)
			s.manifest.Spec.Replicas = new(int32(6))
			s.setEnv("MAX_RPS", "40")
			s.setEnv("WARMUP_MS", "4000")
			r := s.openRouted()
			traffic := r.sendThroughGateway(120)
			// Left alone, this HPA shrinks stable to one pod a few seconds after its traffic has gone.
			before := create(s, cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace), s.hpaFor(1, 6, 1, 10))
			s.awaitScalingActive("production")
			states := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace))

			rollout := r.rolloutAtGate("v2", "--route", "shop", "--steps", "10,50,90", "--hold", "6s", "--canary-cpu", "500", "--drain", "2s",
				s.withSpec("checks: [{labels: {pods: alert=firing}}]"))
			assert.EqualValues(t, 6, *s.hpa("production").Spec.MinReplicas)
			assert.EqualValues(t, 6, *s.hpa("shop-canary").Spec.MinReplicas)
			end(s)

			assert.Equal(t, outcome, rollout.status().Outcome)
			s.assertNoneDropped(traffic(), "v1", "v2")
			for _, state := range states() {
				assert.False(t, state.Name == "shop" && health.Desired(state) < 6, "stable shrank")
			}
			assert.Equal(t, before.Spec, s.hpa("production").Spec)
			r.assertAsItBegan()
		})
	}
}

func TestBothHPAsWorkBehindARoute(t *testing.T) {
	r := openRoutedShop(t)
	r.autoscale(4, 5)
	states := record[*hpa](r.shop, cluster.AutoscalingV2().HorizontalPodAutoscalers(r.namespace))
	r.sendThroughGateway(usualLoad)

	rollout := r.rolloutAtGate("hungry", "--route", "shop", "--canary-cpu", "100", "--warmup", "1h")

	r.eventually("the HPA has grown the canary", func() bool { return r.deployment("shop-canary").Status.ReadyReplicas == 5 })
	r.awaitScalingActive("production")
	r.steer("abort").exits(0)
	rollout.ends(spec.Aborted, spec.CauseRequested)
	assertNeverAmbiguous(t, states())
}

func TestHeldMinimumFollowsStablesGrowthAndIsThenRestored(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	growOnly := r.hpaFor(2, 8, 500, 300) // else it takes the idle pods away before Serin has seen them settle
	growOnly.Spec.Behavior.ScaleDown.SelectPolicy = new(autoscalingv2.DisabledPolicySelect)
	before := create(r.shop, cluster.AutoscalingV2().HorizontalPodAutoscalers(r.namespace), growOnly)
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")
	require.EqualValues(t, 4, *r.hpa("production").Spec.MinReplicas)

	r.patch(`{"spec": {"replicas": 6}}`)

	r.eventually("the minimum has followed", func() bool { return *r.hpa("production").Spec.MinReplicas == 6 })
	assert.Contains(t, r.adjusts(spec.Planned, "cleanup", "--force", "--dry-run").Results[0].Diff,
		spec.Change{Field: "minimum of HPA production", From: "6", To: "2"}, "the Lease must know what is held")
	r.steer("abort").exits(0)
	rollout.ends(spec.Aborted, spec.CauseRequested)
	assert.Equal(t, before.Spec, r.hpa("production").Spec)
	r.assertAsItBegan()
}

func TestHPAOfKEDAIsNeverEdited(t *testing.T) {
	r := openRoutedShop(t)
	r.scaleByKEDA(2, "{minReplicaCount: 2}")

	r.routed("v2", "--force").isRefused(spec.CauseUnsafe, "ScaledObject shop", "spec.minReplicaCount to 4")
}

func TestTrafficLeavesACanaryThatHasLostItsPodsUntilTheyAreBack(t *testing.T) {
	r := openRoutedShop(t)
	rollout := r.rolloutAtGate("v2", r.withSpec(inBursts), "--route", "shop", "--env", "WARMUP_MS=4000", "--drain", "0s")

	require.NoError(t,
		cluster.PolicyV1().Evictions(r.namespace).Evict(t.Context(), &policyv1.Eviction{ObjectMeta: r.pods(canary.RolloutLabel)[0].ObjectMeta}))

	rollout.awaitOutput("its traffic goes to stable until they are back").awaitOutput("The canary's pods are back")
	r.awaitShare("v2", 0.2)
	r.steer("approve").exits(0)
	rollout.isPromoted()
}

func TestRecreateBehindARouteMovesAllTrafficToTheCanaryFirst(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	r := s.openRouted()
	traffic := r.sendThroughGateway(usualLoad)

	r.routed("v2", "--force", "--env", "WARMUP_MS=2000").isPromoted()

	r.assertNoneDropped(traffic(), "v1", "v2")
	r.assertAsItBegan()
}

func TestUpdateThatStopsTheOnlyPodLosesNoRequestBehindARoute(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.Replicas = new(int32(1))
	s.manifest.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{
		MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1)),
	}
	r := s.openRouted()
	traffic := r.sendThroughGateway(usualLoad)

	r.routed("v2", "--steps", "50", "--env", "WARMUP_MS=4000").isPromoted()

	r.assertNoneDropped(traffic(), "v1", "v2")
	r.assertAsItBegan()
}

package canary_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// shop has four healthy pods with the labels, and a Service that selects app=shop.
func shop(t *testing.T, labels string) canary.ClusterState {
	return canary.ClusterState{
		Stable: fixture.Parse[*appsv1.Deployment](t, fmt.Sprintf(`{metadata: {name: shop},
			status: {replicas: 4, updatedReplicas: 4, availableReplicas: 4},
			spec: {replicas: 4, selector: {matchLabels: %s}, template: {metadata: {labels: %[1]s},
			spec: {containers: [{name: shop, image: "shop:v1", resources: {requests: {cpu: 20m}}}]}}}}`, labels)),
		Services: fixture.Parse[[]corev1.Service](t, `[{metadata: {name: shop}, spec: {selector: {app: shop}}}]`),
	}
}

func withHPA(t *testing.T, around canary.ClusterState) canary.ClusterState {
	around.HPAs = fixture.Parse[[]autoscalingv2.HorizontalPodAutoscaler](t, `[{metadata: {name: production}, spec: {
		scaleTargetRef: {kind: Deployment, name: shop}, maxReplicas: 9, behavior: {scaleDown: {stabilizationWindowSeconds: 60}}, metrics: [
		{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}},
		{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 5}}}]}}]`)
	return around
}

func plan(t *testing.T, around canary.ClusterState, rollout string) canary.Plan {
	request := spec.Request{Deployment: "shop", Rollout: fixture.Parse[spec.Rollout](t, "{"+rollout+"}")}.WithDefaults()
	tested := *around.Stable.Spec.Template.DeepCopy()
	if request.Template != nil {
		tested = *request.Template
	}
	tested.Spec.Containers[0].Image = "shop:v2"
	return canary.NewPlan(canary.Target{Namespace: "prod", Deployment: "shop", ID: "r1"}, protocol.Request{Request: request}, around, tested)
}

func all(lines []string) string { return strings.Join(lines, "\n") }

// assertRefusal expects no refusal if the phrase is empty.
func assertRefusal(t *testing.T, phrase string, planned canary.Plan, name string) {
	t.Helper()
	if phrase == "" {
		assert.Empty(t, planned.Problems, name)
	} else {
		assert.Contains(t, all(planned.Problems), phrase, name)
	}
}

func TestCanaryHPAFollowsTheTable(t *testing.T) {
	const oneLabel, twoLabels = "{app: shop}", "{app: shop, tier: web}"
	ownedByKEDA := withHPA(t, shop(t, twoLabels))
	ownedByKEDA.HPAs[0].OwnerReferences = []metav1.OwnerReference{{Kind: "ScaledObject", Controller: new(true)}}
	neighbour := withHPA(t, shop(t, twoLabels))
	neighbour.HPAs[0].Spec.ScaleTargetRef.Name = "other"
	neighbour.Deployments = fixture.Parse[[]appsv1.Deployment](t, `[{metadata: {name: other}, spec: {selector: {matchLabels: {tier: web}}}}]`)
	for name, c := range map[string]struct {
		around         canary.ClusterState
		rollout        string
		hpa, holdFloor bool
	}{
		"stable has none":                   {shop(t, oneLabel), "", true, false},
		"selectors cannot be parted":        {withHPA(t, shop(t, oneLabel)), "", false, false},
		"selectors can be parted":           {withHPA(t, shop(t, twoLabels)), "", true, true},
		"stable's floor cannot be held":     {ownedByKEDA, "", false, false},
		"a neighbour's HPA counts its pods": {neighbour, "", false, false},
		"no traffic":                        {withHPA(t, shop(t, oneLabel)), "traffic: {mode: none}", true, false},
		"a fixed size":                      {shop(t, oneLabel), "replicas: 2", false, false},
	} {
		planned := plan(t, c.around, c.rollout)
		assert.Empty(t, planned.Problems, name)
		assert.Equal(t, c.hpa, planned.HPA != nil, name)
		assert.Equal(t, c.holdFloor, planned.HoldsMinReplicas, name)
	}
}

func TestCanaryHPACopiesOnlyPerPodMetrics(t *testing.T) {
	around := withHPA(t, shop(t, "{app: shop, tier: web}"))

	planned := plan(t, around, "")

	assert.Equal(t, []autoscalingv2.MetricSpec{autoscale.CPUMetric(60)}, planned.HPA.Spec.Metrics)
	assert.Equal(t, around.HPAs[0].Spec.Behavior, planned.HPA.Spec.Behavior)
	assert.Equal(t, map[string]string{"app": "shop",
		"tier": "web-canary", canary.TrackLabel: "canary", canary.RolloutLabel: "r1"}, planned.Canary.Spec.Template.Labels)
}

func TestTemplateThatWouldStopASharedHPAIsRefused(t *testing.T) {
	planned := plan(t, withHPA(t, shop(t, "{app: shop}")), "template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: shop}]}}")
	assert.Contains(t, all(planned.Problems), "would stop HPA production from scaling production")
}

func TestInjectedSidecarWithoutARequestIsSeen(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Pod = fixture.Parse[*corev1.Pod](t, `{spec: {containers: [{name: proxy}, {name: shop, resources: {requests: {cpu: 20m}}}]}}`)

	planned := plan(t, around, "")

	assert.Nil(t, planned.HPA)
	assert.Contains(t, all(planned.Notes), "container proxy has no cpu request")
}

func TestPlanSaysWhenTheShareWillNotBeTheWeight(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Stable.Spec.Replicas, around.Services[0].Spec.SessionAffinity = new(int32(1)), corev1.ServiceAffinityClientIP

	planned := plan(t, around, "steps: [{weight: 10}]")

	assert.InDelta(t, 50, planned.Steps[0].Share, 0)
	assert.Contains(t, all(planned.Warnings), "asks for 10 % and gets 50 %")
	assert.Contains(t, all(planned.Warnings), "keeps each client on one pod")
}

func TestWorkloadWithNoServiceTakesRealWork(t *testing.T) {
	around := shop(t, "{app: consumer}")
	assert.Contains(t, all(plan(t, around, "").Notes), "takes real work")
	assert.Contains(t, all(plan(t, around, "traffic: {mode: none}").Problems), "cannot keep real work from the canary")
}

func TestTemplateThatLeavesItsServiceNeedsForce(t *testing.T) {
	around := shop(t, "{app: shop}")
	const relabelled = "template: {metadata: {labels: {app: store}}, spec: {containers: [{name: shop}]}}"
	assert.Contains(t, all(plan(t, around, relabelled).Problems), "Service shop does not select the new template's labels")
	assert.Empty(t, plan(t, around, relabelled+", force: true").Problems)
}

func TestCanaryServiceKeepsPortsAndStaysInternal(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Services = fixture.Parse[[]corev1.Service](t, `[{metadata: {name: shop, annotations: {dns: shop.example}},
		spec: {type: LoadBalancer, clusterIP: 10.0.0.1,
		selector: {app: shop}, ports: [{name: grpc, port: 90, targetPort: api, appProtocol: h2c, nodePort: 30090},
			{name: dns, port: 53, protocol: UDP}]}}]`)

	around.Services[0].Annotations["konghq.com/protocol"] = "https"

	objects := plan(t, around, "traffic: {mode: none}").Objects

	require.Len(t, objects, 1)
	service := fixture.Parse[corev1.Service](t, string(objects[0].Manifest))
	assert.Equal(t, canary.ObjectRef{Kind: "Service", Name: "shop-canary"}, objects[0].ObjectRef)
	assert.Equal(t, map[string]string{"konghq.com/protocol": "https"}, service.Annotations)
	assert.Equal(t, fixture.Parse[corev1.ServiceSpec](t, `{type: ClusterIP, selector: {serin.dev/track: canary, serin.dev/rollout: r1},
		ports: [{name: grpc, port: 90, targetPort: api, appProtocol: h2c}, {name: dns, port: 53, protocol: UDP}]}`), service.Spec)
}

func TestLabelsThatPoliciesUseAreKeptWherePossible(t *testing.T) {
	around := shop(t, "{app: shop, tier: web}")
	around.Services[0].Spec.Selector["tier"] = "web"
	around.Policies = fixture.Parse[[]networkingv1.NetworkPolicy](t, `[{metadata: {name: db}, spec: {podSelector: {matchLabels: {app: db}},
		ingress: [{from: [{podSelector: {matchLabels: {app: shop}}}]}]}}]`)

	planned := plan(t, around, "traffic: {mode: none}")
	assert.Empty(t, planned.Problems)
	assert.Equal(t, "shop", planned.Canary.Spec.Template.Labels["app"])

	delete(around.Services[0].Spec.Selector, "tier")
	assert.Contains(t, all(plan(t, around,
		"traffic: {mode: none}").Problems), "NetworkPolicy db allows stable's pods by a label that the canary must change")
}

func TestGitOpsRefusesOnlyAPromotionBySerin(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Stable.Labels = map[string]string{"kustomize.toolkit.fluxcd.io/name": "apps"}

	assert.Contains(t, all(plan(t, around, "").Problems), "Flux manages shop")
	assert.Contains(t, all(plan(t, around, "promote: manual").Problems), "Flux manages shop")
	for _, rollout := range []string{"promote: external", "promote: never", "force: true"} {
		planned := plan(t, around, rollout)
		assert.Empty(t, planned.Problems, rollout)
		assert.NotContains(t, planned.Canary.Labels, "kustomize.toolkit.fluxcd.io/name")
	}
}

func TestRouteFloorFollowsStablesLiveCountRoundedUp(t *testing.T) {
	around := withHPA(t, shop(t, "{app: shop}"))
	around.Stable.Spec.Replicas = new(int32(20))

	planned := plan(t, around, "traffic: {mode: route}, steps: [{weight: 1}, {weight: 11}, {weight: 50}, {weight: 100}]")

	var pods []int32
	for _, step := range planned.Steps {
		pods = append(pods, step.CanaryPods)
	}
	assert.Equal(t, []int32{1, 3, 10, 20}, pods)
	assert.True(t, planned.HoldsMinReplicas)
	assert.NotNil(t, planned.HPA)
}

func TestRouteNeverOverloadsACanaryOfABoundedSizeUnlessForced(t *testing.T) {
	for rollout, refusal := range map[string]string{
		"replicas: 1":                   "raise --canary-replicas to 2",
		"autoscaling: {maxReplicas: 1}": "raise --canary-max to 2",
		"replicas: 2":                   "",
		"replicas: 1, force: true":      "",
	} {
		assertRefusal(t, refusal, plan(t, routedShop(t), byRoute+", steps: [{weight: 50}], "+rollout), rollout)
	}
}

func TestOtherServiceThatWouldSendToTheCanaryIsWarnedOf(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Services = append(around.Services,
		fixture.Parse[corev1.Service](t, `{metadata: {name: preview}, spec: {selector: {app: shop-canary}}}`))
	assert.Contains(t, all(plan(t, around, "traffic: {mode: route}").Warnings), "Service preview selects the canary's pods but not stable's")
}

func TestVPAIsWarnedOfAndKEDAsMarkersAreNotCopied(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Stable.Annotations = map[string]string{"autoscaling.keda.sh/paused": "true"}
	around.VPAs = fixture.Parse[[]*canary.VPA](t, `[{metadata: {name: sizer}, spec: {targetRef: {kind: Deployment, name: shop}}}]`)

	planned := plan(t, around, "")

	assert.Contains(t, all(planned.Warnings), "VerticalPodAutoscaler sizer")
	assert.Empty(t, planned.Canary.Annotations)
}

func TestRoutedServiceThatOtherDeploymentsShareNeedsForce(t *testing.T) {
	around := shop(t, "{app: shop}")
	around.Deployments = fixture.Parse[[]appsv1.Deployment](t,
		`[{metadata: {name: shop-eu}, spec: {template: {metadata: {labels: {app: shop}}}}}]`)
	around.Routes = fixture.Parse[[]*route.Route](t,
		`[{kind: HTTPRoute, metadata: {name: shop}, spec: {rules: [{backendRefs: [{name: shop}]}]}}]`)
	assert.Contains(t, all(plan(t, around, "traffic: {mode: route}").Problems), "Service shop also sends to Deployment shop-eu")
}

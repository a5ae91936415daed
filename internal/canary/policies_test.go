package canary_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
)

const (
	byRoute  = "traffic: {mode: route}"
	byHeader = byRoute + ", steps: [{header: {name: X-Canary, value: always}}, {weight: 10}]"
)

// routedShop has a route whose rule till sends to two Services of stable's.
func routedShop(t *testing.T, policies ...*canary.Policy) canary.ClusterState {
	around := shop(t, "{app: shop}")
	around.Services = append(around.Services, around.Services[0])
	around.Services[1].Name, around.OtherPolicies = "shop-v6", policies
	around.Stable.Namespace = "prod"
	around.Routes = fixture.Parse[[]*route.Route](t, `[{kind: HTTPRoute, metadata: {name: shop, namespace: prod},
		spec: {parentRefs: [{name: edge}], rules: [{name: till, backendRefs: [{name: shop}, {name: shop-v6}]}, {name: blog}]},
		status: {parents: [{parentRef: {name: edge},
			conditions: [{type: Accepted, status: "True"}, {type: ResolvedRefs, status: "True"}]}]}}]`)
	return around
}

func policy(t *testing.T, kind, namespace, spec string) *canary.Policy {
	parsed := schema.ParseGroupKind(kind)
	const manifest = "{apiVersion: %s/v1, kind: %s, metadata: {name: guard, namespace: %q}, spec: {%s}}"
	return fixture.Parse[*canary.Policy](t, fmt.Sprintf(manifest, parsed.Group, parsed.Kind, namespace, spec))
}

func TestPolicyThatTheCanaryWouldLoseNeedsForce(t *testing.T) {
	const (
		app     = "{matchLabels: {app: shop}}"
		network = "NetworkPolicy.networking.k8s.io"
		cilium  = "CiliumNetworkPolicy.cilium.io"
		calico  = "NetworkPolicy.crd.projectcalico.org"
		rule    = "DestinationRule.networking.istio.io"
		tls     = "BackendTLSPolicy.gateway.networking.k8s.io"
		from    = "ingress: [{from: [{podSelector: " + app + ", namespaceSelector: {matchLabels: {%s}}}]}]"
		peer    = `ingress: [{fromEndpoints: [{matchLabels: {"k8s:app": shop, "k8s:io.kubernetes.pod.namespace": %s}}]}]`
	)
	for _, c := range []struct {
		kind, namespace, spec string
		lost                  bool
	}{
		{"AuthorizationPolicy.security.istio.io", "prod", "selector: " + app, true},
		{"PeerAuthentication.security.istio.io", "prod", "selector: " + app, true},
		{"RequestAuthentication.security.istio.io", "istio-system", "selector: " + app, true},
		{"RequestAuthentication.security.istio.io", "test", "selector: " + app, false},
		{"PeerAuthentication.security.istio.io", "prod", "", false},
		{"Server.policy.linkerd.io", "prod", "podSelector: " + app, true},
		{network, "db", fmt.Sprintf(from, "kubernetes.io/metadata.name: prod"), true},
		{network, "db", fmt.Sprintf(from, "team: web"), true},
		{network, "db", fmt.Sprintf(from, "kubernetes.io/metadata.name: test"), false},
		{network, "db", "ingress: [{from: [{podSelector: " + app + "}]}]", false},
		{cilium, "prod", "endpointSelector: " + app, true},
		{cilium, "test", "endpointSelector: " + app + ", egress: [{toEndpoints: [" + app + "]}]", false},
		{cilium, "db", fmt.Sprintf(peer, "prod"), true},
		{cilium, "db", fmt.Sprintf(peer, "test"), false},
		{"CiliumClusterwideNetworkPolicy.cilium.io", "", "endpointSelector: " + app, true},
		{calico, "prod", `selector: "has(tier) && app=='shop'"`, true},
		{calico, "db", `ingress: [{source: {namespaceSelector: all(), selector: 'app in {"cart", "shop"}'}}]`, true},
		{calico, "prod", `selector: "app ends with 'op'"`, true},
		{calico, "prod", `selector: "app == 'db' || my-app == 'shop' || has(app)"`, false},
		{calico, "test", `selector: "app == 'shop'"`, false},

		{tls, "prod", "targetRefs: [{kind: Service, name: shop}, {kind: Service, name: shop-canary}, " +
			"{kind: Service, name: shop-v6}]", true},
		{tls, "prod", "targetRefs: [{kind: Service, name: shop-v6}, {kind: Service, name: shop-v6-canary}]", false},
		{tls, "test", "targetRefs: [{kind: Service, name: shop}]", false},
		{"GCPBackendPolicy.networking.gke.io", "prod", "targetRef: {kind: Service, name: shop}", true},
		{"TargetGroupConfiguration.gateway.k8s.aws", "prod", "targetReference: {name: shop}", true},
		{rule, "prod", "host: shop, trafficPolicy: {tls: {mode: SIMPLE}}", true},
		{rule, "edge", "host: shop.prod.svc.cluster.local, trafficPolicy: {tls: {mode: SIMPLE}}", true},
		{rule, "prod", "host: '*.prod.svc.cluster.local', trafficPolicy: {tls: {mode: SIMPLE}}", false},
		{rule, "prod", "host: shop", false},
	} {
		guard, refusal := policy(t, c.kind, c.namespace, c.spec), ""
		if c.lost {
			refusal = guard.String()
		}
		around := routedShop(t, guard)
		assertRefusal(t, refusal, plan(t, around, byRoute), fmt.Sprint(c))
		assert.Empty(t, plan(t, around, byRoute+", force: true").Problems, c)
		assert.Empty(t, plan(t, around, "").Problems, c)
	}
}

func TestCopyOfAPolicyForTheCanarysServiceWillDo(t *testing.T) {
	const kind = "GCPBackendPolicy.networking.gke.io"
	around := routedShop(t,
		policy(t, kind, "prod", "targetRef: {kind: Service, name: shop}"),
		policy(t, kind, "prod", "targetRef: {kind: Service, name: shop-canary}"))
	assert.Empty(t, plan(t, around, byRoute).Problems)
}

func TestHeaderStepNeverGetsPastAPolicyOfItsRule(t *testing.T) {
	guarded := func(section string) canary.ClusterState {
		target := fmt.Sprintf("targetRefs: [{kind: HTTPRoute, name: shop, sectionName: %q}]", section)
		return routedShop(t, policy(t, "SecurityPolicy.gateway.envoyproxy.io", "prod", target))
	}
	assert.Contains(t, all(plan(t, guarded("till"), byHeader).Problems), "SecurityPolicy prod/guard covers the rule till")
	assert.Empty(t, plan(t, guarded("till"), byRoute).Problems)
	assert.Empty(t, plan(t, guarded("blog"), byHeader).Problems)
	assert.Empty(t, plan(t, guarded(""), byHeader).Problems)
}

func TestUnreadPoliciesOfTheOwnNamespaceAreRefused(t *testing.T) {
	for resource, kind := range map[string]canary.PolicyKind{
		"authorizationpolicies":     {Group: "security.istio.io", Kind: "AuthorizationPolicy"},
		"ciliumnetworkpolicies":     {Group: "cilium.io", Kind: "CiliumNetworkPolicy"},
		"servers":                   {Group: "policy.linkerd.io", Kind: "Server"},
		"gcpbackendpolicies":        {Group: "networking.gke.io", Kind: "GCPBackendPolicy"},
		"backendtlspolicies":        {Group: "gateway.networking.k8s.io", Kind: "BackendTLSPolicy"},
		"destinationrules":          {Group: "networking.istio.io", Kind: "DestinationRule"},
		"healthcheckpolicies":       {Group: "networking.gke.io", Kind: "HealthCheckPolicy"},
		"targetgroupconfigurations": {Group: "gateway.k8s.aws", Kind: "TargetGroupConfiguration"},
	} {
		around := routedShop(t)
		around.UnreadPolicies = []canary.UnreadPolicies{{Kind: kind, Resource: schema.GroupResource{Resource: resource}}}

		assertRefusal(t, "grant list on "+resource, plan(t, around, byRoute), resource)
		assertRefusal(t, "", plan(t, around, byRoute+", force: true"), resource)
		assertRefusal(t, "", plan(t, around, ""), resource)
		around.UnreadPolicies[0].Elsewhere = true
		assertRefusal(t, "", plan(t, around, byRoute), resource)
	}
}

func TestOtherPoliciesThatCannotBeReadStopOnlyAHeaderStep(t *testing.T) {
	around := routedShop(t)
	for resource, kind := range map[string]canary.PolicyKind{
		"destinationrules":      {Group: "networking.istio.io", Kind: "DestinationRule"},
		"globalnetworkpolicies": {Group: "projectcalico.org", Kind: "GlobalNetworkPolicy"},
		"authpolicies":          {Group: "kuadrant.io", Kind: "AuthPolicy"},
	} {
		unread := canary.UnreadPolicies{Kind: kind, Resource: schema.GroupResource{Resource: resource}}
		unread.ClusterWide, unread.Elsewhere = kind.SelectsPods(), kind.HasSubsets()
		around.UnreadPolicies = append(around.UnreadPolicies, unread)
	}

	planned := plan(t, around, byRoute)

	assert.Empty(t, planned.Problems)
	assert.Contains(t, all(planned.Warnings), "list destinationrules of other namespaces, Serin")
	assert.Contains(t, all(planned.Warnings), "list globalnetworkpolicies, Serin did not check whether one selects on the label app")
	assert.Contains(t, all(plan(t, around, byHeader).Problems), "authpolicies")
	assert.Empty(t, plan(t, around, "").Warnings)
}

func TestScaledObjectThatMayStopStableIsRefusedBehindARoute(t *testing.T) {
	for scaled, refusal := range map[string]string{
		"{spec: {}}": "raise its spec.minReplicaCount to 1",
		"{spec: {minReplicaCount: 1, idleReplicaCount: 0}}": "remove its spec.idleReplicaCount",
		"null":                         "grant get on scaledobjects",
		"{spec: {minReplicaCount: 1}}": "",
	} {
		around := withHPA(t, routedShop(t))
		around.Stable.Spec.Replicas, around.ScaledObject = new(int32(1)), fixture.Parse[*canary.ScaledObject](t, scaled)
		around.HPAs[0].OwnerReferences = []metav1.OwnerReference{{Kind: "ScaledObject", Name: "shop", Controller: new(true)}}

		assertRefusal(t, refusal, plan(t, around, byRoute), scaled)
		assert.Empty(t, plan(t, around, "").Problems, scaled)
		around.Stable.Spec.Replicas, around.HPAs[0].Spec.MinReplicas = new(int32(2)), new(int32(2))
		if around.ScaledObject == nil { // a higher minimum does not rule out an idleReplicaCount
			assertRefusal(t, refusal, plan(t, around, byRoute), scaled)
		}
	}
}

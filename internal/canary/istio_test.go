package canary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
)

const (
	destinationRule = "DestinationRule.networking.istio.io"
	twoSubsets      = "host: shop, subsets: [{name: a, labels: {version: a}}, {name: b, labels: {version: b}}]"
)

// meshedShop is version a behind a VirtualService with these destinations.
func meshedShop(t *testing.T, destinations string, policies ...*canary.Policy) canary.ClusterState {
	around := shop(t, "{app: shop, version: a}")
	around.Stable.Namespace, around.OtherPolicies = "prod", policies
	around.Routes = fixture.Parse[[]*route.Route](t,
		"[{kind: VirtualService, metadata: {name: shop, namespace: prod}, spec: {http: [{route: ["+destinations+"]}]}}]")
	return around
}

func toSubset(name string) string {
	return "{destination: {host: shop, subset: " + name + "}, weight: 1},"
}

func copiedSpec(t *testing.T, planned canary.Plan, kind string) string {
	t.Helper()
	require.Empty(t, planned.Problems)
	for _, object := range planned.Objects {
		if object.Kind == kind {
			return string(fixture.Parse[canary.Policy](t, string(object.Manifest)).Spec)
		}
	}
	return ""
}

func TestCanaryGetsTheSettingsOfStablesSubset(t *testing.T) {
	rule := policy(t, destinationRule, "prod", `host: shop.prod.svc.cluster.local, exportTo: [.],
		trafficPolicy: {tls: {mode: SIMPLE}, loadBalancer: {simple: RANDOM}, portLevelSettings: [
			{port: {number: 1}, tls: {mode: DISABLE}}, {port: {number: 2}, tls: {mode: DISABLE}}]},
		subsets: [{name: a, labels: {version: a}, trafficPolicy: {loadBalancer: {simple: LEAST_REQUEST},
			portLevelSettings: [{port: {number: 2}, tls: {mode: MUTUAL}}]}}]`)

	planned := plan(t, meshedShop(t, toSubset("a"), rule), byRoute)

	assert.YAMLEq(t, `{host: shop-canary.prod.svc.cluster.local, exportTo: [.], trafficPolicy: {
		tls: {mode: SIMPLE}, loadBalancer: {simple: LEAST_REQUEST}, portLevelSettings: [{port: {number: 2}, tls: {mode: MUTUAL}},
		{port: {number: 1}, tls: {mode: DISABLE}, loadBalancer: {simple: LEAST_REQUEST}}]}}`, copiedSpec(t, planned, "DestinationRule"))
	usersOwn := policy(t, destinationRule, "prod", "host: shop-canary, trafficPolicy: {tls: {mode: SIMPLE}}")
	assert.Empty(t, copiedSpec(t, plan(t, meshedShop(t, toSubset("a"), rule, usersOwn), byRoute), "DestinationRule"))
}

func TestCanaryInTheMeshIsProtectedAsStableIs(t *testing.T) {
	const whole = "{destination: {host: shop}}"
	login := policy(t, "AuthorizationPolicy.security.istio.io", "prod", "selector: {matchLabels: {app: shop}}, action: DENY")
	filter := policy(t, "EnvoyFilter.networking.istio.io", "prod", "workloadSelector: {labels: {app: shop}}")

	planned := plan(t, meshedShop(t, whole, login), byRoute)

	assert.YAMLEq(t, "{selector: {matchLabels: {serin.dev/track: canary, serin.dev/rollout: r1}}, action: DENY}",
		copiedSpec(t, planned, "AuthorizationPolicy"))
	assert.True(t, canary.ObjectRef{Kind: "AuthorizationPolicy"}.ProtectsPods())
	assertRefusal(t, "EnvoyFilter prod/guard", plan(t, meshedShop(t, whole, filter), byRoute), "a filter is not copied")
}

func TestSubsetsThatSerinCannotServeAreRefused(t *testing.T) {
	rule := policy(t, destinationRule, "prod", twoSubsets)
	unlike := policy(t, destinationRule, "prod", "host: shop, subsets: [{name: a}, {name: b, trafficPolicy: {tls: {mode: SIMPLE}}}]")
	foreign := policy(t, destinationRule, "edge",
		"host: shop.prod.svc.cluster.local, subsets: [{name: a, trafficPolicy: {tls: {mode: SIMPLE}}}]")
	for phrase, around := range map[string]canary.ClusterState{
		"":                            meshedShop(t, toSubset("a")+toSubset("b"), rule),
		"sends nothing to a Service":  meshedShop(t, toSubset("b"), rule),
		"defines subset c":            meshedShop(t, toSubset("c"), rule),
		"different settings":          meshedShop(t, toSubset("a")+toSubset("b"), unlike),
		"which the canary would lack": meshedShop(t, toSubset("a"), foreign),
	} {
		assertRefusal(t, phrase, plan(t, around, byRoute), phrase)
	}
}

func TestDeploymentOfAnotherSubsetSharesNoTraffic(t *testing.T) {
	for destinations, phrase := range map[string]string{toSubset("a") + toSubset("b"): "", "{destination: {host: shop}}": "Deployment b"} {
		around := meshedShop(t, destinations, policy(t, destinationRule, "prod", twoSubsets))
		around.Deployments = fixture.Parse[[]appsv1.Deployment](t,
			"[{metadata: {name: b}, spec: {template: {metadata: {labels: {app: shop, version: b}}}}}]")
		assertRefusal(t, phrase, plan(t, around, byRoute), destinations)
	}
}

func TestPromotionNeverTakesStableOutOfItsSubset(t *testing.T) {
	const relabelled = ", template: {metadata: {labels: {app: shop, version: b}}, spec: {containers: [{name: shop}]}}"
	around := meshedShop(t, toSubset("a"), policy(t, destinationRule, "prod", twoSubsets))
	delete(around.Stable.Spec.Selector.MatchLabels, "version")

	assertRefusal(t, "would leave Istio's subset a", plan(t, around, byRoute+relabelled), "route")
	assertRefusal(t, "would leave Istio's subset a", plan(t, around, "traffic: {mode: pods}"+relabelled), "pods")
}

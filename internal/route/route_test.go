package route_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

var shop = route.Backends{RouteNamespace: "prod", Namespace: "prod", Canaries: map[string]string{"shop": "shop-canary"}}

func assertRules(t *testing.T, want string, got route.Rules) {
	t.Helper()
	text, err := yaml.Marshal(got)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(text))
}

const threeRules = `
- {name: cart, filters: [{type: URLRewrite}], fromTheFuture: 1, backendRefs: [{name: shop, port: 80}]}
- backendRefs: [{name: shop, port: 81, weight: 70, filters: [{type: RequestHeaderModifier}]}, {name: legacy, port: 80, weight: 30}]
- backendRefs: [{name: shop, namespace: test}, {name: shop, kind: Bucket}]
`

func TestOnlyStablesShareIsSplit(t *testing.T) {
	assertRules(t, `
- {name: cart, filters: [{type: URLRewrite}], fromTheFuture: 1,
  backendRefs: [{name: shop, port: 80, weight: 90}, {name: shop-canary, port: 80, weight: 10}]}
- backendRefs:
    - {name: shop, port: 81, weight: 6300, filters: [{type: RequestHeaderModifier}]}
    - {name: shop-canary, port: 81, weight: 700, filters: [{type: RequestHeaderModifier}]}
    - {name: legacy, port: 80, weight: 3000}
- backendRefs: [{name: shop, namespace: test}, {name: shop, kind: Bucket}]
`, shop.Apply(fixture.Parse[route.Rules](t, threeRules), route.Split{Weight: 10}))
}

func TestHeaderRuleNarrowsEachMatchAndGoesWithItsStep(t *testing.T) {
	original := fixture.Parse[route.Rules](t,
		`[{name: cart, matches: [{path: {value: /a}}, {headers: [{name: Beta, value: "1"}]}], backendRefs: [{name: shop}]}]`)

	previewed := shop.Apply(original, route.Split{Header: spec.Header{Name: "X-Try", Value: "me"}})

	assertRules(t, `
- matches:
    - {path: {value: /a}, headers: [{type: Exact, name: X-Try, value: me}]}
    - {headers: [{name: Beta, value: "1"}, {type: Exact, name: X-Try, value: me}]}
  backendRefs: [{name: shop-canary, weight: 100}]
`, previewed[1:])
	assert.True(t, shop.Apply(previewed, route.Split{Weight: 5}).Equal(shop.Apply(original, route.Split{Weight: 5})))
}

func TestRestoreKeepsOthersChanges(t *testing.T) {
	original := fixture.Parse[route.Rules](t, threeRules)
	edited := append(fixture.Parse[route.Rules](t,
		`[{timeouts: {request: 5s}, backendRefs: [{name: shop, weight: 50}, {name: shop-canary, weight: 50}]}]`),
		shop.Apply(original, route.Split{Weight: 50})[1:]...)

	restored := shop.Restore(edited, original)

	assertRules(t, `[{timeouts: {request: 5s}, backendRefs: [{name: shop, weight: 1}]}]`, restored[:1])
	assert.True(t, restored[1:].Equal(original[1:]))
	assert.True(t, shop.InForce(edited, route.Split{Weight: 50}), "a change that keeps the weights is no interference")
}

func TestAnyStepsAreInForceAndAreUndoneExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	weight := func() int { return []int{1, 3, 100, 200, 9999, 10_001, 50_000, 1_000_000}[random.IntN(8)] }
	for range 500 {
		text := fmt.Sprintf(`[{backendRefs: [{name: shop, weight: %d}, {name: other, weight: %d}, {name: shop, port: 2, weight: %d}]}]`,
			weight(), weight(), weight())
		original := fixture.Parse[route.Rules](t, text)
		rules := original
		for range 3 {
			split := route.Split{Weight: spec.Percent(random.IntN(100))}
			rules = shop.Apply(rules, split)
			require.True(t, shop.InForce(rules, split), "%s at %d", text, split.Weight)
			if !strings.Contains(text, "weight: 1}") && !strings.Contains(text, "weight: 3}") { // beside huge weights, these are not scaled
				require.False(t, shop.InForce(rules, route.Split{Weight: split.Weight + 1}), text)
			}
			require.False(t, shop.InForce(original, split), text)
		}
		require.True(t, shop.Restore(rules, original).Equal(original), text)
	}
}

func TestEveryParentMustAcceptThePresentGeneration(t *testing.T) {
	parent := func(name string, generation int, resolved string) string {
		return fmt.Sprintf(`{parentRef: {name: %s, namespace: prod}, conditions: [{type: Accepted, status: "True", observedGeneration: %d},
			{type: ResolvedRefs, status: %q, observedGeneration: %[2]d}]}`, name, generation, resolved)
	}
	for want, second := range map[string]string{
		"":                            parent("b", 2, "True"),
		"b has not reported Accepted": parent("b", 1, "True"),
		"b has not reported":          parent("c", 2, "True"),
		"b says ResolvedRefs=False":   parent("b", 2, "False"),
	} {
		r := fixture.Parse[*route.Route](t, `{kind: HTTPRoute, metadata: {namespace: prod}, spec: {parentRefs: [{name: a}, {name: b}]},
			status: {parents: [`+parent("a", 3, "True")+", "+second+`]}}`)
		status := r.Status(2)
		why, refused := status.Problem, status.Rejected
		assert.Contains(t, why, want)
		assert.Equal(t, want == "", why == "", why)
		assert.Equal(t, want == "b says ResolvedRefs=False", refused, why)
	}
}

func TestRefHasAnOptionalKindAndNamespace(t *testing.T) {
	for text, want := range map[string]route.Ref{
		"shop":                {Namespace: "prod", Name: "shop"},
		"httproute":           {Namespace: "prod", Name: "httproute"},
		"edge/shop":           {Namespace: "edge", Name: "shop"},
		"grpcroute/shop":      {Kind: route.GRPC, Namespace: "prod", Name: "shop"},
		"HTTPRoute/edge/shop": {Kind: route.HTTP, Namespace: "edge", Name: "shop"},
	} {
		ref, ok := route.ParseRef(text, "prod")
		assert.True(t, ok, text)
		assert.Equal(t, want, ref, text)
	}
	for _, text := range []string{"tcproute/edge/shop", "Edge/shop"} {
		_, ok := route.ParseRef(text, "prod")
		assert.False(t, ok, text)
	}
}

func TestEachKindSavesEditsAndRestoresItsField(t *testing.T) {
	for _, kind := range route.Kinds {
		with := func(rules string) *route.Route {
			return fixture.Parse[*route.Route](t, "{kind: "+kind.Name+", spec: {rules: "+rules+"}}")
		}
		saved, split := with("[{backendRefs: [{name: shop}]}]"), route.Split{Weight: 30}

		edited, ok := saved.Apply(shop, split)

		require.True(t, ok, kind.Name)
		assert.Equal(t, split.Weight, with(string(edited)).Weight(shop))
		assert.JSONEq(t, string(saved.Current()), string(with(string(edited)).Restore(shop, saved.Current())))
		_, ok = with("[{backendRefs: [{name: other}]}]").Apply(shop, split)
		assert.False(t, ok, "it no longer sends to stable")
	}
}

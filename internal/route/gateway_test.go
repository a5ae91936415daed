package route_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func httpRoute(t *testing.T, rules string) stored {
	return store(t, route.HTTP, "spec: {rules: "+rules+"}")
}

const threeRules = `[
	{name: cart, filters: [{type: URLRewrite}], fromTheFuture: 1, backendRefs: [{name: shop, port: 80}]},
	{backendRefs: [{name: shop, port: 81, weight: 70, filters: [{type: RequestHeaderModifier}]}, {name: legacy, port: 80, weight: 30}]},
	{backendRefs: [{name: shop, namespace: test}, {name: shop, kind: Bucket}]}]`

func TestOnlyStablesShareIsSplit(t *testing.T) {
	httpRoute(t, threeRules).applied(shop, route.Split{Weight: 10}).has(`
- {name: cart, filters: [{type: URLRewrite}], fromTheFuture: 1,
  backendRefs: [{name: shop, port: 80, weight: 90}, {name: shop-canary, port: 80, weight: 10}]}
- backendRefs:
    - {name: shop, port: 81, weight: 6300, filters: [{type: RequestHeaderModifier}]}
    - {name: shop-canary, port: 81, weight: 700, filters: [{type: RequestHeaderModifier}]}
    - {name: legacy, port: 80, weight: 3000}
- backendRefs: [{name: shop, namespace: test}, {name: shop, kind: Bucket}]
`)
}

func TestHeaderRuleNarrowsEachMatchAndGoesWithItsStep(t *testing.T) {
	original := httpRoute(t,
		`[{name: cart, matches: [{path: {value: /a}}, {headers: [{name: Beta, value: "1"}]}], backendRefs: [{name: shop}]}]`)

	previewed := original.applied(shop, preview)

	previewed.has(`
- name: cart
  matches: [{path: {value: /a}}, {headers: [{name: Beta, value: "1"}]}]
  backendRefs: [{name: shop, weight: 100}, {name: shop-canary, weight: 0}]
- matches:
    - {path: {value: /a}, headers: [{type: Exact, name: X-Try, value: me}]}
    - {headers: [{name: Beta, value: "1"}, {type: Exact, name: X-Try, value: me}]}
  backendRefs: [{name: shop-canary, weight: 100}]
`)
	assert.False(t, previewed.route().InForce(shop, route.Split{}))
	previewed.applied(shop, route.Split{Weight: 5}).equals(original.applied(shop, route.Split{Weight: 5}))
}

func TestRestoreKeepsOthersChanges(t *testing.T) {
	original := httpRoute(t, threeRules)
	rules := fixture.Parse[[]json.RawMessage](t, string(original.applied(shop, route.Split{Weight: 50}).route().Current()))
	edited := httpRoute(t, fmt.Sprintf(
		`[{timeouts: {request: 5s}, backendRefs: [{name: shop, weight: 50}, {name: shop-canary, weight: 50}]}, %s, %s]`, rules[1], rules[2]))

	restored := edited.restored(shop, original)

	_, unchanged, _ := strings.Cut(threeRules, "port: 80}]},")
	restored.equals(httpRoute(t, `[{timeouts: {request: 5s}, backendRefs: [{name: shop, weight: 1}]},`+unchanged))
	assert.InDelta(t, 50, edited.route().Weight(shop), 0, "a change that keeps the weights is no interference")
}

func TestAnyWeightsAreInForceAndAreUndoneExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	weight := func() int { return []int{1, 3, 100, 200, 9999, 10_001, 50_000, 1_000_000}[random.IntN(8)] }
	for range 200 {
		text := fmt.Sprintf(`[{backendRefs: [{name: shop, weight: %d}, {name: other, weight: %d}, {name: shop, port: 2, weight: %d}]}]`,
			weight(), weight(), weight())
		original := httpRoute(t, text)
		live := original
		for range 3 {
			split := route.Split{Weight: spec.Percent(random.IntN(100))}
			live = live.applied(shop, split)
			require.True(t, live.route().InForce(shop, split), "%s at %d", text, split.Weight)
			if !strings.Contains(text, "weight: 1}") && !strings.Contains(text, "weight: 3}") { // beside huge weights, these are not scaled
				require.False(t, live.route().InForce(shop, route.Split{Weight: split.Weight + 1}), text)
			}
			require.False(t, original.route().InForce(shop, split), text)
		}
		live.restored(shop, original).equals(original)
	}
}

func TestWeightsStayWithinWhatAWSTakes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	onAWS := store(t, route.HTTP, "status: {parents: [{controllerName: gateway.k8s.aws/alb}]}").route().Prepare(shop, around(t)).Backends
	weighted := func(stable, other int) stored {
		return httpRoute(t, fmt.Sprintf(`[{backendRefs: [{name: shop, weight: %d}, {name: legacy, weight: %d}]}]`, stable, other))
	}
	weighted(90, 10).applied(onAWS, route.Split{Weight: 10}).
		has(`[{backendRefs: [{name: shop, weight: 810}, {name: shop-canary, weight: 90}, {name: legacy, weight: 100}]}]`)
	assert.InDelta(t, 1.9, weighted(5, 95).route().Share(onAWS, 1), 0.01)

	for range 200 {
		original := weighted(1+random.IntN(999), random.IntN(1000))
		first, second := route.Split{Weight: spec.Percent(random.IntN(101))}, route.Split{Weight: spec.Percent(random.IntN(101))}
		live := original.applied(onAWS, first).applied(onAWS, second)
		assert.NotRegexp(t, `\d{4}`, string(live.json))
		assert.True(t, live.route().InForce(onAWS, second), string(live.json))
		live.restored(onAWS, original).equals(original)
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

func TestLinkerdsRouteIsInForceWithNoGeneration(t *testing.T) {
	r := fixture.Parse[*route.Route](t, `{kind: HTTPRoute, metadata: {generation: 3},
		spec: {parentRefs: [{name: shop, kind: Service, group: core}], rules: [{backendRefs: [{name: shop, group: core, kind: Service}]}]},
		status: {parents: [{parentRef: {name: shop, kind: Service},
			conditions: [{type: Accepted, status: "True"}, {type: ResolvedRefs, status: "True"}]}]}}`)

	assert.Equal(t, route.Status{Unconfirmed: true}, r.Status(3))
	assert.Equal(t, []string{"shop"}, r.Plan(shop).Services)
}

func TestShareBelowOnePercentNeedsSmallWeights(t *testing.T) {
	small := httpRoute(t, `[{backendRefs: [{name: shop, weight: 90}, {name: legacy, weight: 10}]}]`)
	trickling := small.applied(shop, route.SplitOf(3))
	trickling.has(`[{backendRefs: [{name: shop, weight: 899730}, {name: shop-canary, weight: 270}, {name: legacy, weight: 100000}]}]`)
	assert.InDelta(t, 0.03, trickling.route().Weight(shop), 1e-9)
	trickling.restored(shop, small).equals(small)
	assert.False(t, small.route().Plan(shop).HasLargeWeights)

	large := httpRoute(t, `[{backendRefs: [{name: shop, weight: 900}, {name: legacy, weight: 100}]}]`)
	assert.True(t, large.route().Plan(shop).HasLargeWeights)
	large.applied(shop, route.SplitOf(3)).equals(large.applied(shop, route.Split{Weight: 1}))
}

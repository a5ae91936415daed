package route_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func TestTwoHeaderStepsShareARoute(t *testing.T) {
	mail := route.Backends{RouteNamespace: "prod", Namespace: "prod", Canaries: map[string]string{"mail": "mail-canary"}}
	original := fixture.Parse[route.Rules](t,
		`[{backendRefs: [{name: shop}]}, {matches: [{path: {value: /mail}}], backendRefs: [{name: mail}]}]`)
	preview := route.Split{Header: spec.Header{Name: "X-Try", Value: "me"}}

	both := mail.Apply(shop.Apply(original, preview), preview)

	assert.True(t, shop.InForce(both, preview))
	assert.True(t, mail.InForce(both, preview))
	assert.False(t, shop.InForce(both, route.Split{}))
	assert.True(t, mail.Restore(shop.Restore(both, original), original).Equal(original))
}

func TestWeightsStayWithinWhatAWSTakes(t *testing.T) {
	onAWS, random := shop, rand.New(rand.NewPCG(1, 2))
	ofAWS := fixture.Parse[*route.Route](t, `{kind: HTTPRoute, status: {parents: [{controllerName: gateway.k8s.aws/alb}]}}`)
	onAWS.MaxWeight = ofAWS.Plan(shop).MaxWeight
	rulesOf := func(stable, other int) route.Rules {
		return fixture.Parse[route.Rules](t,
			fmt.Sprintf(`[{backendRefs: [{name: shop, weight: %d}, {name: legacy, weight: %d}]}]`, stable, other))
	}
	assertRules(t, `[{backendRefs: [{name: shop, weight: 810}, {name: shop-canary, weight: 90}, {name: legacy, weight: 100}]}]`,
		onAWS.Apply(rulesOf(90, 10), route.Split{Weight: 10}))
	assert.InDelta(t, 1.9, onAWS.RealShare(rulesOf(5, 95), 1), 0.01)

	for range 200 {
		original := rulesOf(1+random.IntN(999), random.IntN(1000))
		first, second := route.Split{Weight: spec.Percent(random.IntN(101))}, route.Split{Weight: spec.Percent(random.IntN(101))}
		rules := onAWS.Apply(onAWS.Apply(original, first), second)
		data, err := json.Marshal(rules)
		require.NoError(t, err)
		assert.NotRegexp(t, `\d{4}`, string(data))
		assert.True(t, onAWS.InForce(rules, second), string(data))
		assert.True(t, onAWS.Restore(rules, original).Equal(original), string(data))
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

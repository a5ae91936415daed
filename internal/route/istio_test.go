package route_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func virtualService(t *testing.T, fields string) stored {
	return store(t, route.VirtualService, "spec: {"+fields+"}")
}

func TestIstiosWeightsHostsAndSubsets(t *testing.T) {
	to := shop
	to.OtherSubsets = []route.Subset{{Service: "shop", Name: "old"}}
	original := virtualService(t, `http: [
		{route: [{destination: {host: shop, subset: live, port: {number: 80}}, weight: 0, headers: {request: {set: {a: b}}}}]},
		{route: [{destination: {host: shop.prod.svc.corp}, weight: 8}, {destination: {host: shop, subset: old}, weight: 2},
			{destination: {host: spare}}]},
		{route: [{destination: {host: shop.prod}}]}, {route: [{destination: {host: shop.test.svc.cluster.local}}]}],
		tls: [{route: [{destination: {host: shop}}]}]`)

	original.applied(to, route.Split{Weight: 5}).has(`
http:
  - route:
      - {destination: {host: shop, subset: live, port: {number: 80}}, weight: 95, headers: {request: {set: {a: b}}}}
      - {destination: {host: shop-canary, port: {number: 80}}, weight: 5, headers: {request: {set: {a: b}}}}
  - route:
      - {destination: {host: shop.prod.svc.corp}, weight: 760}
      - {destination: {host: shop-canary.prod.svc.corp}, weight: 40}
      - {destination: {host: shop, subset: old}, weight: 200}
      - {destination: {host: spare}, weight: 0}
  - route: [{destination: {host: shop.prod}}]
  - route: [{destination: {host: shop.test.svc.cluster.local}}]
tls: [{route: [{destination: {host: shop}, weight: 95}, {destination: {host: shop-canary}, weight: 5}]}]
`)
	assert.Equal(t, []route.Subset{{Service: "shop"}, {Service: "shop", Name: "live"}}, original.route().Plan(to).Subsets)
	assert.Contains(t, original.route().Prepare(to, around(t)).Notes[0], "new connections")
}

func TestIstiosShortHostIsInTheVirtualServicesNamespace(t *testing.T) {
	elsewhere := shop
	elsewhere.RouteNamespace = "edge"

	assert.Empty(t, virtualService(t, "http: [{route: [{destination: {host: shop}}]}]").route().Plan(elsewhere).Services)
	assert.NotEmpty(t,
		virtualService(t, "tcp: [{route: [{destination: {host: shop.prod.svc.cluster.local}}]}]").route().Plan(elsewhere).Services)
}

func TestIstiosHeaderRouteComesFirstAndNeverWidensAMatch(t *testing.T) {
	virtualService(t, `http: [{name: cart, timeout: 2s, match: [{uri: {prefix: /a}}, {headers: {x-try: {exact: others}}}],
		route: [{destination: {host: shop}}]}], tcp: [{route: [{destination: {host: shop}}]}]`).applied(shop, preview).has(`
http:
  - name: cart
    timeout: 2s
    match: [{uri: {prefix: /a}, headers: {x-try: {exact: me}}}]
    route: [{destination: {host: shop-canary}, weight: 100}]
  - name: cart
    timeout: 2s
    match: [{uri: {prefix: /a}}, {headers: {x-try: {exact: others}}}]
    route: [{destination: {host: shop}, weight: 100}, {destination: {host: shop-canary}, weight: 0}]
tcp: [{route: [{destination: {host: shop}, weight: 100}, {destination: {host: shop-canary}, weight: 0}]}]
`)
}

func TestIstioMirrorsBesideTheUsersMirrors(t *testing.T) {
	to := shop
	to.Mirror = true
	original := virtualService(t, `http: [{route: [{destination: {host: shop, subset: live}}], mirrors: [{destination: {host: audit}}]}]`)

	mirroring := original.applied(to, route.Split{Weight: 30})

	mirroring.has(`{http: [{route: [{destination: {host: shop, subset: live}}],
		mirrors: [{destination: {host: audit}}, {destination: {host: shop-canary}, percentage: {value: 30}}]}]}`)
	mirroring.restored(to, original).equals(original)
	assertObjects(t, "write that one under `mirrors`",
		virtualService(t, "http: [{route: [{destination: {host: shop}}], mirror: {host: audit}}]").route().Prepare(to, around(t)))
}

func TestIstiosHeaderStepThatCouldNotWorkIsRefused(t *testing.T) {
	http := virtualService(t, "http: [{route: [{destination: {host: shop}}]}]").route()
	root := virtualService(t, "http: [{match: [{headers: {x-try: {regex: .*}}}], delegate: {name: shop}}]").route()
	delegated := around(t, preview.Header)
	delegated.Delegating = []*route.Route{root}

	assertObjects(t, "", http.Prepare(shop, around(t, preview.Header)))
	assertObjects(t, "before it delegates", http.Prepare(shop, delegated))
	assertObjects(t, "does not take URI", http.Prepare(shop, around(t, spec.Header{Name: "URI", Value: "a"})))
	assertObjects(t, "no HTTP route",
		virtualService(t, "tcp: [{route: [{destination: {host: shop}}]}]").route().Prepare(shop, around(t, preview.Header)))
	assert.Equal(t, []route.Ref{http.Ref()}, root.Plan(shop).Delegates)
}

package route_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func ingressRoute(t *testing.T, routes string) stored {
	return store(t, route.IngressRoute, "spec: {routes: ["+routes+"]}")
}

func TestTraefikHasTheCanaryOnlyWhileItHasAShare(t *testing.T) {
	original := ingressRoute(t, "{match: a, services: [{name: shop, port: 443, scheme: https, serversTransport: mtls}]}")
	to := original.route().Prepare(shop, around(t)).Backends

	original.applied(to, route.Split{Weight: 25}).has(`[{match: a, services: [
		{name: shop, port: 443, scheme: https, serversTransport: mtls, weight: 75},
		{name: shop-canary, port: 443, scheme: https, serversTransport: mtls, weight: 25, nativeLB: true}]}]`)
	large := original.applied(to, route.Split{Weight: 26})
	assert.NotContains(t, string(large.json), "nativeLB", "one of four pods cannot carry more than a quarter")
	field, _ := large.route().Shift(to, route.Split{}, original.route().Current())
	large.with(field).equals(original)

	headless := around(t)
	headless.Services[0].Spec.ClusterIP = corev1.ClusterIPNone
	assert.Zero(t, original.route().Prepare(shop, headless).Backends.ClusterIPUpTo)
}

func TestTraefiksHeaderRouteIsJustAboveItsOriginalAndKeepsTheHeaderText(t *testing.T) {
	original := ingressRoute(t, "{match: 'A || B', middlewares: [{name: login}], services: [{name: shop}]}, "+
		"{match: C, priority: 90, syntax: v2, services: [{name: shop}]}")

	original.applied(shop, route.Split{Header: spec.Header{Name: "X", Value: "a\") || Host(`b"}}).has(`
- {match: A || B, middlewares: [{name: login}], services: [{name: shop, weight: 100}, {name: shop-canary, weight: 0}]}
- {match: C, priority: 90, syntax: v2, services: [{name: shop, weight: 100}, {name: shop-canary, weight: 0}]}
- match: '(A || B) && Header("X", "a\") || Host(` + "`" + `b")'
  priority: 7
  middlewares: [{name: login}]
  services: [{name: shop-canary, weight: 100}]
- {match: '(C) && Headers("X", "a\") || Host(` + "`" + `b")', priority: 91, syntax: v2, services: [{name: shop-canary, weight: 100}]}
`)
}

func TestTraefikServiceIsFollowedAndSplit(t *testing.T) {
	original := store(t, route.TraefikService,
		"spec: {weighted: {sticky: {cookie: {}}, services: [{name: shop, sticky: {cookie: {}}}, {name: next, kind: TraefikService}]}}")
	prepared := original.route().Prepare(shop, around(t))

	split := original.applied(prepared.Backends, route.Split{Weight: 10})

	assertObjects(t, "", prepared)
	split.has(`{sticky: {cookie: {}}, services: [{name: shop, sticky: {cookie: {}}, weight: 90},
		{name: shop-canary, sticky: {cookie: {}}, weight: 10}, {name: next, kind: TraefikService, weight: 100}]}`)
	split.restored(prepared.Backends, original).equals(original)
	assert.Equal(t, []route.Ref{{Kind: route.TraefikService, Namespace: "prod", Name: "next"}}, original.route().Plan(shop).Delegates)
	assertObjects(t, "cannot serve a header step", original.route().Prepare(shop, around(t, preview.Header)))
}

func TestWhatTraefikCannotSplitSafelyIsRefused(t *testing.T) {
	const plain = "{match: abc, services: [{name: shop}]}"
	for phrase, routes := range map[string]string{
		"":                    plain + ", {match: abcde}",
		"route of priority 4": plain + ", {match: abcd}",
		"no node port":        "{match: a, services: [{name: shop, nodePortLB: true}]}",
		"weighted.sticky":     "{match: a, services: [{name: shop, sticky: {cookie: {}}}]}",
	} {
		assertObjects(t, phrase, ingressRoute(t, routes).route().Prepare(shop, around(t, preview.Header)))
	}
	recreating := around(t)
	recreating.Recreates = true
	assertObjects(t, "may stop all of stable's pods", ingressRoute(t, plain).route().Prepare(shop, recreating))
	assertObjects(t, "mirrors, and has no weights",
		store(t, route.TraefikService, "spec: {mirroring: {name: shop, mirrors: [{name: b}]}}").route().Prepare(shop, around(t)))
}

func TestChangeBesideTheServicesIsKeptWithNoWeightLeftBehind(t *testing.T) {
	original := ingressRoute(t, "{match: a, services: [{name: shop}]}")
	edited := ingressRoute(t, "{match: a, priority: 9, services: [{name: shop, weight: 95}, {name: shop-canary, weight: 5}]}")

	edited.restored(shop, original).equals(ingressRoute(t, "{match: a, priority: 9, services: [{name: shop}]}"))
}

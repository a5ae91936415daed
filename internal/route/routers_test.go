package route_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

var (
	shop    = route.Backends{RouteNamespace: "prod", Namespace: "prod", Canaries: map[string]string{"shop": "shop-canary"}}
	mail    = route.Backends{RouteNamespace: "prod", Namespace: "prod", Canaries: map[string]string{"mail": "mail-canary"}}
	preview = route.Split{Header: spec.Header{Name: "X-Try", Value: "me"}}
)

// stored is a route as the API server has it.
type stored struct {
	t    *testing.T
	json []byte
}

func store(t *testing.T, kind, fields string) stored {
	t.Helper()
	data, err := yaml.YAMLToJSON([]byte("{kind: " + kind + ", " + fields + "}"))
	require.NoError(t, err)
	return stored{t, data}.merged([]byte(`{"metadata": {"name": "shop", "namespace": "prod"}}`))
}

func (s stored) merged(patch []byte) stored {
	data, err := jsonpatch.MergePatch(s.json, patch)
	require.NoError(s.t, err)
	return stored{s.t, data}
}

func (s stored) route() *route.Route {
	var r route.Route
	require.NoError(s.t, json.Unmarshal(s.json, &r))
	return &r
}

// with writes the field as the activities do.
func (s stored) with(field json.RawMessage) stored {
	r := s.route()
	patch, err := jsonpatch.CreateMergePatch(r.Document(r.Current()), r.Document(field))
	require.NoError(s.t, err)
	return s.merged(patch)
}

func (s stored) applied(to route.Backends, split route.Split) stored {
	s.t.Helper()
	field, sends := s.route().Apply(to, split)
	require.True(s.t, sends)
	return s.with(field)
}

func (s stored) restored(to route.Backends, original stored) stored {
	return s.with(s.route().Restore(to, original.route().Current()))
}

func (s stored) has(field string) {
	s.t.Helper()
	assert.YAMLEq(s.t, field, string(s.route().Current()))
}

func (s stored) equals(other stored) {
	s.t.Helper()
	assert.JSONEq(s.t, string(other.json), string(s.json))
}

// around has four pods behind Service shop, and a class for each controller.
func around(t *testing.T, headers ...spec.Header) route.Surroundings {
	return route.Surroundings{
		Headers: headers, Replicas: 4, Services: fixture.Parse[[]corev1.Service](t, "[{metadata: {name: shop}}]"),
		Pod: fixture.Parse[*corev1.Pod](t, "{spec: {readinessGates: [{conditionType: target-health.elbv2.k8s.aws/shop}]}}"),
		Ingresses: route.Ingresses{Classes: fixture.Parse[[]networkingv1.IngressClass](t, `[
			{metadata: {name: public}, spec: {controller: k8s.io/ingress-nginx}}, {metadata: {name: alb}, spec: {controller: ingress.k8s.aws/alb}},
			{metadata: {name: nginx}, spec: {controller: nginx.org/ingress-controller}}]`)},
	}
}

// objections are all that would stop a rollout without --force.
func objections(prepared route.Preparation) string {
	if len(prepared.Problems)+len(prepared.Risks) == 0 {
		return ""
	}
	return fmt.Sprint(prepared.Problems, prepared.Risks)
}

func assertObjects(t *testing.T, phrase string, prepared route.Preparation) {
	t.Helper()
	assert.Contains(t, objections(prepared), phrase)
	assert.Equal(t, phrase == "", objections(prepared) == "", objections(prepared))
}

// sharedRoutes each send one path to shop and one to mail.
var sharedRoutes = map[string]string{
	route.HTTP: `spec: {rules: [{backendRefs: [{name: shop}]}, {matches: [{path: {value: /mail}}], backendRefs: [{name: mail}]}]}`,
	route.GRPC: `spec: {rules: [{backendRefs: [{name: shop, weight: 1}]}, {backendRefs: [{name: shop}]}, {backendRefs: [{name: mail}]}]}`,
	route.VirtualService: `spec: {hosts: [a], http: [{match: [{uri: {prefix: /mail}}], route: [{destination: {host: mail}}]},
		{route: [{destination: {host: shop}, weight: 100}]}],
		tcp: [{route: [{destination: {host: shop}, weight: 3}, {destination: {host: b}}]}]}`,
	route.IngressRoute: `spec: {routes: [{match: a, services: [{name: shop, weight: 0}]}, {match: bcd, services: [{name: mail}]}]}`,
	route.Ingress: `metadata: {annotations: {team: web}}, spec: {ingressClassName: alb, defaultBackend: ` + toShop + `,
		rules: [{http: {paths: [
		{path: /, backend: ` + toShop + `}, {path: /mail, backend: {service: {name: mail, port: {name: http}}}}]}}]}`,
}

func TestAnyStepsOfTwoRolloutsAreInForceAndAreUndoneExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	anySplit := func() route.Split {
		part := 1 + random.Int32N(99)
		return []route.Split{{}, preview, {Weight: 100}, route.SplitOf(100 * part), route.SplitOf(part)}[random.IntN(5)]
	}
	for kind, fields := range sharedRoutes {
		original := store(t, kind, fields)
		ofShop, ofMail := original.route().Prepare(shop, around(t)).Backends, original.route().Prepare(mail, around(t)).Backends
		shift := func(s stored, to route.Backends, split route.Split) stored {
			field, sends := s.route().Shift(to, split, original.route().Current())
			require.True(t, sends, kind)
			return s.with(field)
		}
		for range 15 {
			live := original
			for range 3 {
				first, second := anySplit(), anySplit()
				live = shift(shift(live, ofShop, first), ofMail, second)
				require.True(t, live.route().InForce(ofShop, first), "%s at %s", live.json, first)
				require.True(t, live.route().InForce(ofMail, second), "%s at %s", live.json, second)
				require.False(t, live.route().InForce(ofShop, route.Split{Weight: (first.Weight + 2) % 101}), "%s", live.json)
			}
			live.restored(ofShop, original).restored(ofMail, original).equals(original)
		}
	}
}

func TestRouteThatSendsElsewhereIsNotEdited(t *testing.T) {
	for kind, fields := range sharedRoutes {
		to := store(t, kind, fields).route().Prepare(shop, around(t)).Backends
		elsewhere := store(t, kind, strings.ReplaceAll(fields, "shop", "other")).route()

		_, sends := elsewhere.Apply(to, route.Split{Weight: 5})

		assert.False(t, sends, kind)
		assert.Empty(t, elsewhere.Plan(to).Services, kind)
	}
}

func TestRefHasAnOptionalKindAndNamespace(t *testing.T) {
	for text, want := range map[string]route.Ref{
		"shop":                {Namespace: "prod", Name: "shop"},
		"httproute":           {Namespace: "prod", Name: "httproute"},
		"edge/shop":           {Namespace: "edge", Name: "shop"},
		"grpcroute/shop":      {Kind: route.GRPC, Namespace: "prod", Name: "shop"},
		"HTTPRoute/edge/shop": {Kind: route.HTTP, Namespace: "edge", Name: "shop"},
		"ingressroute/shop":   {Kind: route.IngressRoute, Namespace: "prod", Name: "shop"},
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

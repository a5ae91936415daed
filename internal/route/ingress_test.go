package route_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

const (
	toShop   = "{service: {name: shop, port: {number: 80}}}"
	toAction = "{service: {name: mine, port: {name: use-annotation}}}"
)

var prefixes = strings.NewReplacer("NGINX/", "nginx.ingress.kubernetes.io/", "ALB/", "alb.ingress.kubernetes.io/")

func ingress(t *testing.T, class, annotations, backend string) stored {
	return store(t, route.Ingress, prefixes.Replace(fmt.Sprintf(`metadata: {annotations: {%s}}, spec: {ingressClassName: %s,
		rules: [{host: a.test, http: {paths: [{path: /cart, pathType: Prefix, backend: %s}]}}]}`, annotations, class, backend)))
}

func (s stored) named(name string) *route.Route {
	return s.merged(fmt.Appendf(nil, `{"metadata": {"name": %q}}`, name)).route()
}

func TestIngressIsDrivenByItsClassesController(t *testing.T) {
	hidden := around(t)
	hidden.Ingresses = route.Ingresses{ClassesHidden: true}
	ofNGINX := ingress(t, "nginx", "", toShop).merged([]byte(`{"metadata": {"managedFields": [{"manager": "nginx-ingress-controller"}]}}`))
	ofALB := ingress(t, "a", "", toShop).merged([]byte(`{"metadata": {"finalizers": ["group.ingress.k8s.aws/web"]}}`))
	byDefault := around(t)
	byDefault.Ingresses.Classes[0].Annotations = map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}

	assertObjects(t, "whose controller is nginx.org/ingress-controller", ingress(t, "nginx", "", toShop).route().Prepare(shop, around(t)))
	assertObjects(t, "set its ingressClassName", ingress(t, "null", "", toShop).route().Prepare(shop, around(t)))
	assertObjects(t, "grant list on ingressclasses", ingress(t, "nginx", "", toShop).route().Prepare(shop, hidden))
	assert.Equal(t, route.NGINX, ofNGINX.route().Prepare(shop, hidden).Backends.Controller)
	assert.Equal(t, route.ALB, ofALB.route().Prepare(shop, hidden).Backends.Controller)
	assert.Equal(t, route.NGINX, ingress(t, "null", "", toShop).route().Prepare(shop, byDefault).Backends.Controller)
}

func TestCanaryIngressHasStablesPathsAndOnlyTheAnnotationsThatNGINXReadsThere(t *testing.T) {
	users := store(t, route.Ingress, prefixes.Replace(`metadata: {annotations: {kubernetes.io/ingress.class: public, NGINX/auth-url: a,
		NGINX/affinity: cookie, NGINX/session-cookie-name: id, NGINX/service-upstream: "true", cert-manager.io/issuer: a}},
		spec: {tls: [{hosts: [a.test]}], rules: [{host: a.test, http: {paths: [{path: /a, pathType: Exact, backend: `+toShop+`},
		{path: /b, backend: {service: {name: mail}}}]}}, {host: b.test}]}`))

	prepared := users.route().Prepare(shop, around(t))

	data, err := json.Marshal(prepared.Copy)
	require.NoError(t, err)
	assert.YAMLEq(t, prefixes.Replace(`{metadata: {annotations: {kubernetes.io/ingress.class: public, NGINX/canary: "true",
		NGINX/canary-weight: "0", NGINX/affinity: cookie, NGINX/session-cookie-name: id, NGINX/service-upstream: "true",
		external-dns.alpha.kubernetes.io/controller: serin}}, status: {loadBalancer: {}}, spec: {tls: [{hosts: [a.test]}], rules: [
		{host: a.test, http: {paths: [{path: /a, pathType: Exact, backend: {service: {name: shop-canary, port: {number: 80}}}}]}}]}}`),
		string(data))
	assert.Contains(t, prepared.Warnings[0], "only new clients are split")

	own, to := store(t, route.Ingress, "spec: {}").merged(data), prepared.Backends
	assert.True(t, own.route().InForce(to, route.Split{}))
	previewed := own.applied(to, preview)
	assert.Subset(t, previewed.route().GetAnnotations(), fixture.Parse[map[string]string](t, prefixes.Replace(
		`{NGINX/canary-weight: "0", NGINX/canary-by-header: X-Try, NGINX/canary-by-header-value: me, NGINX/affinity: cookie}`)))
	weighted := previewed.applied(to, route.Split{Weight: 5})
	assert.NotContains(t, string(weighted.json), "by-header")
	assert.InDelta(t, 5, weighted.route().Weight(to), 0)
	trickling := weighted.applied(to, route.SplitOf(7)).route()
	assert.Equal(t, "7", trickling.GetAnnotations()["nginx.ingress.kubernetes.io/canary-weight"])
	assert.Equal(t, "10000", trickling.GetAnnotations()["nginx.ingress.kubernetes.io/canary-weight-total"])
	assert.True(t, own.route().StillCopies(users.route(), to))
	assert.False(t, own.route().StillCopies(ingress(t, "public", "", toShop).route(), to))
}

func TestNGINXHasOneCanaryForEachServiceAndPort(t *testing.T) {
	main := ingress(t, "public", "", toShop)
	beside := func(others ...*route.Route) route.Preparation {
		known := around(t)
		known.Ingresses.All = append([]*route.Route{main.route()}, others...)
		return main.route().Prepare(shop, known)
	}
	canary := ingress(t, "public", `NGINX/canary: "true"`, "{service: {name: next}}")
	ofAnotherPath := stored{t, []byte(strings.ReplaceAll(string(canary.json), "/cart", "/mail"))}
	admin := stored{t, []byte(strings.ReplaceAll(string(main.json), "/cart", "/mail"))}.named("admin")

	assertObjects(t, "Ingress prod/argo is already a canary", beside(canary.named("argo")))
	assertObjects(t, "", beside(ofAnotherPath.named("argo")))
	assertObjects(t, "already a canary", beside(ofAnotherPath.named("argo"), admin))
	assert.Contains(t, beside(admin).Notes[0], "also splits Ingress admin")
	nested := around(t, preview.Header)
	below := stored{t, []byte(strings.NewReplacer("/cart", "/cart/pay", `"shop","port"`, `"till","port"`).Replace(string(main.json)))}
	nested.Ingresses.All = []*route.Route{below.named("till")}
	assertObjects(t, "requests for /cart/pay with the step's header", main.route().Prepare(shop, nested))
	assertObjects(t, "only letters, digits", main.route().Prepare(shop, around(t, spec.Header{Name: "A", Value: "b c"})))
}

func TestALBGetsBackendAndActionTogetherAndKeepsThePathsConditions(t *testing.T) {
	original := ingress(t, "alb", `team: web, ALB/conditions.shop: '[{"field":"source-ip"}]', ALB/transforms.shop: '[]'`, toShop)
	prepared := original.route().Prepare(shop, around(t))

	previewed := original.applied(prepared.Backends, preview)

	live := fixture.Parse[networkingv1.Ingress](t, string(previewed.json))
	paths := live.Spec.Rules[0].HTTP.Paths
	require.Len(t, paths, 2)
	of := func(path int, annotation string) string {
		assert.Equal(t, "use-annotation", paths[path].Backend.Service.Port.Name)
		assert.Equal(t, "/cart", paths[path].Path)
		return live.Annotations["alb.ingress.kubernetes.io/"+annotation+"."+paths[path].Backend.Service.Name]
	}
	assert.YAMLEq(t, `{type: forward, forwardConfig: {targetGroups: [{serviceName: shop-canary, servicePort: 80, weight: 1}]}}`,
		of(0, "actions"))
	assert.YAMLEq(t, `[{field: source-ip}, {field: http-header, httpHeaderConfig: {httpHeaderName: X-Try, values: [me]}}]`,
		of(0, "conditions"))
	assert.YAMLEq(t, `{type: forward, forwardConfig: {targetGroups: [{serviceName: shop, servicePort: 80, weight: 100},
		{serviceName: shop-canary, servicePort: 80, weight: 0}]}}`, of(1, "actions"))
	assert.YAMLEq(t, `[{field: source-ip}]`, of(1, "conditions"))
	assert.Equal(t, "[]", of(1, "transforms"))
	assert.Equal(t, []string{"shop-canary"}, prepared.TargetGroups)
	previewed.restored(prepared.Backends, original).equals(original)

	originalSpec := fixture.Parse[map[string]json.RawMessage](t, string(original.json))["spec"]
	pathsPutBack := previewed.merged(fmt.Appendf(nil, `{"spec": %s}`, originalSpec))
	assert.False(t, pathsPutBack.route().InForce(prepared.Backends, preview))
	pathsPutBack.restored(prepared.Backends, original).equals(original)
}

func TestALBsOwnActionIsReadInAnyCaseAndGetsItsTextBack(t *testing.T) {
	original := ingress(t, "alb", `ALB/target-group-attributes: "stickiness.enabled=true, stickiness.lb_cookie.duration_seconds=60",
		ALB/actions.mine: '{"Type": "forward", "ForwardConfig": {"TargetGroups": [{"ServiceName": "shop", "ServicePort": "80", "Weight": 90},
		{"targetGroupARN": "arn", "Weight": 10}]}}'`, toAction)
	to := original.route().Prepare(shop, around(t)).Backends

	split := original.applied(to, route.Split{Weight: 10})

	assert.YAMLEq(t, `{Type: forward, forwardConfig: {targetGroupStickinessConfig: {enabled: true, durationSeconds: 60}, targetGroups: [
		{serviceName: shop, servicePort: "80", weight: 810}, {serviceName: shop-canary, servicePort: "80", weight: 90},
		{targetGroupARN: arn, weight: 100}]}}`, split.route().GetAnnotations()["alb.ingress.kubernetes.io/actions.mine"])
	split.restored(to, original).equals(original)
}

func TestWhatAnALBCannotSplitSafelyIsRefused(t *testing.T) {
	ungated := func(service string) route.Surroundings {
		known := around(t)
		known.Pod, known.Services = &corev1.Pod{}, fixture.Parse[[]corev1.Service](t, prefixes.Replace("["+service+"]"))
		return known
	}
	plain := ingress(t, "alb", "", toShop).route()
	crowded := ingress(t, "alb",
		`ALB/actions.mine: '{"forwardConfig": {"targetGroups": [{"serviceName": "shop"}, {}, {}, {}, {}]}}'`, toAction)
	narrow := ingress(t, "alb", `ALB/conditions.shop: '[{"field": "source-ip", "sourceIpConfig": {"values": ["a", "b"]}}]'`, toShop)

	assertObjects(t, "", plain.Prepare(shop, around(t, preview.Header)))
	assertObjects(t, "turn that login off", plain.Prepare(shop, ungated("{metadata: {name: shop, annotations: {ALB/auth-type: oidc}}}")))
	assertObjects(t, "through node ports", plain.Prepare(shop, ungated("{metadata: {name: shop}, spec: {type: NodePort}}")))
	assertObjects(t, "no readiness gate", plain.Prepare(shop, ungated("{metadata: {name: shop}}")))
	assertObjects(t, "wildcards", plain.Prepare(shop, around(t, spec.Header{Name: "A", Value: "b*"})))
	assertObjects(t, "over 5 target groups", crowded.route().Prepare(shop, around(t)))
	assertObjects(t, "5 condition values", narrow.route().Prepare(shop, around(t, preview.Header)))
}

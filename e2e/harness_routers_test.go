package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
)

// A router is the manifests by which one kind of route sends a host's requests to the shop. The first is the route.
type router struct {
	name, kind string
	manifests  []string
	// needsSandbox is set for those that only its stand-ins serve.
	needsSandbox bool
	flags        []string
}

const (
	virtualService = "apiVersion: networking.istio.io/v1, kind: VirtualService"
	ingressPaths   = "rules: [{host: HOST, http: {paths: [{path: /, pathType: Prefix, " +
		"backend: {service: {name: shop, port: {number: 80}}}}]}}]"
)

var (
	istio = router{name: "Istio", kind: route.VirtualService, needsSandbox: true, manifests: []string{
		`{` + virtualService + `, metadata: {name: NAME}, spec: {hosts: [HOST], http: [{route: [{destination: {host: shop, subset: live}}]}]}}`,
		`{apiVersion: networking.istio.io/v1, kind: DestinationRule, metadata: {name: shop}, spec: {host: shop,
			trafficPolicy: {tls: {mode: ISTIO_MUTUAL}},
			subsets: [{name: live, labels: {app: shop}, trafficPolicy: {loadBalancer: {simple: RANDOM}}}]}}`,
	}}
	nginx = router{name: "nginx", kind: route.Ingress, manifests: []string{
		`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: NAME}, spec: {ingressClassName: nginx, ` + ingressPaths + `}}`,
	}}
	// Nothing in the sandbox injects the ALB's readiness gates, which is what --force accepts.
	alb = router{name: "ALB", kind: route.Ingress, needsSandbox: true, flags: []string{"--force"}, manifests: []string{
		`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: NAME, annotations: {alb.ingress.kubernetes.io/target-type: ip}},
			spec: {ingressClassName: alb, ` + ingressPaths + `}}`,
	}}
	traefik = router{name: "Traefik", kind: route.IngressRoute, manifests: []string{
		"{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: NAME}, " +
			"spec: {routes: [{match: 'Host(`HOST`)', kind: Rule, services: [{name: shop, port: 80}]}]}}",
	}}
	routers = []router{istio, nginx, alb, traefik}
)

// addRouter returns once requests get through it.
func (s *shop) addRouter(kind router, name string) *teamRoute {
	s.Helper()
	if cluster.gatewayURL == "" {
		s.Skip("needs SERIN_E2E_GATEWAY_URL")
	}
	if kind.needsSandbox {
		onlyOnSandbox(s.TB, "it stands in for "+kind.name)
	}
	r := &teamRoute{shop: s, Ref: route.Ref{Kind: kind.kind, Namespace: s.namespace, Name: name}, router: kind}
	r.applyRouter()
	s.eventually("the router serves", func() bool { return r.ask(nil) != "" })
	r.before = r.live()
	return r
}

// applyRouter is the team's server-side apply, which fails at a conflict.
func (r *teamRoute) applyRouter() {
	r.Helper()
	for _, manifest := range r.router.manifests {
		r.put("%s", strings.NewReplacer("HOST", r.host(), "NAME", r.Name).Replace(manifest))
	}
}

// assertRouterAsItBegan also looks at what is outside the field that Serin edits, and at the kinds that only routers need.
func (r *teamRoute) assertRouterAsItBegan() {
	r.Helper()
	r.assertAsItBegan()
	assert.Equal(r, r.before.GetAnnotations(), r.live().GetAnnotations())
	ingresses, err := cluster.NetworkingV1().Ingresses(r.namespace).List(r.Context(), ofSerin)
	require.NoError(r, err)
	assert.Empty(r, ingresses.Items)
	assert.NotContains(r, fmt.Sprint(r.destinationRules()), "canary")
}

type destinationRule struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
}

// destinationRules has the spec of each.
func (s *shop) destinationRules() map[string]string {
	s.Helper()
	resource := schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "destinationrules"}
	rules, err := kube.CustomObjects[*destinationRule](cluster.Client, resource, s.namespace).List(s.Context())
	require.NoError(s, err)
	specs := map[string]string{}
	for _, rule := range rules {
		specs[rule.Name] = string(rule.Spec)
	}
	return specs
}

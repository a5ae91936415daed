package e2e

import (
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func forEachRouter(t *testing.T, test func(*testing.T, *teamRoute)) {
	t.Parallel()
	for _, kind := range routers {
		t.Run(kind.name, func(t *testing.T) {
			if kind.name == alb.name { // each of its edits gets 30 s
				takesLong(t)
			}
			test(t, openShop(t).addRouter(kind, "shop"))
		})
	}
}

func TestEachRouterGivesExactSharesAndEndsAsItBegan(t *testing.T) {
	forEachRouter(t, func(t *testing.T, r *teamRoute) {
		file := r.withSpec(`traffic: {mode: route, drain: 2s}, ` + inBursts + `, steps: [
			{header: {name: X-Canary, value: always}, approval: {}}, {weight: 5, approval: {}}]`)
		traffic := r.sendThroughGateway(20)
		rollout := r.steer("rollout", append([]string{file, "--image", image("v2")}, r.router.flags...)...)

		rollout.awaitOutput("Step 1 of 2: waiting up to 24h")
		assert.Equal(t, "v2", r.ask(http.Header{"X-Canary": {"always"}}))
		r.awaitShare("v2", 0)
		r.steer("approve").exits(0)
		rollout.awaitOutput("Step 2 of 2: waiting up to 24h")
		r.awaitShare("v2", 0.05)
		assert.InDelta(t, 5, r.onRunner().steer("status").status().Pods.Share, 0, "as another machine reads it from the route")
		r.steer("approve").exits(0)

		rollout.isPromoted()
		r.assertNoneDropped(traffic(), "v1", "v2")
		r.assertRouterAsItBegan()
		r.applyRouter()
	})
}

func TestCleanupRestoresEachRouter(t *testing.T) {
	takesLong(t)
	forEachRouter(t, func(_ *testing.T, r *teamRoute) {
		traffic, runner := r.sendThroughGateway(20), r.onRunner()
		vanish(runner, runner.rolloutAtGate("v2", append([]string{"--route", "shop", "--drain", "2s"}, r.router.flags...)...))

		r.adjusts(spec.Changed, "cleanup")

		r.assertNoneDropped(traffic(), "v1")
		r.assertRouterAsItBegan()
	})
}

func TestIngressAndVirtualServiceShareARollout(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	edge, mesh := s.addRouter(nginx, "edge"), s.addRouter(istio, "mesh")
	s.put(`{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, metadata: {name: login},
		spec: {selector: {matchLabels: {app: shop}}, rules: [{from: [{source: {requestPrincipals: ["*"]}}]}]}}`)
	assert.Contains(t, s.serin("init", "shop").exits(0).stdout.String(), "routes: [virtualservice/mesh, ingress/edge]")
	assert.Contains(t, lines(s.rollout("v2", "--steps", "5", "--dry-run").exits(0).status().Notes),
		"With --route virtualservice/mesh --route ingress/edge, step 1 would get exactly 5 % of them, and not 20 %")

	rollout := s.rolloutAtGate("v2", "--route", "ingress/edge", "--route", "virtualservice/mesh", "--drain", "0s")

	edge.awaitShare("v2", 0.2)
	mesh.awaitShare("v2", 0.2)
	assert.JSONEq(t, `{"host": "shop-canary", "trafficPolicy": {"tls": {"mode": "ISTIO_MUTUAL"}, "loadBalancer": {"simple": "RANDOM"}}}`,
		s.destinationRules()["shop-canary"])
	s.steer("abort").exits(0)
	status := rollout.ends(spec.Aborted, spec.CauseRequested)
	eventTime(t, status, "Removed AuthorizationPolicy shop-login-canary")
	edge.assertRouterAsItBegan()
	mesh.assertRouterAsItBegan()
	assert.Equal(t, edge.before.GetGeneration(), edge.live().GetGeneration(), "the user's Ingress is never written")
}

func TestRoutesThatDelegateAreFollowed(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for _, kind := range []router{
		{name: "Istio", kind: route.VirtualService, needsSandbox: true, manifests: []string{
			`{` + virtualService + `, metadata: {name: NAME}, spec: {hosts: [HOST], http: [{delegate: {name: inner}}]}}`,
			`{` + virtualService + `, metadata: {name: inner}, spec: {http: [{route: [{destination: {host: shop}}]}]}}`,
		}},
		{name: "Traefik", kind: route.IngressRoute, manifests: []string{
			"{apiVersion: traefik.io/v1alpha1, kind: IngressRoute, metadata: {name: NAME}, " +
				"spec: {routes: [{match: 'Host(`HOST`)', kind: Rule, services: [{name: inner, kind: TraefikService}]}]}}",
			`{apiVersion: traefik.io/v1alpha1, kind: TraefikService, metadata: {name: inner},
				spec: {weighted: {services: [{name: shop, port: 80}]}}}`,
		}},
	} {
		t.Run(kind.name, func(t *testing.T) {
			r := openShop(t).addRouter(kind, "outer")

			rollout := r.rolloutAtGate("v2", "--route", r.Flag(r.namespace), "--drain", "0s")

			r.awaitShare("v2", 0.2)
			r.steer("abort").exits(0)
			rollout.ends(spec.Aborted, spec.CauseRequested)
			r.awaitShare("v1", 1)
			assert.Equal(t, r.before.GetGeneration(), r.live().GetGeneration())
			r.applyRouter()
		})
	}
}

func TestIstioMirrorsABadReleaseThatNoUserSees(t *testing.T) {
	r := openShop(t).addRouter(istio, "shop")
	traffic := r.sendThroughGateway(usualLoad)

	r.rollout("bad", "--traffic", "mirror", "--steps", "50", "--hold", "1h", "--drain", "0s").ends(spec.Failed, "errors")

	assert.Zero(t, traffic().Failed)
	r.assertRouterAsItBegan()
}

func TestALBHasItsTargetGroupBeforeTheCanaryHasPods(t *testing.T) {
	r := openShop(t).addRouter(alb, "shop")
	r.routed("v2").isRefused(spec.CauseUnsafe, "pod-readiness-gate-inject")
	states := record[*appsv1.Deployment](r.shop, cluster.AppsV1().Deployments(r.namespace))

	r.routed("v2", "--force").awaitOutput("Created Deployment")

	bindings := kube.CustomObjects[*metav1.PartialObjectMetadata](cluster.Client, route.TargetGroupBindings, r.namespace)
	binding, err := bindings.Get(t.Context(), "shop-canary", metav1.GetOptions{})
	require.NoError(t, err)
	r.steer("abort").exits(0)
	revision := func(object metav1.Object) int { // the sandbox has one etcd, so these give the order of all writes
		number, err := strconv.Atoi(object.GetResourceVersion())
		require.NoError(t, err)
		return number
	}
	seen := states()
	first := slices.IndexFunc(seen, func(state *appsv1.Deployment) bool { return state.Name == "shop-canary" })
	assert.Less(t, revision(binding), revision(seen[first]))
	r.assertRouterAsItBegan()
}

func TestCanaryIngressExpiresWithTheCanary(t *testing.T) {
	takesLong(t)
	r := openShop(t).addRouter(nginx, "shop")
	traffic := r.sendThroughGateway(usualLoad / 2)
	flags := loseCanaryUnwatched(r.shop, func() { bringExpiryForward(r.shop) }, "--route", "ingress/shop", "--drain", "0s")
	r.eventually("the canary's Ingress is gone", func() bool {
		_, err := cluster.NetworkingV1().Ingresses(r.namespace).Get(t.Context(), "shop-canary", metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})

	eventTime(t, r.rollout("v2", flags...).isPromoted(), "The canary expired")

	r.assertNoneDropped(traffic(), "v1", "v2")
	r.assertRouterAsItBegan()
}

func TestCanaryIngressIsGuardedAndFollowsTheUsers(t *testing.T) {
	r := openShop(t).addRouter(nginx, "shop")
	patch := func(name string, kind types.PatchType, text string) {
		_, err := r.objects().Patch(t.Context(), name, kind, []byte(text), metav1.PatchOptions{FieldManager: "colleague"})
		require.NoError(t, err)
	}
	rollout := r.rolloutAtGate("v2", "--route", "ingress/shop", "--drain", "0s")

	patch("shop-canary", types.MergePatchType, `{"metadata": {"annotations": {"nginx.ingress.kubernetes.io/canary-weight": "90"}}}`)
	rollout.awaitOutput("Field manager colleague has reset the weights")
	r.awaitShare("v2", 0.2)
	patch("shop", types.JSONPatchType, `[{"op": "replace", "path": "/spec/rules/0/http/paths/0/backend/service/name", "value": "other"}]`)

	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseRouteChanged).Reason, "changed where it sends to shop")
	r.assertNothingLeft()
}

func TestLosingItsLoneCanaryPodDoesNotMakeTraefikDropTheRoute(t *testing.T) {
	r := openShop(t).addRouter(traefik, "shop")
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s", "--steps", "5", "--env", "WARMUP_MS=5000")
	require.Contains(t, r.liveRules(), `"nativeLB":true`)
	traffic := r.sendThroughGateway(usualLoad)

	require.NoError(t, cluster.CoreV1().Pods(r.namespace).DeleteCollection(t.Context(), metav1.DeleteOptions{}, ofSerin))

	r.eventually("the canary has left the route", func() bool { return r.liveRules() == string(r.before.Current()) })
	rollout.awaitOutput("The canary's pods are back")
	report := traffic()
	assert.Less(t, report.Dropped, report.Requests/20, "at most its own share, for a moment")
	r.steer("abort").exits(0)
	r.assertRouterAsItBegan()
}

func TestRouterMistakesAreRefused(t *testing.T) {
	s := openShop(t)
	s.addRouter(nginx, "shop")
	s.addRouter(traefik, "shop")
	s.put(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: other},
		spec: {ingressClassName: unknown, defaultBackend: {service: {name: shop, port: {number: 80}}}}}`)

	s.rollout("v2", "--route", "shop").isRefused(spec.CauseInvalid, "may mean ingress/shop and ingressroute/shop")
	s.rollout("v2", "--route", "ingress/other").isRefused(spec.CauseUnsafe, "Serin drives the Ingresses of ingress-nginx and of AWS's ALB")
	s.rollout("v2", "--route", "ingress/shoop").isRefused(spec.CauseNotFound, "has no Ingress shoop")
	s.rollout("v2", "--route", "ingress/shop", "--traffic", "mirror").isRefused(spec.CauseUnsafe, "cannot mirror")
	found := s.rollout("v2", "--traffic", "route", "--dry-run").exits(0).status()
	assert.Contains(t, lines(found.Warnings), "/other also sends to shop, and its controller has no weights")

	s.addRoute(route.Ref{Kind: route.HTTP, Namespace: s.namespace, Name: "gateway"}, toShop)
	assert.Contains(t, lines(s.rollout("v2", "--traffic", "route", "--dry-run").exits(0).status().Notes),
		"through HTTPRoute "+s.namespace+"/gateway. All other")
}

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/sandbox"
	"github.com/serin-rollouts/serin/spec"
)

func TestRouteGivesExactSharesAndEndsAsItBegan(t *testing.T) {
	r := openRoutedShop(t)
	file := r.withSpec(`traffic: {route: shop, drain: 2s}, ` + inBursts + `, steps: [
		{header: {name: X-Canary, value: always}, approval: {}}, {weight: 1, approval: {}}, {weight: 10, approval: {}},
		{weight: 50, approval: {}}, {weight: 90, approval: {}}, {weight: 100, approval: {}}]`)
	traffic := r.sendThroughGateway(20)
	rollout := r.steer("rollout", file, "--image", image("v2"))

	for i, weight := range []float64{0, 0.01, 0.1, 0.5, 0.9, 1} {
		rollout.awaitOutput(fmt.Sprintf("Step %d of 6: waiting up to 24h", i+1))
		r.awaitShare("v2", weight)
		assert.InDelta(t, 100*weight, r.steer("status").status().Pods.Share, 0.001)
		assert.EqualValues(t, 4, r.endpoints("shop"), "stable's Service never has a canary pod")
		if i == 0 {
			r.eventually("the header leads to the canary", func() bool { return r.ask(http.Header{"X-Canary": {"always"}}) == "v2" })
		}
		r.steer("approve").exits(0)
	}

	rollout.isPromoted()
	r.assertNoneDropped(traffic(), "v1", "v2")
	r.assertAsItBegan()
	r.rules = "[{backendRefs: [{name: shop, port: 80, weight: 5}]}]"
	assert.NoError(t, r.applyRoute(false), "the team's next apply")
}

func TestBlueGreenIsJudgedAgainstStablesLastRate(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	traffic := r.sendThroughGateway(usualLoad)
	blueGreen := []string{"--steps", "0,100", "--hold", "4s", "--checks", "auto", "--warmup", "0s"}

	// A trickle would catch it before the switch, while stable still has traffic.
	status := r.routed("bad", append(blueGreen, "--ramp", "off")...).ends(spec.Failed, "errors")
	r.routed("v2", blueGreen...).isPromoted()

	assert.Contains(t, status.Reason, "when it last had traffic")
	r.assertNoneDropped(traffic(), "v1", "bad", "v2")
	r.assertAsItBegan()
}

func TestEveryRuleOfEveryRouteIsSplit(t *testing.T) {
	r := openRoutedShop(t)
	legacy := r.service.DeepCopy()
	legacy.ObjectMeta, legacy.Spec.ClusterIP, legacy.Spec.ClusterIPs = named("legacy"), "", nil
	create(r.shop, cluster.CoreV1().Services(r.namespace), legacy)
	grpc := r.addRoute(route.Ref{Kind: route.GRPC, Namespace: r.namespace, Name: "rpc"}, toShop)
	rich := r.addRoute(route.Ref{Kind: route.HTTP, Namespace: r.namespace, Name: "rich"}, `[
		{filters: [{type: URLRewrite, urlRewrite: {hostname: inside}}], backendRefs: [{name: shop, port: 80}]},
		{matches: [{path: {value: /old}}], backendRefs: [{name: shop, port: 80, weight: 70}, {name: legacy, port: 80, weight: 30}]},
		{matches: [{path: {value: /gone}}], filters: [{type: RequestRedirect, requestRedirect: {hostname: elsewhere}}]}]`)

	rollout := r.rolloutAtGate("v2", "--traffic", "route", "--drain", "0s")

	assert.Contains(t, grpc.liveRules(), `"name":"shop-canary","port":80,"weight":20`)
	assert.Contains(t, rich.liveRules(), `"name":"shop-canary","port":80,"weight":1400`)
	assert.Contains(t, rich.liveRules(), "URLRewrite")
	r.steer("abort").exits(0)
	rollout.ends(spec.Aborted, spec.CauseRequested)
	for _, each := range []*teamRoute{r, grpc, rich} {
		each.assertAsItBegan()
	}
}

func TestRouteInAnotherNamespaceGetsAGrantForTheCanary(t *testing.T) {
	s := openShop(t)
	edge := s.anotherNamespace()
	grants := kube.CustomObjects[*gatewayv1.ReferenceGrant](cluster.Client, route.Grants, s.namespace)
	create(s, grants, &gatewayv1.ReferenceGrant{
		TypeMeta: metav1.TypeMeta{APIVersion: route.Grants.GroupVersion().String(), Kind: "ReferenceGrant"}, ObjectMeta: named("edge"),
		Spec: gatewayv1.ReferenceGrantSpec{
			From: []gatewayv1.ReferenceGrantFrom{{Group: gatewayv1.GroupName, Kind: route.HTTP, Namespace: gatewayv1.Namespace(edge)}},
			To:   []gatewayv1.ReferenceGrantTo{{Kind: "Service", Name: new(gatewayv1.ObjectName("shop"))}},
		},
	})
	r := s.addRoute(route.Ref{Kind: route.HTTP, Namespace: edge, Name: "shop"},
		"[{backendRefs: [{name: shop, namespace: "+s.namespace+", port: 80}]}]")
	traffic := r.sendThroughGateway(usualLoad)

	r.routed("v2", "--steps", "50", "--hold", "2s", "--promote", "never").ends(spec.Verified, spec.CausePassed)

	r.assertNoneDropped(traffic(), "v1", "v2")
	r.assertAsItBegan()
	left, err := grants.List(t.Context())
	require.NoError(t, err)
	assert.Len(t, left, 1)
}

func TestCanaryServiceOfEveryTypeIsInternalAndKeepsItsPorts(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for _, kind := range []string{"NodePort", "LoadBalancer", "headless"} {
		t.Run(kind, func(t *testing.T) {
			s := newShop(t)
			target := s.service.Spec.Ports[0].TargetPort
			s.service.Annotations = map[string]string{"external-dns.alpha.kubernetes.io/hostname": "shop.example"}
			s.service.Spec.Ports = append(s.service.Spec.Ports,
				corev1.ServicePort{Name: "grpc", Port: 90, TargetPort: target, AppProtocol: new("kubernetes.io/h2c")}, corev1.ServicePort{Name: "dns",
					Port: 53, Protocol: "UDP"})
			s.pod().Containers[0].Ports = append(s.pod().Containers[0].Ports, corev1.ContainerPort{ContainerPort: 53, Protocol: "UDP"})
			if s.service.Spec.Type = corev1.ServiceType(kind); kind == "headless" {
				s.service.Spec.Type, s.service.Spec.ClusterIP = "", corev1.ClusterIPNone
			}
			r := s.openRouted()

			rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")

			made, err := cluster.CoreV1().Services(s.namespace).Get(t.Context(), "shop-canary", metav1.GetOptions{})
			require.NoError(t, err)
			want := s.service.DeepCopy().Spec.Ports
			for i := range want {
				want[i].NodePort = 0
			}
			assert.Equal(t, want, made.Spec.Ports)
			assert.Equal(t, corev1.ServiceTypeClusterIP, made.Spec.Type)
			assert.Equal(t, kind == "headless", made.Spec.ClusterIP == corev1.ClusterIPNone)
			assert.Empty(t, made.Annotations)
			s.steer("abort").exits(0)
			rollout.ends(spec.Aborted, spec.CauseRequested)
		})
	}
}

func TestDrainCoversALateGatewayAndLongRequests(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for drain, loses := range map[string]bool{"10s": false, "0s": true} {
		t.Run(drain, func(t *testing.T) {
			s := newShop(t)
			s.setEnv("DELAY_MS", "1000")
			r := s.openRouted()
			r.misbehave(sandbox.GatewayLag, "5s")
			traffic := r.sendThroughGateway(usualLoad)

			r.routed("v2", "--steps", "50", "--hold", "7s", "--drain", drain, "--promote", "never").ends(spec.Verified, spec.CausePassed)

			assert.Equal(t, loses, traffic().Dropped > 0, traffic())
		})
	}
}

func TestWeightsThatKeepBeingResetAbortAndNameTheWriter(t *testing.T) {
	r := openRoutedShop(t)
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")

	for range 4 {
		r.eventually("the weights are set", func() bool { return strings.Contains(r.liveRules(), `"weight":20`) })
		require.NoError(t, r.applyRoute(true))
	}

	assert.Equal(t, "field manager team keeps resetting the weights of "+r.String(), rollout.ends(spec.Aborted, spec.CauseRouteChanged).Reason)
	r.assertAsItBegan()
	assert.NoError(t, r.applyRoute(false))
}

func TestProofFromBeforeAResetIsDropped(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	traffic := r.sendThroughGateway(usualLoad)
	rollout := r.routed("v2", "--steps", "90", "--checks", "auto", "--warmup", "0s", "--promote", "manual").awaitOutput("serin approve")
	traffic()

	require.NoError(t, r.applyRoute(true))
	rollout.awaitOutput("measuring this step anew")
	r.eventually("the proof is gone", func() bool { return checkNamed(t, r.steer("status").status(), "errors").State == spec.CheckNoData })
	r.steer("approve").exits(0)

	rollout.ends(spec.Inconclusive, spec.CauseNoData)
}

func TestNoWeightGoesToABackendThatTheGatewayRefuses(t *testing.T) {
	r := openRoutedShop(t)
	r.misbehave(sandbox.GatewayUnresolved, "shop-canary")
	traffic := r.sendThroughGateway(usualLoad)

	status := r.routed("v2").ends(spec.Inconclusive, spec.CauseRouteRejected)

	assert.Contains(t, status.Reason, "ResolvedRefs=False")
	r.assertNoneDropped(traffic(), "v1")
	r.assertAsItBegan()
}

func TestStaleAcceptanceIsNotTrustedAndDoesNotHangTheRollback(t *testing.T) {
	r := openRoutedShop(t)
	r.misbehave(sandbox.GatewayStopped, "yes")

	status := r.routed("v2", "--ready-timeout", "8s").ends(spec.Inconclusive, spec.CauseRouteRejected)

	assert.Contains(t, status.Reason, "has not reported Accepted for generation 2")
	r.assertAsItBegan()
}

func TestCanaryStaysWhileAStoppedGatewayMayStillSendToIt(t *testing.T) {
	r := openRoutedShop(t)
	traffic := r.sendThroughGateway(usualLoad)
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--ready-timeout", "8s")
	r.misbehave(sandbox.GatewayStopped, "yes")

	r.steer("abort")

	assert.Contains(t, rollout.ends(spec.NeedsAttention, spec.CauseCleanupFailed).Reason, "the gateway may still be sending to the canary")
	assert.NotContains(t, r.liveRules(), "shop-canary")
	r.assertNoneDropped(traffic(), "v1", "v2")
}

func TestRouteMistakesAreRefused(t *testing.T) {
	r := openRoutedShop(t)
	full := r.addRoute(route.Ref{Kind: route.HTTP, Namespace: r.namespace, Name: "full"},
		"["+strings.Repeat("{backendRefs: [{name: shop, port: 80}]},", 9)+"]")
	header := r.withSpec(`image: "` + image("v2") + `", steps: [{header: {name: A, value: b}}, {weight: 5}]`)
	r.grant("releaser", documentedRole(t).Rules...)

	r.rollout("v2", "--route", "shoop").isRefused(spec.CauseNotFound, "has no route named shoop")
	r.routed("v2", "--steps", "90", "--canary-max", "2").isRefused(spec.CauseUnsafe, "raise --canary-max to 4")
	r.steer("rollout", header, "--route", "full").isRefused(spec.CauseUnsafe, "the cluster rejects the canary in "+full.String())
	r.routed("v2", "--dry-run", "--as", r.account("releaser")).ends(spec.Planned, spec.CausePassed)

	assert.Equal(t, r.before.GetGeneration(), r.live().GetGeneration())
}

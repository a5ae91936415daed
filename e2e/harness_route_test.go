package e2e

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/sandbox/load"
)

const toShop = "[{backendRefs: [{name: shop, port: 80}]}]"

// teamRoute is a route that a test has applied.
type teamRoute struct {
	*shop
	route.Ref
	// An HTTPRoute or a GRPCRoute has rules, and any other route its router.
	rules  string
	router router
	before *route.Route
}

func openRoutedShop(t *testing.T) *teamRoute {
	t.Helper()
	return newShop(t).openRouted()
}

func (s *shop) openRouted() *teamRoute {
	s.Helper()
	return s.open().addRoute(route.Ref{Kind: route.HTTP, Namespace: s.namespace, Name: "shop"}, toShop)
}

func (s *shop) addRoute(ref route.Ref, rules string) *teamRoute {
	s.Helper()
	if cluster.gatewayURL == "" {
		s.Skip("needs SERIN_E2E_GATEWAY and SERIN_E2E_GATEWAY_URL")
	}
	r := &teamRoute{shop: s, Ref: ref, rules: rules}
	require.NoError(s, r.applyRoute(false))
	s.eventually("the route is accepted", func() bool {
		r.before = r.live()
		why := r.before.Status(r.before.GetGeneration()).Problem
		return why == "" && (ref.Kind == route.GRPC || r.ask(nil) != "")
	})
	return r
}

func (r *teamRoute) host() string { return r.Name + "." + r.Namespace + ".test" }

func (r *teamRoute) objects() kube.Custom[*route.Route] {
	return kube.CustomObjects[*route.Route](cluster.Client, r.Resource(), r.Namespace)
}

// applyRoute is a server-side apply. GitOps forces it.
func (r *teamRoute) applyRoute(force bool) error {
	namespace, name, _ := strings.Cut(cluster.gateway, "/")
	manifest, err := yaml.YAMLToJSON(fmt.Appendf(nil, `{apiVersion: gateway.networking.k8s.io/v1, kind: %s, metadata: {name: %s},
		spec: {parentRefs: [{namespace: %s, name: %s}], hostnames: [%s], rules: %s}}`, r.Kind, r.Name, namespace, name, r.host(), r.rules))
	if err == nil {
		_, err = r.objects().Patch(r.Context(), r.Name, types.ApplyPatchType, manifest, metav1.PatchOptions{FieldManager: team, Force: &force})
	}
	return err
}

func (r *teamRoute) live() *route.Route {
	r.Helper()
	live, err := r.objects().Get(r.Context(), r.Name, metav1.GetOptions{})
	require.NoError(r, err)
	return live
}

func (r *teamRoute) liveRules() string {
	return string(r.live().Current())
}

// misbehave sets one of the annotations that the sandbox's gateway obeys.
func (r *teamRoute) misbehave(annotation, value string) {
	r.Helper()
	onlyOnSandbox(r.TB, "its gateway can misbehave")
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, annotation, value)
	_, err := r.objects().Patch(r.Context(), r.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(r, err)
}

// routed is the shop's rollout through this route, with a drain that suits a gateway on the same machine.
func (r *teamRoute) routed(tag string, flags ...string) *command {
	r.Helper()
	return r.rollout(tag, append([]string{"--route", r.Namespace + "/" + r.Name, "--drain", "2s"}, flags...)...)
}

// ask returns the version that answers one request through the gateway.
func (r *teamRoute) ask(header http.Header) string {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, cluster.gatewayURL, nil)
	require.NoError(r, err)
	if request.Host = r.host(); header != nil {
		request.Header = header
	}
	response, err := http.DefaultClient.Do(request)
	require.NoError(r, err)
	require.NoError(r, response.Body.Close())
	return response.Header.Get("X-Version")
}

// inBursts is the fields of a Rollout that is to be promoted after awaitShare. The end of each burst is a steep fall in traffic,
// which Serin cannot always tell from a canary that drops requests.
const inBursts = "checkMode: health, hold: 0s, checks: [{missingRequests: {}, disabled: true}]"

// awaitShare waits until a sample is within four standard errors of the weight.
func (r *teamRoute) awaitShare(tag string, weight float64) {
	r.Helper()
	const sample = 2000
	r.eventually(fmt.Sprintf("%s gets %g of the requests", tag, weight), func() bool {
		var got float64
		for range sample {
			if r.ask(nil) == tag {
				got++
			}
		}
		r.Logf("at weight %g, %s answered %g of %d", weight, tag, got, sample)
		return math.Abs(got-weight*sample) <= 4*math.Sqrt(sample*weight*(1-weight))
	})
}

func (r *teamRoute) sendThroughGateway(perSecond int) (stop func() load.Report) {
	if cluster.proxy == "" { // it runs beside the gateway, with no tunnel in between
		stop = sync.OnceValue(runLoadCommand(r.shop, perSecond, cluster.gatewayURL, "-host", r.host()))
		r.Cleanup(func() { stop() })
		return stop
	}
	ctx, cancel := context.WithCancel(r.Context())
	report := make(chan load.Report, 1)
	go func() { report <- load.Run(ctx, cluster.gatewayURL, r.host(), perSecond) }()
	return sync.OnceValue(func() load.Report {
		cancel()
		return <-report
	})
}

func (r *teamRoute) assertAsItBegan() {
	r.Helper()
	after := r.live()
	assert.JSONEq(r, string(r.before.Current()), string(after.Current()))
	for _, entry := range after.GetManagedFields() {
		assert.NotEqual(r, "serin", entry.Manager)
	}
	r.assertNothingLeft()
}

package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/routing"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// readRoutes reads those that are named, or else all in the namespace that send to stable. It needs the Services.
func (p reader) readRoutes(ctx context.Context) (err error) {
	if !p.request.Traffic.Mode.Routed() || p.request.Undo {
		return nil
	}
	if names := p.request.Traffic.RouteNames(); len(names) > 0 {
		p.cluster.Found, err = p.searchRoutes().Named(ctx, names)
	} else {
		p.cluster.Found, err = p.searchRoutes().All(ctx)
	}
	if err != nil {
		return err
	}
	needsGrant := func(r *route.Route) bool {
		return r.GetNamespace() != p.target.Namespace && r.Ref().Resource().Group == route.Grants.Group
	}
	if slices.ContainsFunc(p.cluster.Routes, needsGrant) {
		grants, err := kube.CustomObjects[*gatewayv1.ReferenceGrant](p.client, route.Grants, p.target.Namespace).List(ctx)
		for _, grant := range grants {
			p.cluster.Grants = append(p.cluster.Grants, *grant)
		}
		return kube.FailedTo("list ReferenceGrants", err)
	}
	return nil
}

// readMirroring asks the class of each route's gateways. What it may not read, or a mesh does not say, stays unknown.
func (p reader) readMirroring(ctx context.Context) {
	p.cluster.Mirroring = map[route.Ref]bool{}
	needed := []gatewayv1.FeatureName{"HTTPRouteRequestMirror"}
	if slices.ContainsFunc(p.request.Steps, func(step spec.Step) bool { return step.Weight < 100 }) {
		needed = append(needed, "HTTPRouteRequestPercentageMirror")
	}
	for _, r := range p.cluster.Routes {
		can, known := true, true
		for _, parent := range r.Plan(p.cluster.Backends(r.GetNamespace())).Parents {
			features := p.featuresOf(ctx, string(ptr.Deref(parent.Namespace, gatewayv1.Namespace(r.GetNamespace()))), parent)
			known = known && len(features) > 0
			for _, feature := range needed {
				can = can && (len(features) == 0 || slices.Contains(features, gatewayv1.SupportedFeature{Name: feature}))
			}
		}
		if known || !can {
			p.cluster.Mirroring[r.Ref()] = can
		}
	}
}

func (p reader) featuresOf(ctx context.Context, namespace string, parent gatewayv1.ParentReference) []gatewayv1.SupportedFeature {
	version := schema.GroupVersion(gatewayv1.GroupVersion)
	gateways := kube.CustomObjects[*gatewayv1.Gateway](p.client, version.WithResource("gateways"), namespace)
	gateway, err := gateways.Get(ctx, string(parent.Name), metav1.GetOptions{})
	if err != nil || ptr.Deref(parent.Kind, "Gateway") != "Gateway" {
		return nil
	}
	classes := kube.CustomObjects[*gatewayv1.GatewayClass](p.client, version.WithResource("gatewayclasses"), "")
	class, err := classes.Get(ctx, string(gateway.Spec.GatewayClassName), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return class.Status.SupportedFeatures
}

func (p reader) searchRoutes() *routing.Search {
	mirror := p.request.Traffic.Mode == spec.TrafficMirror
	return &routing.Search{Client: p.client, Namespace: p.target.Namespace, Backends: p.cluster.Backends, Mirror: mirror}
}

// suggestRoutes names the routes that would give exact shares, where pods do not. It is only a help, so an error does not matter.
func (p reader) suggestRoutes(ctx context.Context) {
	inexact := slices.IndexFunc(p.result.Steps, func(step spec.StepStatus) bool { return step.Share != float64(step.Weight) })
	if p.request.Traffic.Mode != spec.TrafficPods || p.request.Replicas != nil || inexact < 0 || len(p.result.Stable.Services) == 0 {
		return
	}
	found, err := p.searchRoutes().All(ctx)
	if err != nil || len(found.Routes) == 0 {
		return
	}
	var names, flags []string
	for _, r := range found.Routes {
		names, flags = append(names, r.Ref().String()), append(flags, "--route "+r.Ref().Flag(p.target.Namespace))
	}
	step := p.result.Steps[inexact]
	p.result.Notes = append(p.result.Notes, fmt.Sprintf(
		"Requests come through %s. With %s, step %d would get exactly %d %% of them, and not %g %%",
		words.List(names), strings.Join(flags, " "), inexact+1, step.Weight, step.Share))
}

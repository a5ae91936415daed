package activities

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

var routeKinds = []string{route.HTTP, route.GRPC}

func routes(client *kube.Client, ref route.Ref) kube.Custom[*route.Route] {
	return kube.CustomObjects[*route.Route](client, ref.Resource(), ref.Namespace)
}

func grants(client *kube.Client, namespace string) kube.Custom[*gatewayv1.ReferenceGrant] {
	return kube.CustomObjects[*gatewayv1.ReferenceGrant](client, route.Grants, namespace)
}

// readRoutes reads those that are named, or else all in the namespace that send to stable. It needs the Services.
func (p *planning) readRoutes(ctx context.Context) (err error) {
	if !p.request.Traffic.Mode.Routed() || p.request.Undo {
		return nil
	}
	names := p.request.Traffic.RouteNames()
	if len(names) == 0 {
		return p.findRoutes(ctx)
	}
	for _, name := range names {
		r, err := p.readRoute(ctx, name)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(p.around.Routes, func(other *route.Route) bool { return other.UID == r.UID }) {
			p.around.Routes = append(p.around.Routes, r)
		}
	}
	if slices.ContainsFunc(p.around.Routes, func(r *route.Route) bool { return r.Namespace != p.target.Namespace }) {
		p.around.Grants, err = grants(p.client, p.target.Namespace).List(ctx)
	}
	return failedTo("list ReferenceGrants", err)
}

// readMirroring asks the class of each route's gateways. What it may not read, or a mesh does not say, stays unknown.
func (p *planning) readMirroring(ctx context.Context) {
	p.around.Mirroring = map[route.Ref]bool{}
	needed := []gatewayv1.FeatureName{"HTTPRouteRequestMirror"}
	if slices.ContainsFunc(p.request.Steps, func(step spec.Step) bool { return step.Weight < 100 }) {
		needed = append(needed, "HTTPRouteRequestPercentageMirror")
	}
	for _, r := range p.around.Routes {
		can, known := true, true
		for _, parent := range r.Spec.ParentRefs {
			features := p.featuresOf(ctx, string(ptr.Deref(parent.Namespace, gatewayv1.Namespace(r.Namespace))), parent)
			known = known && len(features) > 0
			for _, feature := range needed {
				can = can && (len(features) == 0 || slices.Contains(features, gatewayv1.SupportedFeature{Name: feature}))
			}
		}
		if known || !can {
			p.around.Mirroring[r.Ref()] = can
		}
	}
}

func (p *planning) featuresOf(ctx context.Context, namespace string, parent gatewayv1.ParentReference) []gatewayv1.SupportedFeature {
	version := schema.GroupVersion(gatewayv1.GroupVersion)
	gateway, err := kube.CustomObjects[*gatewayv1.Gateway](p.client, version.WithResource("gateways"), namespace).Get(ctx, string(parent.Name), metav1.GetOptions{})
	if err != nil || ptr.Deref(parent.Kind, "Gateway") != "Gateway" {
		return nil
	}
	class, err := kube.CustomObjects[*gatewayv1.GatewayClass](p.client, version.WithResource("gatewayclasses"), "").Get(ctx, string(gateway.Spec.GatewayClassName), metav1.GetOptions{})
	if err != nil {
		return nil
	}
	return class.Status.SupportedFeatures
}

func (p *planning) findRoutes(ctx context.Context) error {
	for _, kind := range routeKinds {
		all, err := routes(p.client, route.Ref{Kind: kind, Namespace: p.target.Namespace}).List(ctx)
		if err != nil {
			return failedTo("list "+kind+"s", err)
		}
		backends := p.around.Backends(p.target.Namespace)
		p.around.Routes = append(p.around.Routes, slices.DeleteFunc(all, func(r *route.Route) bool { return len(backends.Stable(r.Spec.Rules)) == 0 })...)
	}
	return nil
}

func (p *planning) readRoute(ctx context.Context, name spec.RouteName) (*route.Route, error) {
	ref := route.Ref{Namespace: cmp.Or(name.Namespace, p.target.Namespace), Name: name.Name}
	kinds := slices.DeleteFunc(slices.Clone(routeKinds), func(kind string) bool { return name.Kind != "" && !strings.EqualFold(name.Kind, kind) })
	for _, ref.Kind = range kinds {
		if r, err := routes(p.client, ref).Get(ctx, ref.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return r, failedTo("read "+ref.String(), err)
		}
	}
	return nil, verdict.Refusal(spec.CauseNotFound, fmt.Sprintf("namespace %s has no %s %s: check --route, which takes NAME or NAMESPACE/NAME, and that Gateway API is installed",
		ref.Namespace, strings.Join(kinds, " or "), ref.Name))
}

// tryRoutes returns what the server has against any step's rules, such as there being too many.
func (p *planning) tryRoutes(ctx context.Context) (rejections []string, _ error) {
	for i, routed := range p.result.Routes {
		for _, split := range trialSplits(p.request.Steps) {
			rules := routed.Backends.Apply(p.around.Routes[i].Spec.Rules, split)
			stored, err := kube.TryPatch(ctx, routes(p.client, routed.Ref), routed.Name, kube.Set(rules, "spec", "rules"))
			switch {
			case kube.Permanent(err):
				rejections = append(rejections, fmt.Sprintf("the cluster rejects the canary in %s: %s", routed, words.Line(err.Error(), longestMessage)))
			case err != nil:
				return nil, failedTo("try to change "+routed.String(), err)
			case !routed.Backends.InForce(stored.Spec.Rules, split):
				rejections = append(rejections, fmt.Sprintf("an admission webhook changes the weights in %s: exempt the field manager serin, or use --traffic pods", routed))
			}
		}
	}
	return slices.Compact(rejections), nil
}

// trialSplits are the first and the last weight, and each header.
func trialSplits(steps []spec.Step) (splits []route.Split) {
	for i, step := range steps {
		if step.Header.Name != "" || i == 0 || i == len(steps)-1 {
			splits = append(splits, route.Split{Weight: step.Weight, Header: step.Header})
		}
	}
	return splits
}

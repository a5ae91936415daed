package plan

import (
	"context"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// readRoutes reads those that are named, or else all in the namespace that send to stable. It needs the Services.
func (p reader) readRoutes(ctx context.Context) error {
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
		if !slices.ContainsFunc(p.cluster.Routes, func(other *route.Route) bool { return other.GetUID() == r.GetUID() }) {
			p.cluster.Routes = append(p.cluster.Routes, r)
		}
	}
	if slices.ContainsFunc(p.cluster.Routes, func(r *route.Route) bool { return r.GetNamespace() != p.target.Namespace }) {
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

func (p reader) findRoutes(ctx context.Context) error {
	backends := p.cluster.Backends(p.target.Namespace)
	sendsElsewhere := func(r *route.Route) bool { return len(r.Plan(backends).Services) == 0 }
	for _, kind := range route.Kinds {
		all, err := observe.Routes(p.client, route.Ref{Kind: kind.Name, Namespace: p.target.Namespace}).List(ctx)
		if err != nil {
			return kube.FailedTo("list "+kind.Name+"s", err)
		}
		p.cluster.Routes = append(p.cluster.Routes, slices.DeleteFunc(all, sendsElsewhere)...)
	}
	return nil
}

// readRoute tries each kind of route, unless the name has one.
func (p reader) readRoute(ctx context.Context, name string) (*route.Route, error) {
	named, _ := route.ParseRef(name, p.target.Namespace) // the request has been validated
	var tried []string
	for _, kind := range route.Kinds {
		if named.Kind != "" && named.Kind != kind.Name {
			continue
		}
		ref := route.Ref{Kind: kind.Name, Namespace: named.Namespace, Name: named.Name}
		if r, err := observe.Routes(p.client, ref).Get(ctx, ref.Name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return r, kube.FailedTo("read "+ref.String(), err)
		}
		tried = append(tried, kind.Name)
	}
	return nil, verdict.New(spec.Refused, spec.CauseNotFound,
		"namespace %s has no %s %s: check --route, which takes NAME or NAMESPACE/NAME, and that Gateway API is installed",
		named.Namespace, strings.Join(tried, " or "), named.Name)
}

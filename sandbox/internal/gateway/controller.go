// Package gateway stands in for a Gateway API implementation. It serves every route, whatever its parents are named.
package gateway

import (
	"context"
	"encoding/json"
	"log"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	listers "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Annotations that make the gateway misbehave. Package sandbox describes them.
const (
	Lag        = "sandbox.test/lag"
	Stopped    = "sandbox.test/stopped"
	Unresolved = "sandbox.test/unresolved"
)

var version = schema.GroupVersion(gatewayv1.GroupVersion)

// Resources are the two kinds of route, and then the grants.
var Resources = []schema.GroupVersionResource{
	version.WithResource("httproutes"), version.WithResource("grpcroutes"),
	version.WithResource("referencegrants"),
}

// Gateway keeps the routes that are in force. A GRPCRoute is read as an HTTPRoute, whose shape it shares.
type Gateway struct {
	client   dynamic.Interface
	factory  dynamicinformer.DynamicSharedInformerFactory
	services listers.ServiceLister
	log      *log.Logger

	mu      sync.RWMutex
	inForce map[types.UID]*gatewayv1.HTTPRoute
}

// New returns a gateway that serves nothing until it is run.
func New(client dynamic.Interface, services listers.ServiceLister, log *log.Logger) *Gateway {
	return &Gateway{
		client: client, factory: dynamicinformer.NewDynamicSharedInformerFactory(client, 0), services: services, log: log,
		inForce: map[types.UID]*gatewayv1.HTTPRoute{},
	}
}

// Run follows the routes until ctx ends. It polls all of them, which is simpler than tracking what each depends on.
func (g *Gateway) Run(ctx context.Context) {
	const pollInterval = 50 * time.Millisecond
	for _, resource := range Resources {
		g.factory.ForResource(resource)
	}
	g.factory.Start(ctx.Done())
	defer g.factory.Shutdown()
	reported := map[types.UID]report{}
	for ctx.Err() == nil {
		for _, resource := range Resources[:2] {
			for _, route := range list[gatewayv1.HTTPRoute](g, resource) {
				now := report{route.Generation, g.resolves(route)}
				if _, stopped := route.Annotations[Stopped]; stopped || reported[route.UID] == now {
					continue
				}
				g.apply(route)
				if err := g.writeStatus(ctx, resource, route, now); err == nil {
					reported[route.UID] = now
				} else if ctx.Err() == nil && !apierrors.IsNotFound(err) {
					g.log.Printf("report on route %s: %v", route.Name, err)
				}
			}
		}
		time.Sleep(pollInterval)
	}
}

func list[T any](g *Gateway, resource schema.GroupVersionResource) (objects []*T) {
	for _, item := range g.factory.ForResource(resource).Informer().GetStore().List() {
		if object := new(T); runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, object) == nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func (g *Gateway) apply(route *gatewayv1.HTTPRoute) {
	takeEffect := func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if current := g.inForce[route.UID]; current == nil || current.Generation < route.Generation {
			g.inForce[route.UID] = route
		}
	}
	if lag, err := time.ParseDuration(route.Annotations[Lag]); err == nil && route.Generation > 1 {
		time.AfterFunc(lag, takeEffect)
		return
	}
	takeEffect()
}

func (g *Gateway) resolves(route *gatewayv1.HTTPRoute) bool {
	return !slices.ContainsFunc(route.Spec.Rules, func(rule gatewayv1.HTTPRouteRule) bool {
		return slices.ContainsFunc(rule.BackendRefs, func(backend gatewayv1.HTTPBackendRef) bool {
			return g.resolve(route, backend.BackendObjectReference) == nil
		})
	})
}

// resolve is nil for a Service that is missing, or that the route may not refer to.
func (g *Gateway) resolve(route *gatewayv1.HTTPRoute, backend gatewayv1.BackendObjectReference) *cache.ObjectName {
	service := cache.NewObjectName(string(ptr.Deref(backend.Namespace, gatewayv1.Namespace(route.Namespace))), string(backend.Name))
	if _, err := g.services.Services(service.Namespace).Get(service.Name); err != nil || route.Annotations[Unresolved] == service.Name {
		return nil
	}
	from := gatewayv1.ReferenceGrantFrom{Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(route.Kind)}
	from.Namespace = gatewayv1.Namespace(route.Namespace)
	isToBackend := func(to gatewayv1.ReferenceGrantTo) bool { return ptr.Deref(to.Name, backend.Name) == backend.Name }
	allows := func(grant *gatewayv1.ReferenceGrant) bool {
		return grant.Namespace == service.Namespace && slices.Contains(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, isToBackend)
	}
	if service.Namespace == route.Namespace || slices.ContainsFunc(list[gatewayv1.ReferenceGrant](g, Resources[2]), allows) {
		return &service
	}
	return nil
}

type report struct {
	generation int64
	resolved   bool
}

func (g *Gateway) writeStatus(ctx context.Context, resource schema.GroupVersionResource, route *gatewayv1.HTTPRoute, now report) error {
	condition := func(kind string, status metav1.ConditionStatus, reason string) metav1.Condition {
		return metav1.Condition{Type: kind, Status: status, Reason: reason, ObservedGeneration: now.generation, LastTransitionTime: metav1.Now()}
	}
	resolved := condition("ResolvedRefs", metav1.ConditionTrue, "ResolvedRefs")
	if !now.resolved {
		resolved = condition("ResolvedRefs", metav1.ConditionFalse, "BackendNotFound")
	}
	conditions := []metav1.Condition{condition("Accepted", metav1.ConditionTrue, "Accepted"), resolved}
	var patch struct {
		Status gatewayv1.RouteStatus `json:"status"`
	}
	for _, parent := range route.Spec.ParentRefs {
		status := gatewayv1.RouteParentStatus{ParentRef: parent, ControllerName: "sandbox.test/gateway", Conditions: conditions}
		patch.Status.Parents = append(patch.Status.Parents, status)
	}
	data, err := json.Marshal(patch)
	if err == nil && len(patch.Status.Parents) > 0 {
		routes := g.client.Resource(resource).Namespace(route.Namespace)
		_, err = routes.Patch(ctx, route.Name, types.MergePatchType, data, metav1.PatchOptions{}, "status")
	}
	return err
}

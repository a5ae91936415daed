// Package routers stands in for Istio, ingress-nginx, AWS's load balancer controller and Traefik, with the traps of each.
// It shares no code with Serin's own reading of their objects.
package routers

import (
	"context"
	"math/rand/v2"
	"net/http"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/tools/cache"
)

var (
	virtualServices  = schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "virtualservices"}
	destinationRules = schema.GroupVersionResource{Group: "networking.istio.io", Version: "v1", Resource: "destinationrules"}
	ingresses        = schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "ingresses"}
	bindings         = schema.GroupVersionResource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}
	ingressRoutes    = schema.GroupVersionResource{Group: "traefik.io", Version: "v1alpha1", Resource: "ingressroutes"}
	traefikServices  = schema.GroupVersionResource{Group: "traefik.io", Version: "v1alpha1", Resource: "traefikservices"}
)

// Resources are all that the routers follow.
var Resources = []schema.GroupVersionResource{virtualServices, destinationRules, ingresses, bindings, ingressRoutes, traefikServices}

// Choice is what a router does with a request. If it names no Service, the router fails the request itself.
type Choice struct {
	Service cache.ObjectName
	// Subset has the labels that a pod of the Service must have.
	Subset  labels.Set
	Mirrors []cache.ObjectName
}

// Routers picks by the objects as they are now.
type Routers struct {
	client       dynamic.Interface
	factory      dynamicinformer.DynamicSharedInformerFactory
	hasEndpoints func(cache.ObjectName) bool
}

// New returns routers that serve nothing until they are run.
func New(client dynamic.Interface, hasEndpoints func(cache.ObjectName) bool) *Routers {
	r := &Routers{client: client, factory: dynamicinformer.NewDynamicSharedInformerFactory(client, 0), hasEndpoints: hasEndpoints}
	for _, resource := range Resources {
		r.factory.ForResource(resource)
	}
	return r
}

// Run follows the objects until ctx ends.
func (r *Routers) Run(ctx context.Context) {
	r.factory.Start(ctx.Done())
	defer r.factory.Shutdown()
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			r.bindTargetGroups(ctx)
		}
	}
}

// Pick is not routed if no router has the host. A router's host is NAME.NAMESPACE.test, and its objects are in that namespace.
func (r *Routers) Pick(host, namespace string, request *http.Request) (_ Choice, routed bool) {
	for _, pick := range []func(string, string, *http.Request) (Choice, bool){r.pickIstio, r.pickIngress, r.pickTraefik} {
		if choice, routed := pick(host, namespace, request); routed {
			return choice, true
		}
	}
	return Choice{}, false
}

func list[T any](r *Routers, resource schema.GroupVersionResource, namespace string) (objects []T) {
	items, _ := r.factory.ForResource(resource).Lister().ByNamespace(namespace).List(labels.Everything()) // a cache has no errors
	for _, item := range items {
		var object T
		if runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, &object) == nil {
			objects = append(objects, object)
		}
	}
	return objects
}

// draw picks by weight. A lone entry gets everything, whatever its weight.
func draw[T any](entries []T, weight func(T) int) (picked T) {
	if len(entries) == 1 {
		return entries[0]
	}
	total := 0
	for _, entry := range entries {
		total += weight(entry)
		if weight(entry) > 0 && rand.IntN(total) < weight(entry) {
			picked = entry
		}
	}
	return picked
}

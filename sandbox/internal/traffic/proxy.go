// Package traffic stands in for kube-proxy: it hands each request to a ready pod of a Service.
package traffic

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"

	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	corelisters "k8s.io/client-go/listers/core/v1"
	listers "k8s.io/client-go/listers/discovery/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/serin-rollouts/serin/sandbox/internal/gateway"
	"github.com/serin-rollouts/serin/sandbox/internal/routers"
	"github.com/serin-rollouts/serin/sandbox/internal/shop"
)

// Proxy picks the Service by the route that has the request's host, or else by the host itself, as SERVICE.NAMESPACE.
type Proxy struct {
	Gateway    *gateway.Gateway
	Routers    *routers.Routers
	Slices     listers.EndpointSliceLister
	PodObjects corelisters.PodLister
	// Pods returns what listens at a pod's address, or nil.
	Pods func(netip.AddrPort) http.Handler
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	host, _, _ := strings.Cut(r.Host, ":")
	service, rest, _ := strings.Cut(host, ".")
	namespace, _, _ := strings.Cut(rest, ".")
	choice, routed := p.Routers.Pick(host, namespace, r)
	for _, mirror := range append(p.Gateway.Mirrors(host, r), choice.Mirrors...) {
		go p.send(httptest.NewRecorder(), r.Clone(context.WithoutCancel(r.Context())), mirror, nil)
	}
	if routed {
		p.send(w, r, choice.Service, choice.Subset)
		return
	}
	if backend, routed := p.Gateway.Pick(host, r); backend != nil {
		namespace, service = backend.Parts()
	} else if routed {
		http.Error(w, "the route's backend does not resolve", http.StatusInternalServerError)
		return
	}
	if namespace == "" {
		http.Error(w, "the Host header must be SERVICE.NAMESPACE", http.StatusServiceUnavailable)
		return
	}
	p.send(w, r, cache.NewObjectName(namespace, service), nil)
}

// HasEndpoints reports whether the Service has a ready pod.
func (p *Proxy) HasEndpoints(service cache.ObjectName) bool {
	return len(p.readyEndpoints(service, nil)) > 0
}

func (p *Proxy) send(w http.ResponseWriter, r *http.Request, service cache.ObjectName, subset labels.Set) {
	ready := p.readyEndpoints(service, subset)
	if len(ready) == 0 {
		http.Error(w, "no ready endpoint for "+service.Name, http.StatusServiceUnavailable)
		return
	}
	endpoint := ready[rand.IntN(len(ready))]
	pod := p.Pods(endpoint)
	if pod == nil {
		http.Error(w, "nothing listens at "+endpoint.String(), http.StatusBadGateway)
		return
	}
	pod.ServeHTTP(w, r)
}

func (p *Proxy) readyEndpoints(service cache.ObjectName, subset labels.Set) (ready []netip.AddrPort) {
	ofService := labels.SelectorFromSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	found, _ := p.Slices.EndpointSlices(service.Namespace).List(ofService) // a cache has no errors
	inSubset := func(endpoint discoveryv1.Endpoint) bool {
		if len(subset) == 0 {
			return true
		}
		pod, err := p.PodObjects.Pods(service.Namespace).Get(endpoint.TargetRef.Name)
		return err == nil && labels.SelectorFromSet(subset).Matches(labels.Set(pod.Labels))
	}
	for _, slice := range found {
		port := targetPort(slice.Ports)
		for _, endpoint := range slice.Endpoints {
			ip, err := netip.ParseAddr(endpoint.Addresses[0]) // fails for a slice of host names
			if err == nil && (endpoint.Conditions.Ready == nil || *endpoint.Conditions.Ready) && inSubset(endpoint) {
				ready = append(ready, netip.AddrPortFrom(ip, port))
			}
		}
	}
	return ready
}

// targetPort is the shop's if the Service leads there at all. Otherwise it is 0, where no pod listens.
func targetPort(ports []discoveryv1.EndpointPort) uint16 {
	if slices.ContainsFunc(ports, func(p discoveryv1.EndpointPort) bool { return p.Port != nil && *p.Port == shop.Port }) {
		return shop.Port
	}
	return 0
}

package gateway

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"
)

// Pick returns the Service for a request, which is nil if the chosen backend does not resolve. Routed is false if no rule matches.
func (g *Gateway) Pick(host string, r *http.Request) (service *cache.ObjectName, routed bool) {
	route, rule := g.match(host, r)
	if rule == nil {
		return nil, false
	}
	var total int32
	for _, backend := range rule.BackendRefs {
		total += ptr.Deref(backend.Weight, 1)
	}
	ticket := rand.Int32N(max(total, 1))
	for _, backend := range rule.BackendRefs {
		ticket -= ptr.Deref(backend.Weight, 1)
		if ticket < 0 {
			return g.resolve(route, backend.BackendObjectReference), true
		}
	}
	return nil, true
}

// Mirrors returns the Services that get a copy of the request.
func (g *Gateway) Mirrors(host string, r *http.Request) (services []cache.ObjectName) {
	route, rule := g.match(host, r)
	for _, filter := range ptr.Deref(rule, gatewayv1.HTTPRouteRule{}).Filters {
		if mirror := filter.RequestMirror; mirror != nil && rand.Int32N(100) < ptr.Deref(mirror.Percent, 100) {
			if service := g.resolve(route, mirror.BackendRef); service != nil {
				services = append(services, *service)
			}
		}
	}
	return services
}

// match prefers the longest path prefix, then the most headers, then the first rule.
func (g *Gateway) match(host string, r *http.Request) (best *gatewayv1.HTTPRoute, bestRule *gatewayv1.HTTPRouteRule) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	bestScore := -1
	for _, route := range g.inForce {
		if !slices.Contains(route.Spec.Hostnames, gatewayv1.Hostname(host)) {
			continue
		}
		for i, rule := range route.Spec.Rules {
			matches := rule.Matches
			if len(matches) == 0 { // such a rule matches every request
				matches = []gatewayv1.HTTPRouteMatch{{}}
			}
			for _, match := range matches {
				if score := matchScore(match, r); score > bestScore {
					best, bestRule, bestScore = route, &route.Spec.Rules[i], score
				}
			}
		}
	}
	return best, bestRule
}

// matchScore is negative if the request does not match.
func matchScore(match gatewayv1.HTTPRouteMatch, r *http.Request) int {
	const mostHeaders = 16
	prefix := ptr.Deref(ptr.Deref(match.Path, gatewayv1.HTTPPathMatch{}).Value, "/")
	differs := func(header gatewayv1.HTTPHeaderMatch) bool { return r.Header.Get(string(header.Name)) != header.Value }
	if !strings.HasPrefix(r.URL.Path, prefix) || slices.ContainsFunc(match.Headers, differs) {
		return -1
	}
	return len(prefix)*(mostHeaders+1) + len(match.Headers)
}

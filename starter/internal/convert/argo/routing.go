package argo

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

func (c *converter) convertRouting(at convert.Place, routing trafficRouting) {
	c.Request.Traffic.Mode = spec.TrafficRoute
	if istio := routing.Istio; istio != nil {
		if istio.VirtualService != nil {
			c.addVirtualService(at.Key("istio.virtualService"), *istio.VirtualService)
		}
		for i, service := range istio.VirtualServices {
			c.addVirtualService(at.Item("istio.virtualServices", i), service)
		}
	}
	if nginx := routing.Nginx; nginx != nil {
		c.addRoutes("ingress", "", append(nginx.StableIngresses, nginx.StableIngress)...)
		c.checkPrefix(at.Key("nginx.annotationPrefix"), nginx.AnnotationPrefix, "nginx.ingress.kubernetes.io")
	}
	if alb := routing.ALB; alb != nil {
		c.addRoutes("ingress", "", append(alb.Ingresses, alb.Ingress)...)
		c.checkPrefix(at.Key("alb.annotationPrefix"), alb.AnnotationPrefix, "alb.ingress.kubernetes.io")
		if alb.StickinessConfig.Enabled {
			c.Refuse(at.Key("alb.stickinessConfig"), "Serin does not keep a user on one version: remove stickinessConfig if users may see both")
		}
	}
	if routing.Traefik != nil {
		c.addRoutes("traefikservice", "", routing.Traefik.Name)
	}
	if gateway := routing.Plugins.GatewayAPI; gateway != nil {
		c.addRoutes("httproute", gateway.Namespace, append(namesOf(gateway.HTTPRoutes), gateway.HTTPRoute)...)
		c.addRoutes("grpcroute", gateway.Namespace, append(namesOf(gateway.GRPCRoutes), gateway.GRPCRoute)...)
	}
	if len(c.Request.Traffic.Routes) == 0 {
		c.Note(at, "no route is named, so Serin takes all in the namespace that send to stable")
	}
}

func namesOf(routes []named) (names []string) {
	for _, route := range routes {
		names = append(names, route.Name)
	}
	return names
}

// addRoutes passes over empty names.
func (c *converter) addRoutes(kind, namespace string, names ...string) {
	if namespace == c.Request.Namespace {
		namespace = ""
	}
	for _, name := range names {
		if route := path.Join(kind, namespace, name); name != "" && !slices.Contains(c.Request.Traffic.Routes, route) {
			c.Request.Traffic.Routes = append(c.Request.Traffic.Routes, route)
		}
	}
}

func (c *converter) checkPrefix(at convert.Place, prefix, usual string) {
	if cmp.Or(prefix, usual) != usual {
		c.Refuse(at, "Serin writes only annotations under %s, which this controller would ignore: use that prefix", usual)
	}
}

// addVirtualService reads Argo's NAME.NAMESPACE, in which the name may have dots too.
func (c *converter) addVirtualService(at convert.Place, service virtualService) {
	name, namespace := strings.TrimSuffix(service.Name, ".cluster.local"), ""
	if i := strings.LastIndex(name, "."); i >= 0 {
		name, namespace = name[:i], name[i+1:]
	}
	c.addRoutes("virtualservice", namespace, name)
	if len(service.Routes) == 0 {
		return
	}
	c.Note(at.Key("routes"), "routes left out: %s", everyRule)
	for _, document := range c.All("networking.istio.io", "VirtualService", cmp.Or(namespace, c.Request.Namespace), name) {
		var rules []istioRule
		_ = document.Decode(&rules, "spec", "http") // its other keys are of no interest
		for i, rule := range rules {
			if !slices.Contains(service.Routes, rule.Name) && rule.sendsTo(c.sides) {
				c.Refuse(convert.In(document).Item("spec.http", i), "Argo keeps this rule on stable, and Serin would split it too: "+
					"name it under the Rollout's routes, or move it to another VirtualService")
			}
		}
	}
}

type istioRule struct {
	Name  string      `json:"name"`
	Route []istioPath `json:"route"`
}

type istioPath struct {
	Destination struct {
		Host string `json:"host"`
	} `json:"destination"`
}

func (r istioRule) sendsTo(sides convert.Sides) bool {
	return slices.ContainsFunc(r.Route, func(to istioPath) bool { return sides.IsStable(to.Destination.Host) })
}

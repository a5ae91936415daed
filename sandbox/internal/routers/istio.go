package routers

import (
	"cmp"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
)

type virtualService struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Hosts []string    `json:"hosts"`
		HTTP  []httpRoute `json:"http"`
	} `json:"spec"`
}

type httpRoute struct {
	Match    []istioMatch `json:"match"`
	Route    []weighted   `json:"route"`
	Mirrors  []weighted   `json:"mirrors"`
	Delegate struct {
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"delegate"`
}

type stringMatch struct {
	Exact  string `json:"exact"`
	Prefix string `json:"prefix"`
}

type istioMatch struct {
	URI     stringMatch            `json:"uri"`
	Headers map[string]stringMatch `json:"headers"`
}

type weighted struct {
	Destination struct {
		Host   string `json:"host"`
		Subset string `json:"subset"`
	} `json:"destination"`
	Weight     int `json:"weight"`
	Percentage struct {
		Value float64 `json:"value"`
	} `json:"percentage"`
}

type destinationRule struct {
	Spec struct {
		Host    string `json:"host"`
		Subsets []struct {
			Name   string     `json:"name"`
			Labels labels.Set `json:"labels"`
		} `json:"subsets"`
	} `json:"spec"`
}

func (r *Routers) pickIstio(host, namespace string, request *http.Request) (Choice, bool) {
	for _, service := range list[virtualService](r, virtualServices, namespace) {
		if slices.Contains(service.Spec.Hosts, host) {
			return r.followIstio(service, request), true
		}
	}
	return Choice{}, false
}

// followIstio takes the first route that matches.
func (r *Routers) followIstio(service virtualService, request *http.Request) Choice {
	matches := func(match istioMatch) bool {
		for name, value := range match.Headers {
			if name != strings.ToLower(name) || request.Header.Get(name) != value.Exact {
				return false
			}
		}
		return strings.HasPrefix(request.URL.Path, match.URI.Prefix)
	}
	for _, route := range service.Spec.HTTP {
		if len(route.Match) > 0 && !slices.ContainsFunc(route.Match, matches) {
			continue
		}
		for _, delegate := range list[virtualService](r, virtualServices, cmp.Or(route.Delegate.Namespace, service.Namespace)) {
			if delegate.Name == route.Delegate.Name {
				return r.followIstio(delegate, request)
			}
		}
		choice := r.resolve(draw(route.Route, func(entry weighted) int { return entry.Weight }), service.Namespace)
		for _, mirror := range route.Mirrors {
			if 100*rand.Float64() < mirror.Percentage.Value {
				choice.Mirrors = append(choice.Mirrors, r.resolve(mirror, service.Namespace).Service)
			}
		}
		return choice
	}
	return Choice{}
}

func serviceAt(host, namespace string) cache.ObjectName {
	name, domain, _ := strings.Cut(strings.TrimSuffix(host, ".svc.cluster.local"), ".")
	return cache.NewObjectName(cmp.Or(domain, namespace), name)
}

// resolve fails for a subset that no DestinationRule of the host defines.
func (r *Routers) resolve(entry weighted, namespace string) Choice {
	service := serviceAt(entry.Destination.Host, namespace)
	if entry.Destination.Subset == "" {
		return Choice{Service: service}
	}
	for _, rule := range list[destinationRule](r, destinationRules, service.Namespace) {
		for _, subset := range rule.Spec.Subsets {
			if subset.Name == entry.Destination.Subset && serviceAt(rule.Spec.Host, service.Namespace) == service {
				return Choice{Service: service, Subset: subset.Labels}
			}
		}
	}
	return Choice{}
}

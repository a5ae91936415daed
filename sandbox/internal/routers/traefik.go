package routers

import (
	"cmp"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

type traefikObject struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Routes   []traefikRoute `json:"routes"`
		Weighted traefikRoute   `json:"weighted"`
	} `json:"spec"`
}

type traefikRoute struct {
	Match    string           `json:"match"`
	Priority int              `json:"priority"`
	Services []traefikBackend `json:"services"`
}

type traefikBackend struct {
	Name     string `json:"name"`
	Kind     string `json:"kind"`
	Weight   *int   `json:"weight"`
	NativeLB bool   `json:"nativeLB"`
}

var headerMatcher = regexp.MustCompile(`&& Header\("(.*)", "(.*)"\)$`)

// pickTraefik knows the rules Host(`HOST`), and that with a header.
func (r *Routers) pickTraefik(host, namespace string, request *http.Request) (choice Choice, routed bool) {
	best := 0
	for _, object := range list[traefikObject](r, ingressRoutes, namespace) {
		for _, route := range object.Spec.Routes {
			if !strings.Contains(route.Match, "Host(`"+host+"`)") {
				continue
			}
			routed = true
			header, priority := headerMatcher.FindStringSubmatch(route.Match), cmp.Or(route.Priority, len(route.Match))
			if header != nil && request.Header.Get(header[1]) != header[2] || priority <= best {
				continue
			}
			if service := r.followTraefik(route, namespace); service.Name != "" {
				choice, best = Choice{Service: service}, priority
			}
		}
	}
	return choice, routed
}

// followTraefik finds no Service if any of them has no endpoints, even one with no weight.
func (r *Routers) followTraefik(route traefikRoute, namespace string) cache.ObjectName {
	if slices.ContainsFunc(route.Services, func(backend traefikBackend) bool {
		return backend.Kind != "TraefikService" && !backend.NativeLB && !r.hasEndpoints(cache.NewObjectName(namespace, backend.Name))
	}) {
		return cache.ObjectName{}
	}
	backend := draw(route.Services, func(backend traefikBackend) int { return ptr.Deref(backend.Weight, 1) })
	for _, nested := range list[traefikObject](r, traefikServices, namespace) {
		if backend.Kind == "TraefikService" && nested.Name == backend.Name {
			return r.followTraefik(nested.Spec.Weighted, namespace)
		}
	}
	return cache.NewObjectName(namespace, backend.Name)
}

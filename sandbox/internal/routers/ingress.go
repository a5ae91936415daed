package routers

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const nginx, alb = "nginx.ingress.kubernetes.io/", "alb.ingress.kubernetes.io/"

func backendsFor(ingress networkingv1.Ingress, host, path string) (backends []*networkingv1.IngressServiceBackend) {
	for _, rule := range ingress.Spec.Rules {
		for _, candidate := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			if rule.Host == host && strings.HasPrefix(path, candidate.Path) {
				backends = append(backends, candidate.Backend.Service)
			}
		}
	}
	return backends
}

func (r *Routers) pickIngress(host, namespace string, request *http.Request) (choice Choice, routed bool) {
	var canary Choice
	for _, ingress := range list[networkingv1.Ingress](r, ingresses, namespace) {
		switch backends := backendsFor(ingress, host, request.URL.Path); {
		case len(backends) == 0:
		case ptr.Deref(ingress.Spec.IngressClassName, "") == "alb":
			return r.followALB(ingress, backends, request), true
		case ingress.Annotations[nginx+"canary"] != "true":
			choice, routed = Choice{Service: cache.NewObjectName(namespace, backends[0].Name)}, true
		case goesToCanary(ingress.Annotations, request):
			canary.Service = cache.NewObjectName(namespace, backends[0].Name)
		}
	}
	if routed && r.hasEndpoints(choice.Service) && r.hasEndpoints(canary.Service) {
		return canary, true
	}
	return choice, routed
}

func goesToCanary(annotations map[string]string, request *http.Request) bool {
	weight, _ := strconv.Atoi(annotations[nginx+"canary-weight"]) // one that is not a number counts as 0
	total, _ := strconv.Atoi(annotations[nginx+"canary-weight-total"])
	header := annotations[nginx+"canary-by-header"]
	return header != "" && request.Header.Get(header) == annotations[nginx+"canary-by-header-value"] ||
		rand.IntN(max(total, 100)) < weight
}

type targetGroup struct {
	ServiceName string
	Weight      int
}

// targetGroupsOf is empty for an action that is missing.
func targetGroupsOf(ingress networkingv1.Ingress, action string) []targetGroup {
	var forward struct {
		ForwardConfig struct{ TargetGroups []targetGroup }
	}
	_ = json.Unmarshal([]byte(ingress.Annotations[alb+"actions."+action]), &forward)
	return forward.ForwardConfig.TargetGroups
}

type albCondition struct {
	HTTPHeaderConfig struct {
		HTTPHeaderName string
		Values         []string
	}
}

// followALB takes the first path whose conditions hold. It never falls back from a target group that has no pods.
func (r *Routers) followALB(ingress networkingv1.Ingress, backends []*networkingv1.IngressServiceBackend, request *http.Request) Choice {
	fails := func(c albCondition) bool {
		return !slices.Contains(c.HTTPHeaderConfig.Values, request.Header.Get(c.HTTPHeaderConfig.HTTPHeaderName))
	}
	for _, backend := range backends {
		var conditions []albCondition
		_ = json.Unmarshal([]byte(ingress.Annotations[alb+"conditions."+backend.Name]), &conditions) // most paths have none
		switch {
		case slices.ContainsFunc(conditions, fails):
		case backend.Port.Name != "use-annotation":
			return Choice{Service: cache.NewObjectName(ingress.Namespace, backend.Name)}
		default:
			group := draw(targetGroupsOf(ingress, backend.Name), func(group targetGroup) int { return group.Weight })
			return Choice{Service: cache.NewObjectName(ingress.Namespace, group.ServiceName)}
		}
	}
	return Choice{}
}

// bindTargetGroups keeps a TargetGroupBinding for each Service that an action names. What fails is tried again at the next call.
func (r *Routers) bindTargetGroups(ctx context.Context) {
	wanted := map[cache.ObjectName]bool{}
	for _, ingress := range list[networkingv1.Ingress](r, ingresses, metav1.NamespaceAll) {
		for key := range ingress.Annotations {
			for _, group := range targetGroupsOf(ingress, strings.TrimPrefix(key, alb+"actions.")) {
				wanted[cache.NewObjectName(ingress.Namespace, group.ServiceName)] = true
			}
		}
	}
	for _, bound := range list[metav1.PartialObjectMetadata](r, bindings, metav1.NamespaceAll) {
		service := cache.MetaObjectToName(&bound)
		if !wanted[service] {
			_ = r.client.Resource(bindings).Namespace(service.Namespace).Delete(ctx, service.Name, metav1.DeleteOptions{})
		}
		delete(wanted, service)
	}
	for service := range wanted {
		var binding unstructured.Unstructured
		binding.SetGroupVersionKind(bindings.GroupVersion().WithKind("TargetGroupBinding"))
		binding.SetName(service.Name)
		_ = unstructured.SetNestedField(binding.Object, service.Name, "spec", "serviceRef", "name")
		_, _ = r.client.Resource(bindings).Namespace(service.Namespace).Create(ctx, &binding, metav1.CreateOptions{})
	}
}

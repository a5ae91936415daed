package route

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Controller is what serves an Ingress, as an IngressClass names it.
type Controller string

// The controllers that have weights. Traefik also serves the classes of the first.
const (
	NGINX Controller = "k8s.io/ingress-nginx"
	ALB   Controller = "ingress.k8s.aws/alb"
)

const classAnnotation = "kubernetes.io/ingress.class"

// Ingresses are those of stable's namespace, with the cluster's classes.
type Ingresses struct {
	All     []*Route
	Classes []networkingv1.IngressClass
	// ClassesHidden is set if the caller may not list them, as with any Role.
	ClassesHidden bool
}

// HasWeights is false only for an Ingress whose controller has none that Serin knows.
func (all Ingresses) HasWeights(r *Route) bool {
	i, isIngress := r.Router.(*ingress)
	if !isIngress {
		return true
	}
	controller, _ := all.controllerOf(i)
	return controller != ""
}

// classOf is empty if the Ingress has none, and the cluster has no default.
func (all Ingresses) classOf(i *ingress) string {
	name := cmp.Or(ptr.Deref(i.Spec.IngressClassName, ""), i.Annotations[classAnnotation])
	for _, class := range all.Classes {
		if name == "" && class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			name = class.Name
		}
	}
	return name
}

// controllerOf never goes by the class's name: F5's controller is called nginx too, and knows no canary Ingress.
func (all Ingresses) controllerOf(i *ingress) (_ Controller, whyNone string) {
	const wouldWork = "Serin drives the Ingresses of ingress-nginx and of AWS's ALB. " +
		"Use an HTTPRoute, a VirtualService, Traefik's IngressRoute, or --traffic pods"
	name := all.classOf(i)
	at := slices.IndexFunc(all.Classes, func(class networkingv1.IngressClass) bool { return class.Name == name })
	if at >= 0 {
		controller := Controller(all.Classes[at].Spec.Controller)
		if controller != NGINX && controller != ALB {
			return "", fmt.Sprintf("%s has class %s, whose controller is %s: %s", i.ref(), name, controller, wouldWork)
		}
		return controller, ""
	}
	switch marked := i.markedBy(); {
	case marked != "":
		return marked, ""
	case all.ClassesHidden:
		return "", fmt.Sprintf("Serin cannot tell which controller serves %s: grant list on ingressclasses in a ClusterRole", i.ref())
	case name != "":
		return "", fmt.Sprintf("%s has class %s, and the cluster has no such IngressClass. %s", i.ref(), name, wouldWork)
	default:
		return "", fmt.Sprintf("no IngressClass says which controller serves %s: set its ingressClassName. %s", i.ref(), wouldWork)
	}
}

// markedBy reads what a controller has left on the Ingress.
func (i *ingress) markedBy() Controller {
	isOfALB := func(finalizer string) bool { return strings.Contains(finalizer, "ingress.k8s.aws/") }
	isOfNGINX := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == "nginx-ingress-controller" }
	switch {
	case slices.ContainsFunc(i.Finalizers, isOfALB):
		return ALB
	case slices.ContainsFunc(i.ManagedFields, isOfNGINX):
		return NGINX
	default:
		return ""
	}
}

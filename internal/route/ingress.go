package route

import (
	"encoding/json"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

// Ingress is the kind of route that ingress-nginx and AWS's load balancer controller serve.
const Ingress = "Ingress"

var ingressKind = Kind{
	Name: Ingress, Resource: networkingv1.SchemeGroupVersion.WithResource("ingresses"), newRouter: func() Router { return &ingress{} },
}

// ingress has no weights of its own. Each Controller has its annotations for them.
type ingress struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              networkingv1.IngressSpec `json:"spec"`
	unreported
}

// ingressPart is what Serin edits in an Ingress.
type ingressPart struct {
	Metadata struct {
		// Annotations are never left out: a merge patch would then remove all of the user's.
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec networkingv1.IngressSpec `json:"spec"`
}

// part is a copy that may be changed.
func (i *ingress) part() (part ingressPart) {
	part.Metadata.Annotations, part.Spec = map[string]string{}, *i.Spec.DeepCopy()
	for key, value := range i.Annotations {
		if isCanaryAnnotation(key) || isALBRuleAnnotation(key) {
			part.Metadata.Annotations[key] = value
		}
	}
	return part
}

// backends points at all of them, the default backend first.
func (p *ingressPart) backends() (all []*networkingv1.IngressServiceBackend) {
	if backend := p.Spec.DefaultBackend; backend != nil && backend.Service != nil {
		all = append(all, backend.Service)
	}
	for _, rule := range p.Spec.Rules {
		for _, path := range pathsOf(rule) {
			if path.Backend.Service != nil {
				all = append(all, path.Backend.Service)
			}
		}
	}
	return all
}

func pathsOf(rule networkingv1.IngressRule) []networkingv1.HTTPIngressPath {
	if rule.HTTP == nil {
		return nil
	}
	return rule.HTTP.Paths
}

func (i *ingress) ref() Ref { return Ref{Ingress, i.Namespace, i.Name} }

// Plan reads every backend as an ALB's action, which a plain one is a simple case of.
func (i *ingress) Plan(to Backends) Findings {
	part := i.part()
	return albEditor(to).find(part.actions())
}

func (i *ingress) Prepare(to Backends, around Surroundings) Preparation {
	controller, why := around.Ingresses.controllerOf(i)
	to.Controller = controller
	switch controller {
	case NGINX:
		return i.prepareNGINX(to, around)
	case ALB:
		return i.prepareALB(to, around)
	default:
		return Preparation{Backends: to, Problems: []string{why}}
	}
}

func (i *ingress) Current() json.RawMessage { return encode(i.part()) }

func (i *ingress) Apply(to Backends, split Split) (json.RawMessage, bool) {
	part := i.part()
	if to.Controller == NGINX {
		maps.DeleteFunc(part.Metadata.Annotations, func(key, _ string) bool { return isCanaryAnnotation(key) })
		maps.Copy(part.Metadata.Annotations, canaryAnnotations(split))
		isCanary := func(backend *networkingv1.IngressServiceBackend) bool { return to.stableOf(backend.Name) != "" }
		return encode(part), slices.ContainsFunc(part.backends(), isCanary)
	}
	sends := part.applyALB(to, split)
	return encode(part), sends
}

// Restore is for an ALB. The rollout's own Ingress for nginx is deleted instead.
func (i *ingress) Restore(to Backends, saved json.RawMessage) json.RawMessage {
	part := i.part()
	part.restoreALB(to, decode[ingressPart](saved))
	return encode(part)
}

func (i *ingress) InForce(to Backends, split Split) bool {
	edited, sends := i.Apply(to, split)
	return sends && SameJSON(edited, i.Current())
}

func (i *ingress) Share(to Backends, weight spec.Percent) float64 {
	if to.Controller == NGINX {
		return float64(weight)
	}
	part := i.part()
	return albEditor(to).realShare(part.actions(), weight)
}

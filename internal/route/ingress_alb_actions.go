package route

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/spec"
)

// An ALB's rule has these annotations, each followed by the name of the path's backend.
const (
	albPrefix     = "alb.ingress.kubernetes.io/"
	albActions    = albPrefix + "actions."
	albConditions = albPrefix + "conditions."
	albTransforms = albPrefix + "transforms."
	// useAnnotation is the port of a backend whose name is that of an action.
	useAnnotation = "use-annotation"
	// ownActions begins the names of the actions that Serin adds.
	ownActions = "serin-"
)

var albRuleAnnotations = []string{albActions, albConditions, albTransforms}

func isALBRuleAnnotation(key string) bool {
	return slices.ContainsFunc(albRuleAnnotations, func(start string) bool { return strings.HasPrefix(key, start) })
}

// albDialect takes a forward action for a rule, and its target groups for the backends.
type albDialect struct{ to Backends }

func albEditor(to Backends) editor { return editor{Backends: to, dialect: albDialect{to}} }

// respelled gives keys the spelling that is asked for. The controller reads them in any case, and Argo Rollouts writes ForwardConfig.
func respelled(object fields, names ...string) fields {
	changed := fields{}
	for key, value := range object {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) }); i >= 0 {
			key = names[i]
		}
		changed[key] = value
	}
	return changed
}

func forwardConfigOf(action fields) fields {
	return respelled(read[fields](respelled(action, "forwardConfig"), "forwardConfig"), "targetGroups", "targetGroupStickinessConfig")
}

func (albDialect) backendsOf(action fields) (groups []fields) {
	for _, group := range read[[]fields](forwardConfigOf(action), "targetGroups") {
		groups = append(groups, respelled(group, "serviceName", "servicePort", "weight"))
	}
	return groups
}

func (d albDialect) withBackends(action fields, groups []fields) fields {
	config := with(forwardConfigOf(action), "targetGroups", groups)
	// AWS refuses a rule with several sticky groups, unless clients stick to a group too.
	if d.to.StickySeconds > 0 && len(groups) > 1 && !read[struct{ Enabled bool }](config, "targetGroupStickinessConfig").Enabled {
		config = with(config, "targetGroupStickinessConfig", with(with(nil, "enabled", true), "durationSeconds", d.to.StickySeconds))
	}
	return with(respelled(action, "forwardConfig"), "forwardConfig", config)
}

func (d albDialect) service(group fields) string {
	if d.to.RouteNamespace != d.to.Namespace {
		return ""
	}
	return read[string](group, "serviceName")
}

func (albDialect) toCanary(stable fields, service string, _ Split) fields {
	return with(stable, "serviceName", service)
}

func forwardTo(groups ...fields) fields {
	return with(with(nil, "type", "forward"), "forwardConfig", with(nil, "targetGroups", groups))
}

// actionOf is the backend's annotation, or the action that a plain backend stands for.
func (p *ingressPart) actionOf(backend *networkingv1.IngressServiceBackend) fields {
	port := intstr.FromInt32(backend.Port.Number)
	switch backend.Port.Name {
	case useAnnotation:
		return decode[fields]([]byte(p.Metadata.Annotations[albActions+backend.Name]))
	case "":
	default:
		port = intstr.FromString(backend.Port.Name)
	}
	return forwardTo(with(with(nil, "serviceName", backend.Name), "servicePort", port))
}

func (p *ingressPart) actions() (all rules) {
	for _, backend := range p.backends() {
		all = append(all, p.actionOf(backend))
	}
	return all
}

func (p *ingressPart) conditionsOf(backend string) []fields {
	return decode[[]fields]([]byte(p.Metadata.Annotations[albConditions+backend]))
}

// addAction returns a backend for a new action, which has the conditions and rewrites of the backend that it is made from.
func (p *ingressPart) addAction(from networkingv1.IngressServiceBackend, purpose string, action fields) networkingv1.IngressServiceBackend {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %d %s", from.Name, from.Port.Name, from.Port.Number, purpose))
	name := fmt.Sprintf("%s%s-%x", ownActions, strings.Fields(purpose)[0], sum[:4]) // an annotation's key has no room for a Service's name
	annotations := p.Metadata.Annotations
	for _, start := range albRuleAnnotations {
		if value, has := annotations[start+from.Name]; has {
			annotations[start+name] = value
		}
	}
	annotations[albActions+name] = string(encode(action))
	return networkingv1.IngressServiceBackend{Name: name, Port: networkingv1.ServiceBackendPort{Name: useAnnotation}}
}

// applyALB reports whether the Ingress sends to stable.
func (p *ingressPart) applyALB(to Backends, split Split) bool {
	e := albEditor(to)
	p.removeOwnActions(e)
	if split.Header.Name != "" {
		p.addHeaderPaths(e, split.Header)
	}
	sends := false
	for _, backend := range p.backends() {
		action := rules{p.actionOf(backend)}
		if !e.sendsToStable(action) {
			continue
		}
		weighted := e.apply(action, Split{Weight: split.Weight, Hundredths: split.Hundredths})[0]
		sends = true
		if backend.Port.Name == useAnnotation {
			p.Metadata.Annotations[albActions+backend.Name] = string(encode(weighted))
		} else { // an annotation counts only for a backend that asks for it
			*backend = p.addAction(*backend, "split", weighted)
		}
	}
	return sends
}

// addHeaderPaths puts before each of stable's paths one that also needs the header. An ALB keeps the order of equal paths.
func (p *ingressPart) addHeaderPaths(e editor, header spec.Header) {
	config := with(with(nil, "httpHeaderName", header.Name), "values", []string{header.Value})
	condition := with(with(nil, "field", "http-header"), "httpHeaderConfig", config)
	for _, rule := range p.Spec.Rules {
		var paths []networkingv1.HTTPIngressPath
		for _, path := range pathsOf(rule) {
			if from := path.Backend.Service; from != nil && e.sendsToStable(rules{p.actionOf(from)}) {
				canary := with(e.canaryOf(e.serving(e.strip(rules{p.actionOf(from)}))[0], Split{}), "weight", 1)
				backend := p.addAction(*from, "header "+e.service(canary), forwardTo(canary))
				p.Metadata.Annotations[albConditions+backend.Name] = string(encode(append(p.conditionsOf(from.Name), condition)))
				byHeader := path
				byHeader.Backend = networkingv1.IngressBackend{Service: &backend}
				paths = append(paths, byHeader)
			}
			paths = append(paths, path)
		}
		if rule.HTTP != nil {
			rule.HTTP.Paths = paths
		}
	}
}

// removeOwnActions takes this rollout's header paths out, and makes its other backends plain again.
func (p *ingressPart) removeOwnActions(e editor) {
	isOwn := func(name string) bool {
		return strings.HasPrefix(name, ownActions) && e.hasCanary(rules{decode[fields]([]byte(p.Metadata.Annotations[albActions+name]))})
	}
	for _, rule := range p.Spec.Rules {
		if rule.HTTP != nil {
			rule.HTTP.Paths = slices.DeleteFunc(rule.HTTP.Paths, func(path networkingv1.HTTPIngressPath) bool {
				backend := path.Backend.Service
				return backend != nil && isOwn(backend.Name) && len(e.strip(rules{p.actionOf(backend)})) == 0
			})
		}
	}
	for _, backend := range p.backends() {
		if groups := e.backendsOf(p.actionOf(backend)); isOwn(backend.Name) && len(groups) > 0 {
			port := read[intstr.IntOrString](groups[0], "servicePort")
			backend.Name, backend.Port = e.service(groups[0]), networkingv1.ServiceBackendPort{Name: port.StrVal, Number: port.IntVal}
		}
	}
	// Another tool's apply may have put the paths back, and left the annotations.
	for _, key := range slices.Collect(maps.Keys(p.Metadata.Annotations)) {
		if name, isAction := strings.CutPrefix(key, albActions); isAction && isOwn(name) {
			for _, start := range albRuleAnnotations {
				delete(p.Metadata.Annotations, start+name)
			}
		}
	}
}

// restoreALB gives an action that nobody else has changed its very text back.
func (p *ingressPart) restoreALB(to Backends, saved ingressPart) {
	e := albEditor(to)
	p.removeOwnActions(e)
	for key, text := range p.Metadata.Annotations {
		action := rules{decode[fields]([]byte(text))}
		if !strings.HasPrefix(key, albActions) || !e.hasCanary(action) {
			continue
		}
		was := saved.Metadata.Annotations[key]
		switch restored := e.restore(action, rules{decode[fields]([]byte(was))}); {
		case len(restored) == 0: // someone has sent an action of their own to the canary alone, and no weight can go back
		case SameJSON(encode(restored[0]), []byte(was)):
			p.Metadata.Annotations[key] = was
		default:
			p.Metadata.Annotations[key] = string(encode(restored[0]))
		}
	}
}

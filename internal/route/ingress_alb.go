package route

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

const (
	// albSettles is for the controller's calls to AWS, and for the change to reach the balancer's nodes.
	albSettles = 30 * time.Second
	// These are AWS's limits for one rule.
	mostTargetGroups, mostConditionValues = 5, 5
	defaultStickySeconds                  = 86400
)

// TargetGroupBindings is the resource by which AWS's controller ties a Service to a target group.
var TargetGroupBindings = schema.GroupVersionResource{Group: "elbv2.k8s.aws", Version: "v1beta1", Resource: "targetgroupbindings"}

func (i *ingress) prepareALB(to Backends, around Surroundings) Preparation {
	to.MaxWeight = largestAWSWeight
	prepared, e, part := settlingIn(to, albSettles), albEditor(to), i.part()
	var groups []string
	for _, action := range part.actions() {
		for _, group := range e.serving(rules{action}) {
			port := read[intstr.IntOrString](group, "servicePort")
			groups = append(groups, to.Canaries[e.service(group)]+":"+port.String())
		}
		if split := e.apply(rules{action}, Split{}); len(split) > 0 && len(e.backendsOf(split[0])) > mostTargetGroups {
			prepared.refuse("with the canary, an action of %s would have over %d target groups, which AWS refuses: use --traffic pods",
				i.ref(), mostTargetGroups)
		}
	}
	for _, group := range sortedSet(groups) {
		service, _, _ := strings.Cut(group, ":")
		prepared.TargetGroups = append(prepared.TargetGroups, service)
	}
	for _, name := range i.Plan(to).Services {
		i.checkALBService(&prepared, around.service(name), around.Pod)
	}
	for _, header := range around.Headers {
		if strings.ContainsAny(header.Value, "*?") {
			prepared.refuse("an ALB takes * and ? for wildcards, so it cannot match the value of header %s exactly: change it", header.Name)
		}
	}
	if len(around.Headers) > 0 {
		i.checkALBHeaderRules(&prepared)
	}
	return prepared
}

func (i *ingress) checkALBService(prepared *Preparation, service corev1.Service, pod *corev1.Pod) {
	setting := func(name string) string {
		return cmp.Or(service.Annotations[albPrefix+name], i.Annotations[albPrefix+name])
	}
	isLogin := func(key string) bool { return strings.HasPrefix(key, albPrefix+"auth-") }
	if slices.ContainsFunc(slices.Collect(maps.Keys(service.Annotations)), isLogin) {
		prepared.refuse("Service %s has the ALB's auth- annotations, which count only for a single target group, so a split would turn "+
			"that login off: move them to %s, or use --traffic pods", service.Name, i.ref())
	}
	// Without the annotation the type is the controller's default, which cannot be `instance` for a Service with no node port.
	hasNodePort := service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer
	switch targetType := setting("target-type"); {
	case hasTargetHealthGate(pod):
	case targetType == "instance", targetType == "" && hasNodePort:
		prepared.refuse("%s reaches Service %s through node ports, and the canary's Service has none: set %starget-type to ip, "+
			"or use --traffic pods", i.ref(), service.Name, albPrefix)
	default:
		prepared.risk(fmt.Sprintf("stable's pods have no readiness gate of the ALB, so %s may send to the canary before it has "+
			"registered its pods, and answer 503", i.ref()),
			"label the namespace elbv2.k8s.aws/pod-readiness-gate-inject=enabled and restart the Deployment")
	}
	attributes := map[string]string{}
	for pair := range strings.SplitSeq(setting("target-group-attributes"), ",") {
		key, value, _ := strings.Cut(pair, "=")
		attributes[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	if attributes["stickiness.enabled"] == "true" {
		seconds, _ := strconv.Atoi(attributes["stickiness."+cmp.Or(attributes["stickiness.type"], "lb_cookie")+".duration_seconds"])
		prepared.Backends.StickySeconds = cmp.Or(seconds, defaultStickySeconds)
		prepared.warn("%s has sticky sessions, so only new clients are split, and each stays on its side", i.ref())
	}
}

func hasTargetHealthGate(pod *corev1.Pod) bool {
	return pod != nil && slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		return strings.HasPrefix(string(gate.ConditionType), "target-health.elbv2.k8s.aws/")
	})
}

// checkALBHeaderRules keeps the controller from failing on a rule that AWS refuses, which would stop all changes to the balancer.
func (i *ingress) checkALBHeaderRules(prepared *Preparation) {
	e, part, copies := albEditor(prepared.Backends), i.part(), 0
	for _, rule := range part.Spec.Rules {
		for _, path := range pathsOf(rule) {
			if backend := path.Backend.Service; backend == nil || !e.sendsToStable(rules{part.actionOf(backend)}) {
				continue
			}
			copies++
			if part.conditionValues(rule.Host, path) >= mostConditionValues {
				prepared.refuse("path %s of %s already has the %d condition values that an ALB's rule may have: leave out the header step",
					path.Path, i.ref(), mostConditionValues)
			}
		}
	}
	if copies == 0 {
		prepared.refuse("%s sends to stable only by its default backend, which cannot match a header: leave out the header step", i.ref())
	}
}

func (p *ingressPart) conditionValues(host string, path networkingv1.HTTPIngressPath) int {
	values := 1
	if ptr.Deref(path.PathType, "") == networkingv1.PathTypePrefix && path.Path != "/" {
		values++ // the path itself, and all below it
	}
	if host != "" {
		values++
	}
	for _, condition := range p.conditionsOf(path.Backend.Service.Name) {
		for _, config := range condition {
			listed := decode[struct{ Values, RegexValues []json.RawMessage }](config)
			values += len(listed.Values) + len(listed.RegexValues)
		}
	}
	return values
}

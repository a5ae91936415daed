package canary

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func istioKind(kind PolicyKind, resource string) Kind {
	return Kind{
		Name: kind.Kind, Resource: schema.GroupVersionResource{Group: kind.Group, Version: "v1", Resource: resource},
		ProtectsPods: kind.SelectsPods(),
		plan: func(p *planner) (objects []metav1.Object) {
			for _, copied := range p.copies {
				if copied.kind() == kind {
					objects = append(objects, copied)
				}
			}
			return objects
		},
	}
}

// settings is a JSON object of Istio's, whose fields Serin copies without knowing them.
type settings map[string]json.RawMessage

func encoded[T any](value T) json.RawMessage {
	data, _ := json.Marshal(value) // these are all plain values, or JSON already
	return data
}

type destinationRuleSpec struct {
	Host          string
	TrafficPolicy settings
	Subsets       []subset
}

type subset struct {
	Name          string
	Labels        labels.Set
	TrafficPolicy settings
}

func (s subset) has(pod labels.Set) bool { return labels.SelectorFromSet(s.Labels).Matches(pod) }

// destinationRules are those, of any namespace, whose host is that Service of stable's namespace.
func (s ClusterState) destinationRules(service string) (found []*Policy) {
	for _, policy := range s.OtherPolicies {
		namespace, name := route.ServiceAt(specAs[destinationRuleSpec](policy.Spec).Host, policy.Namespace)
		if policy.kind() == destinationRule && namespace == s.Stable.Namespace && name == service {
			found = append(found, policy)
		}
	}
	return found
}

func (s ClusterState) subsetsOf(service string) (all []subset) {
	for _, rule := range s.destinationRules(service) {
		all = append(all, specAs[destinationRuleSpec](rule.Spec).Subsets...)
	}
	return all
}

// withInjected adds the labels that admission has given stable's pods, since a subset may select on those too.
func (s ClusterState) withInjected(template labels.Set) labels.Set {
	injected := labels.Set{}
	if s.Pod != nil {
		maps.Copy(injected, s.Pod.Labels)
		maps.DeleteFunc(injected, func(key, _ string) bool { return labels.Set(s.Stable.Spec.Template.Labels).Has(key) })
	}
	return labels.Merge(injected, template)
}

func (s ClusterState) otherSubsets(service string) (others []route.Subset) {
	for _, subset := range s.subsetsOf(service) {
		if !subset.has(s.withInjected(s.Stable.Spec.Template.Labels)) {
			others = append(others, route.Subset{Service: service, Name: subset.Name})
		}
	}
	return others
}

// inSubsets reports whether a route with these subsets reaches such a pod of the Service. A route of another router has none.
func (s ClusterState) inSubsets(routed []route.Subset, service string, pod labels.Set) bool {
	return len(routed) == 0 || slices.Contains(routed, route.Subset{Service: service}) ||
		slices.ContainsFunc(s.subsetsOf(service), func(subset subset) bool {
			return slices.Contains(routed, route.Subset{Service: service, Name: subset.Name}) && subset.has(s.withInjected(pod))
		})
}

// checkSubsetLabels is for any traffic: a promotion that takes stable's pods out of their subset leaves its requests with no pod.
func checkSubsetLabels(p *planner) {
	if p.request.Promote == spec.PromoteNever || p.request.Promote == spec.PromoteExternal {
		return
	}
	for _, service := range p.ServicesOf(p.Stable.Spec.Template.Labels) {
		for _, subset := range p.subsetsOf(service.Name) {
			if subset.has(p.withInjected(p.Stable.Spec.Template.Labels)) && !subset.has(p.withInjected(p.newLabels)) {
				p.refuseUnlessForced(fmt.Sprintf("the new pods would leave Istio's subset %s of Service %s, which selects %s, "+
					"and its requests would fail", subset.Name, service.Name, subset.Labels),
					"keep those labels, select on others in the DestinationRule")
			}
		}
	}
}

// deriveIstioObjects gives a canary behind a VirtualService the settings and the protection that stable has in the mesh.
func deriveIstioObjects(p *planner) {
	used := map[string][]string{}
	for _, r := range p.Routes {
		for _, subset := range r.Plan(p.backends(r)).Subsets {
			if !slices.Contains(used[subset.Service], subset.Name) {
				used[subset.Service] = append(used[subset.Service], subset.Name)
			}
		}
	}
	if len(used) == 0 {
		return
	}
	if slices.ContainsFunc(p.UnreadPolicies, func(u UnreadPolicies) bool { return u.Kind == destinationRule && !u.Elsewhere }) {
		p.refuse("without the right to list destinationrules, Serin cannot give the canary the TLS and other settings of stable: grant that")
		return
	}
	for _, service := range slices.Sorted(maps.Keys(used)) {
		for _, name := range used[service] {
			if name != "" && !slices.ContainsFunc(p.subsetsOf(service), func(subset subset) bool { return subset.Name == name }) {
				p.refuse("no DestinationRule that Serin can read defines subset %s of Service %s: define it in namespace %s",
					name, service, p.target.Namespace)
			}
		}
		for _, rule := range p.destinationRules(service) {
			copyDestinationRule(p, rule, service, used[service])
		}
	}
	for _, policy := range p.OtherPolicies {
		isLocal := policy.kind().Group == istioSecurity && policy.Namespace == p.target.Namespace
		if isLocal && slices.ContainsFunc(p.selectorsOf(policy).subjects, p.drops) {
			fields := specAs[settings](policy.Spec)
			fields["selector"] = encoded(metav1.LabelSelector{MatchLabels: p.target.Labels()})
			p.copyPolicy(policy, fields)
		}
	}
}

// copyDestinationRule leaves it to the user if they have written one for the canary's Service.
func copyDestinationRule(p *planner, rule *Policy, service string, subsets []string) {
	canary, original := p.canaryService(service), specAs[destinationRuleSpec](rule.Spec)
	if slices.ContainsFunc(p.destinationRules(canary), func(other *Policy) bool { return other.Namespace == rule.Namespace }) {
		return
	}
	policy := policyOfSubset(original, subsets[0])
	for _, other := range subsets[1:] {
		if !route.SameJSON(encoded(policy), encoded(policyOfSubset(original, other))) {
			p.refuse("%s gives different settings to the subsets that reach stable, and the canary can have only one set: "+
				"write a DestinationRule for Service %s, or use --traffic pods", rule, canary)
			return
		}
	}
	if rule.Namespace != p.target.Namespace { // checkServicePolicies sees to one with settings for the whole host
		if len(policy) > 0 && len(original.TrafficPolicy) == 0 {
			p.refuseUnlessForced(fmt.Sprintf("%s has settings for stable's subset, which the canary would lack", rule),
				"write one for Service "+canary+" in that namespace")
		}
		return
	}
	fields := specAs[settings](rule.Spec)
	delete(fields, "subsets")
	fields["host"] = encoded(route.HostOf(canary, original.Host))
	if len(policy) > 0 {
		fields["trafficPolicy"] = encoded(policy)
	}
	p.copyPolicy(rule, fields)
}

// policyOfSubset is what Istio applies to a subset. Each of its settings replaces the host's, also where the host has one for a port,
// and its entry for a port replaces everything.
func policyOfSubset(rule destinationRuleSpec, name string) settings {
	const byPort = "portLevelSettings"
	i := slices.IndexFunc(rule.Subsets, func(subset subset) bool { return subset.Name == name })
	if i < 0 || len(rule.Subsets[i].TrafficPolicy) == 0 {
		return rule.TrafficPolicy
	}
	own := maps.Clone(rule.Subsets[i].TrafficPolicy)
	ports := specAs[[]settings](own[byPort])
	delete(own, byPort)
	for _, entry := range specAs[[]settings](rule.TrafficPolicy[byPort]) {
		if slices.ContainsFunc(ports, func(other settings) bool { return route.SameJSON(other["port"], entry["port"]) }) {
			continue
		}
		for _, key := range []string{"loadBalancer", "connectionPool", "outlierDetection", "tls"} { // all that a port can have
			if own[key] != nil {
				entry[key] = own[key]
			}
		}
		ports = append(ports, entry)
	}
	merged := settings{}
	maps.Copy(merged, rule.TrafficPolicy)
	maps.Copy(merged, own)
	if len(ports) > 0 {
		merged[byPort] = encoded(ports)
	}
	return merged
}

// copyPolicy keeps the annotations, since one of them makes a policy a dry run.
func (p *planner) copyPolicy(original *Policy, fields settings) {
	copied := &Policy{TypeMeta: original.TypeMeta, ObjectMeta: p.target.Metadata(p.copyName(original.Name), original.Labels)}
	copied.Annotations, copied.Spec = withoutTracking(original.Annotations), encoded(fields)
	p.copies, p.copied = append(p.copies, copied), append(p.copied, original)
	p.note("%s %s is copied for the canary", original.Kind, original.Name)
}

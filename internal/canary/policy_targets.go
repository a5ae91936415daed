package canary

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

type policyTarget struct{ Kind, Namespace, Name, SectionName string }

type attachingSpec struct {
	TargetRef  policyTarget
	TargetRefs []policyTarget
	// TargetReference is a field of a TargetGroupConfiguration, and the other two are fields of a DestinationRule.
	TargetReference policyTarget
	Host            string
	TrafficPolicy   map[string]json.RawMessage
}

// targets are the objects that it names.
func (p *Policy) targets() []policyTarget {
	attaching := specAs[attachingSpec](p.Spec)
	targets := append(slices.Clone(attaching.TargetRefs), attaching.TargetRef)
	switch p.kind() {
	case targetGroupConfiguration:
		reference := attaching.TargetReference
		targets = append(targets, policyTarget{Kind: cmp.Or(reference.Kind, "Service"), Name: reference.Name})
	case destinationRule:
		name, domain, _ := strings.Cut(attaching.Host, ".")
		if namespace, _, _ := strings.Cut(domain, "."); len(attaching.TrafficPolicy) > 0 {
			targets = append(targets, policyTarget{Kind: "Service", Namespace: namespace, Name: name})
		}
	}
	for i := range targets {
		targets[i].Namespace = cmp.Or(targets[i].Namespace, p.Namespace)
	}
	return targets
}

func (p *Policy) namesService(namespace, name string) bool {
	return slices.ContainsFunc(p.targets(), func(target policyTarget) bool {
		return target.Kind == "Service" && target.Namespace == namespace && target.Name == name
	})
}

// checkServicePolicies refuses if a policy names stable's Service, and no policy of that kind names the canary's.
func checkServicePolicies(p *planner) {
	routed := map[string]string{}
	for _, r := range p.Routes {
		backends := p.Backends(r.GetNamespace())
		for _, service := range r.Plan(backends).Services {
			routed[service] = backends.Canaries[service]
		}
	}
	for _, service := range slices.Sorted(maps.Keys(routed)) {
		checkPoliciesOf(p, service, routed[service])
	}
	namesServices := func(unread UnreadPolicies) bool { return slices.Contains(servicePolicies, unread.Kind) }
	unread := p.unread(namesServices)
	own := p.unread(func(unread UnreadPolicies) bool { return namesServices(unread) && unread.inOwnNamespace() })
	risk := fmt.Sprintf("without the right to list %s, Serin did not check that they cover the canary's Service", words.List(unread))
	switch {
	case len(own) > 0:
		p.refuseUnlessForced(risk, "grant list on "+words.List(own)+", use --traffic pods")
	case len(unread) > 0:
		p.warn("%s", risk)
	}
}

func checkPoliciesOf(p *planner, stable, canary string) {
	var ofStableAlone []*Policy
	ofCanaryAlone := map[PolicyKind]int{}
	for _, policy := range slices.Concat(p.OtherPolicies, p.copies) {
		switch hasStable, hasCanary := policy.namesService(p.target.Namespace, stable), policy.namesService(p.target.Namespace, canary); {
		case hasStable && !hasCanary:
			ofStableAlone = append(ofStableAlone, policy)
		case hasCanary && !hasStable:
			ofCanaryAlone[policy.kind()]++
		}
	}
	for _, policy := range ofStableAlone {
		if ofCanaryAlone[policy.kind()] > 0 {
			ofCanaryAlone[policy.kind()]--
			continue
		}
		risk := fmt.Sprintf("%s covers Service %s and not the canary's, which would get requests without its settings", policy, stable)
		p.refuseUnlessForced(risk, fmt.Sprintf("add Service %s to its targets or to a copy of it, use --traffic pods", canary))
	}
}

// checkNamedRules is for a header step. Its copy of a rule cannot have the same name, so a policy for that name misses it.
func checkNamedRules(p *planner, r *route.Route, names []string) {
	byHeader := slices.ContainsFunc(p.request.Steps, func(step spec.Step) bool { return step.Header.Name != "" })
	if len(names) == 0 || p.request.Traffic.Mode == spec.TrafficMirror || !byHeader {
		return
	}
	for _, policy := range p.OtherPolicies {
		for _, target := range policy.targets() {
			named := route.Ref{Kind: target.Kind, Namespace: target.Namespace, Name: target.Name}
			if named == r.Ref() && slices.Contains(names, target.SectionName) {
				risk := fmt.Sprintf("%s covers the rule %s of %s by its name, so requests with the step's header would get past it",
					policy, target.SectionName, r.Ref())
				p.refuseUnlessForced(risk, "leave out the header step, attach the policy to the whole route")
			}
		}
	}
	if unread := p.unread(func(unread UnreadPolicies) bool { return unread.Kind.Attaches() && !unread.Elsewhere }); len(unread) > 0 {
		risk := fmt.Sprintf("requests with the step's header would get past a policy for the rule %s of %s, and Serin could not list %s",
			words.List(names), r.Ref(), words.List(unread))
		p.refuseUnlessForced(risk, "grant list on those, leave out the header step")
	}
}

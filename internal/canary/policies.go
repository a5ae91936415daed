package canary

import (
	"fmt"
	"maps"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/words"
)

func peersOf(policy networkingv1.NetworkPolicySpec) (peers []networkingv1.NetworkPolicyPeer) {
	for _, rule := range policy.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range policy.Egress {
		peers = append(peers, rule.To...)
	}
	return peers
}

// peerSelectors select the pods that a policy lets in or out.
func peerSelectors(policy networkingv1.NetworkPolicy) []labels.Selector {
	var selectors []labels.Selector
	for _, peer := range peersOf(policy.Spec) {
		if peer.PodSelector != nil {
			selectors = append(selectors, selectorOf(peer.PodSelector))
		}
	}
	return selectors
}

// policyKeys are the labels by which some policy selects stable's pods.
func (p *planner) policyKeys() []string {
	var selectors []labels.Selector
	for _, policy := range p.Policies {
		selectors = append(append(selectors, selectorOf(&policy.Spec.PodSelector)), peerSelectors(policy)...)
	}
	for _, policy := range p.OtherPolicies {
		found := p.selectorsOf(policy)
		selectors = slices.Concat(selectors, found.subjects, found.peers)
	}
	return selectorKeys(slices.DeleteFunc(selectors, func(selector labels.Selector) bool { return !selector.Matches(p.newLabels) })...)
}

// subsetKeys are the labels by which Istio sends stable's pods their requests. A pod in no subset gets none.
func (p *planner) subsetKeys() (keys []string) {
	for _, policy := range p.OtherPolicies {
		for _, subset := range specAs[destinationRuleSpec](policy.Spec).Subsets {
			if selector := labels.SelectorFromSet(subset.Labels); policy.kind().HasSubsets() && selector.Matches(p.newLabels) {
				keys = append(keys, selectorKeys(selector)...)
			}
		}
	}
	return keys
}

// derivePolicies copies the NetworkPolicies that changed labels would take the canary out of.
func derivePolicies(p *planner) {
	if p.PoliciesHidden && !labels.SelectorFromSet(p.newLabels).Matches(p.podLabels) {
		p.refuseUnlessForced("the canary's labels differ from stable's, "+
			"and without the right to list NetworkPolicies Serin cannot keep it covered",
			"grant list on networkpolicies")
	}
	for _, policy := range p.Policies {
		if p.losesAccess(peerSelectors(policy)) {
			p.refuseUnlessForced(fmt.Sprintf("NetworkPolicy %s allows stable's pods by a label that the canary must change, "+
				"so the canary would lose that access", policy.Name),
				"allow "+TrackLabel+"=canary there too, use --traffic pods")
		}
		if p.drops(selectorOf(&policy.Spec.PodSelector)) {
			copied := networkingv1.NetworkPolicy{
				ObjectMeta: p.target.Metadata(derive(p.Stable.Name+"-"+policy.Name, track), policy.Labels), Spec: *policy.Spec.DeepCopy(),
			}
			copied.Spec.PodSelector = metav1.LabelSelector{MatchLabels: p.target.Labels()}
			p.ownPolicies = append(p.ownPolicies, copied)
			p.note("NetworkPolicy %s is copied for the canary", policy.Name)
		}
	}
}

// drops reports whether the selector matches stable's pods and not the canary's.
func (p *planner) drops(selector labels.Selector) bool {
	return selector.Matches(p.newLabels) && !selector.Matches(p.podLabels)
}

func (p *planner) losesAccess(peers []labels.Selector) bool {
	allowsCanary := slices.ContainsFunc(peers, func(peer labels.Selector) bool {
		return peer.Matches(p.podLabels) && !peer.Matches(p.newLabels)
	})
	return slices.ContainsFunc(peers, p.drops) && !allowsCanary
}

func checkOtherPolicies(p *planner) {
	var changed []string
	for _, key := range slices.Sorted(maps.Keys(p.newLabels)) {
		if p.podLabels[key] != p.newLabels[key] {
			changed = append(changed, key)
		}
	}
	if len(changed) == 0 {
		return
	}
	var losing []string
	for _, policy := range p.OtherPolicies {
		found := p.selectorsOf(policy)
		if slices.ContainsFunc(found.subjects, p.drops) && !slices.Contains(p.copied, policy) || p.losesAccess(found.peers) {
			losing = append(losing, policy.String())
		}
	}
	for _, policy := range slices.Compact(slices.Sorted(slices.Values(losing))) { // Calico serves each in two groups
		risk := fmt.Sprintf("%s knows stable's pods by the label %s, which the canary must change, losing that protection or access",
			policy, words.List(changed))
		p.refuseUnlessForced(risk, "select on a label that the Service does not use, use --traffic pods")
	}
	unread := p.unread(func(unread UnreadPolicies) bool { return unread.Kind.SelectsPods() })
	// A Role cannot list the NetworkPolicies of other namespaces. Those can only deny the canary access, never expose it.
	mayProtect := func(unread UnreadPolicies) bool { return unread.Kind.SelectsPods() && unread.Kind != networkPolicy }
	own := p.unread(func(unread UnreadPolicies) bool { return mayProtect(unread) && unread.inOwnNamespace() })
	const unchecked = "the right to list %s, Serin did not check whether one selects on the label %s, which the canary changes"
	switch {
	case len(own) > 0:
		p.refuseUnlessForced(fmt.Sprintf("without "+unchecked, words.List(unread), words.List(changed)), "grant list on "+words.List(own))
	case len(p.unread(mayProtect)) > 0:
		p.warn("without "+unchecked, words.List(unread), words.List(changed))
	case len(unread) > 0:
		p.note("Without "+unchecked, words.List(unread), words.List(changed))
	}
}

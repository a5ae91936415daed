package canary

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	istioSecurity = "security.istio.io"
	// istioRoot is the usual namespace of policies for the whole mesh.
	istioRoot       = "istio-system"
	ciliumNamespace = "io.kubernetes.pod.namespace"
)

// podSelectors are a policy's selectors that can match pods in stable's namespace.
type podSelectors struct {
	// subjects select the pods that it covers, and peers those that it lets in or out.
	subjects, peers []labels.Selector
}

// stablePods has what a policy can select stable's pods by.
type stablePods struct {
	namespace string
	labels    labels.Set
}

var (
	networkPolicy = PolicyKind{Group: networkingv1.GroupName, Kind: "NetworkPolicy"}
	linkerdServer = PolicyKind{Group: "policy.linkerd.io", Kind: "Server"}

	authorizationPolicy   = PolicyKind{Group: istioSecurity, Kind: "AuthorizationPolicy"}
	peerAuthentication    = PolicyKind{Group: istioSecurity, Kind: "PeerAuthentication"}
	requestAuthentication = PolicyKind{Group: istioSecurity, Kind: "RequestAuthentication"}
)

var podSelectorReaders = map[PolicyKind]func(*Policy, stablePods) podSelectors{
	authorizationPolicy:   istioSelectors,
	peerAuthentication:    istioSelectors,
	requestAuthentication: istioSelectors,
	{Group: "extensions.istio.io", Kind: "WasmPlugin"}:            istioSelectors,
	{Group: "networking.istio.io", Kind: "EnvoyFilter"}:           istioSelectors,
	{Group: "networking.istio.io", Kind: "Sidecar"}:               istioSelectors,
	{Group: "cilium.io", Kind: "CiliumNetworkPolicy"}:             ciliumSelectors,
	{Group: "cilium.io", Kind: "CiliumClusterwideNetworkPolicy"}:  ciliumSelectors,
	{Group: "projectcalico.org", Kind: "NetworkPolicy"}:           calicoSelectors,
	{Group: "projectcalico.org", Kind: "GlobalNetworkPolicy"}:     calicoSelectors,
	{Group: "crd.projectcalico.org", Kind: "NetworkPolicy"}:       calicoSelectors,
	{Group: "crd.projectcalico.org", Kind: "GlobalNetworkPolicy"}: calicoSelectors,
	linkerdServer: linkerdSelectors,
	networkPolicy: foreignPeers,
}

func (p *planner) selectorsOf(policy *Policy) podSelectors {
	if read := podSelectorReaders[policy.kind()]; read != nil {
		return read(policy, stablePods{p.target.Namespace, p.newLabels})
	}
	return podSelectors{}
}

// foreignPeers is for the NetworkPolicies of other namespaces. Of stable's namespace only the name is known, so other labels may match.
func foreignPeers(policy *Policy, stable stablePods) (found podSelectors) {
	if policy.Namespace == stable.namespace {
		return found
	}
	for _, peer := range peersOf(specAs[networkingv1.NetworkPolicySpec](policy.Spec)) {
		if peer.PodSelector != nil && peer.NamespaceSelector != nil &&
			admits(selectorOf(peer.NamespaceSelector), corev1.LabelMetadataName, stable.namespace) {
			found.peers = append(found.peers, selectorOf(peer.PodSelector))
		}
	}
	return found
}

// admits looks only at what the selector asks of that key.
func admits(selector labels.Selector, key, value string) bool {
	requirements, _ := selector.Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == key && !r.Matches(labels.Set{key: value})
	})
}

func istioSelectors(policy *Policy, stable stablePods) (found podSelectors) {
	if policy.Namespace == stable.namespace || policy.Namespace == istioRoot {
		spec := specAs[struct {
			Selector         *metav1.LabelSelector
			WorkloadSelector struct{ Labels labels.Set }
		}](policy.Spec)
		found.subjects = append(found.subjects, selectorOf(spec.Selector), labels.SelectorFromSet(spec.WorkloadSelector.Labels))
	}
	return found
}

func linkerdSelectors(policy *Policy, stable stablePods) (found podSelectors) {
	if policy.Namespace == stable.namespace {
		found.subjects = append(found.subjects, selectorOf(specAs[struct{ PodSelector *metav1.LabelSelector }](policy.Spec).PodSelector))
	}
	return found
}

type ciliumSpec struct {
	EndpointSelector                         *metav1.LabelSelector
	Ingress, IngressDeny, Egress, EgressDeny []struct{ FromEndpoints, ToEndpoints []metav1.LabelSelector }
}

func ciliumSelectors(policy *Policy, stable stablePods) (found podSelectors) {
	local := policy.Namespace == "" || policy.Namespace == stable.namespace
	for _, raw := range append([]json.RawMessage{policy.Spec}, policy.Specs...) {
		spec := specAs[ciliumSpec](raw)
		if local && spec.EndpointSelector != nil {
			found.subjects = append(found.subjects, fromCilium(*spec.EndpointSelector, stable.namespace, local))
		}
		for _, rule := range slices.Concat(spec.Ingress, spec.IngressDeny, spec.Egress, spec.EgressDeny) {
			for _, peer := range slices.Concat(rule.FromEndpoints, rule.ToEndpoints) {
				found.peers = append(found.peers, fromCilium(peer, stable.namespace, local))
			}
		}
	}
	return found
}

// fromCilium keeps what the selector asks of a pod's own labels. One that is not local reaches stable only if it selects namespaces.
func fromCilium(selector metav1.LabelSelector, namespace string, local bool) labels.Selector {
	requirements := slices.Clone(selector.MatchExpressions)
	for key, value := range selector.MatchLabels {
		equals := metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{value}}
		requirements = append(requirements, equals)
	}
	var own, ofNamespace metav1.LabelSelector
	reaches := local
	for _, requirement := range requirements {
		requirement.Key = strings.TrimPrefix(strings.TrimPrefix(requirement.Key, "k8s:"), "any:")
		switch {
		case requirement.Key == ciliumNamespace:
			ofNamespace.MatchExpressions, reaches = append(ofNamespace.MatchExpressions, requirement), true
		case strings.HasPrefix(requirement.Key, "io.cilium.k8s.namespace.labels."):
			reaches = true
		case !strings.HasPrefix(requirement.Key, "io.cilium."):
			own.MatchExpressions = append(own.MatchExpressions, requirement)
		}
	}
	if !reaches || !admits(selectorOf(&ofNamespace), ciliumNamespace, namespace) {
		return labels.Nothing()
	}
	return selectorOf(&own)
}

type calicoEntity struct{ Selector, NotSelector, NamespaceSelector string }

type calicoSpec struct {
	Selector        string
	Ingress, Egress []struct{ Source, Destination calicoEntity }
}

func calicoSelectors(policy *Policy, stable stablePods) (found podSelectors) {
	spec, local := specAs[calicoSpec](policy.Spec), policy.Namespace == "" || policy.Namespace == stable.namespace
	if local {
		found.subjects = fromCalico(spec.Selector, stable.labels)
	}
	for _, rule := range slices.Concat(spec.Ingress, spec.Egress) {
		for _, peer := range []calicoEntity{rule.Source, rule.Destination} {
			if local || peer.NamespaceSelector != "" {
				found.peers = append(found.peers, fromCalico(peer.Selector+" "+peer.NotSelector, stable.labels)...)
			}
		}
	}
	return found
}

// calicoComparison captures a key, an operator, and a quoted value or a set of them.
var calicoComparison = regexp.MustCompile(
	`([\w./-]+)\s*(==|!=|\bnot\s+in|\bin|\bcontains|\bstarts\s+with|\bends\s+with)\s*('[^']*'|"[^"]*"|\{[^}]*\})`)

// fromCalico does not evaluate the expression. It gives a selector for each of the pod's labels on whose value the result may depend.
func fromCalico(expression string, pod labels.Set) (selectors []labels.Selector) {
	for _, match := range calicoComparison.FindAllStringSubmatch(expression, -1) {
		key, operator, operand := match[1], match[2], strings.ReplaceAll(match[3], `"`, "'")
		byPart := operator == "contains" || strings.HasSuffix(operator, "with")
		mentioned := strings.Contains(operand, "'"+pod[key]+"'") || byPart && strings.Contains(pod[key], strings.Trim(operand, "'"))
		if pod.Has(key) && mentioned {
			selectors = append(selectors, labels.SelectorFromSet(labels.Set{key: pod[key]}))
		}
	}
	return selectors
}

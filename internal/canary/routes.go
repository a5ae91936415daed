package canary

import (
	"fmt"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Routed is a route that the rollout will edit.
type Routed struct {
	route.Ref
	Backends route.Backends `json:"backends"`
	route.Handling
}

// Gone is the verdict when the route no longer exists.
func (r Routed) Gone() error {
	if r.IsOwn() {
		return Deleted(r.Kind, r.Name)
	}
	return verdict.New(spec.Aborted, spec.CauseRouteChanged, "someone deleted or replaced %s", r.Ref)
}

// Backends pairs stable's Services with the canary's, for a route in that namespace.
func (s ClusterState) Backends(routeNamespace string) route.Backends {
	backends := route.Backends{RouteNamespace: routeNamespace, Namespace: s.Stable.Namespace, Canaries: map[string]string{}}
	for _, service := range s.ServicesOf(s.Stable.Spec.Template.Labels) {
		backends.Canaries[service.Name] = s.canaryService(service.Name)
		backends.OtherSubsets = append(backends.OtherSubsets, s.otherSubsets(service.Name)...)
	}
	return backends
}

func deriveRoutes(p *planner) {
	if !p.request.Traffic.Mode.Routed() || len(p.ownServices) == 0 {
		return
	}
	chooseRoutes(p)
	if len(p.Routes) == 0 {
		return
	}
	deriveIstioObjects(p)
	checkServicePolicies(p)
	var names []string
	for _, r := range p.Routes {
		p.plan.Routes, names = append(p.plan.Routes, deriveRoute(p, r)), append(names, r.Ref().String())
	}
	if p.request.Traffic.Mode == spec.TrafficMirror {
		p.note("The canary gets copies of the requests through %s. Its answers are dropped, but whatever else it does is real", words.List(names))
		return
	}
	p.note("The canary gets its share through %s. All other requests stay on stable", words.List(names))
}

func (p *planner) backends(r *route.Route) route.Backends {
	backends := p.Backends(r.GetNamespace())
	backends.Mirror = p.request.Traffic.Mode == spec.TrafficMirror
	return backends
}

// chooseRoutes drops what the search has found before it knew Istio's subsets, and says what it has left out.
func chooseRoutes(p *planner) {
	if p.Searched {
		p.Routes = slices.DeleteFunc(slices.Clone(p.Routes), func(r *route.Route) bool { return len(r.Plan(p.backends(r)).Services) == 0 })
	}
	if len(p.Routes) == 0 {
		p.Routes, p.Weightless = p.Weightless, nil // each is refused with what would work
	}
	for _, r := range p.Weightless {
		p.warn("%s also sends to %s, and its controller has no weights, so its requests stay on stable", r.Ref(), p.Stable.Name)
	}
	if len(p.Routes) == 0 {
		unread := ""
		if len(p.Unread) > 0 {
			unread = ", though Serin may not read " + words.List(p.Unread)
		}
		p.refuse("no route in namespace %s sends to %s%s: name one elsewhere with --route KIND/NAMESPACE/NAME, or use --traffic pods",
			p.target.Namespace, p.Stable.Name, unread)
	} else if len(p.Unread) > 0 {
		p.note("Serin may not read %s. If they send to %s too, those requests stay on stable", words.List(p.Unread), p.Stable.Name)
	}
}

func deriveRoute(p *planner, r *route.Route) Routed {
	around := route.Surroundings{
		Services: p.Services, Pod: p.Pod, Replicas: p.plan.Stable.Replicas, Ingresses: p.Ingresses, Delegating: p.Delegating,
		Recreates: p.plan.Stable.Recreates && p.request.Promote != spec.PromoteNever,
	}
	for _, step := range p.request.Steps {
		if step.Header.Name != "" {
			around.Headers = append(around.Headers, step.Header)
		}
	}
	found, prepared := r.Plan(p.backends(r)), r.Prepare(p.backends(r), around)
	routed := Routed{Ref: r.Ref(), Backends: prepared.Backends, Handling: prepared.Handling}
	if routed.Backends.Mirror {
		checkMirroring(p, routed.Ref)
	}
	checkRoute(p, r, found)
	if len(found.Services) == 0 {
		return routed
	}
	p.plan.Notes, p.plan.Warnings = append(p.plan.Notes, prepared.Notes...), append(p.plan.Warnings, prepared.Warnings...)
	p.plan.Problems = append(p.plan.Problems, slices.Compact(prepared.Problems)...)
	for _, risk := range slices.Compact(prepared.Risks) {
		p.refuseUnlessForced(risk.What, risk.Fix)
	}
	if routed.Settles > 0 {
		p.note("Nothing says when a change to %s is in force, so Serin gives each %s", r.Ref(), routed.Settles)
	}
	roundShares(p, r, routed.Backends)
	p.plan.WholePercents = p.plan.WholePercents || found.HasLargeWeights || routed.Backends.MaxWeight > 0
	if len(found.Parents) > 0 {
		deriveGrant(p, routed, found.Services)
	}
	if prepared.Copy != nil {
		routed.Name = deriveIngress(p, r, prepared.Copy)
	} else if writer := ownership.OtherWriter(r); writer != "" {
		p.warn("%s manages %s, and the rollout aborts if it keeps resetting the weights: see Serin's docs/routes.md", writer, r.Ref())
	}
	return routed
}

// deriveIngress returns the copy's name. That has the Deployment's in it, since one Ingress may send to several that are being released.
func deriveIngress(p *planner, original *route.Route, copied *networkingv1.Ingress) string {
	annotations := copied.Annotations
	copied.ObjectMeta = p.target.Metadata(p.copyName(original.GetName()), original.GetLabels())
	copied.Annotations = annotations
	p.ownIngresses = append(p.ownIngresses, *copied)
	p.note("%s stays as it is: the canary gets Ingress %s", original.Ref(), copied.Name)
	return copied.Name
}

func (p *planner) copyName(original string) string {
	if original == p.Stable.Name {
		return derive(original, track)
	}
	return derive(p.Stable.Name+"-"+original, track)
}

// roundShares shows what the steps come to where a gateway takes only small weights.
func roundShares(p *planner, r *route.Route, backends route.Backends) {
	var rounded []string
	for i := range p.plan.Steps {
		step := &p.plan.Steps[i]
		if share := r.Share(backends, step.Weight); backends.MaxWeight > 0 && share != float64(step.Weight) {
			step.Share, rounded = share, append(rounded, fmt.Sprintf("%d %% as %g %%", step.Weight, share))
		}
	}
	if len(rounded) > 0 {
		p.warn("the gateway of %s takes weights up to %d, which gives %s", r.Ref(), backends.MaxWeight, words.List(rounded))
	}
}

// checkMirroring is strict, as a gateway may answer a rule whose filter it does not know with errors.
func checkMirroring(p *planner, ref route.Ref) {
	kind, _ := route.KindNamed(ref.Kind)
	switch can, known := p.Mirroring[ref]; {
	case !kind.Mirrors:
		p.refuse("Serin cannot mirror requests through %s: use --traffic route", ref)
	case !kind.OfGatewayAPI():
	case !known:
		p.refuseUnlessForced(fmt.Sprintf("no GatewayClass says that the gateway of %s can mirror requests, and one that cannot may fail them all",
			ref), "use --traffic route")
	case !can:
		p.refuse("the gateway of %s cannot mirror requests like this, says its GatewayClass: use --traffic route", ref)
	}
}

func checkRoute(p *planner, r *route.Route, found route.Findings) {
	status := r.Status(r.GetGeneration())
	switch {
	case found.HasCanary:
		p.refuse("%s already names a Service of the canary: take that backend out of its rules", r.Ref())
	case len(found.Services) == 0:
		p.refuse("%s sends nothing to a Service of %s (%s): check --route",
			r.Ref(), p.Stable.Name, serviceNames(p.ServicesOf(p.Stable.Spec.Template.Labels)))
	case status.Problem != "":
		p.refuse("%s is not in force, as %s: fix the route or its gateway first", r.Ref(), status.Problem)
	}
	if status.Unconfirmed {
		p.note("The gateway of %s does not say when it has applied a change, so Serin gives it %s for each", r.Ref(), route.SettlesIn)
	}
	checkSharedServices(p, found)
	checkNamedRules(p, r, found.NamedRules)
}

// checkSharedServices looks for other pods behind the Services, whose traffic the weight would move to the canary too.
func checkSharedServices(p *planner, found route.Findings) {
	for _, other := range p.Deployments {
		for _, service := range p.ServicesOf(other.Spec.Template.Labels) {
			isRouted := slices.Contains(found.Services, service.Name) && p.inSubsets(found.Subsets, service.Name, other.Spec.Template.Labels)
			if other.Name != p.Stable.Name && ptr.Deref(other.Spec.Replicas, 1) > 0 && isRouted {
				p.refuseUnlessForced(fmt.Sprintf("Service %s also sends to Deployment %s, "+
					"so the canary would get a share of more traffic than it is sized for", service.Name, other.Name),
					"use --traffic pods")
			}
		}
	}
}

// deriveGrant lets a route in another namespace send to the canary, unless some grant does so already.
func deriveGrant(p *planner, routed Routed, services []string) {
	from := gatewayv1.ReferenceGrantFrom{
		Group: gatewayv1.GroupName, Kind: gatewayv1.Kind(routed.Kind), Namespace: gatewayv1.Namespace(routed.Namespace),
	}
	for _, service := range services {
		name := gatewayv1.ObjectName(routed.Backends.Canaries[service])
		granted := slices.ContainsFunc(slices.Concat(p.Grants, p.ownGrants), func(grant gatewayv1.ReferenceGrant) bool {
			return slices.Contains(grant.Spec.From, from) && slices.ContainsFunc(grant.Spec.To, func(to gatewayv1.ReferenceGrantTo) bool {
				return to.Group == "" && to.Kind == "Service" && (to.Name == nil || *to.Name == name)
			})
		})
		if granted || routed.Namespace == p.target.Namespace {
			continue
		}
		p.ownGrants = append(p.ownGrants, gatewayv1.ReferenceGrant{
			TypeMeta:   metav1.TypeMeta{APIVersion: route.Grants.GroupVersion().String(), Kind: "ReferenceGrant"},
			ObjectMeta: p.target.Metadata(derive(fmt.Sprint(p.Stable.Name, "-", len(p.ownGrants)+1), track), p.Stable.Labels),
			Spec: gatewayv1.ReferenceGrantSpec{
				From: []gatewayv1.ReferenceGrantFrom{from}, To: []gatewayv1.ReferenceGrantTo{{Kind: "Service", Name: &name}},
			},
		})
	}
}

// holdStable keeps stable's HPA from shrinking it as the route takes its traffic away.
func holdStable(p *planner) {
	hpa, pods := p.stableHPA, p.plan.Stable.Replicas
	if hpa == nil {
		return
	}
	if metav1.GetControllerOf(hpa) != nil && ptr.Deref(hpa.Spec.MinReplicas, 1) >= pods {
		checkScaleToZero(p)
		return
	}
	if owner := metav1.GetControllerOf(hpa); owner != nil {
		setting := "its minimum"
		if owner.Kind == "ScaledObject" {
			setting = "its spec.minReplicaCount"
		}
		p.refuse("HPA %s belongs to %s %s, so Serin cannot keep it from shrinking stable as traffic leaves: raise %s to %d for the rollout, "+
			"or use --traffic pods",
			hpa.Name, owner.Kind, owner.Name, setting, pods)
		return
	}
	p.plan.HoldsMinReplicas = true
	if ownership.OtherWriter(hpa) != "" {
		p.warn("%s manages HPA %s, and stable may shrink if it resets minReplicas: see Serin's docs/routes.md",
			ownership.OtherWriter(hpa), hpa.Name)
	}
}

// checkRouteCapacity compares a size that the user has bounded with the one that the last weight calls for.
func checkRouteCapacity(p *planner) {
	weight, stable := p.request.Steps[len(p.request.Steps)-1].Weight, p.plan.Stable.Replicas
	has, needs := p.plan.Sizing.At(weight, stable).Min, Sizing{Traffic: spec.TrafficRoute}.At(weight, stable).Min
	risk := fmt.Sprintf("%d %% of the traffic of %s would go to %s", weight, words.Count(stable, "pod"), words.Count(has, "canary pod"))
	switch {
	case p.request.Traffic.Mode != spec.TrafficRoute || has >= needs:
	case p.request.Replicas != nil:
		p.refuseUnlessForced(risk, fmt.Sprintf("raise --canary-replicas to %d, lower --steps", needs))
	default:
		p.refuseUnlessForced(risk, fmt.Sprintf("raise --canary-max to %d, lower --steps", needs))
	}
}

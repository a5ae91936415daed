package canary

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/words"
)

func checkTarget(p *planner) {
	name := p.Stable.Name
	if p.Stable.Labels[TrackLabel] == track {
		p.refuse("%s is itself a canary: name the Deployment that it was made from", name)
	}
	if p.Stable.DeletionTimestamp != nil {
		p.refuse("%s is being deleted: create it again first", name)
	}
	if p.Stable.Spec.Paused {
		p.refuse("%s is paused, so it would not take a new template: run `kubectl -n %s rollout resume deployment/%[1]s` if the pause is over",
			name, p.target.Namespace)
	}
	if p.plan.Stable.Replicas == 0 {
		p.refuse("%s is scaled to zero, so there is nothing to judge a release on: scale it up first, or change it with `kubectl set image`",
			name)
	}
}

func checkStableHealth(p *planner) {
	status, desired := p.Stable.Status, p.plan.Stable.Replicas
	switch unhealthy := status.AvailableReplicas < desired-desired/4; {
	case unhealthy && p.request.Waiting: // that template may be the fix, and nobody is there to give --force
		p.warn("%s is unhealthy, with %d of %s available", p.Stable.Name, status.AvailableReplicas, words.Count(desired, "pod"))
	case unhealthy:
		p.refuseUnlessForced(fmt.Sprintf("%s is unhealthy, with %d of %s available, so a rollback would return to a broken service",
			p.Stable.Name, status.AvailableReplicas, words.Count(desired, "pod")), "wait until it recovers, run `serin undo`")
	case status.UpdatedReplicas < status.Replicas:
		p.refuseUnlessForced(fmt.Sprintf("%s is in the middle of another update, with %d of %s updated",
			p.Stable.Name, status.UpdatedReplicas, words.Count(status.Replicas, "pod")), "wait until that ends, run `serin undo`")
	}
}

func allowExitsAtStart(p *planner) {
	p.plan.Stable.ExitsAtStart = health.ExitsAtStartOf(p.Serving)
	for _, name := range slices.Sorted(maps.Keys(p.plan.Stable.ExitsAtStart)) {
		p.warn("container %s of stable's pods exited before it was first ready, so a new pod's may do so %s without failing the release",
			name, words.Count(p.plan.Stable.ExitsAtStart[name], "time"))
	}
}

// checkSideBySide looks for signs that two versions must not run at once.
func checkSideBySide(p *planner) {
	for _, claim := range p.Claims {
		shared := slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
			return mode == corev1.ReadWriteMany || mode == corev1.ReadOnlyMany
		})
		if !shared {
			p.refuseUnlessForced(fmt.Sprintf("the canary would mount %s beside stable, and that claim is for a single writer", claim.Name),
				"release this one without a canary")
		}
	}
}

func checkOtherWriters(p *planner) {
	writer := ownership.OtherWriter(p.Stable)
	risk := fmt.Sprintf("%s manages %s, and would revert the promotion", writer, p.Stable.Name)
	switch {
	case writer == "", p.request.Waiting:
	case p.request.Undo:
		p.refuseUnlessForced(risk, "revert the change at its source")
	case p.request.Promote.UpdatesStable():
		p.refuseUnlessForced(risk, "use --promote external and commit the change once it is verified")
	}
}

func checkSelectors(p *planner) {
	for _, service := range p.ServicesOf(p.Stable.Spec.Template.Labels) {
		if selector := labels.SelectorFromSet(service.Spec.Selector); !selector.Matches(p.newLabels) {
			risk := fmt.Sprintf("Service %s does not select the new template's labels, and would lose its pods at promotion", service.Name)
			p.refuseUnlessForced(risk, fixForService(p, "keep the labels "+selector.String()))
		}
	}
}

// fixForService has other advice for an undo, whose template cannot be edited.
func fixForService(p *planner, inTheTemplate string) string {
	if p.request.Undo {
		return "go back with the tool that changed the Service too, as `helm rollback` does"
	}
	return inTheTemplate
}

func checkServices(p *planner) {
	for _, service := range p.Services {
		if len(service.Spec.Selector) == 0 {
			continue
		}
		selector := labels.SelectorFromSet(service.Spec.Selector)
		stable, canary := selector.Matches(labels.Set(p.Stable.Spec.Template.Labels)), selector.Matches(p.podLabels)
		switch {
		case canary && !stable:
			p.warn("Service %s selects the canary's pods but not stable's, so it will send to the canary", service.Name)
		case canary && service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP:
			p.warn("Service %s keeps each client on one pod, so the canary gets new clients only, and less than its share", service.Name)
		}
	}
}

func checkBudgets(p *planner) {
	covering := func(pod labels.Set) (names []string) {
		for _, budget := range p.Budgets {
			if selectorOf(budget.Spec.Selector).Matches(pod) {
				names = append(names, budget.Name)
			}
		}
		return names
	}
	stable, canary := covering(p.Stable.Spec.Template.Labels), covering(p.podLabels)
	switch {
	case len(canary) > 1 && len(stable) <= 1:
		p.refuse("canary pods would be under the PodDisruptionBudgets %s, and a pod under two cannot be evicted: narrow one of their selectors",
			words.List(canary))
	case len(canary) > 0 && len(stable) > 0:
		p.warn("canary pods count towards PodDisruptionBudget %s: healthy ones let more of stable be evicted, "+
			"and unready ones can hold up a node drain", words.List(canary))
	case len(stable) > 0:
		p.warn("PodDisruptionBudget %s does not cover the canary's pods, so a node drain may evict them all", words.List(stable))
	}
}

// UnchangedWarnings say what a request that changes nothing may have overlooked.
func UnchangedWarnings(stable *appsv1.Deployment) []string {
	var warnings []string
	if slices.ContainsFunc(stable.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return !strings.Contains(c.Image, "@") }) {
		warnings = append(warnings, "new content under the same tag is not seen as a change: release it by digest, as IMAGE@sha256:…")
	}
	if desired := health.Desired(stable); desired > 0 && !health.RolledOut(stable, 0) {
		warnings = append(warnings, fmt.Sprintf("%s is not fully rolled out: %d of %s have this template, and %d are available",
			stable.Name, stable.Status.UpdatedReplicas, words.Count(desired, "pod"), stable.Status.AvailableReplicas))
	}
	return warnings
}

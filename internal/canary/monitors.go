package canary

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// Monitors are the selectors of the PodMonitors and the ServiceMonitors that cover stable's namespace.
type Monitors struct{ Pods, Services []labels.Selector }

func matchesAny(selectors []labels.Selector, set labels.Set) bool {
	return slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return selector.Matches(set) })
}

func (m Monitors) scrape(pod labels.Set, services []corev1.Service) bool {
	return matchesAny(m.Pods, pod) || slices.ContainsFunc(services, func(s corev1.Service) bool { return matchesAny(m.Services, s.Labels) })
}

// monitorKeys are the labels by which some PodMonitor selects stable's pods.
func monitorKeys(p *planner) []string {
	return selectorKeys(slices.DeleteFunc(slices.Clone(p.Monitors.Pods), func(s labels.Selector) bool { return !s.Matches(p.newLabels) })...)
}

// checkMonitors needs the canary's Services. They lack the labels by which Helm or Argo CD tracks its objects,
// and a monitor may select on those.
func checkMonitors(p *planner) {
	ofCanary := append(p.ServicesOf(p.podLabels), p.ownServices...)
	p.plan.Unscraped = p.Monitors.scrape(p.newLabels, p.ServicesOf(p.newLabels)) && !p.Monitors.scrape(p.podLabels, ofCanary)
}

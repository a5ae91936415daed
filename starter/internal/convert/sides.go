package convert

import (
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// Sides has the names by which a check can tell stable from the canary, once the rollout is Serin's.
type Sides struct {
	// Stable are the names of its Deployment and its Service, and the values of its selector.
	Stable []string
	// CanaryService is empty if the source has none.
	CanaryService string
}

// CheckQuery refuses a query that would judge only stable, and so pass any canary. Fix says how the source can name the canary.
func (c *Conversion) CheckQuery(at Place, query string, sides Sides, fix string) {
	matchers := Matchers(query)
	onlyStable := func(m Matcher) bool { return c.selectsOnlyStable(m, sides) }
	if slices.ContainsFunc(matchers, func(m Matcher) bool { return c.selectsCanary(m, sides) && !onlyStable(m) }) {
		return
	}
	if i := slices.IndexFunc(matchers, onlyStable); i >= 0 {
		c.Refuse(at, "by its label %s, this query would judge only stable under Serin: %s", matchers[i].Label, fix)
		return
	}
	c.Note(at, `this query does not single out the canary: make sure that it sees the canary's faults, or add pod=~"{{.CanaryPods}}"`)
}

// NotePodLabel lists that a query now selects pods by their names, and no longer by this label.
func (c *Conversion) NotePodLabel(at Place, label string) {
	c.Note(at, "the query selects by the label pod in place of %s: change it if your series name the pod otherwise", label)
}

func (c *Conversion) selectsCanary(m Matcher, sides Sides) bool {
	if m.Label == "canary" { // ingress-nginx sets it for the requests that it sends there
		return m.Names("") == m.Excludes()
	}
	names := []string{Canary, CanaryPods}
	if sides.CanaryService != "" {
		names = append(names, sides.CanaryService)
	}
	for _, value := range c.Request.Canary.PodLabels {
		if m.Value == value {
			return !m.Excludes()
		}
	}
	return !m.Excludes() && slices.ContainsFunc(names, func(name string) bool { return strings.Contains(m.Value, name) })
}

func (c *Conversion) selectsOnlyStable(m Matcher, sides Sides) bool {
	// With pods traffic, the canary has stable's labels and is behind stable's Service.
	sharesLabels := c.Request.WithDefaults().Traffic.Mode == spec.TrafficPods
	switch {
	case m.Excludes(), m.labelEndsIn("namespace", "ingress", "host", "authority", "route", "container", "container_name"):
		return false
	case m.IsOnPods():
		return m.NamesPodsOf(c.Request.Deployment) && !m.NamesPodsOf(c.Request.Deployment+"-canary")
	case sharesLabels && !m.IsOnWorkloads():
		return false
	}
	name := firstName(m.Value)
	return name != "" && slices.Contains(sides.Stable, name) && !m.Names(name+"-canary")
}

// IsStable reports whether a host's name is that of stable's Service.
func (s Sides) IsStable(host string) bool {
	return host != "" && slices.Contains(s.Stable, firstName(host))
}

// firstName is "shop" for shop.prod.svc:80, also where that is written as a regular expression.
func firstName(host string) string {
	if i := strings.IndexAny(host, `.:\[`); i >= 0 {
		return host[:i]
	}
	return host
}

package flagger

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// action is one of a Go template, with the space that {{- and -}} remove.
var action = regexp.MustCompile(`(?s)(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-}}\s*|}})`)

// query gives the query as Serin is to have it.
func (c *converter) query(at convert.Place, text string, metric metric) string {
	query := convert.Rewrite(c.render(at, text, metric), func(m convert.Matcher) convert.Matcher { return c.swapSides(at, m) })
	if c.namesPrimary(query) {
		c.Refuse(at, "this query names Flagger's primary, which will be gone: select it by its workload or its pods, or leave it out")
	}
	sides := convert.Sides{Stable: []string{c.Request.Deployment, c.service}, CanaryService: c.service + "-canary"}
	c.CheckQuery(at, query, sides, "select the canary by its workload, its pods or Service "+sides.CanaryService)
	return convert.Template(query)
}

func (c *converter) namesPrimary(text string) bool {
	return strings.Contains(text, c.Request.Deployment+"-primary") || strings.Contains(text, c.service+"-primary")
}

// render fills in Flagger's variables once, so that braces in a value stay text.
func (c *converter) render(at convert.Place, text string, metric metric) string {
	target := c.Request.Deployment
	values := map[string]string{
		"name": c.Source.Name, "namespace": convert.Namespace, "target": target, "service": c.service, "route": target,
		"ingress": cmp.Or(c.settings.IngressRef.Name, target), "interval": cmp.Or(metric.Interval, "1m"),
	}
	for name, value := range metric.TemplateVariables {
		values["variables."+name] = value
	}
	return action.ReplaceAllStringFunc(text, func(match string) string {
		name := strings.TrimSpace(action.FindStringSubmatch(match)[1])
		value, isKnown := values[name]
		switch {
		case isKnown:
		case strings.HasPrefix(name, "variables."):
			c.Refuse(at, "{{ %s }} has no value for metric %s: give it one under templateVariables", name, metric.Name)
		default:
			c.Refuse(at, "{{ %s }} is not one of Flagger's variables, and only those are converted: write out its result", name)
		}
		return value
	})
}

// swapSides renames workloads and pods. Under Flagger the user's Deployment is the canary, and under Serin it is stable.
func (c *converter) swapSides(at convert.Place, m convert.Matcher) convert.Matcher {
	target := c.Request.Deployment
	switch {
	case !strings.Contains(m.Value, target):
		return m
	case m.IsOnPods():
		return forSides(m, m.NamesPodsOf, target, convert.CanaryPods, convert.StablePods)
	case m.IsOnWorkloads():
		return forSides(m, m.Names, target, convert.Canary, convert.Stable)
	case m.Label == "app", m.Label == "app_kubernetes_io_name": // Flagger tells the sides apart by these pod labels, and Serin does not
		changed := forSides(m, m.Names, target, convert.CanaryPods, convert.StablePods)
		if changed != m {
			c.NotePodLabel(at, m.Label)
			changed.Label = "pod"
		}
		return changed
	default:
		return m
	}
}

func forSides(m convert.Matcher, names func(deployment string) bool, target, canary, stable string) convert.Matcher {
	switch namesCanary, namesStable := names(target), names(target+"-primary"); {
	case namesCanary && namesStable:
		return m.WithPattern(canary + "|" + stable)
	case namesCanary:
		return m.WithPattern(canary)
	case namesStable:
		return m.WithPattern(stable)
	default:
		return m
	}
}

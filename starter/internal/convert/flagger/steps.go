package flagger

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

const (
	// defaultIterations is Flagger's for a Canary with no router.
	defaultIterations = 10
	// weightAfterHeader is for the step that proves a version which only matching requests have reached.
	weightAfterHeader = 10
)

// convertSteps picks the strategy as Flagger does.
func (c *converter) convertSteps() {
	analysis := c.analysis
	if analysis.MirrorWeight != 0 && !analysis.Mirror {
		c.Note(c.at.Key("mirrorWeight"), "mirrorWeight left out: it applies only with mirror")
	}
	if !c.hasWeights() && (analysis.StepWeight != 0 || analysis.MaxWeight != 0 || len(analysis.StepWeights) > 0) {
		c.Note(c.at, "stepWeight, stepWeights and maxWeight left out: Flagger too ignores them with iterations, or with no router")
	}
	switch {
	case c.hasWeights():
		c.convertWeights()
	case c.settings.Provider == noRouter:
		if analysis.Mirror || len(analysis.Match) > 0 {
			c.Note(c.at, "match and mirror left out: Flagger too ignores them with no router")
		}
		c.testWithoutUsers()
	case len(analysis.Match) > 0:
		c.convertMatch()
	case analysis.Mirror:
		c.convertMirror()
	default:
		c.testWithoutUsers()
	}
}

func (c *converter) hasWeights() bool {
	return c.analysis.Iterations <= 0 && c.settings.Provider != noRouter
}

func (c *converter) allIterations() *spec.Duration {
	return new(spec.Duration(time.Duration(cmp.Or(c.analysis.Iterations, defaultIterations)) * c.interval))
}

func (c *converter) convertWeights() {
	if len(c.analysis.Match) > 0 {
		c.Refuse(c.at.Key("match"), "Serin cannot give a weight to matching requests alone, so all users would reach the canary: "+
			"remove match, or set iterations in place of the weights")
	}
	if c.analysis.Mirror {
		c.Refuse(c.at.Key("mirror"), "a rollout of Serin's either mirrors in all its steps or in none, so the mirrored test would be lost: "+
			"remove mirror, or set iterations in place of the weights")
	}
	c.Request.Hold = new(spec.Duration(c.interval))
	for _, weight := range c.weights() {
		c.Request.Steps = append(c.Request.Steps, spec.Step{Weight: spec.Percent(min(weight, 100))})
	}
}

func (c *converter) weights() (weights []int32) {
	step, listed, last := c.analysis.StepWeight, c.analysis.StepWeights, c.analysis.MaxWeight
	if len(listed) > 0 {
		if last != 0 {
			c.Note(c.at.Key("maxWeight"), "maxWeight left out: Flagger too ends at the last of stepWeights")
		}
		last = listed[len(listed)-1]
	}
	if last <= 0 || last > 100 {
		last = 100
	}
	switch {
	case step > 0:
		// Flagger stops at the first weight that has reached the last, and so may pass it.
		for weight := int32(0); weight < last; weight += step {
			weights = append(weights, weight+step)
		}
		if len(listed) > 0 {
			c.Note(c.at.Key("stepWeights"), "stepWeights gives only the last weight, as in Flagger when stepWeight is set too")
		}
	case len(listed) == 0:
		c.Refuse(c.at, "the analysis has no steps: set stepWeight, stepWeights or iterations")
	case !slices.IsSorted(listed) || listed[0] <= 0:
		c.Refuse(c.at.Key("stepWeights"), "Serin's steps only rise: list weights from 1 to 100, in rising order")
	default:
		weights = listed
	}
	return weights
}

// testWithoutUsers is blue/green. A step of weight 0 would not do, as it passes with no request, and users would come next.
func (c *converter) testWithoutUsers() {
	c.Request.Traffic = spec.Traffic{Mode: spec.TrafficNone}
	c.Request.Steps = []spec.Step{{Weight: 100, Hold: c.allIterations()}}
	c.Note(c.at, "the canary gets no user's request: send test traffic to Service %s-canary. The promotion is a rolling update", c.service)
}

func (c *converter) convertMirror() {
	if c.routeIs("ingress") || c.routeIs("traefikservice") {
		c.Refuse(c.at.Key("mirror"), "Serin mirrors only through Istio and Gateway API: use one of those, or remove mirror")
	}
	c.Request.Traffic.Mode = spec.TrafficMirror
	c.Request.Steps = []spec.Step{{Weight: spec.Percent(cmp.Or(c.analysis.MirrorWeight, 100)), Hold: c.allIterations()}}
}

func (c *converter) routeIs(kind string) bool {
	return strings.HasPrefix(c.Request.Traffic.Route, kind+"/")
}

// convertMatch takes one of the alternatives. Leaving out the others only sends the canary fewer requests.
func (c *converter) convertMatch() {
	if c.routeIs("traefikservice") {
		c.Refuse(c.at.Key("match"), "a TraefikService cannot match a header: set weights in place of match and iterations")
	}
	if c.analysis.Mirror {
		c.Note(c.at.Key("mirror"), "mirror left out: Flagger too ignores it with match")
	}
	var header spec.Header
	for i, alternative := range c.analysis.Match {
		if exact := c.exactHeader(alternative); header == (spec.Header{}) && exact != header {
			header = exact
			continue
		}
		c.Note(c.at.Item("match", i), "this match is left out, so its requests stay on stable: a step matches one header by its exact value")
	}
	if header == (spec.Header{}) {
		c.Refuse(c.at.Key("match"), "Serin matches one header by its exact value, and no cookie or pattern: add such a match")
	}
	c.Request.Steps = []spec.Step{
		{Header: header, Hold: c.allIterations(), Approval: &spec.Approval{}},
		{Weight: weightAfterHeader, Hold: new(spec.Duration(c.interval))},
	}
	c.Note(c.at.Key("match"), "a header step passes even with no request, so an approval and a step of weight %d are added after it",
		weightAfterHeader)
}

// exactHeader is empty unless the match is one header's exact value.
func (c *converter) exactHeader(alternative match) spec.Header {
	for name, value := range alternative.Headers {
		isCookieName := name == "cookie" && c.routeIs("ingress") // ingress-nginx reads the value so
		if len(alternative.Headers) == 1 && value.Exact != "" && value.Prefix+value.Suffix+value.Regex == "" && !isCookieName {
			return spec.Header{Name: name, Value: value.Exact}
		}
	}
	return spec.Header{}
}

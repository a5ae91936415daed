package argo

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

const maxPodsWeight = 50

// stepper joins Argo's steps, which each do one thing, into Serin's: a weight, then a hold, then an approval.
type stepper struct {
	*converter
	// total is the weight that means all of the traffic.
	total int32
	// weight and header are what is in force after the steps so far.
	weight spec.Percent
	header spec.Header
	// open is set while the last of Serin's steps can take more time.
	open bool
	// lastWait is the number of Serin's steps when something last waited.
	lastWait int
	// splits is set if some step gives users the canary's answers.
	splits bool
}

func (c *converter) convertSteps(at convert.Place, strategy canary) {
	if len(strategy.Steps) == 0 {
		c.Note(at, "with no steps Argo does a rolling update, and Serin runs its default steps")
		return
	}
	s := &stepper{converter: c, total: 100, splits: slices.ContainsFunc(strategy.Steps, step.splits)}
	if strategy.TrafficRouting != nil {
		s.total = max(cmp.Or(strategy.TrafficRouting.MaxTrafficWeight, s.total), 1)
	}
	for i, step := range strategy.Steps {
		s.convertStep(at.Item("steps", i), step)
	}
	s.finish(at.Key("steps"))
}

func (s step) splits() bool { return s.SetWeight != nil && *s.SetWeight > 0 || s.SetHeaderRoute != nil }

func (s *stepper) convertStep(at convert.Place, step step) {
	if step.SetWeight != nil {
		s.setWeight(at, *step.SetWeight)
	}
	if step.SetHeaderRoute != nil {
		s.setHeader(at, *step.SetHeaderRoute)
	}
	if step.SetMirrorRoute != nil {
		s.setMirror(at, *step.SetMirrorRoute)
	}
	if step.Analysis != nil {
		s.analyze(at, *step.Analysis)
	}
	if step.Pause != nil {
		s.pause(at, step.Pause.Duration)
	}
}

// begin adds a step. Its hold is 0s, and not Serin's default, as Argo waits only where it is told to.
func (s *stepper) begin() {
	s.Request.Steps, s.open = append(s.Request.Steps, spec.Step{Weight: s.weight, Header: s.header, Hold: new(spec.Duration)}), true
}

// waiting returns the step to which a wait belongs.
func (s *stepper) waiting() *spec.Step {
	if !s.open {
		s.begin()
	}
	s.lastWait = len(s.Request.Steps)
	return &s.Request.Steps[s.lastWait-1]
}

// hasNoCanary reports whether Argo has no canary pod at this point. Serin has no step for that.
func (s *stepper) hasNoCanary() bool { return s.weight == 0 && !s.isRouted() }

func (s *stepper) setWeight(at convert.Place, given int32) {
	weight := spec.Percent(int64(given) * 100 / int64(s.total))
	switch {
	case given < 0 || given > s.total:
		s.Refuse(at, "setWeight %d is out of range: use 0 to %d", given, s.total)
		return
	case given > 0 && weight == 0:
		s.Refuse(at, "setWeight %d of %d is below Serin's smallest share, 1 %%: raise it, or remove the step", given, s.total)
		return
	case weight < s.weight:
		s.Refuse(at, "this lowers the weight, and Serin's steps only rise: put the steps in rising order, or remove this one")
		return
	case weight > maxPodsWeight && !s.isRouted():
		s.Note(at, "setWeight %d becomes %d, the most without a route: its pauses and analyses are kept", given, maxPodsWeight)
		weight = maxPodsWeight
	case int64(weight)*int64(s.total) != int64(given)*100:
		s.Note(at, "setWeight %d of %d is rounded down to %d %%", given, s.total, weight)
	}
	if weight == s.weight {
		return
	}
	if s.header != (spec.Header{}) {
		s.Note(at, "the header route ends here: with a weight, requests that have the header are split like all others")
	}
	s.weight, s.header = weight, spec.Header{}
	s.begin()
}

func (s *stepper) setHeader(at convert.Place, route headerRoute) {
	onlyWeights := slices.ContainsFunc(s.Request.Traffic.Routes, func(name string) bool { return strings.HasPrefix(name, "traefikservice/") })
	switch {
	case len(route.Match) == 0: // this is how Argo removes the route
		s.header, s.open = spec.Header{}, s.open && s.header == spec.Header{}
	case !s.isRouted() || onlyWeights:
		s.Refuse(at, "a header step needs a router that matches headers: add one, or remove the step")
	case s.weight > 0:
		s.Refuse(at, "Serin matches a header only before the canary has a weight: move this step before the first setWeight")
	case len(route.Match) > 1 || route.Match[0].HeaderValue.Exact == "":
		s.Refuse(at, "Serin matches one header by its exact value: give one match, with headerValue.exact")
	default:
		if s.header != (spec.Header{}) {
			s.Note(at, "this header takes the place of the one before, as a step has only one")
		}
		s.header = spec.Header{Name: route.Match[0].HeaderName, Value: route.Match[0].HeaderValue.Exact}
		s.begin()
	}
}

func (m mirrorMatch) isEveryRequest() bool {
	return m.Method == stringMatch{} && len(m.Headers) == 0 && (m.Path == stringMatch{} || m.Path == stringMatch{Prefix: "/"})
}

func (s *stepper) setMirror(at convert.Place, route mirrorRoute) {
	cannotMirror := func(name string) bool {
		return strings.HasPrefix(name, "ingress/") || strings.HasPrefix(name, "traefikservice/")
	}
	switch {
	case len(route.Match) == 0:
		s.Note(at, "the step that removes the mirror is left out: Serin mirrors until the rollout ends")
	case !slices.ContainsFunc(route.Match, mirrorMatch.isEveryRequest):
		s.Refuse(at, "Serin would mirror requests that this match leaves out, such as writes: remove the step, or match every request")
	case !s.isRouted() || slices.ContainsFunc(s.Request.Traffic.Routes, cannotMirror):
		s.Refuse(at, "Serin mirrors only through Istio and Gateway API: use one of those, or remove the step")
	case s.splits || s.weight == 0 && len(s.Request.Steps) > 0:
		s.Refuse(at, "a rollout of Serin's either mirrors in all its steps or in none: remove this step, or those that do not mirror")
	default:
		s.Request.Traffic.Mode, s.weight = spec.TrafficMirror, spec.Percent(*cmp.Or(route.Percentage, new(int32(100))))
		s.begin()
	}
}

func (s *stepper) analyze(at convert.Place, use analysis) {
	when := withTraffic
	if s.weight == 0 {
		when = beforeTraffic
	}
	duration := s.convertAnalysis(at.Key("analysis"), use, when)
	if s.hasNoCanary() {
		s.Refuse(at, "this analysis comes before any traffic, but without a route a canary pod gets requests at once: "+
			"move it after the first setWeight, or add a router")
		return
	}
	*s.waiting().Hold += duration
}

func (s *stepper) pause(at convert.Place, duration *string) {
	switch {
	case s.hasNoCanary() && duration == nil:
		s.Refuse(at, "this pause comes before any traffic, but without a route a canary pod gets requests at once: "+
			"remove it, and ask for the approval in CI, before Serin runs")
	case s.hasNoCanary():
		s.Note(at, "the pause before the first weight is left out: to start later, give --at")
	case duration == nil:
		s.waiting().Approval, s.open = s.approval(at), false
	default:
		text := *duration
		if _, err := strconv.Atoi(text); err == nil {
			text += "s"
		}
		*s.waiting().Hold += spec.Duration(s.Duration(at, text))
	}
}

func (s *stepper) finish(at convert.Place) {
	steps := s.Request.Steps
	switch last := len(steps) - 1; {
	case last < 0:
		s.Note(at, "no step gives the canary traffic, so Serin runs its default steps")
	case steps[last].Weight == 0:
		s.Note(at, "a step of weight 100 is added: Argo goes there after its last step, and Serin needs users' requests as proof")
		s.Request.Steps = append(s.Request.Steps, spec.Step{Weight: 100})
	case last > 0 && steps[last].Weight == 100 && steps[last-1].Weight > 0 && s.lastWait <= last && s.splits:
		s.Note(at, "the last setWeight is left out: nothing waits at 100, so it is Serin's promotion")
		s.Request.Steps = steps[:last]
	}
}

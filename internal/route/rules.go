package route

import (
	"maps"
	"slices"

	"github.com/serin-rollouts/serin/spec"
)

// rules are a route's list of matches, each with its weighted backends. Most routers have one.
type rules []fields

func (r rules) equal(other rules) bool { return SameJSON(encode(r), encode(other)) }

// A dialect is how one router writes a rule.
type dialect interface {
	// backendsOf may leave a weight out only where that means 1.
	backendsOf(rule fields) []fields
	withBackends(rule fields, backends []fields) fields
	// service is the backend's name if it is a Service in stable's namespace.
	service(backend fields) string
	// toCanary copies one of stable's backends, with its settings, for that Service of the canary.
	toCanary(stable fields, service string, split Split) fields
}

// A headerDialect can copy a rule for the requests that also have a header.
type headerDialect interface {
	// requiring is nil if no such request can match the rule.
	requiring(rule fields, header spec.Header) fields
}

// A mirrorDialect can send a backend copies of a rule's requests.
type mirrorDialect interface {
	withMirror(rule, backend fields, percent spec.Percent) fields
	withoutMirrors(rule fields, to func(backend fields) bool) fields
}

// editor puts the canary into rules, and takes it out.
type editor struct {
	Backends
	dialect
	// firstMatchWins puts a header's rule before its original. Otherwise it goes last, so that the user's rules keep their places.
	firstMatchWins bool
}

func (e editor) isStable(backend fields) bool { return e.Canaries[e.service(backend)] != "" }

func (e editor) isCanary(backend fields) bool {
	return slices.Contains(slices.Collect(maps.Values(e.Canaries)), e.service(backend))
}

func (e editor) canaryOf(stable fields, split Split) fields {
	return e.toCanary(stable, e.Canaries[e.service(stable)], split)
}

// serving lists those of stable's backends that get requests.
func (e editor) serving(all rules) (backends []fields) {
	for _, rule := range all {
		for _, backend := range e.backendsOf(rule) {
			if e.isStable(backend) && weightOf(backend) > 0 {
				backends = append(backends, backend)
			}
		}
	}
	return backends
}

func (e editor) find(all rules) Findings {
	var services []string
	for _, backend := range e.serving(all) {
		services = append(services, e.service(backend))
	}
	hasLargeWeights := slices.ContainsFunc(all, func(rule fields) bool {
		return slices.ContainsFunc(e.backendsOf(rule), e.isStable) && !fitsScale(e.backendsOf(rule), fineScale)
	})
	return Findings{Services: sortedSet(services), HasCanary: e.hasCanary(all), HasLargeWeights: hasLargeWeights}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (e editor) hasCanary(all rules) bool {
	return slices.ContainsFunc(all, func(rule fields) bool {
		return slices.ContainsFunc(e.backendsOf(rule), e.isCanary) || !(rules{rule}).equal(rules{e.withoutMirror(rule)})
	})
}

// apply gives the canary its part of what stable gets in each rule, whatever part it had before.
func (e editor) apply(all rules, split Split) rules {
	var edited, last rules
	scaled := e.hasCanary(all)
	for _, rule := range e.strip(all) {
		backends := e.backendsOf(rule)
		if !slices.ContainsFunc(backends, e.isStable) {
			edited = append(edited, rule)
			continue
		}
		if e.Mirror {
			edited = append(edited, e.mirror(rule, split))
			continue
		}
		if e.MaxWeight > 0 {
			backends = e.fit(backends, scaled)
		}
		if byHeader := e.forHeader(rule, backends, split); e.firstMatchWins {
			edited = append(edited, byHeader...)
		} else {
			last = append(last, byHeader...)
		}
		edited = append(edited, e.withBackends(rule, e.divideBy(backends, split)))
	}
	return append(edited, last...)
}

// forHeader returns the rule that sends the canary the requests with the split's header, if there is one.
func (e editor) forHeader(rule fields, backends []fields, split Split) rules {
	headers, can := e.dialect.(headerDialect)
	if !can || split.Header.Name == "" {
		return nil
	}
	getsNothing := func(backend fields) bool { return !e.isCanary(backend) || weightOf(backend) == 0 }
	narrowed, canaries := headers.requiring(rule, split.Header), slices.DeleteFunc(e.divide(backends, 100, split), getsNothing)
	if narrowed == nil || len(canaries) == 0 {
		return nil
	}
	return rules{e.withBackends(narrowed, canaries)}
}

// mirror sends the canary a copy of that part of the rule's requests. The router drops its answers.
func (e editor) mirror(rule fields, split Split) fields {
	mirrors, can := e.dialect.(mirrorDialect)
	if !can || !split.Serves() {
		return rule
	}
	backends := e.backendsOf(rule)
	return mirrors.withMirror(rule, e.canaryOf(backends[slices.IndexFunc(backends, e.isStable)], split), split.Weight)
}

func (e editor) withoutMirror(rule fields) fields {
	if mirrors, can := e.dialect.(mirrorDialect); can {
		return mirrors.withoutMirrors(rule, e.isCanary)
	}
	return rule
}

// strip gives the canary's weight back to stable, and keeps whatever else has changed.
func (e editor) strip(all rules) (stripped rules) {
	for _, rule := range all {
		backends := e.backendsOf(rule)
		switch {
		case !slices.ContainsFunc(backends, e.isCanary):
			stripped = append(stripped, e.withoutMirror(rule))
		case slices.ContainsFunc(backends, func(backend fields) bool { return !e.isCanary(backend) }):
			stripped = append(stripped, e.withBackends(rule, e.merge(backends)))
		} // a rule with only the canary is one for a header
	}
	return stripped
}

// restore takes the canary out. A rule that nobody else has changed comes back exactly as it was.
func (e editor) restore(all, original rules) rules {
	if !e.hasCanary(all) {
		return all
	}
	restored, used := e.strip(all), make([]bool, len(original))
	var roundTrips rules
	for _, was := range original {
		roundTrips = append(roundTrips, append(e.strip(e.apply(rules{was}, Split{})), was)[0])
	}
	find := func(matches func(roundTrip fields) bool) int { // two rules may differ only in how they write the same weights
		for j, roundTrip := range roundTrips {
			if !used[j] && matches(roundTrip) {
				used[j] = true
				return j
			}
		}
		return -1
	}
	var changed []int
	for i, rule := range restored {
		if j := find(func(roundTrip fields) bool { return rules{roundTrip}.equal(rules{rule}) }); j >= 0 {
			restored[i] = original[j]
		} else if e.sendsToStable(rules{rule}) {
			changed = append(changed, i)
		}
	}
	for _, i := range changed {
		if j := find(func(roundTrip fields) bool { return rules(e.backendsOf(roundTrip)).equal(e.backendsOf(restored[i])) }); j >= 0 {
			restored[i] = withOriginalFields(restored[i], roundTrips[j], original[j])
		}
	}
	return restored
}

// withOriginalFields is for a rule in which someone has changed other fields than the backends.
func withOriginalFields(rule, roundTrip, original fields) fields {
	for name, value := range original {
		if SameJSON(rule[name], roundTrip[name]) {
			rule = with(rule, name, value)
		}
	}
	return rule
}

func (e editor) sendsToStable(all rules) bool { return len(e.serving(e.strip(all))) > 0 }

// gives reports whether the rules give the canary exactly that part of whatever they send to stable.
func (e editor) gives(all rules, split Split) bool {
	return e.withHeaderRulesLast(e.apply(all, split)).equal(e.withHeaderRulesLast(all))
}

func (e editor) inForce(all rules, split Split) bool {
	return e.sendsToStable(all) && e.gives(all, split)
}

// withHeaderRulesLast hides where they are. Another rollout may have put its own beside this one's, which is harmless.
func (e editor) withHeaderRulesLast(all rules) rules {
	var others, byHeader rules
	for _, rule := range all {
		if len(e.strip(rules{rule})) == 0 {
			byHeader = append(byHeader, rule)
		} else {
			others = append(others, rule)
		}
	}
	return append(others, byHeader...)
}

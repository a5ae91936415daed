package checks

import (
	"fmt"
	"slices"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// A primarySource is what the plan knows of the one that gives the proof.
type primarySource struct {
	family metrics.Family
	bounds []float64
	// by says in words what counts the requests, and idle is set if that has counted none of stable's.
	by   string
	idle bool
}

// planCounting plans the checks that judge counted requests.
func (p *Planner) planCounting(found witnesses) {
	source, harmOnly := found.primary(), false
	if p.Request.Traffic.Mode == spec.TrafficNone && !p.asksForRequests() {
		source = ""
	}
	if source == "" || source != FromMetrics && !p.Request.Metrics.IsZero() {
		if !p.goesOnWithoutProof(found) || found.metrics == nil {
			return
		}
		source, harmOnly = FromMetrics, true
	}
	primary := p.usePrimary(source, found)
	errors := p.builtIn(spec.Check{Errors: &spec.ErrorsCheck{}}, source)
	servesOnlyProbes := primary.idle && len(p.Services) == 0 && !p.asksForRequests()
	bestEffort := errors.BestEffort || harmOnly || servesOnlyProbes
	if primary.idle && !bestEffort {
		p.warn("stable's pods have counted no request yet: without traffic the rollout ends inconclusive, unless you give --checks health")
	}
	var judged []string
	add := func(check builtIn, subject, name string, absent *absence) {
		if check.BestEffort = check.BestEffort || bestEffort; p.add(check, subject, absent) {
			judged = append(judged, name)
		}
	}
	if limit := errors.Errors.Max; limit != nil && !errors.Disabled {
		p.plan.Rules.MaxErrorRate = float64(*limit) / 100
	}
	add(errors, "Errors are", "errors", nil)
	// A user who has let errors go without proof has not asked for it from the checks that only add to it.
	needsProof := errors.decides() && errors.NoData != spec.NoDataPass
	latency := p.builtIn(spec.Check{Latency: &spec.LatencyCheck{}}, source)
	latency.BestEffort = latency.BestEffort || !latency.listed && !needsProof && primary.family.MeanOnly
	if latency.Disabled || p.planLatency(latency, primary.family, primary.bounds) {
		add(latency, "Latency is", "latency", nil)
	}
	if !p.plan.Scaling {
		clientErrors := p.builtIn(spec.Check{ClientErrors: &spec.ClientErrorsCheck{}}, source)
		if clientErrors.listed || source == FromLogs || len(primary.family.ClientErrors) > 0 {
			add(clientErrors, "Client errors are", "client errors", nil)
		}
		missing := p.builtIn(spec.Check{MissingRequests: &spec.MissingRequestsCheck{}}, source)
		missing.BestEffort = missing.BestEffort || !missing.listed && !needsProof
		absent := p.planMissing(&missing, found)
		add(missing, "Missing requests are", "missing requests", absent)
	}
	if len(judged) > 0 {
		p.note("Compared with stable's, by %s: %s. An error is %s", primary.by, words.List(judged), primary.family.Meaning)
	}
	if bestEffort {
		p.note("Evidence of harm fails the canary, and no proof is waited for")
	}
}

func (p *Planner) usePrimary(source Source, found witnesses) primarySource {
	if source != FromMetrics {
		p.plan.Primary = source
		if found.noMetrics.unseen {
			p.warn("%s: %s", found.noMetrics.why, found.noMetrics.fix)
		} else {
			p.note("Request metrics are not judged, as %s: %s", found.noMetrics.why, found.noMetrics.fix)
		}
	}
	switch source {
	case FromLogs:
		p.plan.Rules = found.logs.accessRules(p.plan.Rules)
		family := metrics.Family{Meaning: "5xx or 499"}
		return primarySource{family: family, by: "the access lines of container " + found.logs.Access, idle: !found.logs.hasRequests}
	case FromGateway:
		family := found.gateway.Family
		family.Meaning = "5xx, or a request that was cut off"
		return primarySource{
			family: family,
			bounds: found.gateway.Bounds,
			by:     family.Requests + " of " + found.gateway.Name + " in Prometheus",
		}
	default:
		p.useMetrics(found.metrics)
		family, sample := found.metrics.Family, found.metrics.Sample
		by := family.Requests + " " + found.metrics.Where()
		return primarySource{family: family, bounds: sample.Durations.Bounds, by: by, idle: sample.Errors.Requests == 0}
	}
}

// goesOnWithoutProof says what it means that no source can prove the canary. Where that is not safe, it refuses.
func (p *Planner) goesOnWithoutProof(found witnesses) bool {
	absent, healthAlone := found.noMetrics, p.Request.CheckMode == spec.ChecksHealth
	switch {
	case p.asksForRequests() && (found.metrics == nil || !healthAlone):
		p.refuse("errors and latency cannot be checked, as %s: %s, or leave those checks out", absent.why, absent.fix)
	case absent.unseen && !healthAlone:
		p.refuse("%s: %s, or --checks health to go on without proof", absent.why, absent.fix)
	case p.needsWitness():
		p.NoWitness = waysToAWitness(found)
		p.refuse(
			"nothing can tell how a canary of %s answers its requests: add a witness, or give --checks health to accept pod health alone",
			p.Variables.Deployment,
		)
	case found.metrics != nil:
		p.note("The request metrics can prove nothing, as %s: %s", absent.why, absent.fix)
		return true
	default:
		p.note("Errors and latency are not judged, as %s: %s", absent.why, absent.fix)
		return true
	}
	return false
}

// needsWitness reports that users' requests will reach a canary, and that nothing else will judge its answers.
func (p *Planner) needsWitness() bool {
	judgesAnswers := func(check spec.Check) bool {
		return !check.Advisory && (check.PromQL != nil || check.HTTP != nil || check.Job != nil)
	}
	return p.Request.CheckMode != spec.ChecksHealth && !p.plan.Scaling && len(p.Services) > 0 && len(p.Serving) > 0 &&
		p.Request.Traffic.Mode != spec.TrafficNone && !slices.ContainsFunc(p.Request.Checks, judgesAnswers)
}

func waysToAWitness(found witnesses) []string {
	logs := absence{why: "stable logs no access lines", fix: addAccessLines}
	switch {
	case found.noLogs == turnedOff, found.logs != nil && found.logs.Access != "":
		logs = absence{why: "the logs check is disabled or advisory", fix: "let the logs check decide"}
	case found.noLogs != nil:
		logs = *found.noLogs
	}
	gateway := found.noGateway
	if gateway == nil || gateway == turnedOff {
		gateway = &absence{why: "the gateway check is disabled or advisory", fix: "let the gateway check decide"}
	}
	return []string{
		fmt.Sprintf("request metrics: %s: %s", found.noMetrics.why, found.noMetrics.fix),
		fmt.Sprintf("access lines: %s: %s", logs.why, logs.fix),
		fmt.Sprintf("a gateway's or a mesh's series: %s: %s", gateway.why, gateway.fix),
		"a check of your own: list one, as in `checks: [{http: {path: /}}]`",
	}
}

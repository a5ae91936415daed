package checks

import (
	"fmt"
	"slices"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// A primarySource describes the source whose counts must prove the canary.
type primarySource struct {
	family metrics.Family
	bounds []float64
	// by names what counts the requests, and idle is set if it has counted none of stable's.
	by   string
	idle bool
}

// choosePrimary prefers what the pods themselves report, which can be read soonest. It returns "" if no source can give proof.
func (p *builtInPlanner) choosePrimary() Source {
	switch {
	case p.Request.Traffic.Mode == spec.TrafficNone && !p.asksForRequests():
		return ""
	case p.noMetrics == nil:
		return FromMetrics
	case !p.Request.Metrics.IsZero(): // the user has named metrics, so nothing may stand in for them
		return ""
	case p.hasAccessLines():
		return FromLogs
	case p.plan.Gateway != nil && p.gatewayCheck.decides():
		return FromGateway
	default:
		return ""
	}
}

// planRequestChecks plans the checks that judge counted requests.
func (p *builtInPlanner) planRequestChecks() {
	source, harmOnly := p.choosePrimary(), false
	if source == "" {
		if !p.goesOnWithoutProof() || p.metrics == nil {
			return
		}
		source, harmOnly = FromMetrics, true
	}
	primary := p.usePrimary(source)
	errors := p.builtIn(spec.Check{Errors: &spec.ErrorsCheck{}}, source)
	servesOnlyProbes := primary.idle && len(p.Services) == 0 && !p.asksForRequests()
	bestEffort := errors.BestEffort || harmOnly || servesOnlyProbes
	if primary.idle && !bestEffort {
		p.warn("stable's pods have counted no request yet: without traffic the rollout ends inconclusive, unless you give --checks health")
	}
	var judged []string
	add := func(check builtIn, subject, name string, absent *absence) {
		check.BestEffort = check.BestEffort || bestEffort
		if p.add(check, subject, absent) {
			judged = append(judged, name)
		}
	}
	if limit := errors.Errors.Max; limit != nil && !errors.Disabled {
		p.plan.Rules.MaxErrorRate = float64(*limit) / 100
	}
	add(errors, "Errors are", "errors", nil)
	// A user who needs no proof from the errors check needs none from the other checks either, unless they are listed.
	needsProof := errors.decides() && errors.NoData != spec.NoDataPass
	latency := p.builtIn(spec.Check{Latency: &spec.LatencyCheck{}}, source)
	latency.BestEffort = latency.BestEffort || !latency.listed && !needsProof && primary.family.MeanOnly
	if latency.Disabled || planLatency(p.Planner, latency, primary.family, primary.bounds) {
		add(latency, "Latency is", "latency", nil)
	}
	if !p.plan.Scaling {
		clientErrors := p.builtIn(spec.Check{ClientErrors: &spec.ClientErrorsCheck{}}, source)
		if clientErrors.listed || source == FromLogs || len(primary.family.ClientErrors) > 0 {
			add(clientErrors, "Client errors are", "client errors", nil)
		}
		missing := p.builtIn(spec.Check{MissingRequests: &spec.MissingRequestsCheck{}}, source)
		missing.BestEffort = missing.BestEffort || !missing.listed && !needsProof
		absent := planMissing(p, &missing)
		add(missing, "Missing requests are", "missing requests", absent)
		if absent == nil && !missing.Disabled {
			p.noteHangsWithoutStable(missing.Source)
		}
	}
	if len(judged) > 0 {
		p.note("Compared with stable's, by %s: %s. An error is %s", primary.by, words.List(judged), primary.family.Meaning)
	}
	if bestEffort {
		p.note("Evidence of harm fails the canary, and no proof is waited for")
	}
}

func (p *builtInPlanner) usePrimary(source Source) primarySource {
	if source != FromMetrics {
		p.plan.Primary = source
		if p.noMetrics.searchFailed {
			p.warn("%s: %s", p.noMetrics.why, p.noMetrics.fix)
		} else {
			p.note("Request metrics are not judged, as %s: %s", p.noMetrics.why, p.noMetrics.fix)
		}
	}
	switch source {
	case FromLogs:
		p.plan.Rules = p.plan.Logs.accessRules(p.plan.Rules)
		family := metrics.Family{Meaning: "5xx or 499"}
		return primarySource{family: family, by: "the access lines of container " + p.plan.Logs.AccessContainer, idle: !p.plan.Logs.hasRequests}
	case FromGateway:
		family := p.plan.Gateway.Family
		family.Meaning = "5xx, or a request that was cut off"
		return primarySource{family: family, bounds: p.plan.Gateway.Bounds, by: family.Requests + " of " + p.plan.Gateway.Name + " in Prometheus"}
	default:
		useMetrics(p.Planner, p.metrics)
		family, sample := p.metrics.Family, p.metrics.Sample
		by := family.Requests + " " + p.metrics.Where()
		return primarySource{family: family, bounds: sample.Durations.Bounds, by: by, idle: sample.Errors.Requests == 0}
	}
}

// goesOnWithoutProof is called when no source can prove the canary. It notes that, or refuses where going on is not safe.
func (p *builtInPlanner) goesOnWithoutProof() bool {
	absent, healthAlone := p.noMetrics, p.Request.CheckMode == spec.ChecksHealth
	switch {
	case p.asksForRequests() && (p.metrics == nil || !healthAlone):
		p.refuse("errors and latency cannot be checked, as %s: %s, or leave those checks out", absent.why, absent.fix)
	case absent.searchFailed && !healthAlone:
		p.refuse("%s: %s, or --checks health to go on without proof", absent.why, absent.fix)
	case p.needsWitness():
		p.NoWitness = p.waysToAWitness()
		p.refuse("nothing can tell how a canary of %s answers its requests: add a witness, or give --checks health to accept pod health alone",
			p.Variables.Deployment)
	case p.metrics != nil:
		p.note("The request metrics can prove nothing, as %s: %s", absent.why, absent.fix)
		return true
	default:
		p.note("Errors and latency are not judged, as %s: %s", absent.why, absent.fix)
		return true
	}
	return false
}

// needsWitness reports whether users' requests will reach the canary while no listed check judges its answers.
func (p *builtInPlanner) needsWitness() bool {
	judgesAnswers := func(check spec.Check) bool {
		kind := kindOf(check)
		return !check.Advisory && kind.isWitness && (kind.missesCanary == nil || !kind.missesCanary(check, p.Variables))
	}
	return p.Request.CheckMode != spec.ChecksHealth && !p.plan.Scaling && len(p.Services) > 0 && len(p.Serving) > 0 &&
		p.Request.Traffic.Mode != spec.TrafficNone && !slices.ContainsFunc(p.Request.Checks, judgesAnswers)
}

func (p *builtInPlanner) waysToAWitness() []string {
	logs := absence{why: "stable logs no access lines", fix: addAccessLines}
	switch {
	case p.noLogs == turnedOff, p.plan.Logs != nil && p.plan.Logs.AccessContainer != "":
		logs = absence{why: "the logs check is disabled or advisory", fix: "let the logs check decide"}
	case p.noLogs != nil:
		logs = *p.noLogs
	}
	gateway := p.noGateway
	if gateway == nil || gateway == turnedOff {
		gateway = &absence{why: "the gateway check is disabled or advisory", fix: "let the gateway check decide"}
	}
	return []string{
		fmt.Sprintf("request metrics: %s: %s", p.noMetrics.why, p.noMetrics.fix),
		fmt.Sprintf("access lines: %s: %s", logs.why, logs.fix),
		fmt.Sprintf("a gateway's or a mesh's series: %s: %s", gateway.why, gateway.fix),
		"a check of your own: list one, as in `checks: [{http: {path: /}}]`. A query counts only if it singles out the canary",
	}
}

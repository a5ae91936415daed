package checks

import (
	"context"
	"slices"
	"sync"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// A builtIn is a check that is on by default, as the user has listed it or else as it comes.
type builtIn struct {
	Check
	listed bool
}

func (p *Planner) builtIn(implied spec.Check, source Source) builtIn {
	implied.Name, implied.NoData = string(implied.Kind()), spec.NoDataInconclusive
	i := slices.IndexFunc(p.Request.Checks, func(check spec.Check) bool { return check.Kind() == implied.Kind() })
	if i >= 0 {
		implied = p.Request.Checks[i]
	}
	check := Check{Check: implied, Source: source, BestEffort: p.Request.CheckMode == spec.ChecksHealth}
	return builtIn{Check: check, listed: i >= 0 && !implied.Disabled}
}

// decides reports whether the check can end a rollout.
func (b builtIn) decides() bool { return !b.Disabled && !b.Advisory }

// An absence is why a witness cannot speak, and how to get it to.
type absence struct {
	why, fix string
	// unseen is set if Serin could not look, so that the witness may well be there.
	unseen bool
}

var turnedOff = &absence{why: "its check is disabled", fix: "remove `disabled`"}

// witnesses is what the plan has found: each source, or its absence.
type witnesses struct {
	metrics *metrics.Found
	gateway *metrics.Gateway
	logs    *LogsPlan

	noMetrics, noGateway, noLogs, noUsage *absence
	gatewayCheck, logsCheck               builtIn
}

func (w witnesses) hasAccessLines() bool {
	return w.logs != nil && w.logs.Access != "" && w.logsCheck.decides()
}

// primary prefers what the pods themselves say, which is read soonest. It is empty if no source can give proof.
func (w witnesses) primary() Source {
	switch {
	case w.noMetrics == nil:
		return FromMetrics
	case w.hasAccessLines():
		return FromLogs
	case w.gateway != nil && w.gatewayCheck.decides():
		return FromGateway
	default:
		return ""
	}
}

// findWitnesses looks for all of them side by side.
func (p *Planner) findWitnesses(ctx context.Context, wantsUsage bool) (w witnesses) {
	w.gatewayCheck = p.builtIn(spec.Check{Gateway: &spec.GatewayCheck{}}, FromGateway)
	w.logsCheck = p.builtIn(spec.Check{Logs: &spec.LogsCheck{}}, FromLogs)
	w.noGateway, w.noLogs, w.noUsage = turnedOff, turnedOff, turnedOff
	if len(p.Serving) == 0 {
		noPod := &absence{why: "stable has no ready pod to compare with", fix: "wait for one"}
		w.noMetrics, w.noGateway, w.noLogs, w.noUsage = noPod, noPod, noPod, noPod
		return w
	}
	var looking sync.WaitGroup
	if !w.logsCheck.Disabled && !p.plan.Scaling {
		looking.Go(func() { w.logs, w.noLogs = p.findLogs(ctx, *w.logsCheck.Logs) })
	}
	if wantsUsage && !p.plan.Scaling {
		looking.Go(func() { w.noUsage = p.findUsage(ctx) })
	}
	if p.Request.Traffic.Mode == spec.TrafficNone && !p.asksForRequests() {
		w.noMetrics = &absence{why: "the canary gets no traffic", fix: "give --traffic pods or --traffic route"}
		w.noGateway = w.noMetrics
	} else {
		if !w.gatewayCheck.Disabled && !p.plan.Scaling {
			looking.Go(func() { w.gateway, w.noGateway = p.findGateway(ctx, *w.gatewayCheck.Gateway) })
		}
		w.metrics, w.noMetrics = p.findMetrics(ctx)
	}
	looking.Wait()
	return w
}

func (p *Planner) asksForRequests() bool {
	return !p.Request.Metrics.IsZero() ||
		slices.ContainsFunc(
			p.Request.Checks,
			func(check spec.Check) bool { return !check.Disabled && Check{Check: check}.countsRequests() },
		)
}

func (p *Planner) planBuiltIn(ctx context.Context) {
	usage := []builtIn{
		p.builtIn(spec.Check{CPU: &spec.UsageCheck{}}, FromUsage),
		p.builtIn(spec.Check{Memory: &spec.UsageCheck{}}, FromUsage),
	}
	found := p.findWitnesses(ctx, !usage[0].Disabled || !usage[1].Disabled)
	p.plan.Logs, p.plan.Gateway = found.logs, found.gateway
	p.planCounting(found)
	if p.plan.Scaling {
		return
	}
	// These two never wait for proof.
	found.logsCheck.BestEffort, found.gatewayCheck.BestEffort = true, true
	if p.add(found.logsCheck, "Logs are", found.noLogs) {
		p.noteLogs(found)
	}
	if p.plan.Primary != FromGateway && p.add(found.gatewayCheck, "A gateway's or a mesh's series are", found.noGateway) {
		p.note("What users get is compared too, by %s of %s in Prometheus", found.gateway.Family.Requests, found.gateway.Name)
	}
	p.planUsage(usage, found.noUsage)
}

// add puts a check into the plan, or says why it is not there. One that the user has listed must be.
func (p *Planner) add(check builtIn, subject string, absent *absence) (added bool) {
	switch {
	case check.Disabled:
		p.note("%s not judged, as that check is disabled", subject)
	case absent == nil:
		p.plan.Checks = append(p.plan.Checks, check.Check)
		return true
	case check.listed:
		p.refuse("check %s cannot run, as %s: %s, or leave the check out", check.Name, absent.why, absent.fix)
	case absent.unseen:
		p.warn("check %s is left out, as %s: %s", check.Name, absent.why, absent.fix)
	default:
		p.note("%s not judged, as %s: %s", subject, absent.why, absent.fix)
	}
	return false
}

func (p *Planner) noteLogs(found witnesses) {
	switch {
	case found.logs.Access == "":
		p.note("Panics and stack traces in the logs are compared. Stable logs no access lines: to add them, %s", addAccessLines)
	case p.plan.Primary == FromLogs:
		p.note("Panics and stack traces in the logs are compared")
	default:
		p.note("Panics and stack traces in the logs are compared, and so are the access lines of container %s", found.logs.Access)
	}
}

func (p *Planner) planUsage(checks []builtIn, absent *absence) {
	names, subjects := []string{"CPU", "memory"}, []string{"CPU is", "Memory is"}
	if !checks[0].listed && !checks[1].listed && absent != nil {
		p.note("CPU and memory are not judged, as %s: %s", absent.why, absent.fix)
		return
	}
	var warning []string
	for i, check := range checks {
		check.Advisory = check.Advisory || !check.listed
		switch added := p.add(check, subjects[i], absent); {
		case added && check.Advisory:
			warning = append(warning, names[i])
		case added:
			p.note("%s compared, and can fail the release", subjects[i])
		}
	}
	if len(warning) > 0 {
		p.note("More %s than stable uses only warns: to fail on it, list it as in `checks: [{cpu: {}}, {memory: {}}]`", words.List(warning))
	}
}

package checks

import (
	"context"
	"slices"
	"sync"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/spec"
)

// A builtIn is a check that is on by default, with the user's settings if it is listed.
type builtIn struct {
	Check
	listed bool
}

func (p *builtInPlanner) builtIn(implied spec.Check, source Source) builtIn {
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

// An absence says why a witness is not available, and how to add it.
type absence struct {
	why, fix string
	// searchFailed is set if the search itself failed, so that the witness may well be there.
	searchFailed bool
}

// couldNot is the absence after a search that has failed.
func couldNot(action string, err error, fix string) *absence {
	return &absence{why: "Serin could not " + action + " (" + errorLine(err) + ")", fix: fix, searchFailed: true}
}

var turnedOff = &absence{why: "its check is disabled", fix: "remove `disabled`"}

// A builtInPlanner looks for the witnesses that a service has, and plans the checks that they allow.
type builtInPlanner struct {
	*Planner
	// metrics is put into the plan only if it becomes the primary source. The logs and the gateway are put there as soon as found.
	metrics *metrics.Found
	// These are nil for a witness that was found.
	noMetrics, noGateway, noLogs, noUsage *absence

	gatewayCheck, logsCheck, cpuCheck, memoryCheck builtIn
}

func planBuiltIn(ctx context.Context, planner *Planner) {
	p := &builtInPlanner{Planner: planner, noGateway: turnedOff, noLogs: turnedOff, noUsage: turnedOff}
	p.gatewayCheck = p.builtIn(spec.Check{Gateway: &spec.GatewayCheck{}}, FromGateway)
	p.logsCheck = p.builtIn(spec.Check{Logs: &spec.LogsCheck{}}, FromLogs)
	p.cpuCheck = p.builtIn(spec.Check{CPU: &spec.UsageCheck{}}, FromUsage)
	p.memoryCheck = p.builtIn(spec.Check{Memory: &spec.UsageCheck{}}, FromUsage)
	p.findWitnesses(ctx)
	p.planRequestChecks()
	for _, kind := range kinds {
		if kind.planBuiltIn != nil && !p.plan.Scaling {
			kind.planBuiltIn(ctx, p)
		}
	}
}

// findWitnesses looks for all of them at the same time, since each search may be slow.
func (p *builtInPlanner) findWitnesses(ctx context.Context) {
	if len(p.Serving) == 0 {
		noPod := &absence{why: "stable has no ready pod to compare with", fix: "wait for one"}
		p.noMetrics, p.noGateway, p.noLogs, p.noUsage = noPod, noPod, noPod, noPod
		return
	}
	var searches sync.WaitGroup
	defer searches.Wait()
	if !p.logsCheck.Disabled && !p.plan.Scaling {
		searches.Go(func() { p.plan.Logs, p.noLogs = findLogs(ctx, p.Planner, *p.logsCheck.Logs) })
	}
	if (!p.cpuCheck.Disabled || !p.memoryCheck.Disabled) && !p.plan.Scaling {
		searches.Go(func() { p.noUsage = findUsage(ctx, p.Planner) })
	}
	if p.Request.Traffic.Mode == spec.TrafficNone && !p.asksForRequests() {
		p.noMetrics = &absence{why: "the canary gets no traffic", fix: "give --traffic pods or --traffic route"}
		p.noGateway = p.noMetrics
		return
	}
	if !p.gatewayCheck.Disabled && !p.plan.Scaling {
		searches.Go(func() { p.plan.Gateway, p.noGateway = findGateway(ctx, p.Planner, *p.gatewayCheck.Gateway) })
	}
	p.metrics, p.noMetrics = findMetrics(ctx, p.Planner)
}

// asksForRequests reports whether the user has named metrics, or listed a check that counts requests.
func (p *builtInPlanner) asksForRequests() bool {
	isOn := func(check spec.Check) bool { return !check.Disabled && countsRequests(check) }
	return !p.Request.Metrics.IsZero() || slices.ContainsFunc(p.Request.Checks, isOn)
}

func (p *builtInPlanner) hasAccessLines() bool {
	return p.plan.Logs != nil && p.plan.Logs.AccessContainer != "" && p.logsCheck.decides()
}

// add puts a check into the plan, or says why it is left out. If the user has listed it, that refuses the rollout.
func (p *builtInPlanner) add(check builtIn, subject string, absent *absence) (added bool) {
	switch {
	case check.Disabled:
		p.note("%s not judged, as that check is disabled", subject)
	case absent == nil:
		p.plan.Checks = append(p.plan.Checks, check.Check)
		return true
	case check.listed:
		p.refuse("check %s cannot run, as %s: %s, or leave the check out", check.Name, absent.why, absent.fix)
	case absent.searchFailed:
		p.warn("check %s is left out, as %s: %s", check.Name, absent.why, absent.fix)
	default:
		p.note("%s not judged, as %s: %s", subject, absent.why, absent.fix)
	}
	return false
}

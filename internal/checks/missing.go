package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// planMissing returns why missing requests cannot be detected, or nil if they can.
func planMissing(p *builtInPlanner, check *builtIn) *absence {
	check.MissingRequests = &spec.MissingRequestsCheck{Max: cmp.Or(check.MissingRequests.Max, new(spec.Rate(100*judge.MaxMissing)))}
	switch {
	case !p.plan.ByPods && len(p.plan.Weights) == 0:
		return &absence{why: "the canary has no set share of the requests", fix: "give it one with --traffic pods or --traffic route"}
	case check.Source != FromMetrics || !p.metrics.SeveralProcesses:
		return nil
	case p.hasAccessLines():
		check.Source = FromLogs
		return nil
	default:
		return &absence{why: "several processes count the requests, each its own", fix: joinProcesses + ", or " + addAccessLines}
	}
}

// noteHangsWithoutStable says whether a hang would show once no stable is left to compare with.
func (p *builtInPlanner) noteHangsWithoutStable(source Source) {
	var when []string
	if slices.Contains(p.plan.Weights, 100) {
		when = append(when, "at 100 %")
	}
	if ptr.Deref(p.Request.Bake, 0) > 0 && p.Request.Promote.UpdatesStable() {
		when = append(when, "in the bake")
	}
	switch {
	case len(when) == 0:
	case source == FromMetrics && p.metrics.Family.CountsInFlight():
		p.note("A hang that begins %s is looked for in %s. One of a few requests, whose clients soon give up, may be missed",
			strings.Join(when, " or "), cmp.Or(p.metrics.Family.InFlight, p.metrics.Family.Started))
	default:
		p.note("A hang that begins %s may be missed, as no gauge counts the requests in flight: add one to the pods' request metrics",
			strings.Join(when, " or "))
	}
}

func describeShare(window judge.Window) string {
	finished := fmt.Sprintf("canary finished %s in %s", count(int64(window.Canary.Requests), "request"), wholeSeconds(window.Seconds))
	if window.Stable.ShareSeconds == 0 {
		return finished
	}
	return fmt.Sprintf("%s, where its share is %s", finished, words.Number(window.Expected()))
}

func describeShortfall(missing *judge.Missing) string {
	text := describeShare(missing.Recent)
	if now, before := missing.Rates(); before > 0 {
		text += fmt.Sprintf(", and both sides together went from %.0f to %.0f a second", before, now)
	}
	return text
}

func describePileUp(found judge.PileUp) string {
	return fmt.Sprintf("requests pile up in the pods: %.0f are in flight, and %.0f finish in a second", found.InFlight, found.PerSecond)
}

func describeSlump(found judge.Slump) string {
	return fmt.Sprintf("finished requests fell from %.0f to %.0f a second", found.Usual, found.PerSecond)
}

func describeFall(found *judge.Missing) string {
	before, lately := found.RatesOfFall()
	return fmt.Sprintf("the canary has all of the traffic, and finished requests fell from %.0f to %.0f a second; "+
		"the rest may hang, or traffic may have fallen", before, lately)
}

// lastingFall does not wait for the step's hold or for the evidence timeout, since every user may be affected meanwhile.
func (e *env) lastingFall() *verdict.Verdict {
	index := e.plan.indexOf(spec.CheckMissingRequests)
	if index < 0 || e.plan.Checks[index].Advisory || e.goal.Promoting || !e.state.Memory[index].InDoubt {
		return nil
	}
	if check := e.plan.Checks[index]; e.statsOf(check.source()).Missing.FellForLong() {
		return e.stillInDoubt(index)
	}
	return nil
}

func judgeMissing(c requestStats, r result) {
	const notSettled = "the canary has not had its share for long enough"
	found := &c.Missing
	setMissingEvidence(c)
	r.status.Limit = r.check.MissingRequests.Max.String()
	switch numbers := describeShare(found.Total); {
	case found.PileUp.Lasted:
		r.fail(describePileUp(found.PileUp))
	case found.PileUp.Doubtful():
		r.doubt(describePileUp(found.PileUp) + "; watching whether that lasts")
	case found.Slump.Stuck():
		r.doubt(describeSlump(found.Slump) + fmt.Sprintf(", and %.0f are still in flight; the rest may hang", found.Slump.InFlight))
	case c.plan.Baking && r.check.source() == FromMetrics && c.plan.Metrics.Family.CountsInFlight():
		r.pass("no requests pile up in the pods")
	case c.plan.Baking && found.Slump.Deep() && !c.hasGaps:
		r.doubt(describeSlump(found.Slump) + "; the rest may hang, or traffic may have fallen")
	case c.plan.Baking:
		r.waive("a hang of less than half of the requests would not show, as no gauge counts the requests in flight")
	case found.Lost && found.StuckSeconds > 0:
		r.fail(describeShortfall(found) + "; the rest are still in flight")
	case found.Lost:
		r.fail(describeShortfall(found) + "; so the rest seem to hang or to be dropped")
	case c.hasGaps:
		r.waive("not all requests are seen, so none can be missed")
	case found.Fell():
		r.doubt(describeFall(found))
	case found.Doubtful(), found.IsShort() && !found.WentToStable && c.goal.Last && !r.check.BestEffort && !c.goal.Skipping:
		r.doubt(describeShortfall(found) + "; the rest may hang, or go to stable, or traffic may have fallen")
	case found.WentToStable:
		r.pass(numbers + "; stable answered the rest")
	case found.Proven():
		r.pass(numbers)
	case found.Unprovable():
		r.waive("stable gets no requests, and too few were seen before the canary took them over")
	case found.Total.Seconds == 0 && !c.goal.Last:
		r.waive(notSettled)
	case !c.goal.Last:
		r.waive(numbers)
	case found.Total.Seconds == 0:
		r.set(spec.CheckNoData, notSettled)
	default:
		r.set(spec.CheckNoData, numbers+"; too few yet to rule out that it loses "+r.status.Limit)
	}
}

func whyNoMissingProof(c requestStats) (why string, hopeless bool) {
	return "", c.Missing.Unexplained()
}

func setMissingEvidence(c requestStats) {
	total := c.Missing.Total
	if total.Seconds == 0 || c.hasGaps {
		return
	}
	c.state.setEvidence(spec.Evidence{
		Witness: spec.WitnessMissingRequests, Source: c.name, Summary: describeShare(total),
		Canary: spec.Seen{Requests: int64(total.Canary.Requests), Expected: total.Expected()},
		Stable: spec.Seen{Requests: int64(total.Stable.Requests)},
	})
}

package checks

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// forecastAfter is how many seconds of a step must have been read before its request rate is used for a forecast.
const forecastAfter = 10

// A badShare is the share of errors, or of slow requests, which the canary must prove to be small.
type badShare struct {
	*judge.Comparison
	stats requestStats
	limit *judge.Limit
	// bad is the words for such requests. limitText and limitRate are the user's absolute limit, and are zero if there is none.
	bad, limitText string
	limitRate      float64
}

func wholeSeconds(seconds float64) spec.Duration {
	return rounded(time.Duration(math.Ceil(seconds)) * time.Second)
}

// count gives "1,610 requests".
func count(n int64, noun string) string {
	return words.Number(n) + strings.TrimPrefix(words.Count(n, noun), fmt.Sprint(n))
}

func ofAll(tally judge.Tally) string {
	return "(" + words.Number(tally.Bad) + " of " + words.Number(tally.Requests) + ")"
}

func (m badShare) describe(sides judge.Sides) string {
	text := fmt.Sprintf("%s %s %s", words.Percent(sides.Canary.Rate()), m.bad, ofAll(sides.Canary))
	switch {
	case m.stats.plan.Scaling:
		return fmt.Sprintf("%s, and %s %s before the first step", text, words.Percent(m.Baseline.Rate()), ofAll(m.Baseline))
	case m.stats.plan.Baking:
		return fmt.Sprintf("%s, and %s %s before the release", text, words.Percent(m.Baseline.Rate()), ofAll(m.Baseline))
	case m.StableIsIdle():
		return fmt.Sprintf("canary %s, stable %s %s when it last had traffic", text, words.Percent(m.Baseline.Rate()), ofAll(m.Baseline))
	default:
		return fmt.Sprintf("canary %s, stable %s %s", text, words.Percent(sides.Stable.Rate()), ofAll(sides.Stable))
	}
}

// isRecent reports whether the harm began so lately that the whole rollout's numbers would hide it.
func (m badShare) isRecent() bool { return m.BadSeconds < m.Alarm.Seconds/4 && !m.stats.plan.Scaling }

func (m badShare) describeHarm() string {
	if m.isRecent() && m.stats.plan.Baking { // its numbers end with those of the past
		return fmt.Sprintf("for the last %s, %s", wholeSeconds(m.BadSeconds), m.describe(m.BadWindow))
	}
	if m.isRecent() {
		return fmt.Sprintf("%s in the last %s", m.describe(m.BadWindow), wholeSeconds(m.BadSeconds))
	}
	return m.describe(m.Total)
}

func showTotals(r result, total judge.Sides) {
	r.status.Canary = &spec.Requests{Total: total.Canary.Requests, Bad: total.Canary.Bad}
	r.status.Stable = &spec.Requests{Total: total.Stable.Requests, Bad: total.Stable.Bad}
}

// judgeProof sets the result of a check that has found no harm.
func (m badShare) judgeProof(r result, numbers string) {
	last := m.stats.goal.Last
	switch {
	case m.stats.plan.Baking && m.Total.Canary.Requests == 0:
		r.set(spec.CheckNoData, "no request yet")
	case m.stats.plan.Baking:
		r.pass(numbers)
	case m.Step.Canary.Requests == 0:
		r.set(spec.CheckNoData, numbers+"; no canary request in this step yet")
	case last && m.limitRate > 0 && m.limit.Step.Rate() > m.limitRate:
		r.doubt(fmt.Sprintf("%s; the canary may be above the limit of %s", numbers, m.limitText))
	case !m.Satisfied(last) && r.check.BestEffort:
		r.set(spec.CheckNoData, numbers+"; no sign of harm, and no proof is waited for")
	case !m.Satisfied(last):
		r.set(spec.CheckNoData, fmt.Sprintf("%s; needs about %s more", numbers, words.Number(m.RequestsNeeded())))
	case last:
		r.pass(numbers + "; enough to promote")
	default:
		r.pass(numbers)
	}
}

// whyNoProof says what the proof lacks, and whether it can come in time at the present request rate.
func (m badShare) whyNoProof() (why string, hopeless bool) {
	c := m.stats
	if c.StepSeconds == 0 || m.Satisfied(c.goal.Last) {
		return "", false
	}
	canary, stable, timeout := c.Step.Canary.Requests, c.Step.Stable.Requests, time.Duration(c.plan.EvidenceTimeout)
	came, more, left := canary, m.RequestsNeeded(), timeout-c.state.Waited
	if !c.goal.Last { // at best, the last step gets all of the service's requests
		came, left = canary+stable, timeout+time.Duration(c.goal.LastHold)
	}
	soonest, likely := c.Forecast(came, more)
	hopeless = c.StepSeconds >= forecastAfter && soonest > left
	watched := rounded(time.Duration(c.StepSeconds * float64(time.Second)))
	switch mixed := c.MixedPod(); {
	case mixed != "":
		return "the counters of pod " + mixed + " fall and rise, as when several processes answer in turn: " + joinProcesses, hopeless
	case canary+stable == 0:
		return fmt.Sprintf("no request came to either side in %s, and the proof needs about %s", watched, words.Number(more)), hopeless
	case canary == 0:
		return fmt.Sprintf("the canary counted no request in %s, and stable %s: clients may be keeping their connections, "+
			"or the release has renamed %s", watched, words.Number(stable), c.name), hopeless
	case c.Missing.WentToStable && c.plan.ByPods:
		return fmt.Sprintf("the canary got %s in %s, and stable the rest of its share, as when clients keep their connections: "+
			"--route divides each request", count(canary, "request"), watched), hopeless
	default:
		return fmt.Sprintf("the canary got %s in %s, and the proof needs about %s more, which would take %s",
			count(canary, "request"), watched, words.Number(more), rounded(likely)), hopeless
	}
}

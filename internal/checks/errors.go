package checks

import (
	"fmt"

	"github.com/serin-rollouts/serin/spec"
)

const lookingAgain = "; looking again at a bad second"

func errorShare(c requestStats) badShare {
	m := badShare{Comparison: &c.Errors, stats: c, limit: &c.ErrorLimit, bad: "errors", limitRate: c.rules.MaxErrorRate}
	if m.limitRate > 0 {
		m.limitText = c.plan.Checks[c.plan.indexOf(spec.CheckErrors)].Errors.Max.String()
	}
	return m
}

func judgeErrors(c requestStats, r result) {
	m := errorShare(c)
	r.status.Limit = m.limitText
	showTotals(r, m.Total)
	switch numbers := m.describe(m.Total); {
	case m.Harmful():
		r.fail(m.describeHarm() + c.describeFailures(false))
	case m.limit.Exceeded():
		r.fail(fmt.Sprintf("%s; the canary is above the limit of %s%s", numbers, m.limitText, c.describeFailures(false)))
	case m.Doubtful(), m.limit.Doubtful():
		r.doubt(numbers + lookingAgain)
	default:
		m.judgeProof(r, numbers)
	}
}

func whyNoErrorsProof(c requestStats) (why string, hopeless bool) { return errorShare(c).whyNoProof() }

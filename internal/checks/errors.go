package checks

import (
	"fmt"

	"github.com/serin-rollouts/serin/spec"
)

const lookingAgain = "; looking again at a bad second"

func errorShare(c counted) measure {
	m := measure{Comparison: &c.Errors, counted: c, limit: &c.ErrorLimit, bad: "errors", limitRate: c.rules.MaxErrorRate}
	if m.limitRate > 0 {
		m.limitText = c.plan.Checks[c.plan.placeOf(spec.CheckErrors)].Errors.Max.String()
	}
	return m
}

func weighErrors(c counted, r result) {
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
		m.weighProof(r, numbers)
	}
}

func errorsShortfall(c counted) (why string, hopeless bool) { return errorShare(c).shortfall() }

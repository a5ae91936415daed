package checks

import (
	"github.com/serin-rollouts/serin/internal/judge"
)

func (c counted) describeShareOf4xx(sides judge.Sides) string {
	return measure{Comparison: &c.ClientErrors.All, counted: c, bad: "client errors"}.describe(sides)
}

func (c counted) describeClientErrors() string {
	return c.describeShareOf4xx(c.ClientErrors.Stretch.Sides)
}

// weighClientErrors needs no proof. Its doubt holds back only the promotion, since more pods and requests are what settles it.
func weighClientErrors(c counted, r result) {
	found := &c.ClientErrors
	showTotals(r, found.All.Total)
	switch numbers := c.describeShareOf4xx(found.All.Total); {
	case found.Harmful:
		r.fail(c.describeClientErrors() + c.describeFailures(true))
	case found.Doubtful() && (c.goal.Last || c.goal.Skipping):
		r.doubt(c.describeClientErrors() + c.describeFailures(true) + "; that may be the release, or one client")
	case found.Doubtful():
		r.waive(c.describeClientErrors() + "; that may be the release, or one client")
	case found.OfOneClient():
		r.pass(numbers + "; the canary's extra ones look like one client's")
	case found.All.Total.Canary.Requests == 0:
		r.waive("no canary request yet")
	default:
		r.pass(numbers)
	}
}

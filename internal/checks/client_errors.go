package checks

import (
	"slices"

	"github.com/serin-rollouts/serin/internal/judge"
)

func describeShareOf4xx(c counted, sides judge.Sides) string {
	return measure{Comparison: &c.ClientErrors.All, counted: c, bad: "client errors"}.describe(sides)
}

func describeClientErrors(c counted) string {
	return describeShareOf4xx(c, c.ClientErrors.Stretch.Sides)
}

// scannersStatuses are what a scanner gets. Others may come on top too, as when a canary refuses requests and its clients try again.
var scannersStatuses = []string{"404", "400", "405", "4xx", "4XX", "4"}

// weighClientErrors needs no proof. Its doubt holds back only the promotion, since more pods and requests are what settles it.
func weighClientErrors(c counted, r result) {
	found := &c.ClientErrors
	showTotals(r, found.All.Total)
	isScanned := len(c.failures) > 0 && slices.Contains(scannersStatuses, c.failures[0].Status)
	inDoubt := found.Doubtful() || found.OfOneClient() && !found.OfOnePod() && !isScanned
	switch numbers := describeShareOf4xx(c, found.All.Total); {
	case found.Harmful:
		r.fail(describeClientErrors(c) + c.describeFailures(true))
	case inDoubt && (c.goal.Last || c.goal.Skipping):
		r.doubt(describeClientErrors(c) + c.describeFailures(true) + "; that may be the release, or one client")
	case inDoubt:
		r.waive(describeClientErrors(c) + "; that may be the release, or one client")
	case found.OfOneClient():
		r.pass(numbers + "; the canary's extra ones look like one client's")
		c.state.warn("the canary had more client errors than stable, which Serin took for one client's: the evidence has their statuses")
	case found.All.Total.Canary.Requests == 0:
		r.waive("no canary request yet")
	default:
		r.pass(numbers)
	}
}

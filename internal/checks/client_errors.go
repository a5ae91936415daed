package checks

import (
	"slices"

	"github.com/serin-rollouts/serin/internal/judge"
)

func describeClientErrors(c requestStats, sides judge.Sides) string {
	return badShare{Comparison: &c.ClientErrors.All, stats: c, bad: "client errors"}.describe(sides)
}

// scannerStatuses are what a vulnerability scanner gets. Other 4xx, such as a 401, may be the canary's fault however they add up.
var scannerStatuses = []string{"404", "400", "405", "4xx", "4XX", "4"}

// judgeClientErrors needs no proof. A doubt holds back only the promotion, since later steps bring the requests that can settle it.
func judgeClientErrors(c requestStats, r result) {
	found := &c.ClientErrors
	showTotals(r, found.All.Total)
	isScanned := len(c.failures) > 0 && slices.Contains(scannerStatuses, c.failures[0].Status)
	inDoubt := found.Doubtful() || found.OfOneClient() && !found.OfOnePod() && !isScanned
	numbers, recent := describeClientErrors(c, found.All.Total), describeClientErrors(c, found.Window.Sides)
	switch {
	case found.Harmful:
		r.fail(recent + c.describeFailures(true))
	case c.plan.Baking:
		r.pass(numbers)
	case inDoubt && (c.goal.Last || c.goal.Skipping):
		r.doubt(recent + c.describeFailures(true) + "; that may be the release, or one client")
	case inDoubt:
		r.waive(recent + "; that may be the release, or one client")
	case found.OfOneClient():
		r.pass(numbers + "; the canary's extra ones look like one client's")
		c.state.warn("the canary had more client errors than stable, which Serin took for one client's: the evidence has their statuses")
	case found.All.Total.Canary.Requests == 0:
		r.waive("no canary request yet")
	default:
		r.pass(numbers)
	}
}

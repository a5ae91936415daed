package checks

import (
	"context"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// A kind is how one kind of check is planned and run. It sets what it needs of these.
type kind struct {
	// try settles a listed check in the plan, on stable's pods.
	try func(*Planner, context.Context, *Check)
	// open returns the reader of a check that has its own. A built-in check is fed by its source's.
	open func(r *Runner, place int) reader
	// weigh judges the requests that a source has counted.
	weigh func(counted, result)
	// shortfall says why there is no proof yet, if it can tell. It is hopeless if none can come in the time that is left.
	shortfall func(_ counted, _ result, waited time.Duration) (why string, hopeless bool)
}

func kindOf(check Check) kind {
	switch check.Kind() {
	case spec.CheckErrors:
		return kind{weigh: weighErrors, shortfall: errorsShortfall}
	case spec.CheckLatency:
		return kind{weigh: weighLatency, shortfall: latencyShortfall}
	case spec.CheckClientErrors:
		return kind{weigh: weighClientErrors}
	case spec.CheckMissingRequests:
		return kind{weigh: weighMissing, shortfall: missingShortfall}
	case spec.CheckPromQL:
		return kind{try: (*Planner).tryQuery, open: openQuery}
	case spec.CheckHTTP:
		return kind{try: (*Planner).tryHTTP, open: openHTTP}
	case spec.CheckLabels:
		return kind{try: (*Planner).tryLabels}
	default:
		return kind{}
	}
}

func (c Check) countsRequests() bool { return kindOf(c).weigh != nil }

// openSource returns the reader that feeds the checks at these places.
func openSource(r *Runner, source Source, places []int) reader {
	switch source {
	case FromLogs:
		return openLogs(r, places)
	case FromGateway:
		return openGateway(r, places)
	case FromUsage:
		return usageReader{r, places}
	default:
		return openMetrics(r, places)
	}
}

// A reader gets what some checks judge by. Each is read on its own, so that a slow one delays no other.
type reader interface {
	// prepare returns the reading to make, or nil if there is nothing to read yet.
	prepare(now time.Time, view serving) reading
	// pause is the time from the start of one reading to the next.
	pause() time.Duration
}

// A reading does I/O and touches no state. What it returns, which may be nil, puts its result into the state.
// Either of the two may find that the source has failed.
type reading func(context.Context) (record func() error, _ error)

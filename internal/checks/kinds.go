package checks

import (
	"context"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// A kind says how one kind of check is planned and run. It sets only the fields that it needs.
type kind struct {
	name spec.CheckKind
	// plan tries a check that the user has listed, before the canary exists. It may fill in defaults, warn or refuse.
	plan func(context.Context, *Planner, *Check)
	// planBuiltIn adds a check that is on by default. The checks of counted requests are planned together, by planCounting.
	planBuiltIn func(context.Context, *builtInPlanner)

	// open returns the reader of a check that does its own I/O. Checks without one share their source's: see openSource.
	open func(e *env, place int) reader
	// judgeView is for a check that needs no I/O. It is called at every poll.
	judgeView func(View, result)
	// weigh judges the requests that the check's source has counted.
	weigh func(counted, result)
	// shortfall says why there is no proof yet, if it can tell, and whether none can come in the time that is left.
	shortfall func(counted) (why string, hopeless bool)

	// canScale reports whether the check works without a canary, as `serin scale` needs. If it is nil, the check does not.
	canScale func(spec.Check) bool
	// isWitness is set if a listed check tells how the canary answers, so that the rollout needs no other witness.
	isWitness bool
	// alwaysHasData is set if the check cannot have too little data, so that its noData has no effect.
	alwaysHasData bool
	// inWorkflow is set if the workflow runs the check, and the Runner does not.
	inWorkflow bool
}

// kinds has a line for each kind of check. Built-in checks are planned in this order.
var kinds []kind

// The functions in the table look kinds up, so a plain initializer would be a cycle.
func init() {
	always := func(spec.Check) bool { return true }
	kinds = []kind{
		{name: spec.CheckErrors, weigh: weighErrors, shortfall: errorsShortfall, canScale: always},
		{name: spec.CheckLatency, weigh: weighLatency, shortfall: latencyShortfall, canScale: always},
		{name: spec.CheckClientErrors, weigh: weighClientErrors},
		{name: spec.CheckMissingRequests, weigh: weighMissing, shortfall: missingShortfall},
		{name: spec.CheckLogs, planBuiltIn: planLogs},
		{name: spec.CheckGateway, planBuiltIn: planGateway, weigh: weighGateway},
		{name: spec.CheckCPU, planBuiltIn: planUsage},
		{name: spec.CheckMemory}, // planUsage plans both
		{name: spec.CheckPromQL, plan: planPromQL, open: openPromQL, canScale: promQLCanScale, isWitness: true},
		{name: spec.CheckHTTP, plan: planHTTP, open: openHTTP, canScale: httpCanScale, isWitness: true},
		{name: spec.CheckJob, inWorkflow: true, isWitness: true, alwaysHasData: true},
		{name: spec.CheckLabels, plan: planLabels, judgeView: judgeLabels, canScale: labelsCanScale, alwaysHasData: true},
	}
}

func kindOf(check spec.Check) kind {
	name := check.Kind()
	if i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name }); i >= 0 {
		return kinds[i]
	}
	return kind{}
}

// countsRequests reports whether a check judges the primary source's requests. The gateway check only adds a second opinion.
func countsRequests(check spec.Check) bool { return kindOf(check).weigh != nil && check.Gateway == nil }

// openSource returns the reader that feeds the checks at these places.
func openSource(e *env, source Source, places []int) reader {
	switch source {
	case FromLogs:
		return openLogs(e, places)
	case FromGateway:
		return openGateway(e, places)
	case FromUsage:
		return usageReader{e, places}
	default:
		return openMetrics(e, places)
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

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
	// planBuiltIn adds a check that is on by default. The checks of counted requests are planned together, by planRequestChecks.
	planBuiltIn func(context.Context, *builtInPlanner)

	// open returns the reader of a check that does its own I/O. Checks without one share their source's: see openSource.
	open func(e *env, index int) reader
	// judgeView is for a check that needs no I/O. It is called at every poll.
	judgeView func(View, result)
	// judgeRequests is for a check of counted requests. It is called after each reading of the check's source.
	judgeRequests func(requestStats, result)
	// whyNoProof says why there is no proof yet, if it can tell, and whether none can come in the time that is left.
	whyNoProof func(requestStats) (why string, hopeless bool)

	// canScale reports whether the check works without a canary, as `serin scale` needs. If it is nil, the check does not.
	canScale func(spec.Check) bool
	// cannotBake reports whether the check needs what is gone after the promotion. If it is nil, the check does not.
	cannotBake func(spec.Check) bool
	// isWitness is set if a listed check tells how the canary answers, so that the rollout needs no other witness.
	isWitness bool
	// missesCanary reports whether the check may be about stable too, and so is no witness. If it is nil, the check is about the canary.
	missesCanary func(spec.Check, Variables) bool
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
		{name: spec.CheckErrors, judgeRequests: judgeErrors, whyNoProof: whyNoErrorsProof, canScale: always},
		{name: spec.CheckLatency, judgeRequests: judgeLatency, whyNoProof: whyNoLatencyProof, canScale: always},
		{name: spec.CheckClientErrors, judgeRequests: judgeClientErrors},
		{name: spec.CheckMissingRequests, judgeRequests: judgeMissing, whyNoProof: whyNoMissingProof},
		{name: spec.CheckLogs, planBuiltIn: planLogs},
		{name: spec.CheckGateway, planBuiltIn: planGateway, judgeRequests: judgeGateway},
		{name: spec.CheckCPU, planBuiltIn: planUsage},
		{name: spec.CheckMemory}, // planUsage plans both
		{
			name: spec.CheckPromQL, plan: planPromQL, open: openPromQL, canScale: promQLCanScale, cannotBake: namesStablePods,
			isWitness: true, missesCanary: promQLMissesCanary,
		},
		{name: spec.CheckHTTP, plan: planHTTP, open: openHTTP, canScale: httpCanScale, cannotBake: namesCanaryHost, isWitness: true},
		{name: spec.CheckJob, inWorkflow: true, cannotBake: always, isWitness: true, alwaysHasData: true},
		{name: spec.CheckLabels, plan: planLabels, judgeView: judgeLabels, canScale: labelsCanScale, alwaysHasData: true},
		{name: spec.CheckCompare, plan: planCompare, judgeRequests: judgeCompared},
		{name: spec.CheckAlerts, plan: planAlerts, open: openAlerts, canScale: always, alwaysHasData: true},
		{name: spec.CheckDatadog, plan: planDatadog, open: openDatadog, isWitness: true, missesCanary: datadogMissesCanary},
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
func countsRequests(check spec.Check) bool {
	return kindOf(check).judgeRequests != nil && check.Gateway == nil
}

// openSource returns the reader that the checks with these indexes share.
func openSource(e *env, source Source, indexes []int) reader {
	switch source {
	case FromLogs:
		return openLogs(e, indexes)
	case FromGateway:
		return openGateway(e, indexes)
	case FromUsage:
		return usageReader{e, indexes}
	default:
		return openMetrics(e, indexes)
	}
}

// A reader gets the data for one check, or for all that share a source. Each runs on its own, so that a slow one delays no other.
type reader interface {
	// prepare returns the reading to make, or nil if there is nothing to read yet.
	prepare(now time.Time, view readyPods) readFunc
	// pause is the time from the start of one reading to the next.
	pause() time.Duration
}

// A readFunc runs in its own goroutine, so it does I/O and must not touch the State. The next poll calls record, if that is not nil, to
// store the result. An error from either means that the source has failed.
type readFunc func(context.Context) (record func() error, _ error)

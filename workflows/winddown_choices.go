package workflows

import (
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

// situation is all that the wind-down's choices depend on.
type situation struct {
	outcome spec.Outcome
	cause   spec.Cause
	record  lock.Record
	// These are as in windDown, shared and routes.
	interrupted, madeRoom, canaryHasLoad, resumed bool
}

// choices are the wind-down's decisions.
type choices struct {
	rollBack bool
	// restoreStable is set if Serin has begun a promotion that is not to stand.
	restoreStable bool
	// canaryGoesLast keeps the canary serving until stable is restored. Otherwise it loses its traffic first.
	canaryGoesLast bool
	// awaitCapacity keeps the canary serving, for a while, until stable has enough ready pods for all traffic.
	awaitCapacity bool
	// awaitExit waits for the canary's pods to exit before anything of theirs is deleted.
	awaitExit bool
	// checkNamespace is set if a deleted namespace would explain the ending.
	checkNamespace bool
}

func choose(s situation) choices {
	made := s.record.Inventory
	rollBack := s.outcome.ExitCode() != 0 && s.outcome != spec.Refused
	canaryCannotServe := s.outcome == spec.Failed ||
		s.cause == spec.CauseCanaryChanged || s.cause == spec.CauseRouteRejected || s.cause == spec.CauseLockLost
	interfered := s.outcome == spec.Aborted && s.cause != spec.CauseRequested && s.cause != spec.CauseTimedOut
	leftToOthers := s.cause == spec.CauseSuperseded || s.cause == spec.CauseStableChanged
	return choices{
		rollBack:      rollBack,
		restoreStable: rollBack && (s.record.Template != nil || s.resumed && !leftToOthers),
		// If the promotion itself has failed, or has stopped all of stable, the canary's pods may be the only ones that serve.
		canaryGoesLast: made.Canary != "" && !s.madeRoom && (!s.interrupted || made.Recreates),
		awaitCapacity:  s.canaryHasLoad && !canaryCannotServe,
		// Good pods exit in their own time, as in a rolling update, unless they need something that is about to go.
		awaitExit:      s.outcome != spec.Promoted || made.ProtectsPods() || len(made.Configs) > 0,
		checkNamespace: interfered || s.outcome == spec.NeedsAttention || s.outcome == spec.Inconclusive,
	}
}

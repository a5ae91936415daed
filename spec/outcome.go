package spec

import (
	"cmp"
	"strings"
)

// Outcome is how a rollout ended. It is empty when Serin itself failed.
type Outcome string

// The outcomes.
const (
	Promoted Outcome = "promoted"
	// Verified passed, and was not promoted by Serin.
	Verified  Outcome = "verified"
	Unchanged Outcome = "unchanged"
	// Planned is a dry run that found no problem.
	Planned Outcome = "planned"
	// Refused changed nothing.
	Refused Outcome = "refused"
	// Failed is a bad release, rolled back.
	Failed Outcome = "failed"
	// Inconclusive had no evidence either way, and was rolled back.
	Inconclusive Outcome = "inconclusive"
	// Aborted was stopped by a person or by someone else's change, and rolled back.
	Aborted Outcome = "aborted"
	// NeedsAttention left something in the cluster.
	NeedsAttention Outcome = "needs-attention"
	Running        Outcome = "running"
)

// The outcomes that only an Adjustment has.
const (
	Changed Outcome = "changed"
	// TimedOut made its change, and stopped waiting for the pods.
	TimedOut Outcome = "timed-out"
	// Incomplete succeeded for some targets, and not for others.
	Incomplete Outcome = "incomplete"
)

// ExitCode is the serin command's exit code for the outcome.
func (o Outcome) ExitCode() int {
	switch o {
	case Promoted, Verified, Unchanged, Planned, Changed:
		return 0
	case Refused:
		return 2
	case Failed:
		return 3
	case Inconclusive:
		return 4
	case Aborted:
		return 5
	case NeedsAttention:
		return 6
	case Running, TimedOut:
		return 7
	case Incomplete:
		return 8
	default:
		return 1
	}
}

// Cause says why a rollout has its outcome. Scripts may rely on its values.
type Cause string

// Causes of promoted, verified and unchanged.
const (
	CausePassed       Cause = "passed"
	CauseStepsSkipped Cause = "steps-skipped"
	// CauseBakeCutShort is a promotion whose bake someone ended, or ended with another template.
	CauseBakeCutShort Cause = "bake-cut-short"
	CauseUndone       Cause = "undone"
	CauseCreated      Cause = "created"
	CauseNoChange     Cause = "no-change"
	// CausePrecondition left a workload alone, as it was not in the state that the request named.
	CausePrecondition Cause = "precondition"
)

// Causes of refused.
const (
	CauseInvalid   Cause = "invalid"
	CauseNotFound  Cause = "not-found"
	CauseForbidden Cause = "forbidden"
	CauseUnsafe    Cause = "unsafe"
	CauseBusy      Cause = "busy"
	// CauseNoWitness is a service whose requests no witness can count.
	CauseNoWitness Cause = "no-witness"
	// CauseFrozen is a start during a freeze, or outside the windows.
	CauseFrozen Cause = "frozen"
	// CauseAlertFiring is a start that an alert has held back for too long.
	CauseAlertFiring Cause = "alert-firing"
)

// Causes of failed. A failed check gives its CheckKind.
const (
	CauseCrash            Cause = "crash"
	CauseOutOfMemory      Cause = "out-of-memory"
	CauseOutOfDisk        Cause = "out-of-disk"
	CauseImagePull        Cause = "image-pull"
	CauseNotReady         Cause = "not-ready"
	CausePromotionStalled Cause = "promotion-stalled"
)

// Causes of inconclusive.
const (
	CauseNoData Cause = "no-data"
	// CauseInDoubt is a check that saw something bad, and could not tell whether the release had caused it.
	CauseInDoubt Cause = "in-doubt"
	// CauseExpired is a canary that Kubernetes kept removing, as no worker watched it.
	CauseExpired Cause = "expired"
	// CauseCredentialsExpiring is a rollback that was made while the credentials still allowed it.
	CauseCredentialsExpiring Cause = "credentials-expiring"
	// CauseHook is a pre-upgrade hook that did not succeed.
	CauseHook Cause = "hook"
	// CauseNotDelivered is a command that did not create the release's Secrets or new objects.
	CauseNotDelivered Cause = "not-delivered"
	// CauseImageChanged is a tag that moved between the canary and the promotion.
	CauseImageChanged  Cause = "image-changed"
	CauseSourceError   Cause = "source-error"
	CauseRouteRejected Cause = "route-rejected"
	CauseNoRoom        Cause = "no-room"
	CausePullThrottled Cause = "pull-throttled"
	CauseDisrupted     Cause = "disrupted"
	CauseClusterError  Cause = "cluster-error"
)

// Causes of aborted.
const (
	CauseRequested     Cause = "requested"
	CauseTimedOut      Cause = "timed-out"
	CauseStableChanged Cause = "stable-changed"
	// CauseSuperseded is a newer template that was applied to a Deployment whose templates are held.
	CauseSuperseded       Cause = "superseded"
	CauseCanaryChanged    Cause = "canary-changed"
	CauseRouteChanged     Cause = "route-changed"
	CauseHPAConflict      Cause = "hpa-conflict"
	CauseLockLost         Cause = "lock-lost"
	CauseNamespaceDeleted Cause = "namespace-deleted"
	CauseTerminated       Cause = "terminated"
	CauseReset            Cause = "reset"
	CauseAbandoned        Cause = "abandoned"
	CauseTargetChanged    Cause = "target-changed"
)

// Causes of needs-attention.
const (
	CauseCleanupFailed   Cause = "cleanup-failed"
	CauseStableUnhealthy Cause = "stable-unhealthy"
	// CauseBakeIncomplete is a release that stays out, though its bake could not tell whether it is well.
	CauseBakeIncomplete Cause = "bake-incomplete"
)

// Causes when there is no outcome.
const (
	CauseUnreachable Cause = "unreachable"
	CauseInternal    Cause = "internal"
)

// Word is how people are told of an outcome. An undo ends as promoted, which would read as its opposite.
func (o Outcome) Word(cause Cause) string {
	if o == Promoted && cause == CauseUndone {
		return "Undone"
	}
	word := strings.ReplaceAll(string(cmp.Or(o, "error")), "-", " ")
	return strings.ToUpper(word[:1]) + word[1:]
}

package workflows

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

const eventsShared = 20

// A milestone is what must change for the progress to be written again, so that a rollout writes it only a few times.
type milestone struct {
	phase  spec.Phase
	until  time.Time
	paused bool
	gate   spec.Gate
	answer string
}

// milestoneAfter skips the phases that last only a moment.
func (l *lease) milestoneAfter(written milestone) milestone {
	status := l.status
	if !status.Until.IsZero() || status.Phase == spec.PhasePromoting || status.Phase == spec.PhaseRollingBack {
		written.phase, written.until = status.Phase, status.Until
	}
	if status.Phase != spec.PhaseCleaningUp {
		written.paused, written.gate = status.Paused, status.Gate
	}
	written.answer = l.answer.ID
	return written
}

// shareProgress keeps the Lease up to date for other machines, until the rollout releases it.
func (l *lease) shareProgress(ctx workflow.Context) {
	if !l.plan.SharesProgress {
		return
	}
	ctx, l.stopSharing = workflow.NewDisconnectedContext(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		var written milestone
		for workflow.Await(ctx, func() bool { return l.milestoneAfter(written) != written }) == nil {
			written = l.milestoneAfter(written)
			status := l.status
			progress := lock.Progress{
				Phase: status.Phase, Paused: status.Paused, Until: status.Until, Gate: status.Gate, Promote: status.Promote,
				Steps: status.Steps, Approvals: status.Approvals, Events: sharedEvents(status.Events), Answer: l.answer,
			}
			// If the cluster stays down or the Lease is lost, KeepLock ends the rollout.
			_ = call(writing(ctx, "Share the progress on the Lease"), acts.ShareProgress, l.ref.Lock, progress)
		}
	})
}

// sharedEvents leaves out the phases that only a report needs. A status finds why a rollout is blocked by that phase.
func sharedEvents(events []spec.Event) []spec.Event {
	events = slices.Clone(last(events, eventsShared))
	for i := range events {
		if events[i].Phase != spec.PhaseBlocked {
			events[i].Phase = ""
		}
	}
	return events
}

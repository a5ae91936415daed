package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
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

// milestoneAfter passes over the phases that last only a moment.
func (r *rollout) milestoneAfter(shared milestone) milestone {
	status := r.status
	if !status.Until.IsZero() || status.Phase == spec.PhasePromoting || status.Phase == spec.PhaseRollingBack {
		shared.phase, shared.until = status.Phase, status.Until
	}
	if status.Phase != spec.PhaseCleaningUp {
		shared.paused, shared.gate = status.Paused, status.Gate
	}
	shared.answer = r.answer.ID
	return shared
}

// shareProgress keeps the Lease up to date for other machines, until the rollout lets go of it.
func (r *rollout) shareProgress(ctx workflow.Context) {
	if !r.plan.SharesProgress {
		return
	}
	ctx, r.stopSharing = workflow.NewDisconnectedContext(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		var shared milestone
		for workflow.Await(ctx, func() bool { return r.milestoneAfter(shared) != shared }) == nil {
			shared = r.milestoneAfter(shared)
			status := r.status
			progress := lock.Progress{
				Phase: status.Phase, Paused: status.Paused, Until: status.Until, Gate: status.Gate, Promote: status.Promote,
				Steps: status.Steps, Approvals: status.Approvals, Events: last(status.Events, eventsShared), Answer: r.answer,
			}
			// If the cluster stays down or the Lease is lost, KeepLock ends the rollout.
			_ = call(writing(ctx, "Share the progress on the Lease"), do.ShareProgress, r.subject.Lock, progress)
		}
	})
}

// obey applies a control that has come through the Lease, if it applies.
func (r *rollout) obey(ctx workflow.Context, asked lock.Control) {
	controls := r.controls()
	i := slices.IndexFunc(controls, func(c control) bool { return c.name == asked.Name })
	r.answer = lock.Answer{ID: asked.ID}
	switch {
	case i < 0:
		r.answer.Objection = "its worker does not know that command"
	case controls[i].objection() != "":
		r.answer.Objection = controls[i].objection()
	case asked.Name == protocol.Approve && !asked.Gate.Is(r.status.Gate):
		r.answer.Objection = fmt.Sprintf("it has gone on to another gate, that of %s: look at its status, and approve again", r.status.Gate.Name)
	default:
		controls[i].apply(ctx, sender(protocol.Control{By: asked.By}))
	}
}

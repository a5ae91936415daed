package workflows

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// markHeld reports whether the Deployment still holds that template.
func (s *shared) markHeld(ctx workflow.Context, as calling, mark gitops.Mark) (holds bool, _ error) {
	return get[bool](as(ctx, "Mark the held template as "+string(mark.State)), acts.MarkHeld, s.ref.Target, mark)
}

// markRunning does nothing unless the rollout tests a held template.
func (s *shared) markRunning(ctx workflow.Context) error {
	if s.inventory.Held == "" {
		return nil
	}
	_, err := s.markHeld(ctx, writing, gitops.Mark{
		Template: s.inventory.Held, State: gitops.Running, Warnings: s.plan.HoldWarnings,
		Message: fmt.Sprintf("Rollout %s is testing %s", s.status.ID, s.inventory.Change),
	})
	return err
}

// markRefused is only for the watcher's requests. A person's mistyped command must not change what the Deployment says.
func (s *shared) markRefused(ctx workflow.Context, ending *verdict.Verdict) {
	if s.request.Origin.Watched == "" || ending.Outcome != spec.Refused || ending.Cause == spec.CauseBusy {
		return
	}
	message := ending.Reason
	if len(ending.Details) > 0 {
		message += ": " + words.List(ending.Details)
	}
	// If this fails, the watcher tries the template again all the same.
	_, _ = s.markHeld(ctx, reading, gitops.Mark{Template: s.request.Origin.Watched, State: gitops.Refused, Message: message})
}

func endingMessage(id string, ending *verdict.Verdict) string {
	return fmt.Sprintf("Rollout %s ended %s: %s", id, ending.Outcome, ending.Reason)
}

// markEnded comes before the Lease goes, or the watcher would start the same template again.
func (w *windDown) markEnded(ctx workflow.Context, ending *verdict.Verdict) {
	held := w.record.Inventory.Held
	if held == "" || ending.Outcome == spec.Promoted || ending.Outcome == spec.Refused || ending.Cause == spec.CauseSuperseded {
		return
	}
	mark := gitops.Mark{Template: held, State: gitops.Failed, Message: endingMessage(w.status.ID, ending)}
	if ending.Outcome == spec.Verified {
		mark.State = gitops.Verified
	}
	holds, err := w.markHeld(ctx, cleaning, mark)
	switch {
	case err != nil:
		w.warn("the watcher may try this template again: " + activities.CouldNot(err))
	case !holds && (ending.Cause == spec.CauseAbandoned || ending.Cause == spec.CauseTerminated):
		w.warn(w.request.Deployment + " no longer holds that template: if its promotion had begun, that goes on")
	}
}

// resume promotes a held template, which the Deployment has already.
func (p *promotion) resume(ctx workflow.Context) error {
	p.resumed = true
	generation, err := get[int64](writing(ctx, "Resume "+p.request.Deployment), acts.Promote, p.ref)
	if err != nil {
		return err
	}
	return p.awaitPromoted(ctx, generation)
}

// withdraw takes a resumed template off stable's pods, and leaves it in the Deployment, since Git would only put it back.
func (w *windDown) withdraw(ctx workflow.Context, ending *verdict.Verdict) error {
	name := w.request.Deployment
	err := call(cleaning(ctx, "Pause "+name+" again, and remove its new pods"), acts.Withdraw, w.ref, endingMessage(w.status.ID, ending))
	if err != nil {
		return err
	}
	w.logEvent(ctx, "Paused %s again: waiting for its old pods", name)
	return call(waitingToClean(ctx, "Wait for the old pods of "+name), acts.AwaitWithdrawn, w.ref)
}

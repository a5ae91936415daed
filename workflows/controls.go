package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const longestName = 100

// A control is something that a person can do to a running rollout.
type control struct {
	name, description string
	// objection says why it cannot apply now, or nothing.
	objection func() string
	apply     func(ctx workflow.Context, by string)
}

func (r *rollout) controls() []control {
	return []control{
		{protocol.Approve, "Pass the gate that is waiting", r.cannotApprove, func(ctx workflow.Context, by string) {
			r.status.Approvals = append(r.status.Approvals, spec.Approved{Gate: r.gateName(), By: by, Time: workflow.Now(ctx)})
			r.approved, r.status.Gate = true, spec.Gate{}
			r.tell(ctx, "Approved by %s", by)
		}},
		{protocol.Promote, "Skip the remaining steps, but never readiness", r.cannotPromote, func(ctx workflow.Context, by string) {
			r.skipping, r.status.Paused = true, false
			r.tell(ctx, "Remaining steps skipped by %s", by)
		}},
		{protocol.Pause, "Start no further step", r.cannotPause, func(ctx workflow.Context, by string) {
			r.status.Paused = true
			r.tell(ctx, "Paused by %s", by)
		}},
		{protocol.Resume, "End a pause", r.cannotResume, func(ctx workflow.Context, by string) {
			r.status.Paused = false
			r.tell(ctx, "Resumed by %s", by)
		}},
		{protocol.Abort, "Roll back", r.cannotAbort, func(_ workflow.Context, by string) {
			r.stop(verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s", by))
		}},
	}
}

// listen answers the status query, and accepts the controls.
func (r *rollout) listen(ctx workflow.Context) error {
	err := r.answerQueries(ctx)
	if err != nil {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if r.signals, err = accept(ctx, r.request.Deployment, r.controls(), r.tell); err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			r.signals.Select(ctx)
		}
	})
	return nil
}

// accept offers each control as a signal, which needs no worker, and as an update, which answers. The caller selects the signals.
func accept(ctx workflow.Context, subject string, controls []control, tell func(workflow.Context, string, ...any)) (workflow.Selector, error) {
	signals := workflow.NewSelector(ctx)
	for _, c := range controls {
		if err := acceptUpdate(ctx, subject, c); err != nil {
			return nil, err
		}
		channel := workflow.GetSignalChannelWithOptions(ctx, c.name, workflow.SignalChannelOptions{Description: c.description})
		signals.AddReceive(channel, func(channel workflow.ReceiveChannel, _ bool) {
			var payload converter.RawValue
			channel.Receive(ctx, &payload)
			if objection := c.objection(); objection != "" {
				tell(ctx, "Ignored the %s signal: %s", c.name, objection)
				return
			}
			c.apply(ctx, sender(controlIn(payload)))
		})
	}
	return signals, nil
}

func acceptUpdate(ctx workflow.Context, subject string, c control) error {
	check := func(protocol.Control) error {
		if objection := c.objection(); objection != "" {
			return temporal.NewApplicationError(fmt.Sprintf("cannot %s %s: %s", c.name, subject, objection), protocol.Rejected)
		}
		return nil
	}
	return workflow.SetUpdateHandlerWithOptions(ctx, c.name, func(ctx workflow.Context, input protocol.Control) error {
		if err := check(input); err != nil { // another control may have come in the same moment
			return err
		}
		c.apply(ctx, sender(input))
		return nil
	}, workflow.UpdateHandlerOptions{Validator: check, Description: c.description})
}

// controlIn ignores a payload that it cannot read: whatever was typed with an abort, it must abort.
func controlIn(payload converter.RawValue) protocol.Control {
	var input protocol.Control
	if payload.Payload() == nil || converter.GetDefaultDataConverter().FromPayload(payload.Payload(), &input) != nil {
		return protocol.Control{}
	}
	return input
}

func sender(input protocol.Control) string {
	return cmp.Or(words.Line(input.By, longestName), "someone in Temporal")
}

func (r *rollout) cannotAbort() string {
	switch {
	case r.stopped != nil, r.status.Phase == spec.PhaseRollingBack:
		return "it is already rolling back"
	case r.status.Phase == spec.PhaseCleaningUp, r.status.Phase == spec.PhaseEnded:
		return "it has its verdict, and is cleaning up"
	default:
		return ""
	}
}

func (r *rollout) pastTheSteps() string {
	switch {
	case r.cannotAbort() != "":
		return r.cannotAbort()
	case r.request.Undo:
		return "an undo has no steps"
	case r.status.Phase == spec.PhasePromoting:
		return "it is already being promoted"
	case r.status.Phase == spec.PhaseAwaitingExternal:
		return "it has passed, and waits for another tool to apply it"
	default:
		return ""
	}
}

func (r *rollout) cannotApprove() string {
	switch {
	case r.pastTheSteps() != "":
		return r.pastTheSteps()
	case r.status.Phase != spec.PhaseAwaitingApproval || r.approved:
		return "it is not waiting for an approval, and none is kept for later"
	default:
		return ""
	}
}

func (r *rollout) cannotPromote() string {
	switch {
	case r.pastTheSteps() != "":
		return r.pastTheSteps()
	case r.request.Promote == spec.PromoteNever:
		return "it was started with --promote never"
	case r.status.Phase == spec.PhaseScheduled:
		return "it has not started: abort it, and run it again without --at"
	case r.skipping && !r.status.Paused:
		return "its steps are already being skipped"
	default:
		return ""
	}
}

func (r *rollout) cannotPause() string {
	switch {
	case r.status.Paused:
		return "it is already paused"
	case r.status.Phase == spec.PhaseScheduled:
		return "it has not started: abort it to keep it from starting"
	default:
		return r.pastTheSteps()
	}
}

func (r *rollout) cannotResume() string {
	if !r.status.Paused {
		return "it is not paused"
	}
	return r.cannotAbort()
}

package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// makeWaySignal ends a rollout that is only waiting to be allowed, since no guard may delay an undo.
const makeWaySignal = "make-way"

// controls takes what people ask of a running rollout, as signals, as updates or through the Lease.
type controls struct {
	*shared
	// approved is set once the present gate is, and skipping once someone has promoted.
	approved, skipping bool
	signals            workflow.Selector
	// gateName names the gate that an approval would pass now.
	gateName func() string
}

func (c *controls) all() []control {
	return []control{
		{protocol.Approve, "Pass the gate that is waiting", c.cannotApprove, func(ctx workflow.Context, by string) {
			c.status.Approvals = append(c.status.Approvals, spec.Approved{Gate: c.gateName(), By: by, Time: workflow.Now(ctx)})
			c.approved, c.status.Gate = true, spec.Gate{}
			c.logEvent(ctx, "Approved by %s", by)
		}},
		{protocol.Promote, "Skip the remaining steps, but never readiness", c.cannotPromote, func(ctx workflow.Context, by string) {
			c.skipping, c.status.Paused = true, false
			c.logEvent(ctx, "Remaining steps skipped by %s", by)
		}},
		{protocol.Pause, "Start no further step", c.cannotPause, func(ctx workflow.Context, by string) {
			c.status.Paused = true
			c.logEvent(ctx, "Paused by %s", by)
		}},
		{protocol.Resume, "End a pause", c.cannotResume, func(ctx workflow.Context, by string) {
			c.status.Paused = false
			c.logEvent(ctx, "Resumed by %s", by)
		}},
		{protocol.Abort, "Roll back", c.cannotAbort, func(_ workflow.Context, by string) {
			c.stop(verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s", by))
		}},
	}
}

// listen answers the status query, and accepts the controls.
func (c *controls) listen(ctx workflow.Context) error {
	err := c.answerQueries(ctx)
	if err != nil {
		return err
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	c.signals, err = accept(ctx, c.request.Deployment, c.all(), c.logEvent)
	if err != nil {
		return err
	}
	makeWay := workflow.GetSignalChannelWithOptions(ctx, makeWaySignal, workflow.SignalChannelOptions{Description: "Only a bake sends this"})
	c.signals.AddReceive(makeWay, func(channel workflow.ReceiveChannel, _ bool) {
		channel.Receive(ctx, nil)
		if c.status.Phase.IsHeldBack() && c.stopped == nil {
			c.stop(verdict.New(spec.Aborted, spec.CauseRequested, "stopped to make way for the undo of a release that failed its bake"))
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			c.signals.Select(ctx)
		}
	})
	return nil
}

func (c *controls) cannotAbort() string {
	switch {
	case c.stopped != nil, c.status.Phase == spec.PhaseRollingBack:
		return "it is already rolling back"
	case c.status.Phase == spec.PhaseCleaningUp, c.status.Phase == spec.PhaseEnded:
		return "it has its verdict, and is cleaning up"
	default:
		return ""
	}
}

func (c *controls) pastTheSteps() string {
	switch {
	case c.cannotAbort() != "":
		return c.cannotAbort()
	case c.request.Undo:
		return "an undo has no steps"
	case c.status.Phase == spec.PhasePromoting:
		return "it is already being promoted"
	case c.status.Phase == spec.PhaseAwaitingExternal:
		return "it has passed, and waits for another tool to apply it"
	default:
		return ""
	}
}

func (c *controls) cannotApprove() string {
	switch {
	case c.pastTheSteps() != "":
		return c.pastTheSteps()
	case c.status.Phase != spec.PhaseAwaitingApproval || c.approved:
		return "it is not waiting for an approval, and none is kept for later"
	default:
		return ""
	}
}

func (c *controls) cannotPromote() string {
	switch {
	case c.pastTheSteps() != "":
		return c.pastTheSteps()
	case c.request.Promote == spec.PromoteNever:
		return "it was started with --promote never"
	case c.status.Phase == spec.PhaseScheduled:
		return "it has not started: abort it, and run it again without --at"
	case c.status.Phase == spec.PhaseBlocked:
		return "a guard holds it back, and `serin status` says which: clear that, or abort it and run it again with --force"
	case c.skipping && !c.status.Paused:
		return "its steps are already being skipped"
	default:
		return ""
	}
}

func (c *controls) cannotPause() string {
	switch {
	case c.status.Paused:
		return "it is already paused"
	case c.status.Phase == spec.PhaseScheduled:
		return "it has not started: abort it to keep it from starting"
	default:
		return c.pastTheSteps()
	}
}

func (c *controls) cannotResume() string {
	if !c.status.Paused {
		return "it is not paused"
	}
	return c.cannotAbort()
}

func (c *controls) awaitResume(ctx workflow.Context) error {
	if !c.status.Paused {
		return nil
	}
	c.setPhase(ctx, spec.PhasePaused, time.Duration(spec.MaxWait), "Waiting up to %s for `serin resume %s`", spec.MaxWait, c.commandTarget())
	return awaitPeople(ctx, "the pause to end", spec.MaxWait, func() bool { return !c.status.Paused })
}

// obey applies a control that has come through the Lease, or answers why it cannot.
func (c *controls) obey(ctx workflow.Context, asked lock.Control) lock.Answer {
	all, answer := c.all(), lock.Answer{ID: asked.ID}
	i := slices.IndexFunc(all, func(known control) bool { return known.name == asked.Name })
	switch {
	case i < 0:
		answer.Objection = "its worker does not know that command"
	case all[i].objection() != "":
		answer.Objection = all[i].objection()
	case asked.Name == protocol.Approve && !asked.Gate.Is(c.status.Gate):
		answer.Objection = fmt.Sprintf("it has gone on to another gate, that of %s: look at its status, and approve again", c.status.Gate.Name)
	default:
		all[i].apply(ctx, sender(protocol.Control{By: asked.By}))
	}
	return answer
}

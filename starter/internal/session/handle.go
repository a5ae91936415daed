package session

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Handle follows and controls one run.
type Handle struct {
	Run
	// Attached is set if the command found its own request running, and so started nothing.
	Attached bool
	// Displaced is the ID of a waiting rollout that was aborted for this undo.
	Displaced string
	session   *Session
	// aborted is set once this command has asked for a rollback.
	aborted bool
}

// Handle is for a run that was found.
func (s *Session) Handle(run Run) *Handle { return &Handle{Run: run, session: s} }

// Control sends approve, promote, pause or resume as an update, and fails with a refusal if that does not apply.
func (h *Handle) Control(ctx context.Context, name, by string) error {
	t := h.session.Temporal
	if err := t.dial(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	update, err := t.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: h.WorkflowID, RunID: h.RunID, UpdateName: name, Args: []any{protocol.Control{By: by}},
		WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = update.Get(ctx, nil)
	}
	switch rejection, rejected := errors.AsType[*temporal.ApplicationError](err); {
	case rejected:
		return verdict.Refusal(spec.CauseInvalid, rejection.Message())
	case is[*serviceerror.NotFound](err):
		return verdict.New(spec.Refused, spec.CauseNotFound, "cannot %s %s: its rollout has just ended", name, h.Memo.Deployment)
	case err != nil:
		return t.workerError(h.Run, err)
	}
	return nil
}

// Abort sends a signal, which Temporal keeps even while no worker runs. It does nothing to a run that has ended.
func (h *Handle) Abort(ctx context.Context, by string) error {
	h.aborted = true
	_ = h.enableRollback(ctx) // the abort is sent in any case, and Follow tries this again and reports a failure
	for t := h.session.Temporal; ; {
		run, err := t.describe(ctx, h.WorkflowID, h.RunID)
		if err != nil || !run.Open {
			return err
		}
		signalCtx, cancel := context.WithTimeout(ctx, callTimeout)
		err = t.client.SignalWorkflow(signalCtx, run.WorkflowID, run.RunID, protocol.Abort, protocol.Control{By: by})
		cancel()
		if err == nil {
			return nil
		}
		if !is[*serviceerror.NotFound](err) { // else it may have continued as new
			return fmt.Errorf("send the abort: %w", err)
		}
	}
}

// Cancel is kept by Temporal even while no worker runs.
func (h *Handle) Cancel(ctx context.Context) error {
	t := h.session.Temporal
	if err := t.dial(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := t.client.CancelWorkflow(ctx, h.WorkflowID, h.RunID); err != nil && !is[*serviceerror.NotFound](err) {
		return fmt.Errorf("cancel the workflow: %w", err)
	}
	return nil
}

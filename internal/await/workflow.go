package await

import (
	"context"
	"errors"
	"math"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// WorkflowEnd waits for a workflow to close, in this run or a later one, and reports whether it ran to its own end.
func WorkflowEnd(ctx context.Context, workflowID, runID string) (finished bool, _ error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 2)
	go func() { ended <- awaitChain(ctx, activity.GetClient(ctx), workflowID, runID) }()
	go func() { ended <- Idle(ctx, nil, math.MaxInt64) }()
	defer KeepAlive(ctx)()
	err := <-ended
	if _, cutShort := errors.AsType[*temporal.WorkflowExecutionError](err); cutShort || errors.Is(err, errDeleted) {
		return false, nil
	}
	return err == nil, err
}

var errDeleted = errors.New("the workflow was deleted")

// awaitChain waits for the latest run if retention has removed the first.
func awaitChain(ctx context.Context, temporal client.Client, workflowID, firstRunID string) error {
	err := temporal.GetWorkflow(ctx, workflowID, firstRunID).Get(ctx, nil)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); !gone {
		return err
	}
	latest, err := temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	info := latest.GetWorkflowExecutionInfo()
	if _, gone := errors.AsType[*serviceerror.NotFound](err); gone || err == nil && info.GetFirstRunId() != firstRunID {
		return errDeleted
	}
	if err != nil {
		return err
	}
	return temporal.GetWorkflow(ctx, workflowID, info.GetExecution().GetRunId()).Get(ctx, nil)
}

// BakeResult waits for a bake's workflow, which is no child of the caller's.
func BakeResult(ctx context.Context, workflowID string) (spec.Status, error) {
	if _, err := WorkflowEnd(ctx, workflowID, ""); err != nil {
		return spec.Status{}, err
	}
	var status spec.Status
	err := activity.GetClient(ctx).GetWorkflow(ctx, workflowID, "").Get(ctx, &status)
	_, cutShort := errors.AsType[*temporal.WorkflowExecutionError](err)
	if _, gone := errors.AsType[*serviceerror.NotFound](err); cutShort || gone {
		return spec.Status{Outcome: spec.NeedsAttention, Cause: spec.CauseBakeIncomplete, Reason: protocol.BakeTerminated}, nil
	}
	return status, err
}

package session

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const adjustmentPoll = 500 * time.Millisecond

// Order is a request for one of the workflows that return an Adjustment.
type Order struct {
	Workflow, Summary string
	// Request is a pointer, and Connection points into it.
	Request    any
	Connection *protocol.Connection
	Secrets    []spec.Secret
}

// Adjust starts the workflow, or attaches to it if the same request is already running.
func (s *Session) Adjust(ctx context.Context, order Order) (_ Run, attached bool, _ error) {
	data, err := json.Marshal(order.Request)
	if err != nil {
		return Run{}, false, err
	}
	id := fmt.Sprintf("%s/%s/%.6x", order.Workflow, s.Cluster, sha256.Sum256(data))
	run, err := s.launch(ctx, order, func() client.StartWorkflowOptions { return client.StartWorkflowOptions{ID: id} })
	if running, ok := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); ok {
		return Run{WorkflowID: id, RunID: running.RunId, Open: true}, true, nil
	}
	return run, false, err
}

// FollowAdjustment shows one until it ends, or ctx does.
func (s *Session) FollowAdjustment(ctx context.Context, run Run, show func(spec.Adjustment), trouble func(error)) (last spec.Adjustment, _ error) {
	last.Outcome = spec.Running
	err := s.poll(ctx, nil, trouble, func() (done bool, pause time.Duration, _ error) {
		report, err := s.adjustment(ctx, run)
		if err == nil {
			last = report
			show(report)
		}
		return report.Outcome != spec.Running, 0, err
	})
	return last, err
}

// adjustment waits a moment for the result, and else asks how it goes.
func (s *Session) adjustment(ctx context.Context, run Run) (report spec.Adjustment, _ error) {
	temporal, err := s.client(ctx)
	if err != nil {
		return report, err
	}
	waiting, stop := context.WithCancel(ctx) // a deadline this short would be too short for a long poll
	defer time.AfterFunc(adjustmentPoll, stop).Stop()
	defer stop()
	closedBadly, err := resultOf(waiting, temporal, run, &report)
	switch {
	case closedBadly != nil:
		return spec.Adjustment{Outcome: spec.NeedsAttention, Cause: spec.CauseCleanupFailed, Reason: "the workflow ended half way, so check its targets: " + closedBadly.Error()}, nil
	case err == nil || waiting.Err() == nil:
		return report, err
	}
	return report, s.query(ctx, run, &report)
}

// Cancel is kept by Temporal even while no worker runs.
func (s *Session) Cancel(ctx context.Context, run Run) error {
	temporal, err := s.client(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err = temporal.CancelWorkflow(ctx, run.WorkflowID, run.RunID)
	if _, closed := errors.AsType[*serviceerror.NotFound](err); err == nil || closed {
		return nil
	}
	return fmt.Errorf("cancel the workflow: %w", err)
}

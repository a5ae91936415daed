package session

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Workflow is one that is yet to be started.
type Workflow struct {
	Type, Summary string
	// Input is a pointer, and Connection points into it.
	Input      any
	Connection *protocol.Connection
	Secrets    []spec.Secret
}

// ResolvePaths makes the paths of secret files absolute for the embedded worker, which runs in another directory.
func (s *Session) ResolvePaths(rollout spec.Rollout) (failure error) {
	rollout.EachSecret(func(secret *spec.Secret) {
		if secret.File != "" && s.Temporal.Embedded() {
			path, err := filepath.Abs(secret.File)
			secret.File, failure = path, errors.Join(failure, err)
		}
	})
	return failure
}

// Start starts the rollout, or attaches to it if the same request is already running.
func (s *Session) Start(ctx context.Context, request protocol.Request) (*Handle, error) {
	memo, err := protocol.NewMemo(request)
	if err != nil {
		return nil, err
	}
	var displaced string
	for {
		run, found, err := s.latest(ctx, request.Namespace, request.Deployment)
		switch {
		case err != nil && !errors.Is(err, errCannotList): // the workflow ID and the Lease still keep two rollouts apart
			return nil, err
		case found && run.Open && run.Memo.Digest == memo.Digest:
			return &Handle{Run: run, Attached: true, session: s}, nil
		case found && run.Open && !run.Memo.IsBake && request.Undo && displaced == "" && s.isHeldBack(ctx, run):
			displaced = run.Memo.ID
			if err := s.Handle(run).Abort(ctx, Caller()+", for an undo"); err != nil {
				return nil, err
			}
			if _, _, err := s.awaitClosed(ctx, run); err != nil {
				return nil, err
			}
			continue
		case found && run.Open && !run.Memo.IsBake:
			return nil, verdict.New(spec.Refused, spec.CauseBusy,
				"another rollout of %s is under way, to %s: follow it with `serin watch %[1]s -n %[3]s`, or end it with `serin abort %[1]s -n %[3]s`",
				request.Deployment, cmp.Or(run.Memo.Change, "something else"), request.Namespace)
		}
		handle, err := s.startRollout(ctx, protocol.RolloutWorkflow, s.workflowID(request.Namespace, request.Deployment), request)
		if err != nil {
			return nil, err
		}
		if !handle.Attached { // else another command was faster, and its request must be compared
			handle.Displaced = displaced
			return handle, nil
		}
	}
}

// isHeldBack is for an undo, which no guard may delay.
func (s *Session) isHeldBack(ctx context.Context, run Run) bool {
	status, err := s.Handle(run).Status(ctx)
	return err == nil && status.Phase.IsHeldBack()
}

// Plan starts a dry run.
func (s *Session) Plan(ctx context.Context, request protocol.Request) (*Handle, error) {
	id := fmt.Sprintf("plan/%s/%s/%s/%.8s", s.Cluster, request.Namespace, request.Deployment, home.NewKey())
	return s.startRollout(ctx, protocol.PlanWorkflow, id, request)
}

// Adjust starts a workflow that returns an Adjustment, or attaches to it if the same request is already running.
func (s *Session) Adjust(ctx context.Context, workflow Workflow) (*Handle, error) {
	data, err := json.Marshal(workflow.Input)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, workflow, fmt.Sprintf("%s/%s/%.6x", workflow.Type, s.Cluster, sha256.Sum256(data)), nil)
}

func (s *Session) startRollout(ctx context.Context, workflowType, id string, request protocol.Request) (*Handle, error) {
	memo, err := protocol.NewMemo(request)
	if err != nil {
		return nil, err
	}
	return s.start(ctx, Workflow{
		Type: workflowType, Summary: protocol.Summary(request, memo),
		Input: &request, Connection: &request.Connection, Secrets: request.Secrets(),
	}, id, &memo)
}

// start gives the input its connection, and the memo too if there is one.
func (s *Session) start(ctx context.Context, workflow Workflow, id string, memo *protocol.Memo) (*Handle, error) {
	t := s.Temporal
	if err := t.dial(ctx); err != nil {
		return nil, err
	}
	if err := t.awaitWorker(ctx, t.taskQueue); err != nil {
		return nil, err
	}
	connection, err := s.current.connection(ctx, t, workflow.Secrets)
	if err != nil {
		return nil, err
	}
	*workflow.Connection = connection
	if memo != nil {
		memo.Cluster, memo.Connection = s.Cluster, connection.Key
	}
	summary := protocol.Plain(words.Line(workflow.Summary, protocol.MaxSummary))
	handle, err := s.execute(ctx, client.StartWorkflowOptions{ID: id, TaskQueue: t.taskQueue, StaticSummary: summary}, workflow, memo)
	if err == nil && handle.Attached && t.Embedded() {
		_ = t.home.Connections().Forget(connection.Key) // the server sweeps up one that stays
	}
	return handle, err
}

// execute attaches to the running workflow if the ID is taken.
func (s *Session) execute(ctx context.Context, options client.StartWorkflowOptions, w Workflow, memo *protocol.Memo) (*Handle, error) {
	handle := s.Handle(Run{WorkflowID: options.ID, Open: true})
	options.WorkflowExecutionErrorWhenAlreadyStarted = true
	if memo != nil {
		handle.Memo, options.Memo = *memo, map[string]any{protocol.MemoKey: *memo}
	}
	// An interrupted start might still happen, and nobody would then abort it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	started, err := s.Temporal.client.ExecuteWorkflow(ctx, options, w.Type, w.Input)
	if running, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); taken {
		handle.RunID, handle.Attached = running.RunId, true
		return handle, nil
	}
	if err != nil {
		return nil, fmt.Errorf("start the workflow: %w", err)
	}
	handle.RunID = started.GetRunID()
	return handle, nil
}

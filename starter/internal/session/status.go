package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// queryTimeout outlasts the 5 s for which Temporal waits on a worker that has died.
const queryTimeout = 8 * time.Second

// ErrNoWorker means that Temporal answers, and no worker does.
var ErrNoWorker = errors.New("no worker answers")

// Status returns a run's state. With ErrNoWorker, that is only what Temporal itself knows.
func (s *Session) Status(ctx context.Context, run Run) (spec.Status, error) {
	description, err := s.describe(ctx, run.WorkflowID, run.RunID)
	if err != nil {
		return run.outline(), err
	}
	if run = runOf(description.GetWorkflowExecutionInfo()); !run.Open {
		return s.result(ctx, run)
	}
	var status spec.Status
	if err := s.query(ctx, run, &status); err != nil {
		return run.outline(), err
	}
	if status.Phase != spec.PhaseRollingBack && status.Phase != spec.PhaseCleaningUp && status.Phase != spec.PhaseEnded {
		addLive(&status, description)
		s.addTargets(ctx, status.Targets)
	}
	if status.Phase == spec.PhaseEnded { // until the workflow has closed, the same request would still attach to it
		return s.result(ctx, run)
	}
	return status, nil
}

func (s *Session) query(ctx context.Context, run Run, status any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	answer, err := s.temporal.QueryWorkflow(ctx, run.WorkflowID, run.RunID, protocol.StatusQuery)
	if err != nil {
		return s.workerError(run, err)
	}
	return answer.Get(status)
}

func (s *Session) workerError(run Run, err error) error {
	_, late := errors.AsType[*serviceerror.DeadlineExceeded](err)
	_, unpolled := errors.AsType[*serviceerror.FailedPrecondition](err)
	switch silent := late || unpolled || errors.Is(err, context.DeadlineExceeded); {
	case !silent:
		return fmt.Errorf("ask the rollout: %w", err)
	case s.Embedded():
		return fmt.Errorf("%w, as the embedded server has stopped or is busy: a command starts it again by itself", ErrNoWorker)
	default:
		return fmt.Errorf("%w on task queue %s: start one with `serin worker`", ErrNoWorker, cmp.Or(run.taskQueue, s.taskQueue()))
	}
}

// outline is as much of the status as the memo has.
func (r Run) outline() spec.Status {
	return spec.Status{
		ID: r.Memo.ID, Namespace: r.Memo.Namespace, Deployment: r.Memo.Deployment, Cluster: r.Memo.Cluster, Release: r.Memo.Release,
		Change: r.Memo.Change, Outcome: r.Memo.Outcome, Cause: r.Memo.Cause, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
		Warnings: []string{}, Steps: []spec.StepStatus{},
	}
}

// addLive takes pods and checks from heartbeats, which cost the history nothing.
func addLive(status *spec.Status, description *workflowservice.DescribeWorkflowExecutionResponse) {
	for _, pending := range description.GetPendingActivities() {
		var heartbeat protocol.Heartbeat
		if name := pending.GetActivityType().GetName(); name != protocol.WatchActivity && name != protocol.JudgeActivity ||
			converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &heartbeat) != nil {
			continue
		}
		if heartbeat.Pods != (spec.Pods{}) && status.Traffic.Routed() {
			heartbeat.Pods.Share = status.Pods.Share
		}
		status.Pods = cmp.Or(heartbeat.Pods, status.Pods)
		if points := heartbeat.Traffic.Series.Points; len(points) > 0 {
			status.Series = points
		}
		if len(heartbeat.Evidence) > 0 {
			status.Evidence = heartbeat.Evidence
		}
		copy(status.Checks, heartbeat.Checks) // the jobs come last, and are not among them
	}
}

// resultOf waits for a run's result, which a workflow that fails has in its error. ClosedBadly is how one ended that has none.
func resultOf(ctx context.Context, temporalClient client.Client, run Run, result any) (closedBadly, err error) {
	err = temporalClient.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, result)
	if _, closed := errors.AsType[*temporal.WorkflowExecutionError](err); !closed {
		return nil, err
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.HasDetails() && failure.Details(result) == nil {
		return nil, nil
	}
	return errors.Unwrap(err), nil
}

func (s *Session) result(ctx context.Context, run Run) (spec.Status, error) {
	var status spec.Status
	closedBadly, err := resultOf(ctx, s.temporal, run, &status)
	if closedBadly == nil {
		return status, err
	}
	if run.Memo.Release != "" {
		status = run.outline()
		status.Phase, status.Reason = spec.PhaseEnded, "its workflow was terminated: its canaries roll back, and what it had promoted stays"
		return status, nil
	}
	// Its guard says how the clean-up went. Without one, it had changed nothing.
	guard := Run{WorkflowID: protocol.GuardID(run.Memo.ID)}
	unguarded, err := resultOf(ctx, s.temporal, guard, &status)
	_, unstarted := errors.AsType[*serviceerror.NotFound](err)
	switch {
	case unstarted:
		status.Outcome, status.Cause, status.Reason = spec.Aborted, spec.CauseTerminated, "its workflow was terminated before it had changed anything"
	case err != nil:
		return run.outline(), err
	case unguarded != nil:
		status.Outcome, status.Cause, status.Reason = spec.NeedsAttention, spec.CauseCleanupFailed, "its workflow was terminated, and so was the one that cleans up after that"
		status.Next = []string{fmt.Sprintf("Clear it: serin cleanup %s -n %s --force", run.Memo.Deployment, run.Memo.Namespace)}
	}
	status.ID, status.Namespace, status.Deployment, status.Cluster = run.Memo.ID, run.Memo.Namespace, run.Memo.Deployment, run.Memo.Cluster
	status.Phase, status.StartedAt = spec.PhaseEnded, run.StartedAt
	return status, nil
}

// Control sends approve, promote, pause, resume or abort, and fails with a refusal if it does not apply.
func (s *Session) Control(ctx context.Context, run Run, name, by string) error {
	temporalClient, err := s.client(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*callTimeout)
	defer cancel()
	handle, err := temporalClient.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.WorkflowID, RunID: run.RunID, UpdateName: name, Args: []any{protocol.Control{By: by}}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err == nil {
		err = handle.Get(ctx, nil)
	}
	if rejection, ok := errors.AsType[*temporal.ApplicationError](err); ok {
		return verdict.Refusal(spec.CauseInvalid, rejection.Message())
	}
	if _, closed := errors.AsType[*serviceerror.NotFound](err); closed {
		return verdict.Refusal(spec.CauseNotFound, fmt.Sprintf("cannot %s %s: its rollout has just ended", name, run.Memo.Deployment))
	}
	if err != nil {
		return s.workerError(run, err)
	}
	return nil
}

// Abort sends the signal, which Temporal keeps even while no worker runs. A run that has ended is left so.
func (s *Session) Abort(ctx context.Context, run Run, by string) error {
	s.aborted = true
	_ = s.rescue(ctx, run) // the abort is sent in any case, and Follow tries again and tells
	for {
		current, err := s.describe(ctx, run.WorkflowID, run.RunID)
		if run = runOf(current.GetWorkflowExecutionInfo()); err != nil || !run.Open {
			return err
		}
		sending, cancel := context.WithTimeout(ctx, callTimeout)
		err = s.temporal.SignalWorkflow(sending, run.WorkflowID, run.RunID, protocol.Abort, protocol.Control{By: by})
		cancel()
		if _, closed := errors.AsType[*serviceerror.NotFound](err); err == nil {
			return nil
		} else if !closed { // else it may have continued as a new run
			return fmt.Errorf("send the abort: %w", err)
		}
	}
}

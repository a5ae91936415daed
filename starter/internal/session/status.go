package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// Run is one execution of a workflow.
type Run struct {
	WorkflowID, RunID  string
	Memo               protocol.Memo
	Open               bool
	StartedAt, EndedAt time.Time
	taskQueue          string
	pending            []*workflowpb.PendingActivityInfo
}

func runOf(info *workflowpb.WorkflowExecutionInfo) Run {
	run := Run{
		WorkflowID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId(),
		Open: info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, taskQueue: info.GetTaskQueue(),
	}
	// A workflow whose input could not be read has no memo, and so matches no filter.
	if converter.GetDefaultDataConverter().FromPayload(info.GetMemo().GetFields()[protocol.MemoKey], &run.Memo) != nil {
		run.Memo = protocol.Memo{}
	}
	run.StartedAt = cmp.Or(run.Memo.Started, info.GetStartTime().AsTime())
	if !run.Open {
		run.EndedAt = info.GetCloseTime().AsTime()
	}
	if !run.Open && run.Memo.Outcome == spec.Running { // a terminated workflow cannot update its memo
		run.Memo.Outcome, run.Memo.Cause = spec.Aborted, spec.CauseTerminated
		if run.Memo.IsBake {
			run.Memo.Outcome, run.Memo.Cause = spec.NeedsAttention, spec.CauseBakeIncomplete
		}
	}
	return run
}

// memoStatus is as much of the status as is known without a worker.
func (r Run) memoStatus() spec.Status {
	return spec.Status{
		ID: r.Memo.ID, Namespace: r.Memo.Namespace, Deployment: r.Memo.Deployment, Cluster: r.Memo.Cluster, Release: r.Memo.Release,
		Change: r.Memo.Change, Outcome: r.Memo.Outcome, Cause: r.Memo.Cause, StartedAt: r.StartedAt, EndedAt: r.EndedAt,
		Warnings: []string{}, Steps: []spec.StepStatus{},
	}
}

// Status returns the run's state. With ErrNoWorker, that is only what its memo has.
func (h *Handle) Status(ctx context.Context) (spec.Status, error) {
	t := h.session.Temporal
	run, err := t.describe(ctx, h.WorkflowID, h.RunID)
	if err != nil {
		return h.memoStatus(), err
	}
	return t.statusOf(ctx, run)
}

func (t *Temporal) statusOf(ctx context.Context, run Run) (status spec.Status, _ error) {
	if !run.Open {
		return t.finalStatus(ctx, run)
	}
	if err := t.query(ctx, run, &status); err != nil {
		// A query may get no answer if the workflow closes meanwhile. Its result needs no worker.
		if later, describeErr := t.describe(ctx, run.WorkflowID, run.RunID); describeErr == nil && !later.Open {
			return t.finalStatus(ctx, later)
		}
		return run.memoStatus(), err
	}
	if status.Phase == spec.PhaseEnded { // wait until the workflow has closed, or the same request would still attach to it
		return t.finalStatus(ctx, run)
	}
	if !isWindingDown(status) {
		addHeartbeats(&status, run.pending)
		t.addTargetProgress(ctx, status.Targets)
	}
	return status, nil
}

func isWindingDown(status spec.Status) bool {
	return status.Phase == spec.PhaseRollingBack || status.Phase == spec.PhaseCleaningUp
}

// addHeartbeats takes the latest pods and checks from heartbeats, which keep them out of the history.
func addHeartbeats(status *spec.Status, activities []*workflowpb.PendingActivityInfo) {
	for _, pending := range activities {
		var heartbeat protocol.Heartbeat
		name := pending.GetActivityType().GetName()
		if !slices.Contains([]string{protocol.WatchActivity, protocol.JudgeActivity, protocol.BakeActivity}, name) ||
			converter.GetDefaultDataConverter().FromPayloads(pending.GetHeartbeatDetails(), &heartbeat) != nil {
			continue
		}
		if name == protocol.BakeActivity {
			status.Bake.Checks = heartbeat.Checks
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
		copy(status.Checks, heartbeat.Checks) // job checks come last, and are not in a heartbeat
	}
}

// addTargetProgress queries a release's first running rollouts, which keeps their progress out of the release's history.
func (t *Temporal) addTargetProgress(ctx context.Context, targets []spec.TargetStatus) {
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	var group sync.WaitGroup
	for i, queries := 0, 0; i < len(targets) && queries < maxQueries; i++ {
		if target := &targets[i]; target.Outcome == spec.Running {
			queries++
			group.Go(func() {
				var status spec.Status
				err := t.query(ctx, Run{WorkflowID: protocol.WorkflowID(target.Cluster, target.Namespace, target.Deployment)}, &status)
				if err == nil && status.Phase != spec.PhaseEnded && len(status.Events) > 0 {
					target.ID, target.Phase, target.Share = status.ID, status.Phase, status.Pods.Share
					target.Reason = status.Events[len(status.Events)-1].Text
				}
			})
		}
	}
	group.Wait()
}

// result waits for a run's result, which a failed workflow has in its error. noResult says why a run has closed without one.
func (t *Temporal) result(ctx context.Context, run Run, result any) (noResult, err error) {
	err = t.client.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, result)
	if !is[*temporal.WorkflowExecutionError](err) {
		return nil, err
	}
	if failure, ok := errors.AsType[*temporal.ApplicationError](err); ok && failure.HasDetails() && failure.Details(result) == nil {
		return nil, nil
	}
	return errors.Unwrap(err), nil
}

// finalStatus waits for a run's result. That of a terminated rollout comes from its guard, the workflow that cleans up after it.
func (t *Temporal) finalStatus(ctx context.Context, run Run) (status spec.Status, _ error) {
	noResult, err := t.result(ctx, run, &status)
	if handsOver := status.Bake.WorkflowID != "" && run.Open && !run.Memo.IsBake; handsOver && err == nil {
		run, err = t.describe(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return status, err
		}
		return t.statusOf(ctx, run)
	}
	if noResult == nil {
		return status, err
	}
	memo := run.Memo
	if memo.Release != "" || memo.IsBake {
		status = run.memoStatus()
		status.Phase, status.Reason = spec.PhaseEnded, "its workflow was terminated: its canaries roll back, and what it had promoted stays"
		if memo.IsBake {
			status.Outcome, status.Cause, status.Reason = spec.NeedsAttention, spec.CauseBakeIncomplete, protocol.BakeTerminated
		}
		return status, nil
	}
	switch noResult, err := t.result(ctx, Run{WorkflowID: protocol.GuardID(memo.ID)}, &status); {
	case is[*serviceerror.NotFound](err): // a rollout starts its guard before its first write
		status.Outcome, status.Cause = spec.Aborted, spec.CauseTerminated
		status.Reason = "its workflow was terminated before it had changed anything"
	case err != nil:
		return run.memoStatus(), err
	case noResult != nil:
		status.Outcome, status.Cause = spec.NeedsAttention, spec.CauseCleanupFailed
		status.Reason = "its workflow was terminated, and so was the one that cleans up after that"
		status.Next = []string{fmt.Sprintf("Clear it: serin cleanup %s -n %s --force", memo.Deployment, memo.Namespace)}
	}
	status.ID, status.Namespace, status.Deployment, status.Cluster = memo.ID, memo.Namespace, memo.Deployment, memo.Cluster
	status.Phase, status.StartedAt = spec.PhaseEnded, run.StartedAt
	return status, nil
}

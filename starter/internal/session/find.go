package session

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	pageSize = 200
	// mostScanned bounds a search on a Temporal that lacks Serin's search attributes.
	mostScanned = 5000
	// listPatience ends the retries that the SDK makes while the visibility store is down.
	listPatience = 5 * time.Second
)

// errUnlisted means that only a rollout with an ID of its own choosing could have been found, and the list failed.
var errUnlisted = errors.New("no rollout has the usual workflow ID")

// Run is one execution of a workflow.
type Run struct {
	WorkflowID, RunID  string
	Memo               protocol.Memo
	Open               bool
	StartedAt, EndedAt time.Time
	taskQueue          string
}

// Filter chooses rollouts. An empty field matches all.
type Filter struct{ Cluster, Namespace, Deployment, ID string }

func (f Filter) matches(memo protocol.Memo) bool {
	is := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return memo.Deployment != "" && is(f.Cluster, memo.Cluster) && is(f.Namespace, memo.Namespace) && is(f.Deployment, memo.Deployment) && is(f.ID, memo.ID)
}

func (f Filter) conditions() string {
	var query strings.Builder
	for _, condition := range [][2]string{
		{protocol.ClusterAttribute.GetName(), f.Cluster}, {protocol.NamespaceAttribute.GetName(), f.Namespace},
		{protocol.DeploymentAttribute.GetName(), f.Deployment},
	} {
		if condition[1] != "" {
			fmt.Fprintf(&query, " AND %s = %q", condition[0], condition[1])
		}
	}
	return query.String()
}

func runOf(info *workflowpb.WorkflowExecutionInfo) Run {
	run := Run{
		WorkflowID: info.GetExecution().GetWorkflowId(), RunID: info.GetExecution().GetRunId(),
		Open: info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING, StartedAt: info.GetStartTime().AsTime(), taskQueue: info.GetTaskQueue(),
	}
	if !run.Open {
		run.EndedAt = info.GetCloseTime().AsTime()
	}
	// A workflow whose input could not be read has no memo, and so matches no filter.
	if payload := info.GetMemo().GetFields()[protocol.MemoKey]; payload == nil || converter.GetDefaultDataConverter().FromPayload(payload, &run.Memo) != nil {
		run.Memo = protocol.Memo{}
	}
	if !run.Open && run.Memo.Outcome == spec.Running { // its guard cleans up
		run.Memo.Outcome, run.Memo.Cause = spec.Aborted, spec.CauseTerminated
	}
	if !run.Memo.Started.IsZero() {
		run.StartedAt = run.Memo.Started
	}
	return run
}

// List returns the running rollouts first, and then the others from the latest on.
func (s *Session) List(ctx context.Context, filter Filter, limit int) ([]Run, error) {
	if s.Embedded() && !s.home.Used() {
		return nil, nil
	}
	query := fmt.Sprintf("WorkflowType = %q AND ExecutionStatus != 'ContinuedAsNew'", protocol.RolloutWorkflow)
	runs, err := s.scan(ctx, query+filter.conditions(), filter, limit)
	if _, unknownAttribute := errors.AsType[*serviceerror.InvalidArgument](err); unknownAttribute {
		runs, err = s.scan(ctx, query, filter, limit)
	}
	return runs, err
}

func (s *Session) scan(ctx context.Context, query string, filter Filter, limit int) (runs []Run, _ error) {
	temporal, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: pageSize}
	for scanned := 0; len(runs) < limit && scanned < max(mostScanned, limit); scanned += pageSize {
		page, err := temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list rollouts: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if run := runOf(info); filter.matches(run.Memo) {
				runs = append(runs, run)
			}
		}
		if request.NextPageToken = page.GetNextPageToken(); len(request.NextPageToken) == 0 {
			break
		}
	}
	return runs[:min(len(runs), limit)], nil
}

// Find returns the Deployment's rollout with that ID. With none it is the running one, or else the latest.
func (s *Session) Find(ctx context.Context, namespace, deployment, id string) (Run, error) {
	run, found, err := s.latest(ctx, namespace, deployment)
	if err == nil && id != "" && id != run.Memo.ID {
		var runs []Run
		runs, err = s.List(ctx, Filter{s.Cluster, namespace, deployment, id}, 1)
		run, found = append(runs, Run{})[0], len(runs) > 0
	}
	if err == nil && !found {
		err = verdict.New(spec.Refused, spec.CauseNotFound, "no %s of %s in namespace %s is known here: `serin list -A` shows those that are", strings.TrimSpace("rollout "+id), deployment, namespace)
	}
	return run, err
}

// latest asks by ID first, as the list lags. A rollout that was started from Temporal may have any ID.
func (s *Session) latest(ctx context.Context, namespace, deployment string) (_ Run, found bool, _ error) {
	if s.Embedded() && !s.home.Used() {
		return Run{}, false, nil
	}
	var candidates []Run
	byID, err := s.describe(ctx, protocol.WorkflowID(s.Cluster, namespace, deployment), "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); err != nil && !missing {
		return Run{}, false, err
	} else if !missing {
		if candidates = append(candidates, runOf(byID.GetWorkflowExecutionInfo())); candidates[0].Open {
			return candidates[0], true, nil
		}
	}
	listing, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	listed, err := s.List(listing, Filter{Cluster: s.Cluster, Namespace: namespace, Deployment: deployment}, 2)
	if err != nil && len(candidates) == 0 {
		return Run{}, false, fmt.Errorf("%w, and Temporal cannot %w", errUnlisted, err)
	}
	for _, run := range listed {
		current, err := s.describe(ctx, run.WorkflowID, run.RunID)
		if err != nil {
			return Run{}, false, err
		}
		if run = runOf(current.GetWorkflowExecutionInfo()); run.Open {
			return run, true, nil
		}
		candidates = append(candidates, run)
	}
	if len(candidates) == 0 {
		return Run{}, false, nil
	}
	return slices.MaxFunc(candidates, func(a, b Run) int { return a.EndedAt.Compare(b.EndedAt) }), true, nil
}

// describe follows a run that has continued as a new one.
func (s *Session) describe(ctx context.Context, workflowID, runID string) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	temporal, err := s.client(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	description, err := temporal.DescribeWorkflowExecution(ctx, workflowID, runID)
	if info := description.GetWorkflowExecutionInfo(); info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		var latest *workflowservice.DescribeWorkflowExecutionResponse
		if latest, err = temporal.DescribeWorkflowExecution(ctx, workflowID, ""); latest.GetWorkflowExecutionInfo().GetFirstRunId() == info.GetFirstRunId() {
			description = latest
		}
	}
	if err != nil {
		return nil, fmt.Errorf("ask Temporal for %s: %w", workflowID, err)
	}
	return description, nil
}

package session

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const (
	running    = enumspb.WORKFLOW_EXECUTION_STATUS_RUNNING
	completed  = enumspb.WORKFLOW_EXECUTION_STATUS_COMPLETED
	terminated = enumspb.WORKFLOW_EXECUTION_STATUS_TERMINATED
	continued  = enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// execution is a workflow run that fakeTemporal knows.
type execution struct {
	id, runID string
	status    enumspb.WorkflowExecutionStatus
	memo      protocol.Memo
	// closedAfter counts from noon.
	closedAfter time.Duration
	result      spec.Status
}

func shop(id string, outcome spec.Outcome) protocol.Memo {
	return protocol.Memo{ID: id, Cluster: "eu", Namespace: "prod", Deployment: "shop", Outcome: outcome}
}

func (e execution) info() *workflowpb.WorkflowExecutionInfo {
	payload, _ := converter.GetDefaultDataConverter().ToPayload(e.memo) // a Memo always encodes
	return &workflowpb.WorkflowExecutionInfo{
		Execution: &commonpb.WorkflowExecution{WorkflowId: e.id, RunId: e.runID}, Status: e.status,
		StartTime: timestamppb.New(noon), CloseTime: timestamppb.New(noon.Add(e.closedAfter)),
		Memo: &commonpb.Memo{Fields: map[string]*commonpb.Payload{protocol.MemoKey: payload}},
	}
}

// fakeTemporal answers from its executions, which come latest first. Any other call panics.
type fakeTemporal struct {
	client.Client
	executions []execution
	// signalled has the ID of each run that got a signal.
	signalled []string
}

func sessionWith(executions ...execution) (*Session, *fakeTemporal) {
	fake := &fakeTemporal{executions: executions}
	return &Session{Cluster: "eu", Namespace: "prod", Temporal: &Temporal{client: fake}}, fake
}

func (f *fakeTemporal) find(id, runID string) (execution, error) {
	for _, e := range f.executions {
		if e.id == id && cmp.Or(runID, e.runID) == e.runID {
			return e, nil
		}
	}
	return execution{}, serviceerror.NewNotFound(id)
}

func (f *fakeTemporal) DescribeWorkflowExecution(
	_ context.Context, id, runID string,
) (*workflowservice.DescribeWorkflowExecutionResponse, error) {
	e, err := f.find(id, runID)
	if err != nil {
		return nil, err
	}
	return &workflowservice.DescribeWorkflowExecutionResponse{WorkflowExecutionInfo: e.info()}, nil
}

func (f *fakeTemporal) ListWorkflow(
	_ context.Context, request *workflowservice.ListWorkflowExecutionsRequest,
) (*workflowservice.ListWorkflowExecutionsResponse, error) {
	page := &workflowservice.ListWorkflowExecutionsResponse{}
	for _, e := range f.executions {
		if e.status != continued && strings.Contains(request.GetQuery(), `"`+protocol.RolloutWorkflow+`"`) {
			page.Executions = append(page.Executions, e.info())
		}
	}
	return page, nil
}

func (f *fakeTemporal) SignalWorkflow(_ context.Context, _, runID, _ string, _ any) error {
	f.signalled = append(f.signalled, runID)
	return nil
}

func (f *fakeTemporal) GetWorkflow(_ context.Context, id, runID string) client.WorkflowRun {
	e, err := f.find(id, runID)
	if e.status == terminated {
		err = fmt.Errorf("terminated: %w", &temporal.WorkflowExecutionError{})
	}
	return fakeRun{result: e.result, err: err}
}

type fakeRun struct {
	client.WorkflowRun
	result spec.Status
	err    error
}

func (r fakeRun) Get(_ context.Context, into any) error {
	if status, ok := into.(*spec.Status); ok && r.err == nil {
		*status = r.result
	}
	return r.err
}

func TestListShowsWhatTheGuardMadeOfATerminatedRollout(t *testing.T) {
	guard := func(status enumspb.WorkflowExecutionStatus, outcome spec.Outcome, cause spec.Cause) execution {
		return execution{id: protocol.GuardID("a"), status: status, result: spec.Status{Outcome: outcome, Cause: cause}}
	}
	for name, test := range map[string]struct {
		guard   execution
		outcome spec.Outcome
		cause   spec.Cause
	}{
		"kept the promotion": {guard(completed, spec.Promoted, spec.CausePassed), spec.Promoted, spec.CausePassed},
		"rolled back":        {guard(completed, spec.Aborted, spec.CauseTerminated), spec.Aborted, spec.CauseTerminated},
		"still at work":      {guard(running, "", ""), spec.Running, ""},
		"terminated too":     {guard(terminated, "", ""), spec.NeedsAttention, spec.CauseCleanupFailed},
		"never started":      {execution{}, spec.Aborted, spec.CauseTerminated},
	} {
		s, _ := sessionWith(execution{id: "shop", status: terminated, memo: shop("a", spec.Running)}, test.guard)

		summaries, err := s.Temporal.Summaries(t.Context(), Filter{}, 10)

		require.NoError(t, err, name)
		require.Len(t, summaries, 1, name)
		assert.Equal(t, test.outcome, summaries[0].Outcome, name)
		assert.Equal(t, test.cause, summaries[0].Cause, name)
	}
}

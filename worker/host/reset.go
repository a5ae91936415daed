package host

import (
	"context"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// A reset rewinds a workflow, and not the cluster, so the new run would act on a past that no longer holds.
// Only an activity can tell without breaking replay: each is told which run its history began in.
const runHeader = "serin-run"

// InterceptWorkflow adds the original run's ID to the header of each activity.
func (*workerInterceptor) InterceptWorkflow(_ workflow.Context,
	next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &workflowInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type workflowInbound struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (s *workflowInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return s.Next.Init(&workflowOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}})
}

type workflowOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
}

func (s *workflowOutbound) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	original, _ := converter.GetDefaultDataConverter().ToPayload(workflow.GetInfo(ctx).OriginalRunID) // a string always encodes
	interceptor.WorkflowHeader(ctx)[runHeader] = original
	return s.Next.ExecuteActivity(ctx, name, args...)
}

// refuseIfReset keeps every activity of a reset run from the cluster.
func refuseIfReset(ctx context.Context) error {
	var original string
	payload := interceptor.Header(ctx)[runHeader]
	if payload == nil || converter.GetDefaultDataConverter().FromPayload(payload, &original) != nil ||
		original == activity.GetInfo(ctx).WorkflowExecution.RunID {
		return nil
	}
	return verdict.New(spec.Aborted, spec.CauseReset,
		"the workflow was reset, and a reset run changes nothing: the run before it is cleaned up, so start anew")
}

// Package host connects Serin's workflows and activities to Temporal and to a cluster.
// Its names are exported for Serin's own programs.
package host

import (
	"cmp"
	"context"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/workflows"
)

const (
	// Each rollout keeps a few activities waiting, and its rollback must never find the slots taken.
	activitySlots = 100_000
	// The activities pace their own heartbeats, and the one that learns of a cancellation must not be held back.
	heartbeatThrottle = 100 * time.Millisecond
	// stopTimeout is for writes that are under way. Waits are handed over at once.
	stopTimeout = 20 * time.Second
)

// workflowFuncs are all that a worker runs.
var workflowFuncs = []any{workflows.Rollout, workflows.Plan, workflows.Release, workflows.Bake, workflows.Guard, workflows.Clear,
	workflows.Cleanup, workflows.Scale, workflows.SetHPA, workflows.DeleteHPA}

// New returns a worker that is not yet started.
func New(temporal client.Client, with *activities.Activities) worker.Worker {
	w := worker.New(temporal, protocol.TaskQueue(with.Cluster), worker.Options{
		Interceptors:                       []interceptor.WorkerInterceptor{&workerInterceptor{}},
		MaxConcurrentActivityExecutionSize: activitySlots,
		MaxHeartbeatThrottleInterval:       heartbeatThrottle,
		WorkerStopTimeout:                  stopTimeout,
	})
	for _, function := range workflowFuncs {
		w.RegisterWorkflow(function)
	}
	w.RegisterActivity(with)
	return w
}

// makeSearchable adds Serin's search attributes where the worker may, and reports whether Temporal knows them now.
func makeSearchable(ctx context.Context, temporal client.Client, namespace string, logger *zap.Logger) bool {
	var lastErr error
	for _, name := range protocol.AttributeNames() {
		query := &workflowservice.CountWorkflowExecutionsRequest{Namespace: namespace, Query: fmt.Sprintf("%s = 'none'", name)}
		if _, err := temporal.CountWorkflow(ctx, query); err == nil {
			continue
		}
		_, err := temporal.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
			Namespace: namespace, SearchAttributes: map[string]enumspb.IndexedValueType{name: enumspb.INDEXED_VALUE_TYPE_KEYWORD},
		})
		lastErr = cmp.Or(err, lastErr)
	}
	if lastErr != nil {
		logger.Warn("Rollouts work, but cannot be searched: add these Keyword search attributes and restart",
			zap.Strings("attributes", protocol.AttributeNames()), zap.Error(lastErr))
	}
	return lastErr == nil
}

package embedded

import (
	"context"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/serin-rollouts/serin/internal/home"
)

const (
	idleCheckInterval = 30 * time.Second
	// sweepAfter outlasts a command between saving its connection and starting its workflow.
	sweepAfter = 2 * time.Minute
)

// idleTracker knows when a command or a browser last used the server.
type idleTracker struct{ last atomic.Pointer[time.Time] }

func newIdleTracker() *idleTracker {
	u := &idleTracker{}
	u.touch()
	return u
}

func (u *idleTracker) touch() { u.last.Store(new(time.Now())) }

func (u *idleTracker) idle() time.Duration { return time.Since(*u.last.Load()) }

// intercept counts calls about rollouts. Polls, and Temporal's own housekeeping, go on all the time.
func (u *idleTracker) intercept(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	method := path.Base(info.FullMethod)
	inNamespace, ok := request.(interface{ GetNamespace() string })
	aboutRollouts := strings.Contains(method, "WorkflowExecution") && method != "CountWorkflowExecutions"
	if ok && inNamespace.GetNamespace() == home.TemporalNamespace && aboutRollouts {
		u.touch()
	}
	return handler(ctx, request)
}

// runUntilIdle returns when ctx ends, or after idleFor without use unless that is 0. While no rollout runs, it removes stray credentials.
func (u *idleTracker) runUntilIdle(ctx context.Context, temporal client.Client, connections *home.Connections,
	idleFor time.Duration, logger *zap.Logger) {
	every := idleCheckInterval
	if idleFor > 0 {
		every = min(every, idleFor/2)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(every):
		}
		running, err := temporal.CountWorkflow(ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"})
		if err != nil {
			logger.Warn("Could not count the running rollouts", zap.Error(err))
		}
		if err != nil || running.GetCount() > 0 {
			u.touch()
			continue
		}
		if err := connections.Sweep(time.Now().Add(-sweepAfter)); err != nil {
			logger.Warn("Could not remove saved connections", zap.Error(err))
		}
		if idleFor > 0 && u.idle() > idleFor {
			logger.Info("Stopping, as nothing runs", zap.Stringer("idle", idleFor))
			return
		}
	}
}

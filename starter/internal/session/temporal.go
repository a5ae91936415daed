package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	callTimeout, retryInterval = 10 * time.Second, 500 * time.Millisecond
	// queryTimeout is longer than the 5 s for which Temporal waits on a worker that has died.
	queryTimeout = 8 * time.Second
)

// ErrNoWorker means that Temporal answers, and no worker does.
var ErrNoWorker = errors.New("no worker answers")

// Temporal is a client that connects when it is first used.
type Temporal struct {
	options   client.Options
	taskQueue string
	// home is set with the embedded server, whose worker acts as the caller.
	home home.Home
	// presence is set once the embedded server has been reached.
	presence home.Presence
	client   client.Client
}

// Embedded reports whether this is the embedded server.
func (t *Temporal) Embedded() bool { return t.home != "" }

// neverStarted saves starting the embedded server only to find it empty.
func (t *Temporal) neverStarted() bool { return t.Embedded() && !t.home.Used() }

// embeddedHasStopped looks at the home, since a long poll keeps retrying and would not tell.
func (t *Temporal) embeddedHasStopped() bool {
	if !t.Embedded() {
		return false
	}
	server, err := t.home.Running()
	return err == nil && server == nil
}

// Close ends the connection. The next call connects again.
func (t *Temporal) Close() {
	if t.client != nil {
		t.client.Close()
		t.client = nil
	}
}

// dial sets the client, and first starts the embedded server if that does not run.
func (t *Temporal) dial(ctx context.Context) (err error) {
	if err := t.checkHome(); err != nil || t.client != nil {
		return err
	}
	if t.Embedded() {
		server, err := home.EnsureServer(ctx, t.home)
		if err != nil {
			return err
		}
		var presenceErr, converterErr, tlsErr error
		t.presence, presenceErr = t.home.Presence()
		t.options.HostPort = server.Temporal
		t.options.DataConverter, converterErr = t.home.Converter()
		t.options.ConnectionOptions.TLS, tlsErr = t.home.TLS()
		if err := cmp.Or(presenceErr, converterErr, tlsErr); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	t.client, err = connect.Dial(ctx, t.options, zap.NewNop())
	if err != nil {
		return verdict.New("", spec.CauseUnreachable, "%v", err)
	}
	return nil
}

// checkHome fails once the database has been removed, since a new server would know nothing of the workflow.
func (t *Temporal) checkHome() error {
	if !t.presence.Gone() {
		return nil
	}
	return verdict.New("", spec.CauseUnreachable,
		"%s was removed, and the workflow with it: run `serin cleanup -A` to clear what it has left in the cluster", t.home.Database())
}

// describe follows a run that has continued as new, and a rollout to its bake. An empty runID means the latest run.
func (t *Temporal) describe(ctx context.Context, workflowID, runID string) (Run, error) {
	if err := t.dial(ctx); err != nil {
		return Run{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	description, err := t.client.DescribeWorkflowExecution(ctx, workflowID, runID)
	if info := description.GetWorkflowExecutionInfo(); info.GetStatus() == enumspb.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		var latest *workflowservice.DescribeWorkflowExecutionResponse
		latest, err = t.client.DescribeWorkflowExecution(ctx, workflowID, "")
		if latest.GetWorkflowExecutionInfo().GetFirstRunId() == info.GetFirstRunId() {
			description = latest
		}
	}
	if err != nil {
		return Run{}, fmt.Errorf("ask Temporal for %s: %w", workflowID, err)
	}
	run := runOf(description.GetWorkflowExecutionInfo())
	run.pending = description.GetPendingActivities()
	return t.bakeOf(ctx, run)
}

// bakeOf returns the run itself unless it has handed over to a bake that Temporal still has.
func (t *Temporal) bakeOf(ctx context.Context, run Run) (Run, error) {
	if !run.Memo.HasBake || run.Open {
		return run, nil
	}
	bake, err := t.describe(ctx, protocol.BakeID(run.Memo.ID), "")
	if is[*serviceerror.NotFound](err) {
		return run, nil
	}
	return bake, err
}

func (t *Temporal) query(ctx context.Context, run Run, status any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	answer, err := t.client.QueryWorkflow(ctx, run.WorkflowID, run.RunID, protocol.StatusQuery)
	if err != nil {
		return t.workerError(run, err)
	}
	return answer.Get(status)
}

// workerError tells a worker that is absent from other failures of a query or an update.
func (t *Temporal) workerError(run Run, err error) error {
	timedOut := is[*serviceerror.DeadlineExceeded](err) || errors.Is(err, context.DeadlineExceeded)
	switch {
	case !timedOut && !is[*serviceerror.FailedPrecondition](err):
		return fmt.Errorf("ask the rollout: %w", err)
	case t.Embedded():
		return fmt.Errorf("%w, as the embedded server has stopped or is busy: a command starts it again by itself", ErrNoWorker)
	default:
		return fmt.Errorf("%w on task queue %s: start one with `serin worker`", ErrNoWorker, cmp.Or(run.taskQueue, t.taskQueue))
	}
}

// awaitWorker keeps a request from lying in a queue, to start with nobody watching when a worker comes hours later.
func (t *Temporal) awaitWorker(ctx context.Context, taskQueue string) error {
	if t.Embedded() {
		return nil
	}
	// A worker polls at least once a minute, and Temporal lists it for some minutes after its last poll.
	const timeout, maxSilence = 3 * time.Second, 75 * time.Second
	isAlive := func(poller *taskqueuepb.PollerInfo) bool {
		return time.Since(poller.GetLastAccessTime().AsTime()) < maxSilence
	}
	deadline := time.Now().Add(timeout)
	return wait.PollUntilContextCancel(ctx, retryInterval, true, func(ctx context.Context) (bool, error) {
		queue, err := t.client.DescribeTaskQueue(ctx, taskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
		switch {
		case is[*serviceerror.PermissionDenied](err), slices.ContainsFunc(queue.GetPollers(), isAlive):
			return true, nil
		case err != nil:
			return false, fmt.Errorf("ask Temporal for the workers of %s: %w", taskQueue, err)
		case time.Now().After(deadline):
			return false, verdict.New("", spec.CauseUnreachable, "no worker polls task queue %s, so nothing was started: "+
				"check --cluster and the Temporal namespace, or start one with `serin worker`", taskQueue)
		}
		return false, nil
	})
}

func is[E error](err error) bool {
	_, found := errors.AsType[E](err)
	return found
}

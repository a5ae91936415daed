package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	taskqueuepb "go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"

	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// longestSummary keeps below the 400 bytes that Temporal takes.
const longestSummary = 180

// Locate makes the files of secrets those of the caller's folder, if the worker shares the caller's machine.
func (s *Session) Locate(prometheus *spec.Prometheus, notify ...spec.Notification) (failure error) {
	locate := func(secret *spec.Secret) {
		if secret != nil && secret.File != "" && s.Embedded() {
			var err error
			secret.File, err = filepath.Abs(secret.File)
			failure = errors.Join(failure, err)
		}
	}
	for _, notification := range notify {
		locate(notification.URLFrom)
	}
	if prometheus == nil {
		return failure
	}
	locate(prometheus.BearerToken)
	locate(prometheus.CA)
	if prometheus.BasicAuth != nil {
		locate(&prometheus.BasicAuth.Password)
	}
	for name, secret := range prometheus.Headers {
		locate(&secret)
		prometheus.Headers[name] = secret
	}
	return failure
}

// Start starts the rollout, or attaches to it if the same request is already running.
func (s *Session) Start(ctx context.Context, request protocol.Request) (_ Run, attached bool, _ error) {
	wanted, err := protocol.NewMemo(request)
	if err != nil {
		return Run{}, false, err
	}
	for {
		run, found, err := s.latest(ctx, request.Namespace, request.Deployment)
		switch {
		case err != nil && !errors.Is(err, errUnlisted): // the workflow ID and the Lease still keep two rollouts apart
			return Run{}, false, err
		case found && run.Open && run.Memo.Digest == wanted.Digest:
			return run, true, nil
		case found && run.Open:
			return Run{}, false, verdict.Refusal(spec.CauseBusy, fmt.Sprintf(
				"another rollout of %s is under way, to %s: follow it with `serin watch %[1]s -n %[3]s`, or end it with `serin abort %[1]s -n %[3]s`",
				request.Deployment, cmp.Or(run.Memo.Change, "something else"), request.Namespace))
		}
		run, err = s.execute(ctx, protocol.RolloutWorkflow, protocol.WorkflowID(s.Cluster, request.Namespace, request.Deployment), request)
		if _, lostRace := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); !lostRace {
			return run, false, err
		}
	}
}

// Plan starts a dry run.
func (s *Session) Plan(ctx context.Context, request protocol.Request) (Run, error) {
	return s.execute(ctx, protocol.PlanWorkflow, fmt.Sprintf("plan/%s/%s/%s/%.8s", s.Cluster, request.Namespace, request.Deployment, home.NewKey()), request)
}

func (s *Session) execute(ctx context.Context, workflow, id string, request protocol.Request) (Run, error) {
	if err := s.refuseIfOutlasting(request.Request, time.Now()); err != nil {
		return Run{}, err
	}
	memo, err := protocol.NewMemo(request)
	if err != nil {
		return Run{}, err
	}
	order := Order{
		Workflow: workflow, Summary: fmt.Sprintf("%.100s → %s", request.Namespace+"/"+request.Deployment, memo.Change),
		Request: &request, Connection: &request.Connection, Secrets: request.Secrets(),
	}
	run, err := s.launch(ctx, order, func() client.StartWorkflowOptions {
		memo.Cluster, memo.Connection = s.Cluster, request.Connection.Key
		return client.StartWorkflowOptions{ID: id, Memo: map[string]any{protocol.MemoKey: memo}}
	})
	run.Memo = memo
	return run, err
}

// launch asks for the options once the request has its connection.
func (s *Session) launch(ctx context.Context, order Order, optionsOf func() client.StartWorkflowOptions) (_ Run, err error) {
	temporal, err := s.client(ctx)
	if err != nil {
		return Run{}, err
	}
	if err := s.awaitWorker(ctx, s.taskQueue()); err != nil {
		return Run{}, err
	}
	if *order.Connection, err = s.lend(ctx, order.Secrets); err != nil {
		return Run{}, err
	}
	options := optionsOf()
	options.TaskQueue, options.WorkflowExecutionErrorWhenAlreadyStarted = s.taskQueue(), true
	options.StaticSummary = protocol.Plain(words.Line(order.Summary, longestSummary))
	// An interrupted start might still happen, and nobody would then abort it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	started, err := temporal.ExecuteWorkflow(ctx, options, order.Workflow, order.Request)
	if _, notStarted := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); notStarted && s.Embedded() {
		err = errors.Join(err, s.home.Connections().Forget(order.Connection.Key))
	}
	if err != nil {
		return Run{}, fmt.Errorf("start the workflow: %w", err)
	}
	return Run{WorkflowID: options.ID, RunID: started.GetRunID(), Open: true}, nil
}

// awaitWorker keeps a request from lying in a queue, to start with nobody watching when a worker comes hours later.
func (s *Session) awaitWorker(ctx context.Context, taskQueue string) error {
	// A worker polls anew at least once a minute, and is listed for some minutes after its last poll.
	const patience, lastHeardOf = 3 * time.Second, 75 * time.Second
	for deadline := time.Now().Add(patience); !s.Embedded(); time.Sleep(retryAfter) {
		queue, err := s.temporal.DescribeTaskQueue(ctx, taskQueue, enumspb.TASK_QUEUE_TYPE_WORKFLOW)
		if _, mayNotAsk := errors.AsType[*serviceerror.PermissionDenied](err); err != nil && !mayNotAsk {
			return fmt.Errorf("ask Temporal for the workers of %s: %w", taskQueue, err)
		} else if mayNotAsk || slices.ContainsFunc(queue.GetPollers(), func(poller *taskqueuepb.PollerInfo) bool {
			return time.Since(poller.GetLastAccessTime().AsTime()) < lastHeardOf
		}) {
			break
		}
		if time.Now().After(deadline) {
			return verdict.New("", spec.CauseUnreachable, "no worker polls task queue %s, so nothing was started: check --cluster and the Temporal namespace, or start one with `serin worker`", taskQueue)
		}
	}
	return nil
}

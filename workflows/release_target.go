package workflows

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/seal"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// longestPlan outlasts a plan's own retries, and so ends only one that no worker takes.
	longestPlan   = 4 * time.Minute
	longestReason = 500
	warningsKept  = 50
)

// target is one Deployment of a release.
type target struct {
	spec.TargetStatus
	request protocol.Request
	// taskQueue is empty for the release's own.
	taskQueue string
	// passes is how often it has said that its canary has passed.
	passes    int
	failing   bool
	promotion spec.Promotion
	undoing   bool
	// size is that of its request, as Temporal stores it.
	size int
}

func newTarget(release protocol.ReleaseRequest, written spec.WaveTarget, wave, place int) (*target, error) {
	own, err := release.Request(written) //workflowcheck:ignore the order of its fields does not count
	if err != nil {
		return nil, err
	}
	request := protocol.Request{
		Request: own, Connection: release.Connections[written.Context], Member: protocol.Membership{Release: release.Name, Target: place},
	}
	if place < len(release.Origins) {
		request.Origin = release.Origins[place]
	}
	request.Connection.Lent, request.Namespace = true, request.WithDefaults().Namespace
	if written.Cluster != "" {
		request.Member.Where = "--cluster " + written.Cluster
	} else if written.Context != "" {
		request.Member.Where = "--context " + written.Context
	}
	memo, err := protocol.NewMemo(request)
	t := &target{request: request, TargetStatus: spec.TargetStatus{
		Wave: wave, Context: written.Context, Cluster: written.Cluster, Namespace: request.Namespace, Deployment: request.Deployment,
		Change: memo.Change, Outcome: spec.Planned, Phase: spec.PhasePlanning,
	}}
	t.size = seal.Size(request) //workflowcheck:ignore it only measures
	if written.Cluster != "" {
		t.taskQueue = protocol.TaskQueue(written.Cluster)
	}
	return t, err
}

func (t *target) workflowID() string {
	return protocol.WorkflowID(t.Cluster, t.Namespace, t.Deployment)
}

// start gives a rollout its usual ID, so that commands find it. It rolls back if the release is terminated.
func (t *target) start(ctx workflow.Context, workflowType string, request protocol.Request) workflow.ChildWorkflowFuture {
	options := workflow.ChildWorkflowOptions{
		WorkflowID: t.workflowID(), TaskQueue: t.taskQueue, StaticSummary: protocol.Plain(words.Line(t.String(), longestName)),
		WorkflowIDReusePolicy: enumspb.WORKFLOW_ID_REUSE_POLICY_ALLOW_DUPLICATE, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
	}
	if workflowType == protocol.PlanWorkflow {
		options.WorkflowID, options.WorkflowExecutionTimeout = "", longestPlan
	}
	if request.Undo { // cancelling it would bring the release's template back
		options.ParentClosePolicy = enumspb.PARENT_CLOSE_POLICY_ABANDON
	}
	return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), workflowType, request)
}

// startInTurn keeps the children that one workflow task starts below Temporal's 4 MB for a task's commands.
func (l *release) startInTurn(ctx workflow.Context, t *target, workflowType string) workflow.ChildWorkflowFuture {
	const largestBatch = 3 << 20
	fits := func() bool { return l.starting == 0 || l.starting+t.size <= largestBatch }
	if !fits() && hasChange(ctx, "children-start-in-batches") {
		_ = workflow.Await(ctx, fits) // ctx never ends
	}
	l.starting += t.size
	child := t.start(ctx, workflowType, t.request)
	workflow.Go(ctx, func(ctx workflow.Context) {
		_ = child.GetChildWorkflowExecution().Get(ctx, nil) // its result says why it did not start
		l.starting -= t.size
	})
	return child
}

// resultOf has an outcome for every way in which a child can end.
func resultOf(ctx workflow.Context, child workflow.ChildWorkflowFuture) (status spec.Status) {
	err := child.Get(ctx, &status)
	if failure, failed := errors.AsType[*temporal.ApplicationError](err); failed && failure.HasDetails() {
		err = failure.Details(&status)
	}
	if err == nil {
		return status
	}
	if _, taken := errors.AsType[*temporal.ChildWorkflowExecutionAlreadyStartedError](err); taken {
		return spec.Status{Outcome: spec.Refused, Cause: spec.CauseBusy, Reason: "another rollout of it is under way"}
	}
	if temporal.IsTerminatedError(err) {
		return spec.Status{
			Outcome: spec.Aborted, Cause: spec.CauseTerminated, Reason: "its workflow was terminated or reset in Temporal, and its guard cleans up",
		}
	}
	if temporal.IsTimeoutError(err) {
		return spec.Status{Cause: spec.CauseUnreachable, Reason: "no worker took it: check its cluster's name, and that its workers run"}
	}
	return spec.Status{Cause: spec.CauseInternal, Reason: err.Error()}
}

func (l *release) plan(ctx workflow.Context, t *target) {
	if _, known := l.request.Connections[t.Context]; t.Context != "" && !known {
		l.note(t, spec.Status{
			Outcome: spec.Refused, Cause: spec.CauseInvalid, Reason: "only the serin command can read a kubeconfig context: name a cluster",
		})
		return
	}
	result := resultOf(ctx, l.startInTurn(ctx, t, protocol.PlanWorkflow))
	t.Cluster = cmp.Or(result.Cluster, t.Cluster)
	if result.Outcome == spec.Planned {
		t.Change, result.Reason, result.Next = cmp.Or(result.Change, t.Change), "not started", nil
	}
	l.note(t, result)
}

// note takes a child's result into the release's status.
func (l *release) note(t *target, result spec.Status) {
	if (result.Outcome == spec.Refused || result.Outcome == spec.NeedsAttention) && len(result.Details) > 0 {
		result.Reason += ": " + strings.Join(result.Details, "; ")
	}
	t.Outcome, t.Cause, t.Reason, t.Phase = result.Outcome, result.Cause, words.Line(result.Reason, longestReason), ""
	for _, warning := range result.Warnings {
		l.warn(t, warning)
	}
	for _, leftover := range result.Leftovers {
		l.status.Leftovers = append(l.status.Leftovers, t.String()+": "+words.Line(leftover, longestReason))
	}
	for _, next := range result.Next {
		if result.Outcome.ExitCode() != 0 {
			l.status.Next = append(l.status.Next, t.String()+": "+next)
		}
	}
}

// warn says once what holds for several targets.
func (l *release) warn(t *target, warning string) {
	warnings, own := &l.status.Warnings, t.String()+": "+warning
	switch i := slices.IndexFunc(*warnings, func(said string) bool { return strings.HasSuffix(said, ": "+warning) }); {
	case i >= 0 && (*warnings)[i] != own:
		(*warnings)[i] = "several targets: " + warning
	case i < 0 && len(*warnings) < warningsKept:
		*warnings = append(*warnings, own)
	case i < 0:
		*warnings = withNew(*warnings, []string{"there are more warnings, which each target's own status has"})
	}
}

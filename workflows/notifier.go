package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// notifier posts Events on the Deployment and calls the webhooks, beside the rollout.
type notifier struct {
	*shared
	sending workflow.WaitGroup
}

func newNotifier(ctx workflow.Context, s *shared) *notifier {
	return &notifier{s, workflow.NewWaitGroup(ctx)}
}

// A notice gets a few short attempts, and the rollout waits for them only at its very end.
// A webhook that is throttled gets more: Slack takes one message a second, and a wave may have a hundred.
const noticeTimeout, throttledAttempts = 4 * time.Second, 15

func noticing(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		Summary: protocol.Plain(summary), StartToCloseTimeout: noticeTimeout, RetryPolicy: retries(activities.NoticeAttempts),
	})
}

// notify sends the text of the rollout's last event.
func (n *notifier) notify(ctx workflow.Context, occasion spec.Occasion) {
	n.send(ctx, spec.Notice{Occasion: occasion, Outcome: spec.Running, Text: n.lastEvent()})
}

func (n *notifier) send(ctx workflow.Context, notice spec.Notice) {
	status, connection := n.status, n.ref.Connection
	notice.Time, notice.ID, notice.Change = workflow.Now(ctx), status.ID, n.inventory.Change
	notice.Cluster, notice.Namespace, notice.Deployment = status.Cluster, status.Namespace, status.Deployment
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	try := func(what string, attempts int32, activity any, args ...any) {
		n.sending.Go(ctx, func(ctx workflow.Context) {
			ctx = workflow.WithRetryPolicy(noticing(ctx, "Send "+what), *retries(attempts))
			if err := call(ctx, activity, args...); err != nil {
				n.warn(what + " could not be sent: " + activities.Message(err))
			}
		})
	}
	try("an Event", activities.NoticeAttempts, acts.PostEvent, connection, n.ref.Stable.UID, notice)
	for i, notification := range n.request.Notify {
		if slices.Contains(notification.When, notice.Occasion) || notice.Occasion == spec.OnBake && takesVerdicts(notification) {
			try(fmt.Sprint("notification ", i+1), throttledAttempts, acts.Notify, connection, notification, notice)
		}
	}
}

func takesVerdicts(notification spec.Notification) bool {
	return slices.Contains(notification.When, spec.OnVerdict)
}

// notifyResult waits for all notices, because the caller's credentials are removed next.
func (n *notifier) notifyResult(ctx workflow.Context, ending *verdict.Verdict, rollbackTook time.Duration) {
	if n.bakesAfter(ending) { // the bake gives the verdict
		text := fmt.Sprintf("Rollout %s is promoted: %s, and bakes for %s", n.status.ID, ending.Reason, n.plan.Guards.Bake)
		n.send(ctx, spec.Notice{Occasion: spec.OnBake, Outcome: spec.Running, Text: text})
		n.sending.Wait(ctx)
		return
	}
	text := fmt.Sprintf("Rollout %s ended %s: %s", n.status.ID, cmp.Or(ending.Outcome, "in an error"), ending.Reason)
	if n.status.Bake.Undone {
		text += "; the release was undone"
	}
	if n.plan.UndoesTo != 0 && ending.Outcome == spec.Promoted {
		text = fmt.Sprintf("Undo %s is done: %s", n.status.ID, ending.Reason)
	}
	if n.lockTried && ending.Outcome != spec.Refused {
		n.send(ctx, spec.Notice{Occasion: spec.OnVerdict, Outcome: ending.Outcome, Cause: ending.Cause, Text: text})
	}
	took := workflow.Now(ctx).Sub(n.status.StartedAt)
	ended := activities.Ended{Outcome: ending.Outcome, Cause: ending.Cause, Took: took, RollbackTook: rollbackTook}
	_ = call(noticing(ctx, "Count the outcome"), acts.CountEnd, ended) // a metric is not worth a warning
	n.sending.Wait(ctx)
}

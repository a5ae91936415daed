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

// A notice gets a few short tries, beside the rollout, which does not wait for it until its very end.
// A webhook that asks for patience gets more: Slack takes one message a second, and a wave may have a hundred.
const noticeTimeout, throttledAttempts = 4 * time.Second, 15

func noticing(ctx workflow.Context, summary string) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{Summary: protocol.Plain(summary), StartToCloseTimeout: noticeTimeout, RetryPolicy: retries(activities.NoticeAttempts)})
}

// announce posts an Event, and tells the webhooks. It says what the story last did.
func (r *rollout) announce(ctx workflow.Context, occasion spec.Occasion) {
	r.send(ctx, spec.Notice{Occasion: occasion, Outcome: spec.Running, Text: r.lastTold()})
}

func (r *rollout) announceVerdict(ctx workflow.Context, ending *verdict.Verdict) {
	text := fmt.Sprintf("Rollout %s ended %s: %s", r.status.ID, cmp.Or(ending.Outcome, "in an error"), ending.Reason)
	if r.plan.UndoesTo != 0 && ending.Outcome == spec.Promoted {
		text = fmt.Sprintf("Undo %s is done: %s", r.status.ID, ending.Reason)
	}
	r.send(ctx, spec.Notice{Occasion: spec.OnVerdict, Outcome: ending.Outcome, Cause: ending.Cause, Text: text})
}

func (r *rollout) send(ctx workflow.Context, notice spec.Notice) {
	status, connection := r.status, r.subject.Connection
	notice.Time, notice.ID, notice.Cluster, notice.Namespace, notice.Deployment, notice.Change = workflow.Now(ctx), status.ID, status.Cluster, status.Namespace, status.Deployment, r.made.Change
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	try := func(what string, attempts int32, activity any, args ...any) {
		r.announcing.Go(ctx, func(ctx workflow.Context) {
			ctx = workflow.WithRetryPolicy(noticing(ctx, "Send "+what), *retries(attempts))
			if err := call(ctx, activity, args...); err != nil {
				r.warn(what + " could not be sent: " + activities.Message(err))
			}
		})
	}
	try("an Event", activities.NoticeAttempts, do.PostEvent, connection, r.subject.Stable.UID, notice)
	for i, notification := range r.request.Notify {
		if slices.Contains(notification.When, notice.Occasion) {
			try(fmt.Sprint("notification ", i+1), throttledAttempts, do.Notify, connection, notification, notice)
		}
	}
}

// sayFarewell waits for the notices, which need the caller's credentials.
func (r *rollout) sayFarewell(ctx workflow.Context, ending *verdict.Verdict) {
	if r.lockTried && ending.Outcome != spec.Refused {
		r.announceVerdict(ctx, ending)
	}
	ended := activities.Ended{Outcome: ending.Outcome, Cause: ending.Cause, Took: workflow.Now(ctx).Sub(r.status.StartedAt)}
	if !r.rollbackBegan.IsZero() && !r.trafficEnded.IsZero() {
		ended.RollbackTook = r.trafficEnded.Sub(r.rollbackBegan)
	}
	_ = call(noticing(ctx, "Count the outcome"), do.CountEnd, ended) // a metric is not worth a warning
	r.announcing.Wait(ctx)
}

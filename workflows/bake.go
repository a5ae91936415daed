package workflows

import (
	"cmp"
	"fmt"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// BakeRequest is what a rollout hands to its bake.
type BakeRequest struct {
	observe.Baking
	// Released has only what an undo and a notice need of the rollout's request.
	Released protocol.Request `json:"released"`
	// Promoted is the rollout's own result.
	Promoted   spec.Status   `json:"promoted"`
	Memo       protocol.Memo `json:"memo"`
	Searchable bool          `json:"searchable,omitempty"`
	// HasConfigs is set if the release has changed a ConfigMap or a Secret.
	HasConfigs bool `json:"hasConfigs,omitempty"`
}

func (s *shared) bakesAfter(ending *verdict.Verdict) bool {
	return s.plan.Guards.Bake > 0 && ending.Outcome == spec.Promoted && s.status.Promotion.To != ""
}

// endWithBake closes the rollout, so that its workflow ID is free for a fix. The bake takes over its saved connection.
func (r *rollout) endWithBake(ctx workflow.Context, ending *verdict.Verdict) (spec.Status, error) {
	duration, next := r.plan.Guards.Bake, r.status.Next
	until := workflow.Now(ctx).Add(time.Duration(duration))
	r.status.Bake = spec.Bake{WorkflowID: protocol.BakeID(r.status.ID), Duration: duration, Until: until}
	status, memo := r.result(ctx, ending), r.memo
	memo.IsBake = true
	request := BakeRequest{
		Baking: observe.Baking{
			Rollout: r.ref, Promotion: status.Promotion, Checks: r.plan.Checks, Past: r.judging.State, Until: until, Duration: duration,
		},
		Released: protocol.Request{
			Request: spec.Request{
				Namespace: r.request.Namespace, Deployment: r.request.Deployment, Waiting: r.request.Waiting,
				Rollout: spec.Rollout{ReadyTimeout: r.request.ReadyTimeout, Notify: r.request.Notify},
			},
			Connection: protocol.Connection{Key: r.ref.Connection, Lent: true}, Member: r.request.Member,
		},
		Promoted: status, Memo: memo, Searchable: r.searchable, HasConfigs: len(r.inventory.Configs) > 0,
	}
	child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID: status.Bake.WorkflowID, ParentClosePolicy: enumspb.PARENT_CLOSE_POLICY_ABANDON, Memo: map[string]any{protocol.MemoKey: memo},
		StaticSummary: protocol.Plain(protocol.Summary(r.request, memo)),
	}), protocol.BakeWorkflow, request)
	if err := child.GetChildWorkflowExecution().Get(ctx, nil); err != nil {
		r.status.Bake, r.status.Next = spec.Bake{}, next
		return r.end(ctx, bakeIncomplete(ending.Reason, "it could not be started: "+activities.Message(err)))
	}
	r.memo.HasBake = true
	return status, r.publish(ctx)
}

func bakeIncomplete(promoted, why string) *verdict.Verdict {
	ending := verdict.New(spec.NeedsAttention, spec.CauseBakeIncomplete,
		"%s, but its bake could not tell whether that is well: %s", promoted, why)
	ending.Advice = "The release stays out. Look at the service yourself, and run `serin undo` if it is not well"
	return ending
}

// bake is the state of one workflow run.
type bake struct {
	*shared
	BakeRequest
	// cutShortBy is who has ended it early, and kept the release.
	cutShortBy string
}

// Bake judges the pods of a promotion against their past, and undoes it if they go bad. It holds no lock, so that no rollout waits for it.
// Its result is the rollout's final status.
func Bake(ctx workflow.Context, request BakeRequest) (spec.Status, error) {
	b := &bake{BakeRequest: request, shared: &shared{
		eventLog: &eventLog{status: request.Promoted, memo: request.Memo, searchable: request.Searchable},
		request:  request.Released, ref: request.Rollout, lockTried: true,
	}}
	b.inventory.Change = request.Promoted.Change
	status := &b.status
	status.Outcome, status.Cause, status.Reason, status.Next, status.EndedAt = spec.Running, "", "", nil, time.Time{}
	status.Pods.Canary, status.Pods.Share = spec.PodCount{}, 0
	b.setPhase(ctx, spec.PhaseBaking, request.Until.Sub(workflow.Now(ctx)),
		"Promoted: baking for %s, with the pods compared with their past", request.Duration)
	watching := b.stoppable(ctx)
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	if err := b.listen(ctx); err != nil {
		return *status, err
	}
	ending := b.watch(watching)
	if ending.Outcome == spec.Failed || ending.Cause == spec.CauseRequested {
		ending = b.undo(ctx, ending)
	}
	status.Phase, status.Until = spec.PhaseCleaningUp, time.Time{}
	newNotifier(ctx, b.shared).notifyResult(ctx, ending, 0)
	result, err := b.end(ctx, ending)
	if ending.Outcome == spec.Promoted {
		result.Next = request.Promoted.Next
	}
	return result, err
}

func (b *bake) listen(ctx workflow.Context) error {
	cannotEnd := func() string {
		if b.status.Phase != spec.PhaseBaking || b.stopped != nil || b.cutShortBy != "" {
			return "its bake is already ending"
		}
		return ""
	}
	hasNoSteps := func() string {
		return "it is promoted, and baking: promote ends the bake, and abort undoes the release"
	}
	signals, err := accept(ctx, b.request.Deployment, []control{
		{protocol.Promote, "End the bake, and keep the release", cannotEnd, func(_ workflow.Context, by string) {
			b.cutShortBy = by
			b.interrupt()
		}},
		{protocol.Abort, "Undo the release", cannotEnd, func(_ workflow.Context, by string) {
			b.stop(verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s during its bake", by))
		}},
		{name: protocol.Approve, objection: hasNoSteps},
		{name: protocol.Pause, objection: hasNoSteps},
		{name: protocol.Resume, objection: hasNoSteps},
	}, b.logEvent)
	if err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			signals.Select(ctx)
		}
	})
	return b.answerQueries(ctx)
}

// watch never asks for an undo without evidence of harm, or a person's word.
func (b *bake) watch(ctx workflow.Context) *verdict.Verdict {
	seen, err := get[observe.BakeProgress](waiting(ctx, "Judge the promoted pods"), acts.WatchBake, b.Baking)
	b.status.Bake.Checks = seen.Checks
	b.warn(seen.Warnings...)
	for _, check := range seen.Checks {
		if check.Advisory && check.State == spec.CheckFailed {
			b.warn(fmt.Sprintf("advisory check %s failed in the bake: %s", check.Name, check.Summary))
		}
	}
	switch promoted, found := b.Promoted.Reason, seen.Verdict; {
	case b.stopped != nil:
		return b.stopped
	case b.cutShortBy != "":
		return verdict.New(spec.Promoted, spec.CauseBakeCutShort, "%s; %s ended its bake early", promoted, b.cutShortBy)
	case err != nil:
		return bakeIncomplete(promoted, b.ref.Stable.Templates.Redact(activities.Message(err)))
	case found == nil:
		return verdict.New(spec.Promoted, b.Promoted.Cause, "%s; in a bake of %s, nothing was worse than before", promoted, b.Duration)
	case found.Cause == spec.CauseBakeIncomplete:
		return bakeIncomplete(promoted, found.Reason)
	case found.Outcome == spec.Promoted:
		found.Reason = promoted + "; " + found.Reason
		return found
	case found.Outcome == spec.Failed:
		found.Reason = "in its bake, " + found.Reason
		found.Details = append(found.Details, "A bake compares the pods with their past, so an outage that began elsewhere looks the same")
		found.Advice = cmp.Or(found.Advice, "If the release was the cause, fix it. If not, run the rollout again once the outage is over")
		return found
	default:
		return found
	}
}

package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// rollBack undoes what the stopped wave has promoted, and if asked the earlier waves too, last first.
func (l *release) rollBack(ctx workflow.Context, stoppedAt int) {
	for wave := stoppedAt; wave >= 1 && (wave == stoppedAt || l.request.OnFailure == spec.OnFailureUndo); wave-- {
		promoted := l.chosen(func(t *target) bool { return t.Wave == wave && t.Outcome == spec.Promoted && !t.undoing && !baking(t) })
		if len(promoted) > 0 {
			l.setPhase(ctx, spec.PhaseRollingBack, 0, "Wave %d: undoing %s", wave, words.Count(len(promoted), "promotion"))
			for group := range slices.Chunk(promoted, cmp.Or(int(l.request.Waves[wave-1].MaxParallel), int(l.request.MaxParallel), len(promoted))) {
				l.undoGroup(ctx, group)
			}
		}
	}
}

func undoing(t *target) bool { return t.undoing }

// undoGroup gives its undos as long as their pods may take to become ready. One that takes longer goes on beside the earlier waves'.
func (l *release) undoGroup(ctx workflow.Context, group []*target) {
	if !hasChange(ctx, "slow-undo-holds-up-no-other") {
		together(ctx, group, l.undo)
		return
	}
	patience := undoPatience
	for _, t := range group {
		t.undoing, patience = true, max(patience, time.Duration(*t.request.WithDefaults().ReadyTimeout))
		workflow.Go(ctx, func(ctx workflow.Context) {
			l.undo(ctx, t)
			t.undoing = false
		})
	}
	if inTime, _ := awaitFor(ctx, patience, "the undos", func() bool { return !slices.ContainsFunc(group, undoing) }); !inTime {
		l.logEvent(ctx, "An undo has not ended within %s: going on with the others", spec.Duration(patience))
	}
}

const configsUnsaved = "an undo would not restore its ConfigMaps or Secrets"

// undoRequest takes back one promotion, and no later change. That makes it safe to force.
func undoRequest(released protocol.Request, promotion spec.Promotion) protocol.Request {
	released.Member.Undoes = promotion
	return protocol.Request{Connection: released.Connection, Member: released.Member, Request: spec.Request{
		Namespace: released.Namespace, Deployment: released.Deployment, Undo: true,
		Rollout: spec.Rollout{ReadyTimeout: released.ReadyTimeout, Notify: released.Notify, Force: true},
	}}
}

func (l *release) undo(ctx workflow.Context, t *target) {
	result := spec.Status{Reason: configsUnsaved}
	if released := t.request; len(released.ConfigMaps)+len(released.Origin.Delivery.Secrets) == 0 || t.promotion.SavedConfigs {
		child := t.start(ctx, protocol.RolloutWorkflow, undoRequest(released, t.promotion))
		if inTime, _ := awaitFor(ctx, endPatience, "an undo", child.IsReady); !inTime {
			l.giveUpOn(t, "it was promoted, and its undo has not ended")
			return
		}
		result = resultOf(ctx, child)
	}
	result.Next = nil
	switch {
	case result.Outcome == spec.Promoted:
		result.Outcome, result.Reason = spec.Aborted, "it was promoted, and has its previous template again"
	case result.Cause == spec.CauseStableChanged:
		result.Outcome, result.Reason = spec.Aborted, "it was promoted, and someone has changed it since, which stands"
	default:
		result.Outcome, result.Cause = spec.NeedsAttention, spec.CauseCleanupFailed
		result.Reason = "it was promoted, and could not be undone: " + result.Reason
		result.Next = []string{"Release its previous version, or: serin undo " + commandTarget(t.request)}
	}
	l.note(t, result)
	l.logEvent(ctx, "%s: %s", t, t.Reason)
}

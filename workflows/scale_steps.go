package workflows

import (
	"cmp"
	"fmt"

	"github.com/serin-rollouts/serin/internal/scaling"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// mostHeld is how many workloads, of up to 100 steps each, fit into one history.
const mostHeld = 10

// stepThere holds and judges each size, and goes back to the first if one fails.
func (r *resize) stepThere(ctx workflow.Context) error {
	before, err := get[scaling.Before](reading(ctx, "Read how the pods have done so far"), acts.Baseline, r.Target, r.Checks)
	if err != nil {
		return err
	}
	r.FaultsAfter = before.LastExit
	for i, size := range r.Steps {
		move := scaling.Move{From: r.size, To: size, Expect: []int32{r.size}}
		if i == 0 {
			move.ResourceVersion = r.request.ResourceVersion
		}
		moved, err := r.move(ctx, writing, move)
		switch {
		case moved.Mismatch != "" && i == 0 && (r.request.CurrentReplicas != nil || move.ResourceVersion != ""):
			return r.leaveAlone(moved.Mismatch)
		case moved.Mismatch != "":
			return verdict.New(spec.Aborted, spec.CauseTargetChanged,
				"someone else, or an HPA, has scaled it to %d, and that change stands", moved.From)
		case err == nil:
			err = r.holdStep(ctx, i, &before.State)
		}
		if err != nil {
			return r.goBack(ctx, r.verdictFor(err), size)
		}
	}
	return nil
}

func (r *resize) holdStep(ctx workflow.Context, i int, state *checks.State) error {
	name, hold := fmt.Sprintf("%s, step %d of %d", r.Ref, i+1, len(r.Steps)), *r.request.Hold
	if r.size == 0 { // nothing is left to judge
		r.logEvent(ctx, "%s: waiting for its pods to exit", name)
		why, err := r.awaitSize(ctx)
		return cmp.Or(err, why.Err())
	}
	r.logEvent(ctx, "%s: %s, held for %s once ready", name, words.Count(r.size, "pod"), hold)
	step := scaling.SizeStep{
		Size: r.size, Hold: hold, Timeout: *r.request.Timeout, Goal: checks.Goal{Step: i + 1, Last: i == len(r.Steps)-1, LastHold: hold},
	}
	next, err := get[checks.State](waitingToClean(ctx, name+": hold"), acts.HoldSize, r.Target, step, r.Checks, *state)
	if err != nil {
		return err
	}
	*state, r.result.Checks = next, next.Checks
	return next.Verdict.Err()
}

// goBack leaves alone a size that someone else has set. Tried is the last one that Serin may have written.
func (r *resize) goBack(ctx workflow.Context, why *verdict.Verdict, tried int32) *verdict.Verdict {
	if why.Cause == spec.CauseTargetChanged {
		return why
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r.logEvent(ctx, "%s: going back to %d, as %s", r.Ref, r.From, why.Reason)
	moved, err := r.move(ctx, cleaning, scaling.Move{From: r.size, To: r.From, Expect: []int32{r.size, tried}})
	if moved.Mismatch != "" {
		why.Reason += fmt.Sprintf("; someone else has since scaled it to %d, and that change stands", moved.From)
		return why
	}
	if err != nil {
		return needsAttention(spec.CauseCleanupFailed, why, fmt.Sprintf("it is not back at %d (%s): run `serin scale` with that size",
			r.From, activities.Message(err)))
	}
	if unready, err := r.awaitSize(ctx); unready != nil || err != nil {
		return needsAttention(spec.CauseStableUnhealthy, why, fmt.Sprintf("it was scaled back to %d, but %s",
			r.From, r.verdictFor(cmp.Or(err, unready.Err())).Reason))
	}
	why.Reason += fmt.Sprintf("; it is back at %d", r.From)
	return why
}

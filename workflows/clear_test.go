package workflows_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

func (w *world) clears(clearing workflows.ClearRequest) (status spec.Status) {
	w.mockAll()
	w.env.ExecuteWorkflow(workflows.Clear, clearing)
	require.NoError(w, w.env.GetWorkflowResult(&status))
	return status
}

func promotion(complete, undoing, abortAsked bool) answer {
	record := lock.Record{Template: &lock.TemplateEdit{Undoing: undoing}, AbortAsked: abortAsked}
	return answer{result: &lock.Recovered{Record: record, Promoted: 2, Complete: complete}}
}

func TestClearDecidesOnAnAbandonedPromotion(t *testing.T) {
	crashing := answer{err: verdict.New(spec.Failed, spec.CausePromotionStalled, "a pod crashed")}
	for name, c := range map[string]struct {
		found, pods answer
		want        spec.Outcome
	}{
		"it completed, and a pod crashed days later": {promotion(true, false, true), crashing, spec.Promoted},
		"it can complete":          {promotion(false, false, false), answer{}, spec.Promoted},
		"it stalls":                {promotion(false, false, false), crashing, spec.Failed},
		"it was being undone":      {promotion(true, true, false), answer{}, spec.Aborted},
		"someone asked for an end": {promotion(false, false, true), answer{}, spec.Aborted},
	} {
		w := newWorld(t, "")
		w.on("TakeOver", c.found)
		w.on("AwaitPromoted", c.pods)

		assert.Equal(t, c.want, w.clears(workflows.ClearRequest{}).Outcome, name)
		assert.Equal(t, c.want != spec.Promoted, slices.Contains(w.calls(), "RestoreTemplate"), name)
	}
}

func TestOnlyForceUnlocksAStableThatDoesNotRecover(t *testing.T) {
	for _, force := range []bool{false, true} {
		w := newWorld(t, "")
		found := promotion(false, true, false)
		found.result.(*lock.Recovered).Inventory.Canary = "shop-canary"
		w.on("TakeOver", found)
		w.on("AwaitRestored", answer{err: verdict.New(spec.Failed, spec.CausePromotionStalled, "no pod is ready")})

		assert.Equal(t, spec.NeedsAttention, w.clears(workflows.ClearRequest{Force: force}).Outcome)
		assert.Equal(t, force, slices.Contains(w.calls(), "Unlock"))
	}
}

func TestClearThatCannotBeginNeedsAttention(t *testing.T) {
	w := newWorld(t, "")
	w.on("TakeOver", answer{err: temporal.NewNonRetryableApplicationError("the token has expired", "", nil)})

	status := w.clears(workflows.ClearRequest{Terminated: true})

	assert.Equal(t, spec.NeedsAttention, status.Outcome)
	assert.NotEmpty(t, status.Leftovers)
}

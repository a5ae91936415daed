package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

func newHeldWorld(t *testing.T) *world {
	w := newWorld(t, `, "image": "", "waiting": true, "origin": {"watched": "digest"}`)
	w.plan.Stable.Held = "digest"
	return w
}

func (w *world) marked() (states []gitops.State) {
	for _, mark := range given[gitops.Mark](w, "MarkHeld", 2) {
		states = append(states, mark.State)
	}
	return states
}

func TestHeldTemplateIsPromotedByAResumeAlone(t *testing.T) {
	w := newHeldWorld(t)

	w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"Promote", "AwaitPromoted"}, w.callsAfter("ConfirmCanary")[:2])
	assert.Equal(t, []gitops.State{gitops.Running}, w.marked())
}

func TestHeldTemplateWhosePromotionFailsIsWithdrawnBeforeTheCanaryGoes(t *testing.T) {
	w := newHeldWorld(t)
	w.on("AwaitPromoted", answer{err: verdict.New(spec.Failed, spec.CausePromotionStalled, "stuck")})

	w.ends(spec.Failed, spec.CausePromotionStalled)

	assert.Equal(t, []string{
		"Withdraw", "AwaitWithdrawn", "StopCanary", "AwaitPodsGone", "ClearHPA", "DeleteCanary", "MarkHeld", "Unlock",
	}, w.callsAfter("AwaitPromoted"))
	assert.Equal(t, []gitops.State{gitops.Running, gitops.Failed}, w.marked())
}

func TestNewerTemplateIsNotMarkedByTheRolloutThatItReplaces(t *testing.T) {
	w := newHeldWorld(t)
	w.on("Watch", answer{after: 150 * time.Second, err: verdict.New(spec.Aborted, spec.CauseSuperseded, "newer")})

	assert.Contains(t, w.ends(spec.Aborted, spec.CauseSuperseded).Warnings[0], "pods of both versions")

	assert.NotContains(t, w.calls(), "Withdraw")
	assert.Equal(t, []gitops.State{gitops.Running}, w.marked())
}

func TestWatchersRefusalIsToldOnTheDeployment(t *testing.T) {
	w := newHeldWorld(t)
	w.plan.Verdict = verdict.Refusal(spec.CauseUnsafe, "no room")

	w.ends(spec.Refused, spec.CauseUnsafe)

	assert.Equal(t, []gitops.Mark{{Template: "digest", State: gitops.Refused, Message: "no room"}}, given[gitops.Mark](w, "MarkHeld", 2))
}

func TestRolloutObeysTheSettingsThatItsPlanFound(t *testing.T) {
	w := newWorld(t, "")
	w.plan.Settings = &spec.Rollout{Steps: w.request.Steps, Promote: spec.PromoteNever}

	assert.Equal(t, spec.PromoteNever, w.ends(spec.Verified, spec.CausePassed).Promote)
}

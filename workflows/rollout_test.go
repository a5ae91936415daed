package workflows_test

import (
	"io"
	"slices"
	"testing"
	"time"

	"github.com/serin-rollouts/serin/internal/observe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/temporal"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

var (
	crash     = verdict.New(spec.Failed, spec.CauseCrash, "it crashed")
	forbidden = apierrors.NewForbidden(schema.GroupResource{}, "shop", io.EOF)
	removal   = []string{"StopCanary", "AwaitPodsGone", "ClearHPA", "DeleteCanary", "Unlock"}
)

func TestPassingRolloutTellsTheWholeStoryInOrder(t *testing.T) {
	w := newWorld(t, "")

	w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{
		"Begin", "Plan", "Lock", "CreateCanary", "CreateHPA", "AwaitReady", "Hold", "BoundHPA", "ScaleCanary", "AwaitReady", "Hold",
		"ConfirmCanary", "RecordPromotion", "Promote", "HandBackTemplate", "AwaitPromoted", "StopCanary", "ClearHPA", "DeleteCanary",
		"AwaitPodsGone", "Unlock",
	}, w.calls())
}

func TestCanaryIsSizedForEachStepAndForStablesGrowth(t *testing.T) {
	w := newWorld(t, "")
	w.on("Watch", answer{after: time.Second, result: observe.StableState{Replicas: 12}}, answer{after: forEver})

	w.ends(spec.Promoted, spec.CausePassed)

	sizes := []canary.Size{{Min: 3, Max: 3}, {Min: 12, Max: 12}} // 20 % and 50 % of all pods, beside stable's 12
	assert.Equal(t, sizes, given[canary.Size](w, "ScaleCanary", 2))
	assert.Equal(t, sizes, given[canary.Size](w, "BoundHPA", 2))
	assert.Equal(t, []canary.Size{{Min: 1, Max: 1}, {Min: 12, Max: 12}}, given[canary.Size](w, "Hold", 2))
}

func TestWorkflowValidatesItsOwnInput(t *testing.T) {
	w := newWorld(t, `, "promote": "later"`)
	w.ends(spec.Refused, spec.CauseInvalid)
	assert.Equal(t, []string{"Begin"}, w.calls())
}

func TestUnreachableClusterFailsTheWorkflowBeforeAnyWrite(t *testing.T) {
	w := newWorld(t, "")
	w.on("Plan", answer{err: io.ErrUnexpectedEOF})

	w.execute()

	var failure *temporal.ApplicationError
	require.ErrorAs(t, w.env.GetWorkflowError(), &failure)
	assert.Equal(t, string(spec.CauseUnreachable), failure.Type())
	assert.NotContains(t, w.calls(), "Lock")
}

func TestFaultTakesTrafficOffAtOnce(t *testing.T) {
	w := newWorld(t, "")
	w.on("Watch", answer{after: 10 * time.Second, err: crash})

	status := w.ends(spec.Failed, spec.CauseCrash)

	assert.Equal(t, removal, w.callsAfter("Hold"))
	assert.Equal(t, 10*time.Second, took(status))
}

func TestFailureBeatsAnApproval(t *testing.T) {
	w := newWorld(t, `, "promote": "manual"`)
	w.on("ConfirmCanary", answer{err: crash})
	w.signal(time.Hour, "approve")

	w.ends(spec.Failed, spec.CauseCrash)

	assert.NotContains(t, w.calls(), "Promote")
}

func TestFaultDuringPromotionStopsTheCanaryAndRestoresStable(t *testing.T) {
	w := newWorld(t, "")
	w.on("Watch", answer{after: 150 * time.Second, err: crash})

	w.ends(spec.Failed, spec.CauseCrash)

	calls := w.callsAfter("AwaitPromoted")
	assert.ElementsMatch(t, []string{"StopCanary", "RestoreTemplate", "HandBackTemplate",
		"AwaitRestored"}, calls[:4], "neither waits for the other")
	assert.Equal(t, removal, calls[4:])
}

func TestErrorAtAnyCallStillCleansUp(t *testing.T) {
	for _, failing := range []string{"CreateCanary", "CreateHPA", "AwaitReady", "Hold", "BoundHPA", "ScaleCanary", "ConfirmCanary",
		"RecordPromotion", "Promote", "AwaitPromoted"} {
		t.Run(failing, func(t *testing.T) {
			w := newWorld(t, "")
			w.on(failing, answer{err: forbidden})

			w.ends(spec.Inconclusive, spec.CauseClusterError)

			after := w.callsAfter(failing)
			assert.NotContains(t, after, failing, "what is forbidden is not tried again")
			assert.Equal(t, removal, after[len(after)-len(removal):])
			assert.Equal(t, slices.Contains(w.calls(), "Promote"), slices.Contains(after, "RestoreTemplate"))
		})
	}
}

func TestFailedCleanUpGoesOnAndKeepsTheLock(t *testing.T) {
	w := newWorld(t, "")
	w.on("ClearHPA", answer{err: forbidden})

	status := w.ends(spec.NeedsAttention, spec.CauseCleanupFailed)

	assert.Equal(t, []string{"DeleteCanary", "AwaitPodsGone"}, w.callsAfter("ClearHPA"))
	assert.Len(t, status.Leftovers, 2)
}

func TestStablesFloorIsHeldFirstAndReleasedLast(t *testing.T) {
	w := newWorld(t, "")
	w.plan.HoldsMinReplicas = true
	w.signal(time.Second, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, []string{"RecordFloor", "HoldFloor", "CreateCanary"}, w.callsAfter("Lock")[:3])
	assert.Equal(t, []string{"AwaitHPASync", "ReleaseFloor", "HandBackFloor", "Unlock"}, w.callsAfter("DeleteCanary"))
}

func TestCancelledWorkflowRollsBack(t *testing.T) {
	w := newWorld(t, "")
	w.env.RegisterDelayedCallback(w.env.CancelWorkflow, time.Second)

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, removal, w.callsAfter("Hold"))
}

func TestWaitsForPeopleAndToolsEndAfterADay(t *testing.T) {
	for rollout, signal := range map[string]string{`, "promote": "manual"`: "approve", `, "promote": "external"`: "resume", "": "pause"} {
		w := newWorld(t, rollout)
		w.signal(time.Second, signal) // an early approval is not kept

		status := w.ends(spec.Aborted, spec.CauseTimedOut)

		assert.InDelta(t, 24, took(status).Hours(), 0.1, rollout)
		assert.NotContains(t, w.calls(), "Promote", rollout)
	}
}

func TestSecondApprovalDoesNotOpenTheNextGate(t *testing.T) {
	w := newWorld(t, `, "steps": [{"weight": 20, "approval": {}}, {"weight": 50, "approval": {"timeout": "1h"}}]`)
	w.signal(time.Hour, "approve")
	w.signal(time.Hour, "approve")

	status := w.ends(spec.Aborted, spec.CauseTimedOut)

	assert.Equal(t, []spec.StepState{spec.StepPassed, spec.StepStopped}, []spec.StepState{status.Steps[0].State, status.Steps[1].State})
}

func TestPauseKeepsTheWeightUntilResumed(t *testing.T) {
	w := newWorld(t, "")
	w.signal(time.Second, "pause")
	w.look(time.Hour, func(status spec.Status) {
		assert.Equal(t, spec.PhasePaused, status.Phase)
		assert.NotContains(t, w.calls(), "ScaleCanary")
	})
	w.signal(2*time.Hour, "resume")

	assert.Greater(t, took(w.ends(spec.Promoted, spec.CausePassed)), 2*time.Hour)
}

func TestScheduledRolloutIsPlannedAgainAtItsTime(t *testing.T) {
	w := newWorld(t, "")
	w.request.At = w.env.Now().Add(48 * time.Hour)
	w.look(47*time.Hour, func(spec.Status) { assert.Equal(t, []string{"Begin", "Plan"}, w.calls()) })

	w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"Plan", "Lock"}, w.callsAfter("Plan")[:2])
}

func TestTemplateAppliedBeforeThePassIsNoVerification(t *testing.T) {
	w := newWorld(t, `, "promote": "external"`)
	w.on("Watch", answer{after: time.Second, result: observe.StableState{Replicas: 4, Updated: true}})

	w.ends(spec.Aborted, spec.CauseStableChanged)

	assert.Equal(t, removal, w.callsAfter("Hold"))
}

func TestMovedTagIsWarnedOf(t *testing.T) {
	w := newWorld(t, "")
	w.on("ConfirmCanary", answer{result: []string{"shop=sha256:1"}})
	w.on("AwaitPromoted", answer{result: observe.RolledOut{ImageIDs: []string{"shop=sha256:2"}}})

	status := w.ends(spec.Promoted, spec.CausePassed)

	require.Len(t, status.Warnings, 1)
	assert.Contains(t, status.Warnings[0], "run shop=sha256:2, which the canary did not")
}

package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

func newFrozenWorld(t *testing.T, opensIn time.Duration) *world {
	w := newWorld(t, `, "connection": {"caller": "ci"}`)
	w.env.SetStartTime(time.Unix(0, 0))
	w.plan.Guards.Calendar = &calendar.Calendar{}
	frozen := calendar.Closure{Why: "releases are frozen: a sale", Opens: time.Unix(0, 0).Add(opensIn)}
	w.on("AwaitCalendar", answer{result: frozen}, answer{after: opensIn}, answer{})
	return w
}

func TestCanaryThatPassesInAFreezeWaitsAndIsConfirmedAgain(t *testing.T) {
	w := newFrozenWorld(t, time.Hour)
	w.signal(10*time.Minute, "promote")
	w.look(30*time.Minute, func(status spec.Status) { assert.Equal(t, spec.PhaseBlocked, status.Phase) })

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"AwaitCalendar", "AwaitCalendar", "ConfirmCanary", "AwaitCalendar", "RecordPromotion"},
		w.callsAfter("ConfirmCanary")[:5])
	assert.Greater(t, took(status), time.Hour)
}

func TestFreezeNeverDelaysARollback(t *testing.T) {
	w := newFrozenWorld(t, time.Hour)
	w.on("Watch", answer{after: 10 * time.Minute, err: crash})

	assert.Equal(t, 10*time.Minute, took(w.ends(spec.Failed, spec.CauseCrash)))
}

func TestCanaryIsNotKeptThroughALongFreeze(t *testing.T) {
	assert.Equal(t, 2*time.Minute, took(newFrozenWorld(t, 10*24*time.Hour).ends(spec.Aborted, spec.CauseTimedOut)))
}

func TestForcePassesAFreezeAndIsRecorded(t *testing.T) {
	w := newFrozenWorld(t, time.Hour)
	w.plan.Guards.Forced = true

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"ci gave --force, though releases are frozen: a sale"}, status.Warnings)
	assert.Equal(t, "ci", status.Approvals[0].By)
}

func TestStartWaitsForItsWindowAndThenForAlertsAndIsPlannedAgainEachTime(t *testing.T) {
	w := newWorld(t, "")
	w.env.SetStartTime(time.Unix(0, 0))
	closed, alerting := w.plan, w.plan
	closed.Guards.Opens, alerting.Checks.Firing = time.Unix(3600, 0), "alert Slow is firing"
	w.on("Plan", answer{result: closed}, answer{result: alerting}, answer{result: w.plan})
	w.on("AwaitCalm", answer{after: time.Minute, result: true})

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"Plan", "Plan", "AwaitCalm", "Plan", "Lock"}, w.callsAfter("Begin")[:5])
	assert.Equal(t, time.Hour+4*time.Minute, took(status))
}

func TestAlertThatKeepsComingBackRefusesTheStartAtOneDeadline(t *testing.T) {
	w := newWorld(t, "")
	w.plan.Checks.Firing = "alert Slow is firing"
	w.on("AwaitCalm", answer{after: 5 * time.Minute, result: true})

	assert.Equal(t, 10*time.Minute, took(w.ends(spec.Refused, spec.CauseAlertFiring)))
	assert.NotContains(t, w.calls(), "Lock")
}

func TestPromotionHandsItsConnectionToTheBakeAndCloses(t *testing.T) {
	w := newWorld(t, "")
	w.plan.Guards.Bake = spec.Duration(time.Hour)
	w.on("AwaitPromoted", answer{result: observe.RolledOut{Promotion: spec.Promotion{From: "a", To: "b"}}})
	w.on("WatchBake", answer{after: time.Hour})
	w.env.RegisterWorkflow(workflows.Bake)

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, "bake/r1", status.Bake.WorkflowID)
	assert.Equal(t, 2*time.Minute, took(status))
	assert.Empty(t, given[string](w, "ForgetConnection", 1))
}

// bake runs one with a stand-in for its undo, which has these results in turn. It returns the undo's requests too.
func bake(w *world, seen answer, undoResults ...spec.Status) (status spec.Status, undos []protocol.Request) {
	w.on("WatchBake", seen)
	w.env.RegisterWorkflowWithOptions(func(_ workflow.Context, request protocol.Request) (spec.Status, error) {
		undos = append(undos, request)
		return undoResults[len(undos)-1], nil
	}, workflow.RegisterOptions{Name: "Rollout"})
	w.env.OnSignalExternalWorkflow(mock.Anything, mock.Anything, "", "make-way", mock.Anything).Return(nil).Maybe()
	w.mockAll()
	w.env.ExecuteWorkflow(workflows.Bake, workflows.BakeRequest{
		Baking:   observe.Baking{Promotion: spec.Promotion{From: "a", To: "b"}, Duration: spec.Duration(time.Hour)},
		Released: w.request, Promoted: spec.Status{Cause: spec.CausePassed, Reason: "it passed", Next: []string{"Commit it"}},
	})
	require.NoError(w, w.env.GetWorkflowResult(&status))
	return status, undos
}

func found(ending *verdict.Verdict) answer {
	return answer{after: time.Minute, result: observe.BakeProgress{State: checks.State{Verdict: ending}}}
}

func TestBakeUndoesOnlyOnHarmOrAnAbort(t *testing.T) {
	undone, busy := spec.Status{Outcome: spec.Promoted}, spec.Status{Outcome: spec.Refused, Cause: spec.CauseBusy}
	changed, stuck := spec.Status{Outcome: spec.Refused, Cause: spec.CauseStableChanged}, spec.Status{Outcome: spec.Failed}
	for name, test := range map[string]struct {
		seen     answer
		signal   string
		undos    []spec.Status
		want     string
		isUndone bool
	}{
		"well":              {found(nil), "", nil, "promoted/passed", false},
		"bad":               {found(harm.Verdict), "", []spec.Status{undone}, "failed/errors", true},
		"bad, and replaced": {found(harm.Verdict), "", []spec.Status{busy, busy, changed}, "failed/errors", false},
		"bad, beside a fix": {found(harm.Verdict), "", []spec.Status{busy, undone}, "failed/errors", true},
		"the undo fails":    {found(harm.Verdict), "", []spec.Status{stuck}, "needs-attention/stable-unhealthy", false},
		"blind":             {answer{err: forbidden}, "", nil, "needs-attention/bake-incomplete", false},
		"abort":             {watching, "abort", []spec.Status{undone}, "aborted/requested", true},
		"promote":           {watching, "promote", nil, "promoted/bake-cut-short", false},
	} {
		w := newWorld(t, "")
		if test.signal != "" {
			w.signal(time.Second, test.signal)
		}

		status, undos := bake(w, test.seen, test.undos...)

		assert.Equal(t, test.want, string(status.Outcome)+"/"+string(status.Cause), name)
		assert.Equal(t, test.isUndone, status.Bake.Undone, name)
		assert.Len(t, undos, len(test.undos), name)
		assert.Equal(t, status.Outcome == spec.Promoted, assert.ObjectsAreEqual([]string{"Commit it"}, status.Next), name)
		for _, undo := range undos {
			assert.Equal(t, "b", undo.Member.Undoes.To, name)
		}
	}
}

func TestReleaseBakesEachWaveBeforeTheNext(t *testing.T) {
	for outcome, wantStarts := range map[spec.Outcome][]time.Duration{spec.Promoted: {0, time.Hour}, spec.Failed: {0}} {
		w := newWorld(t, "")
		w.on("AwaitBake", answer{after: time.Hour, result: spec.Status{Outcome: outcome}})
		var starts []time.Duration
		began := w.env.Now()
		w.env.RegisterWorkflow(workflows.Plan)
		w.env.RegisterWorkflowWithOptions(func(ctx workflow.Context, _ protocol.Request) (spec.Status, error) {
			starts = append(starts, workflow.Now(ctx).Sub(began))
			return spec.Status{Outcome: spec.Promoted, Bake: spec.Bake{WorkflowID: "bake/r1"}}, nil
		}, workflow.RegisterOptions{Name: "Rollout"})
		w.mockAll()
		w.env.OnWorkflow(workflows.Plan, mock.Anything, mock.Anything).Return(spec.Status{Outcome: spec.Planned}, nil)
		wave := func(cluster string) spec.Wave {
			return spec.Wave{Targets: []spec.WaveTarget{{Cluster: cluster, Deployment: "shop"}}}
		}

		w.env.ExecuteWorkflow(workflows.Release, protocol.ReleaseRequest{
			ReleaseRequest: spec.ReleaseRequest{Name: "friday", Release: spec.Release{Waves: []spec.Wave{wave("eu"), wave("us")}}},
		})

		var status spec.Status
		require.NoError(t, w.env.GetWorkflowResult(&status))
		assert.Equal(t, outcome, status.Outcome, status.Reason)
		assert.Equal(t, wantStarts, starts)
	}
}

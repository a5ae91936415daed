package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

var (
	watching = answer{after: forEver}
	harm     = checks.State{Verdict: verdict.New(spec.Failed, "errors", "it is worse")}
)

func newJudgedWorld(t *testing.T, rollout string, judgements ...answer) *world {
	w := newWorld(t, rollout)
	w.plan.Checks.Checks = []checks.Check{{Check: spec.Check{Name: "errors", Errors: &spec.ErrorsCheck{}}}}
	w.on("AwaitReady", answer{after: time.Second})
	w.on("Judge", judgements...)
	return w
}

func TestNoWeightRisesUntilTheChecksSaySo(t *testing.T) {
	w := newJudgedWorld(t, "", watching, answer{after: time.Hour, result: harm})
	w.look(30*time.Minute, func(status spec.Status) { assert.Equal(t, spec.PhaseAwaitingEvidence, status.Phase) })

	w.ends(spec.Failed, "errors")

	assert.Equal(t, removal, w.callsAfter("Hold"))
}

func TestChecksAreAskedAgainAfterAnApproval(t *testing.T) {
	w := newJudgedWorld(t, `, "steps": [{"weight": 20, "approval": {}}, {"weight": 50}]`,
		watching, answer{after: time.Minute}, watching, answer{after: time.Second, result: harm})
	w.signal(time.Hour, "approve")

	status := w.ends(spec.Failed, "errors")

	assert.Equal(t, time.Hour+time.Second, took(status))
	assert.NotContains(t, w.calls(), "ScaleCanary")
}

func TestPromoteWaitsForNoProofButIsStillJudged(t *testing.T) {
	w := newJudgedWorld(t, "", watching, watching, answer{after: 30 * time.Second, result: harm})
	w.signal(10*time.Second, "promote")

	w.ends(spec.Failed, "errors")

	assert.Contains(t, w.callsAfter("Promote"), "RestoreTemplate")
}

func TestPromoteWaitsUntilNoCheckIsInDoubt(t *testing.T) {
	doubt := checks.State{Verdict: verdict.New(spec.Inconclusive, spec.CauseInDoubt, "it may hang")}
	w := newJudgedWorld(t, "", watching, watching, answer{after: time.Minute, result: doubt})
	w.plan.Checks.AsksWhenSkipping = true
	w.signal(10*time.Second, "promote")
	w.look(40*time.Second, func(status spec.Status) { assert.Equal(t, spec.PhaseAwaitingEvidence, status.Phase) })

	w.ends(spec.Inconclusive, spec.CauseInDoubt)

	assert.NotContains(t, w.calls(), "Promote")
}

func TestResultHasTheEvidenceAndCleanLogsAreNoProof(t *testing.T) {
	logs := spec.CheckStatus{Name: "logs", Kind: spec.CheckLogs, State: spec.CheckPassing}
	quiet := checks.State{
		Checks: []spec.CheckStatus{logs}, Evidence: []spec.Evidence{{Witness: spec.WitnessLogs}}, Warnings: []string{"noisy"},
	}
	w := newJudgedWorld(t, `, "steps": [{"weight": 20}]`, watching, answer{after: time.Minute, result: quiet}, watching)
	w.plan.Checks.Checks = []checks.Check{{Check: spec.Check{Name: "logs", Logs: &spec.LogsCheck{}}}}

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Contains(t, status.Reason, "judged on pod health alone")
	assert.Equal(t, quiet.Evidence, status.Evidence)
	assert.Contains(t, status.Warnings, "noisy")
}

func TestCheckNamedErrorsStandsBesideTheBuiltInOne(t *testing.T) {
	builtIn := spec.CheckStatus{Name: "errors", Kind: spec.CheckErrors, State: spec.CheckPassing}
	own := spec.CheckStatus{Name: "errors", Kind: spec.CheckHTTP, State: spec.CheckPassing}
	both := checks.State{Checks: []spec.CheckStatus{builtIn, own}}
	w := newJudgedWorld(t, `, "steps": [{"weight": 20}]`, watching, answer{after: time.Minute, result: both}, watching)
	w.plan.Checks.Checks = append(w.plan.Checks.Checks, checks.Check{Check: spec.Check{Name: "errors", HTTP: &spec.HTTPCheck{}}})

	assert.Equal(t, both.Checks, w.ends(spec.Promoted, spec.CausePassed).Checks)
}

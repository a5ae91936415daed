package workflows_test

import (
	"errors"
	"testing"
	"time"

	"github.com/serin-rollouts/serin/internal/scaling"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

// newScalingWorld has a Deployment of 4 pods, on its way to 8.
func newScalingWorld(t *testing.T) *world {
	w, shop := newWorld(t, ""), workload.Ref{Kind: workload.Deployment, Name: "shop"}
	w.on("FindWorkloads", answer{result: []workload.Ref{shop}})
	w.on("PlanResize", answer{result: scaling.PlannedResize{Target: scaling.Target{Ref: shop}, From: 4, Steps: []int32{6, 8}}})
	w.on("HoldSize", answer{after: time.Minute})
	return w
}

func (w *world) scales(outcome spec.Outcome) (report spec.Adjustment) {
	w.Helper()
	w.mockAll()
	w.env.ExecuteWorkflow(workflows.Scale,
		fixture.Parse[protocol.ScaleRequest](w.T, `{targets: [{kind: deploy, name: shop}], replicas: 8, by: 2}`))
	require.NoError(w, w.env.GetWorkflowResult(&report))
	require.Equal(w, outcome, report.Outcome, report.Reason)
	return report
}

func TestEachSizeIsHeldBeforeTheNext(t *testing.T) {
	w := newScalingWorld(t)

	report := w.scales(spec.Changed)

	assert.Equal(t, []string{"Resize", "HoldSize", "Resize", "HoldSize", "ShowWorkload"}, w.callsAfter("Baseline"))
	assert.Equal(t, spec.Duration(2*time.Minute), report.Results[0].Duration)
}

func TestCancelledStepsGoBack(t *testing.T) {
	w := newScalingWorld(t)
	w.env.RegisterDelayedCallback(w.env.CancelWorkflow, 90*time.Second)

	report := w.scales(spec.Aborted)

	assert.False(t, report.Changed)
	assert.Contains(t, report.Reason, "it is back at 4")
}

func TestSizeThatSomeoneElseSetStands(t *testing.T) {
	w := newScalingWorld(t)
	w.on("Resize", answer{}, answer{result: scaling.Moved{From: 20, Mismatch: "its size is 20"}})

	w.scales(spec.Aborted)

	assert.Equal(t, []string{"Resize", "HoldSize", "Resize", "ShowWorkload"}, w.callsAfter("Baseline"))
}

func TestFailureToGoBackNeedsAttention(t *testing.T) {
	w := newScalingWorld(t)
	w.on("HoldSize", answer{result: harm})
	w.on("Resize", answer{}, answer{err: errors.New("the cluster is down")})

	report := w.scales(spec.NeedsAttention)

	assert.True(t, report.Changed)
	assert.Equal(t, []spec.Change{{Field: "spec.replicas", From: "4", To: "6"}}, report.Errors[0].Diff)
}

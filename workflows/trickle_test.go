package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// newTricklingWorld has 500 requests a second. The first judgement measures them, and the others follow it.
func newTricklingWorld(t *testing.T, judgements ...answer) *world {
	w := newRoutedWorld(t)
	w.plan.TrickleStep = 1
	w.plan.Checks.Checks = []checks.Check{{Check: spec.Check{Name: "errors", Errors: &spec.ErrorsCheck{}}}}
	w.on("AwaitReady", answer{after: 2 * time.Second})
	w.on("Judge", append([]answer{{after: time.Second, result: busy}}, judgements...)...)
	return w
}

var busy = checks.State{StablePerSecond: new(500.0)}

func TestTrickleGrowsWhileItIsCleanAndCountsTowardsTheHold(t *testing.T) {
	w := newTricklingWorld(t, answer{after: 2 * time.Second, result: busy})
	w.look(3*time.Second, func(status spec.Status) {
		assert.Equal(t, spec.PhaseTrickling, status.Phase)
		assert.InDelta(t, 0.6, status.Pods.Share, 0)
	})
	w.signal(30*time.Second, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, []route.Split{{}, {Hundredths: 60}, {Weight: 2}, {Weight: 8}, {Weight: 20}}, given[route.Split](w, "ShiftRoute", 3))
	assert.Equal(t, []spec.Duration{spec.Duration(54 * time.Second)}, given[spec.Duration](w, "Hold", 3))
}

func TestReleaseThatFailsInItsTrickleNeverGetsItsStep(t *testing.T) {
	w := newTricklingWorld(t, watching, answer{after: 2 * time.Second, result: harm})

	w.ends(spec.Failed, "errors")

	assert.Equal(t, []route.Split{{}, {Hundredths: 60}}, given[route.Split](w, "ShiftRoute", 3))
}

func TestPauseKeepsTheCanaryAtItsTrickle(t *testing.T) {
	w := newTricklingWorld(t, watching, answer{after: 2 * time.Second, result: busy}, watching)
	w.signal(3*time.Second, "pause")
	w.signal(time.Hour, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, []route.Split{{}, {Hundredths: 60}}, given[route.Split](w, "ShiftRoute", 3))
}

func TestPromoteEndsTheTrickleAndStillAsksForDoubts(t *testing.T) {
	w := newTricklingWorld(t, watching, watching, answer{after: time.Second, result: harm})
	w.plan.Checks.AsksWhenSkipping = true
	w.signal(3*time.Second, "promote")

	w.ends(spec.Failed, "errors")

	goals := given[checks.Goal](w, "Judge", 3)
	assert.Zero(t, goals[len(goals)-1].Trickle)
}

func TestTrickleOfPodsBeginsWithOne(t *testing.T) {
	w := newJudgedWorld(t, "", watching, answer{after: 2 * time.Second}, watching)
	w.plan.TrickleStep, w.plan.Stable.Replicas = 1, 40
	w.signal(30*time.Second, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, []string{"AwaitReady", "BoundHPA", "ScaleCanary", "AwaitReady", "Hold"}, w.callsAfter("CreateHPA")[:5])
	assert.Equal(t, []canary.Size{{Min: 10, Max: 10}}, given[canary.Size](w, "ScaleCanary", 2))
	assert.Equal(t, []spec.Duration{spec.Duration(57 * time.Second)}, given[spec.Duration](w, "Hold", 3))
}

package workflows_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

func newRoutedWorld(t *testing.T) *world {
	w := newWorld(t, `, "traffic": {"route": "shop", "drain": "1m"}`)
	w.plan.Routes, w.plan.Sizing.Traffic = []canary.Routed{{}}, spec.TrafficRoute
	w.on("RecordRoutes", answer{result: []lock.RouteEdit{{}}})
	w.on("WatchRoutes", answer{after: forEver})
	return w
}

func TestPodsAreReadyBeforeEachShiftAndStayUntilTheDrainIsOver(t *testing.T) {
	w := newRoutedWorld(t)

	status := w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{
		"AwaitReady", "AwaitEndpoints", "RecordRoutes", "ShiftRoute", "AwaitRoutes", "ShiftRoute", "AwaitRoutes", "Hold",
		"BoundHPA", "ScaleCanary", "AwaitReady", "AwaitEndpoints", "ShiftRoute", "AwaitRoutes", "Hold",
		"ConfirmCanary", "RecordPromotion", "Promote", "HandBackTemplate", "AwaitPromoted", "AwaitCapacity", "RestoreRoute", "HandBackRoute",
		"AwaitRoutes",
		"StopCanary", "ClearHPA", "DeleteCanary", "AwaitPodsGone", "Unlock",
	}, w.callsAfter("CreateHPA"))
	assert.Equal(t, []route.Split{{}, {Weight: 20}, {Weight: 50}}, given[route.Split](w, "ShiftRoute", 3), "it joins with no weight")
	assert.Equal(t, []int32{1, 2}, given[int32](w, "AwaitEndpoints", 3), "each weight's part of stable's 4 pods, rounded up")
	assert.Equal(t, 4*time.Minute, took(status))
}

func TestCanaryIsKeptWhileARouteStillNamesIt(t *testing.T) {
	w := newRoutedWorld(t)
	w.on("Watch", answer{after: time.Second, err: crash})
	w.on("RestoreRoute", answer{err: forbidden})

	status := w.ends(spec.NeedsAttention, spec.CauseCleanupFailed)

	assert.Empty(t, w.callsAfter("RestoreRoute"))
	assert.Contains(t, status.Next[0], "First give the canary's weight back to stable")
}

func TestStablesGrowthIsHeldOnBothSides(t *testing.T) {
	w := newRoutedWorld(t)
	w.plan.HoldsMinReplicas, w.plan.Sizing.StableMax = true, 30
	w.on("Watch", answer{after: time.Second, result: observe.StableState{Replicas: 12}},
		answer{after: time.Second, result: observe.StableState{Replicas: 4}}, watching)
	w.signal(time.Minute-time.Second, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Equal(t, []string{"RecordFloorAgain", "HoldFloor", "BoundHPA", "ScaleCanary", "HoldFloor", "HoldFloor", "AwaitCapacity",
		"RestoreRoute"}, w.callsAfter("Hold")[:8])
	raised := []lock.MinReplicasEdit{{HPA: "production", Original: 2, Previous: 4, Held: 12}}
	assert.Equal(t, raised, given[lock.MinReplicasEdit](w, "RecordFloorAgain", 2))
	assert.Equal(t, raised, given[lock.MinReplicasEdit](w, "ReleaseFloor", 2))
	assert.Equal(t, []canary.Size{{Min: 3, Max: 30}}, given[canary.Size](w, "ScaleCanary", 2), "it does not shrink with stable")
	assert.Equal(t, []int32{12}, given[int32](w, "AwaitCapacity", 2))
}

func newWorldWith(t *testing.T, handling route.Handling) *world {
	w := newRoutedWorld(t)
	w.plan.Routes[0].Handling, w.plan.Expiry = handling, "shop-expiry"
	w.on("RecordRoutes", answer{result: []lock.RouteEdit{{Routed: w.plan.Routes[0]}}})
	return w
}

func TestTargetGroupIsMadeBeforeThePodsAndDrainedBeforeItGoes(t *testing.T) {
	w := newWorldWith(t, route.Handling{TargetGroups: []string{"shop-canary"}, Settles: spec.Duration(time.Minute)})
	w.on("Watch", answer{after: 150 * time.Second, err: crash})

	status := w.ends(spec.Failed, spec.CauseCrash)

	assert.Equal(t, []string{
		"RecordRoutes", "ShiftRoute", "AwaitTargetGroups", "CreateExpiry", "CreateCanary", "CreateHPA", "AwaitReady", "AwaitEndpoints",
		"SuspendExpiry", "ShiftRoute", "AwaitRoutes", "ShiftRoute", "AwaitRoutes", "Hold",
		"TakeWeightOff", "RestoreRoute", "HandBackRoute", "AwaitRoutes", "StopCanary",
	}, w.callsAfter("Lock")[:19])
	assert.Equal(t, 150*time.Second+4*time.Minute, took(status), "it settles and drains after each of the two edits")
}

func TestCanaryBehindItsOwnIngressMayStillExpire(t *testing.T) {
	w := newWorldWith(t, route.Handling{Original: "shop"})
	w.signal(time.Second, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)

	assert.Contains(t, w.calls(), "RestoreRoute")
	assert.NotContains(t, w.calls(), "SuspendExpiry")
}

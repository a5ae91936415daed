package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// routes takes the canary out of the user's routes. It needs no plan, so a clean-up can use it too.
type routes struct {
	*shared
	routeState
	// forced goes on even if a gateway does not confirm the change.
	forced bool
	// stuck is why the canary could not leave the routes, and trafficEnded is when it did.
	stuck        error
	trafficEnded time.Time
}

// routeState is carried to the next run.
type routeState struct {
	observe.ShiftedRoutes
	// Wanted is the present step's split, and Pods how many the canary had for it.
	Wanted route.Split `json:"wanted"`
	Pods   int32       `json:"pods"`
	// Settled is set once the last shift has been accepted, and Served once a gateway may have sent the canary requests.
	Settled     bool `json:"settled"`
	Served      bool `json:"served"`
	Corrections int  `json:"corrections"`
	// JoinPending is set while the edits are recorded, and the canary has yet to join the routes with ready pods.
	JoinPending bool `json:"joinPending,omitempty"`
}

func (s routeState) joined() bool { return s.Edits != nil && !s.JoinPending }

// settle waits out the slowest of the routers that acknowledge nothing.
func settle(ctx workflow.Context, edits ...lock.RouteEdit) error {
	var longest spec.Duration
	for _, edit := range edits {
		longest = max(longest, edit.Settles)
	}
	if longest == 0 {
		return nil
	}
	return workflow.NewTimerWithOptions(ctx, time.Duration(longest), workflow.TimerOptions{Summary: "Let the router apply that"}).Get(ctx, nil)
}

// canaryHasLoad reports whether stable may be too small for the requests that it would get back now.
func (t *routes) canaryHasLoad(fullLoad bool) bool {
	return (t.Served || fullLoad) && t.inventory.Traffic.Live() && !t.Restored
}

// removeCanary returns once no request can still be on its way to the canary. A second call only repeats the result.
func (t *routes) removeCanary(ctx workflow.Context) error {
	if len(t.Edits) == 0 || t.Restored {
		return t.stuck
	}
	t.Split, t.Restored = route.Split{}, true
	var restoring []workflow.Future
	for _, edit := range t.Edits { // all at once, so that one that fails delays no other
		restoring = append(restoring, t.restore(ctx, edit))
	}
	for i, edit := range t.Edits {
		if err := restoring[i].Get(ctx, &t.Generations[i]); err != nil {
			t.Generations[i], t.stuck = 0, fmt.Errorf("the canary is still in %s", edit.Ref)
			t.addRouteLeftover(edit, err)
			continue
		}
		if edit.IsOwn() {
			continue
		}
		if err := call(cleaning(ctx, "Hand the route's rules back to their owners"), acts.HandBackRoute, t.ref.Target, edit); err != nil {
			t.addOwnershipLeftover(edit.String(), err)
		}
	}
	if t.stuck == nil {
		t.stuck = t.awaitDrained(ctx)
	}
	return t.stuck
}

// restore first drains a target group, since AWS's controller deletes one that no rule names, with its open requests.
func (t *routes) restore(ctx workflow.Context, edit lock.RouteEdit) workflow.Future {
	start := func(ctx workflow.Context) workflow.Future {
		return workflow.ExecuteActivity(cleaning(ctx, "Take the canary out of "+edit.String()), acts.RestoreRoute, t.ref.Lock, edit)
	}
	if !edit.HasTargetGroups() || !t.Served {
		return start(ctx)
	}
	future, result := workflow.NewFuture(ctx)
	workflow.Go(ctx, func(ctx workflow.Context) {
		// If any of this fails, taking the canary out is still right.
		if call(reading(ctx, "Take the canary's weight off "+edit.String()), acts.TakeWeightOff, t.ref.Target, edit) == nil {
			_ = settle(ctx, edit)
			t.trafficEnded = workflow.Now(ctx)
			_ = t.drain(ctx, "Took the canary's weight off "+edit.String())
		}
		result.Chain(start(ctx))
	})
	return future
}

// awaitDrained fails if a gateway that sent the canary requests does not confirm that it has stopped.
func (t *routes) awaitDrained(ctx workflow.Context) error {
	const longest, courtesy = 2 * time.Minute, 5 * time.Second
	patience := courtesy
	if t.Served {
		patience = min(time.Duration(t.ref.ReadyTimeout), longest)
	}
	rejection, err := get[observe.RouteRejection](waitingToClean(ctx, "Wait for the gateway to accept that"),
		acts.AwaitRoutes, t.ref, t.ShiftedRoutes, workflow.Now(ctx).Add(patience))
	if err != nil {
		rejection.Why = activities.CouldNot(err)
	}
	if rejection.Why != "" && t.Served {
		doubt := fmt.Errorf("the gateway may still be sending to the canary: %s", rejection.Why)
		if !t.forced {
			return doubt
		}
		t.warn(doubt.Error())
	}
	t.status.Pods.Share, t.trafficEnded = 0, cmp.Or(t.trafficEnded, workflow.Now(ctx))
	if t.Served {
		if err := settle(ctx, t.Edits...); err != nil {
			return err
		}
	}
	return t.drain(ctx, "Took the canary out of the route")
}

// drain waits out gateways that apply a change late, and the requests that are under way.
func (t *routes) drain(ctx workflow.Context, after string) error {
	t.logEvent(ctx, "%s: draining for %s", after, t.inventory.Drain)
	return workflow.NewTimerWithOptions(ctx, time.Duration(t.inventory.Drain), workflow.TimerOptions{Summary: "Drain"}).Get(ctx, nil)
}

func (t *routes) addRouteLeftover(edit lock.RouteEdit, err error) {
	if edit.IsOwn() {
		t.addLeftover(edit.String(), err,
			fmt.Sprintf("First send all requests to stable: kubectl -n %s delete ingress %s", edit.Namespace, edit.Name))
		return
	}
	t.addLeftover("the canary's backends in "+edit.String(), err, fmt.Sprintf(
		"First give the canary's weight back to stable, or apply the route's manifest again: kubectl -n %s edit %s %s",
		edit.Namespace, edit.Resource().GroupResource(), edit.Name))
}

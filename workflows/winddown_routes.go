package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/route"
)

// leaveRoutes takes the canary out, and returns once no request can still be on its way there. It does so only once.
func (r *rollout) leaveRoutes(ctx workflow.Context) error {
	routes := &r.routing
	if len(routes.Edits) == 0 || routes.Restored {
		return routes.stuck
	}
	routes.Split, routes.Restored = route.Split{}, true
	var restoring []workflow.Future
	for _, edit := range routes.Edits { // all at once, so that one that fails delays no other
		restoring = append(restoring, workflow.ExecuteActivity(cleaning(ctx, "Take the canary out of "+edit.String()), do.RestoreRoute, r.subject.Lock, edit))
	}
	for i, edit := range routes.Edits {
		if err := restoring[i].Get(ctx, &routes.Generations[i]); err != nil {
			routes.Generations[i], routes.stuck = 0, fmt.Errorf("the canary is still in %s", edit.Ref)
			r.leaveRoute(edit, err)
		} else if err := call(cleaning(ctx, "Hand the route's rules back to their owners"), do.HandBackRoute, r.subject.Target, edit); err != nil {
			r.leaveOwnership(edit.String(), err)
		}
	}
	if routes.stuck == nil {
		routes.stuck = r.awaitDrained(ctx)
	}
	return routes.stuck
}

// awaitDrained fails if a gateway that sent the canary requests does not confirm that it has stopped.
func (r *rollout) awaitDrained(ctx workflow.Context) error {
	const longest, courtesy = 2 * time.Minute, 5 * time.Second
	routes, patience := &r.routing, courtesy
	if routes.Served {
		patience = min(time.Duration(r.subject.ReadyTimeout), longest)
	}
	objection, err := get[activities.Objection](waitingToClean(ctx, "Wait for the gateway to accept that"), do.AwaitRoutes, r.subject, routes.Shifted, workflow.Now(ctx).Add(patience))
	if err != nil {
		objection.Why = activities.CouldNot(err)
	}
	if objection.Why != "" && routes.Served {
		doubt := fmt.Errorf("the gateway may still be sending to the canary: %s", objection.Why)
		if !r.forced {
			return doubt
		}
		r.warn(doubt.Error())
	}
	r.status.Pods.Share, r.trafficEnded = 0, workflow.Now(ctx)
	return r.drain(ctx, "Took the canary out of the route")
}

// drain waits out gateways that apply a change late, and the requests that are under way.
func (r *rollout) drain(ctx workflow.Context, after string) error {
	r.tell(ctx, "%s: draining for %s", after, r.made.Drain)
	return workflow.NewTimerWithOptions(ctx, time.Duration(r.made.Drain), workflow.TimerOptions{Summary: "Drain"}).Get(ctx, nil)
}

func (r *rollout) leaveRoute(edit lock.RouteEdit, err error) {
	r.leave("the canary's backends in "+edit.String(), err, fmt.Sprintf(
		"First give the canary's weight back to stable, or apply the route's manifest again: kubectl -n %s edit %s %s", edit.Namespace, edit.Resource().Resource, edit.Name))
}

package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// traffic gives the canary its share through the user's routes, and keeps them so. Without routes it does nothing.
type traffic struct {
	*routes
	capacity *capacity
	judging  *judging
	controls *controls
	// shifts counts those that have begun.
	shifts int
	// yielded is set once another writer's weights may stand.
	yielded bool
	turn    workflow.Mutex
}

const mostCorrections = 3

// shiftTraffic gives a ready canary its share. With pods traffic the ready pods are that share already.
func (t *traffic) shiftTraffic(ctx workflow.Context, split route.Split) error {
	if len(t.plan.Routes) == 0 {
		return nil
	}
	t.status.Phase, t.status.Until = spec.PhaseShifting, time.Time{}
	if err := t.awaitEndpoints(ctx); err != nil {
		return err
	}
	return t.withRoutes(ctx, func() error {
		t.Wanted, t.Pods = split, t.capacity.size.Min
		if t.capacity.fullLoad {
			t.Pods = 0 // stable is about to have none, and cannot relieve it
		}
		if !t.joined() {
			if err := t.joinRoutes(ctx); err != nil {
				return err
			}
		}
		return t.shift(ctx, split)
	})
}

func (t *traffic) awaitEndpoints(ctx workflow.Context) error {
	deadline := workflow.Now(ctx).Add(time.Duration(t.ref.ReadyTimeout))
	return call(waiting(ctx, "Wait for the canary's endpoints"),
		acts.AwaitEndpoints, t.ref.Target, t.inventory.ServiceNames(), t.capacity.size.Min, deadline)
}

// withRoutes keeps the steps and the guard from editing them at once.
func (t *traffic) withRoutes(ctx workflow.Context, edit func() error) error {
	if err := t.turn.Lock(ctx); err != nil {
		return err
	}
	defer t.turn.Unlock()
	t.shifts, t.Settled = t.shifts+1, false
	err := edit()
	t.Settled = err == nil
	return err
}

// makeTargetGroups puts the canary into the rules of AWS's load balancers, with no weight, before it has pods.
func (t *traffic) makeTargetGroups(ctx workflow.Context) error {
	var services []string
	for _, routed := range t.plan.Routes {
		services = append(services, routed.TargetGroups...)
	}
	if len(services) == 0 {
		return nil
	}
	t.JoinPending = true
	if err := t.recordRoutes(ctx); err != nil {
		return err
	}
	for _, edit := range t.Edits {
		if !edit.HasTargetGroups() {
			continue
		}
		if err := call(writing(ctx, "Add the canary to "+edit.String()), acts.ShiftRoute, t.ref.Lock, edit, route.Split{}); err != nil {
			return err
		}
	}
	t.setPhase(ctx, spec.PhaseStarting, time.Duration(t.ref.ReadyTimeout), "Waiting for the load balancer's target groups")
	return call(waiting(ctx, "Wait for the canary's target groups"), acts.AwaitTargetGroups, t.ref.Target, services, t.status.Until)
}

func (t *traffic) recordRoutes(ctx workflow.Context) error {
	edits, err := get[[]lock.RouteEdit](writing(ctx, "Record how to restore the routes"), acts.RecordRoutes, t.ref.Lock, t.plan.Routes)
	if err == nil {
		t.Edits, t.Generations = edits, make([]int64, len(edits))
	}
	return err
}

// joinRoutes adds the canary with no weight first: a backend that the gateway cannot resolve answers its share with errors.
func (t *traffic) joinRoutes(ctx workflow.Context) error {
	// The rollout's own Ingress expires with the canary. Nothing in the cluster would take the canary out of a route of the user's.
	if slices.ContainsFunc(t.plan.Routes, func(routed canary.Routed) bool { return !routed.IsOwn() }) {
		if err := t.suspendExpiry(ctx); err != nil {
			return err
		}
	}
	if t.Edits == nil {
		if err := t.recordRoutes(ctx); err != nil {
			return err
		}
	}
	t.JoinPending = false
	t.guardRoutes(ctx)
	return t.shift(ctx, route.Split{})
}

func (t *traffic) shift(ctx workflow.Context, split route.Split) (err error) {
	t.Split, t.Served = split, t.Served || split.Serves()
	for i, edit := range t.Edits {
		summary := fmt.Sprintf("Give the canary %s in %s", split, edit.Ref)
		t.Generations[i], err = get[int64](writing(ctx, summary), acts.ShiftRoute, t.ref.Lock, edit, split)
		if err != nil {
			return err
		}
	}
	deadline := workflow.Now(ctx).Add(time.Duration(t.ref.ReadyTimeout))
	rejection, err := get[observe.RouteRejection](waiting(ctx, "Wait for the gateway to accept that"),
		acts.AwaitRoutes, t.ref, t.ShiftedRoutes, deadline)
	if err == nil && rejection.Why != "" {
		return verdict.New(spec.Inconclusive, spec.CauseRouteRejected, "%s", rejection.Why)
	}
	if err != nil {
		return err
	}
	t.status.Pods.Share = t.realShare(split)
	return settle(ctx, t.Edits...)
}

// realShare differs from the weight where a gateway takes only small numbers.
func (t *traffic) realShare(split route.Split) float64 {
	for _, step := range t.plan.Steps {
		if step.Weight == split.Weight && split.Hundredths == 0 {
			return step.Share
		}
	}
	return split.Percent()
}

// guardRoutes runs beside the steps, and keeps the routes as they should be.
func (t *traffic) guardRoutes(ctx workflow.Context) {
	t.watching.Go(ctx, func(ctx workflow.Context) {
		for ctx.Err() == nil {
			if err := t.guardOnce(ctx); err != nil && ctx.Err() == nil {
				t.stop(t.verdictFor(err))
			}
		}
	})
}

func (t *traffic) guardOnce(ctx workflow.Context) error {
	if err := workflow.Await(ctx, func() bool { return t.Settled && !t.yielded }); err != nil {
		return err
	}
	watching, cancel := workflow.WithCancel(ctx)
	defer cancel()
	shifts := t.shifts
	future := workflow.ExecuteActivity(waiting(watching, "Watch the routes"), acts.WatchRoutes, t.ref, t.ShiftedRoutes, t.Pods)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || t.shifts != shifts }); err != nil || t.shifts != shifts {
		return err
	}
	var trouble observe.RouteTrouble
	if err := future.Get(ctx, &trouble); err != nil && !t.capacity.missesTheCanary(activities.VerdictOf(err)) {
		return err
	}
	stableTakesOver := (t.status.Phase == spec.PhasePromoting || t.stable.Updated) && !t.capacity.fullLoad
	switch {
	case t.continuing, t.madeRoom: // the next run will see this too, or the canary has left on purpose
		return nil
	case trouble.Starved:
		return t.withRoutes(ctx, func() error { return t.relieveCanary(ctx) })
	case trouble.Rerouted && stableTakesOver:
		t.yielded = true
		return t.withRoutes(ctx, func() error { return t.shift(ctx, route.Split{}) })
	case trouble.Rerouted:
		return verdict.New(spec.Aborted, spec.CauseRouteChanged,
			"someone deleted %s or changed where it sends to %s, and that change stands", trouble.Route, t.request.Deployment)
	case stableTakesOver:
		t.yielded = true // a sync that brings the release resets the route too, and stable can take that traffic
		return nil
	default:
		return t.withRoutes(ctx, func() error { return t.correct(ctx, trouble) })
	}
}

// relieveCanary keeps traffic off a canary that has lost its pods, until they are back. A Service would have done so by itself.
func (t *traffic) relieveCanary(ctx workflow.Context) error {
	t.logEvent(ctx, "The canary has lost pods: its traffic goes to stable until they are back")
	if err := t.shift(ctx, route.Split{}); err != nil {
		return err
	}
	deadline := workflow.Now(ctx).Add(time.Duration(t.ref.ReadyTimeout))
	if err := call(waiting(ctx, "Wait for the canary's pods to be back"), acts.AwaitReady, t.ref, t.capacity.size, deadline); err != nil {
		return err
	}
	if err := t.awaitEndpoints(ctx); err != nil {
		return err
	}
	t.logEvent(ctx, "The canary's pods are back")
	return t.shift(ctx, t.Wanted)
}

func (t *traffic) correct(ctx workflow.Context, trouble observe.RouteTrouble) error {
	t.Corrections++
	if t.Corrections > mostCorrections {
		return verdict.New(spec.Aborted, spec.CauseRouteChanged,
			"field manager %s keeps resetting the weights of %s", trouble.Writer, trouble.Route)
	}
	t.logEvent(ctx,
		"Field manager %s has reset the weights of %s: setting them again, and measuring this step anew", trouble.Writer, trouble.Route)
	t.judging.measureAnew()
	defer t.judging.measureAnew()
	return t.shift(ctx, t.Wanted)
}

// awaitSettled waits until the guard has corrected the routes.
func (t *traffic) awaitSettled(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return !t.joined() || t.Settled })
}

// moveAllTraffic returns once the canary has had all of it for a whole drain.
func (t *traffic) moveAllTraffic(ctx workflow.Context) error {
	err := t.shiftTraffic(ctx, route.Split{Weight: 100})
	for drainedAt := 0; err == nil && drainedAt != t.shifts; {
		err = t.awaitSettled(ctx)
		if err == nil {
			drainedAt = t.shifts
			err = cmp.Or(t.drain(ctx, "Gave the canary all traffic"), t.controls.awaitResume(ctx))
		}
	}
	return err
}

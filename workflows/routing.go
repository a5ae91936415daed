package workflows

import (
	"cmp"
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const mostCorrections = 3

// routing is the state of the user's routes. With other traffic it stays empty.
type routing struct {
	activities.Shifted
	// Wanted is the present step's split, and Pods how many the canary had for it.
	Wanted route.Split `json:"wanted"`
	Pods   int32       `json:"pods"`
	// Settled is set once the last shift has been accepted, and Served once a gateway may have sent the canary requests.
	Settled     bool `json:"settled"`
	Served      bool `json:"served"`
	Corrections int  `json:"corrections"`

	// shifts counts those begun.
	shifts int
	// yielded is set once another writer's weights may stand.
	yielded bool
	// stuck is why the canary could not leave the routes.
	stuck error
	turn  workflow.Mutex
}

// shiftTraffic gives a ready canary its share. With pods traffic the ready pods are that share already.
func (r *rollout) shiftTraffic(ctx workflow.Context, split route.Split) error {
	if len(r.plan.Routes) == 0 {
		return nil
	}
	r.status.Phase, r.status.Until = spec.PhaseShifting, time.Time{}
	if err := r.awaitEndpoints(ctx); err != nil {
		return err
	}
	return r.withRoutes(ctx, func() error {
		if r.routing.Wanted, r.routing.Pods = split, r.size.Min; r.fullLoad {
			r.routing.Pods = 0 // stable is about to have none, and cannot relieve it
		}
		if r.routing.Edits == nil {
			if err := r.joinRoutes(ctx); err != nil {
				return err
			}
		}
		return r.shift(ctx, split)
	})
}

func (r *rollout) awaitEndpoints(ctx workflow.Context) error {
	deadline := workflow.Now(ctx).Add(time.Duration(r.subject.ReadyTimeout))
	return call(waiting(ctx, "Wait for the canary's endpoints"), do.AwaitEndpoints, r.subject.Target, r.made.Services, r.size.Min, deadline)
}

// withRoutes keeps the steps and the guard from editing them at once.
func (r *rollout) withRoutes(ctx workflow.Context, edit func() error) error {
	if err := r.routing.turn.Lock(ctx); err != nil {
		return err
	}
	defer r.routing.turn.Unlock()
	r.routing.shifts, r.routing.Settled = r.routing.shifts+1, false
	err := edit()
	r.routing.Settled = err == nil
	return err
}

// joinRoutes adds the canary with no weight first: a backend that the gateway cannot resolve answers its share with errors.
func (r *rollout) joinRoutes(ctx workflow.Context) (err error) {
	if err := r.suspendExpiry(ctx); err != nil {
		return err
	}
	if r.routing.Edits, err = get[[]lock.RouteEdit](writing(ctx, "Record how to restore the routes"), do.RecordRoutes, r.subject.Lock, r.plan.Routes); err != nil {
		return err
	}
	r.routing.Generations = make([]int64, len(r.routing.Edits))
	r.guardRoutes(ctx)
	return r.shift(ctx, route.Split{})
}

func (r *rollout) shift(ctx workflow.Context, split route.Split) (err error) {
	routes := &r.routing
	routes.Split, routes.Served = split, routes.Served || split.Serves()
	for i, edit := range routes.Edits {
		summary := fmt.Sprintf("Give the canary %s in %s", describeSplit(split), edit.Ref)
		if routes.Generations[i], err = get[int64](writing(ctx, summary), do.ShiftRoute, r.subject.Lock, edit, split); err != nil {
			return err
		}
	}
	deadline := workflow.Now(ctx).Add(time.Duration(r.subject.ReadyTimeout))
	objection, err := get[activities.Objection](waiting(ctx, "Wait for the gateway to accept that"), do.AwaitRoutes, r.subject, routes.Shifted, deadline)
	if err == nil && objection.Why != "" {
		return verdict.New(spec.Inconclusive, spec.CauseRouteRejected, "%s", objection.Why)
	}
	if err == nil {
		r.status.Pods.Share = r.realShare(split.Weight)
	}
	return err
}

// realShare differs from the weight where a gateway takes only small numbers.
func (r *rollout) realShare(weight spec.Percent) float64 {
	for _, step := range r.plan.Steps {
		if step.Weight == weight {
			return step.Share
		}
	}
	return float64(weight)
}

func describeSplit(split route.Split) string {
	if split.Header.Name != "" {
		return "the requests with header " + split.Header.Name
	}
	return fmt.Sprintf("%d %%", split.Weight)
}

// guardRoutes runs beside the steps, and keeps the routes as they should be.
func (r *rollout) guardRoutes(ctx workflow.Context) {
	r.watching.Add(1)
	workflow.Go(ctx, func(ctx workflow.Context) {
		defer r.watching.Done()
		for ctx.Err() == nil {
			if err := r.guardOnce(ctx); err != nil && ctx.Err() == nil {
				r.stop(r.verdictFor(err))
			}
		}
	})
}

func (r *rollout) guardOnce(ctx workflow.Context) error {
	routes := &r.routing
	if err := workflow.Await(ctx, func() bool { return routes.Settled && !routes.yielded }); err != nil {
		return err
	}
	watching, cancel := workflow.WithCancel(ctx)
	defer cancel()
	shifts, future := routes.shifts, workflow.ExecuteActivity(waiting(watching, "Watch the routes"), do.WatchRoutes, r.subject, routes.Shifted, routes.Pods)
	if err := workflow.Await(ctx, func() bool { return future.IsReady() || routes.shifts != shifts }); err != nil || routes.shifts != shifts {
		return err
	}
	var trouble activities.RouteTrouble
	if err := future.Get(ctx, &trouble); err != nil {
		return err
	}
	switch {
	case r.continuing, r.madeRoom: // the next run sees the same, or the canary has left on purpose
		return nil
	case trouble.Starved:
		return r.withRoutes(ctx, func() error { return r.relieveCanary(ctx) })
	case (r.status.Phase == spec.PhasePromoting || r.stable.Updated) && !r.fullLoad:
		routes.yielded = true // a sync that brings the release resets the route too, and stable can take that traffic
		return nil
	default:
		return r.withRoutes(ctx, func() error { return r.correct(ctx, trouble) })
	}
}

// relieveCanary keeps traffic off a canary that has lost its pods, until they are back. A Service would have done so by itself.
func (r *rollout) relieveCanary(ctx workflow.Context) error {
	r.tell(ctx, "The canary has lost pods: its traffic goes to stable until they are back")
	if err := r.shift(ctx, route.Split{}); err != nil {
		return err
	}
	deadline := workflow.Now(ctx).Add(time.Duration(r.subject.ReadyTimeout))
	if err := call(waiting(ctx, "Wait for the canary's pods to be back"), do.AwaitReady, r.subject, r.size, deadline); err != nil {
		return err
	}
	if err := r.awaitEndpoints(ctx); err != nil {
		return err
	}
	r.tell(ctx, "The canary's pods are back")
	return r.shift(ctx, r.routing.Wanted)
}

func (r *rollout) correct(ctx workflow.Context, trouble activities.RouteTrouble) error {
	if r.routing.Corrections++; r.routing.Corrections > mostCorrections {
		return verdict.New(spec.Aborted, spec.CauseRouteChanged, "field manager %s keeps resetting the weights of %s", trouble.Writer, trouble.Route)
	}
	r.tell(ctx, "Field manager %s has reset the weights of %s: setting them again, and measuring this step anew", trouble.Writer, trouble.Route)
	r.measureAnew()
	defer r.measureAnew()
	return r.shift(ctx, r.routing.Wanted)
}

func (r *rollout) measureAnew() {
	r.judging.Goal.Round++
	r.judging.Met = time.Time{}
}

// awaitRoutesSettled waits for what the guard is putting right.
func (r *rollout) awaitRoutesSettled(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool { return r.routing.Edits == nil || r.routing.Settled })
}

// moveAllTraffic returns once the canary has had all of it for a whole drain.
func (r *rollout) moveAllTraffic(ctx workflow.Context) error {
	err := r.shiftTraffic(ctx, route.Split{Weight: 100})
	for drainedAt := 0; err == nil && drainedAt != r.routing.shifts; {
		if err = r.awaitRoutesSettled(ctx); err == nil {
			drainedAt = r.routing.shifts
			err = cmp.Or(r.drain(ctx, "Gave the canary all traffic"), r.awaitResume(ctx))
		}
	}
	return err
}

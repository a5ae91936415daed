package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

// holdMinReplicas keeps stable's HPA from shrinking it while the canary takes part of the load.
func (c *capacity) holdMinReplicas(ctx workflow.Context) (err error) {
	if !c.plan.HoldsMinReplicas {
		return nil
	}
	hpa := c.plan.Stable.HPA
	c.minReplicas, err = get[*lock.MinReplicasEdit](writing(ctx, "Record the minimum of HPA "+hpa),
		acts.RecordFloor, c.ref.Lock, hpa, c.stable.Replicas)
	if err != nil || c.minReplicas == nil {
		return err
	}
	if err := raiseMinReplicas(ctx, c.ref.Lock, *c.minReplicas); err != nil {
		return err
	}
	c.logEvent(ctx, "Raised the minimum of HPA %s from %d to %d", hpa, c.minReplicas.Original, c.minReplicas.Held)
	return nil
}

// keepMinReplicas raises the held minimum as stable grows behind a route, and sets it again if a sync has put it back.
func (c *capacity) keepMinReplicas(ctx workflow.Context) error {
	routed := c.request.Traffic.Mode == spec.TrafficRoute
	switch wanted := min(c.peak, c.plan.Sizing.StableMax); {
	case c.minReplicas == nil && routed:
		return c.holdMinReplicas(ctx)
	case c.minReplicas == nil:
		return nil
	case routed && wanted > c.minReplicas.Held:
		c.minReplicas.Previous, c.minReplicas.Held = c.minReplicas.Held, wanted
		record := writing(ctx, "Record the higher minimum of HPA "+c.minReplicas.HPA)
		if err := call(record, acts.RecordFloorAgain, c.ref.Lock, *c.minReplicas); err != nil {
			return err
		}
	}
	return raiseMinReplicas(ctx, c.ref.Lock, *c.minReplicas)
}

func raiseMinReplicas(ctx workflow.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return call(writing(ctx, "Hold the minimum of HPA "+edit.HPA), acts.HoldFloor, held, edit)
}

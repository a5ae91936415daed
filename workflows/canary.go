package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
)

// startCanary makes what protects the canary and stable before it makes a pod.
func (r *rollout) startCanary(ctx workflow.Context) error {
	plan, held := r.plan, r.subject.Lock
	r.canaryStarted = workflow.Now(ctx)
	if err := r.holdFloor(ctx); err != nil {
		return err
	}
	if err := r.copyConfigs(ctx); err != nil {
		return err
	}
	for _, policy := range plan.Policies {
		if err := call(writing(ctx, "Create NetworkPolicy "+policy.Name), do.CreatePolicy, held, &policy); err != nil {
			return err
		}
	}
	for _, service := range plan.Services {
		if err := call(writing(ctx, "Create Service "+service.Name), do.CreateService, held, &service); err != nil {
			return err
		}
	}
	for _, grant := range plan.Grants {
		if err := call(writing(ctx, "Create ReferenceGrant "+grant.Name), do.CreateGrant, held, grant); err != nil {
			return err
		}
	}
	return r.createCanary(ctx)
}

// createCanary makes the Deployment and its HPA, at the first step's size.
func (r *rollout) createCanary(ctx workflow.Context) error {
	owners, err := r.createExpiry(ctx)
	if err != nil {
		return err
	}
	r.weight = r.request.Steps[0].Weight
	r.size.Size = r.plan.Sizing.At(r.weight, r.plan.Stable.Replicas)
	deployment, held := *r.plan.Canary, r.subject.Lock
	deployment.OwnerReferences = owners
	if r.subject.CanaryDigest, err = get[string](writing(ctx, "Create Deployment "+deployment.Name), do.CreateCanary, held, &deployment); err != nil {
		return err
	}
	r.tell(ctx, "Created Deployment %s", deployment.Name)
	if r.plan.HPA == nil {
		return nil
	}
	hpa := *r.plan.HPA
	hpa.OwnerReferences = owners
	if err := call(writing(ctx, "Create HPA "+hpa.Name), do.CreateHPA, held, &hpa); err != nil {
		return err
	}
	r.tell(ctx, "Created HPA %s", hpa.Name)
	return nil
}

func (r *rollout) holdFloor(ctx workflow.Context) (err error) {
	if !r.plan.HoldFloor {
		return nil
	}
	hpa := r.plan.Stable.HPA
	r.floor, err = get[*lock.MinReplicasEdit](writing(ctx, "Record the minimum of HPA "+hpa), do.RecordFloor, r.subject.Lock, hpa, r.stable.Replicas)
	if err != nil || r.floor == nil {
		return err
	}
	if err := r.raiseFloor(ctx); err != nil {
		return err
	}
	r.tell(ctx, "Raised the minimum of HPA %s from %d to %d", hpa, r.floor.Original, r.floor.Held)
	return nil
}

func (r *rollout) raiseFloor(ctx workflow.Context) error {
	return call(writing(ctx, "Hold the minimum of HPA "+r.floor.HPA), do.HoldFloor, r.subject.Lock, *r.floor)
}

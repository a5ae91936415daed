package workflows

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/workflow"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// capacity creates the canary and keeps it, and stable's HPA, sized for the traffic.
type capacity struct {
	*shared
	// canaryStarted is zero until there may be something to remove.
	canaryStarted time.Time
	minReplicas   *lock.MinReplicasEdit
	// peak is the most pods that stable has had.
	peak int32
	// weight is the present step's. With fullLoad the canary is sized for all traffic instead.
	weight   spec.Percent
	fullLoad bool
	size     observe.CanarySize
	resizing workflow.Mutex
	// following is set while the watch acts on a change of stable.
	following bool
}

// prepareCanary creates what protects the canary and stable, before there is a pod.
func (c *capacity) prepareCanary(ctx workflow.Context) error {
	c.canaryStarted, c.peak = workflow.Now(ctx), c.plan.Stable.Replicas
	if err := c.holdMinReplicas(ctx); err != nil {
		return err
	}
	if err := c.copyConfigs(ctx); err != nil {
		return err
	}
	if err := c.createObjects(ctx, false, nil); err != nil {
		return err
	}
	return c.createFormat1Objects(ctx)
}

// createObjects creates those that expire with the canary, or the others.
func (c *capacity) createObjects(ctx workflow.Context, expiring bool, owners []metav1.OwnerReference) error {
	for _, object := range c.plan.Objects {
		if object.Expires() != expiring {
			continue
		}
		object.Owners = owners
		if err := call(writing(ctx, "Create "+object.String()), acts.CreateObject, c.ref.Lock, object); err != nil {
			return err
		}
	}
	return nil
}

// createFormat1Objects does nothing unless the plan was stored by format 1.
func (c *capacity) createFormat1Objects(ctx workflow.Context) error {
	for _, policy := range c.plan.Policies {
		if err := call(writing(ctx, "Create NetworkPolicy "+policy.Name), acts.CreatePolicy, c.ref.Lock, &policy); err != nil {
			return err
		}
	}
	for _, service := range c.plan.Services {
		if err := call(writing(ctx, "Create Service "+service.Name), acts.CreateService, c.ref.Lock, &service); err != nil {
			return err
		}
	}
	for _, grant := range c.plan.Grants {
		if err := call(writing(ctx, "Create ReferenceGrant "+grant.Name), acts.CreateGrant, c.ref.Lock, grant); err != nil {
			return err
		}
	}
	return nil
}

// createCanary makes the Deployment and its HPA, at the size of the first step or of its trickle.
func (c *capacity) createCanary(ctx workflow.Context) error {
	owners, err := c.createExpiry(ctx)
	if err != nil {
		return err
	}
	c.weight = c.stages()[0].Split.Weight
	if c.tricklesByPods() {
		c.weight = 0
	}
	c.size.Size = c.plan.Sizing.At(c.weight, c.plan.Stable.Replicas)
	deployment, held := *c.plan.Canary, c.ref.Lock
	deployment.OwnerReferences = owners
	c.ref.CanaryDigest, err = get[string](writing(ctx, "Create Deployment "+deployment.Name), acts.CreateCanary, held, &deployment)
	if err != nil {
		return err
	}
	c.logEvent(ctx, "Created Deployment %s", deployment.Name)
	if err := c.createObjects(ctx, true, owners); err != nil {
		return err
	}
	if c.plan.HPA == nil {
		return nil
	}
	hpa := *c.plan.HPA
	hpa.OwnerReferences = owners
	if err := call(writing(ctx, "Create HPA "+hpa.Name), acts.CreateHPA, held, &hpa); err != nil {
		return err
	}
	c.logEvent(ctx, "Created HPA %s", hpa.Name)
	return nil
}

// grow sizes the canary and waits until it is ready. Nothing skips this.
func (c *capacity) grow(ctx workflow.Context, name string) (err error) {
	if err := c.resize(ctx); err != nil {
		return err
	}
	pods := words.Count(c.size.Min, "canary pod")
	c.setPhase(ctx, spec.PhaseAwaitingReady, time.Duration(c.ref.ReadyTimeout), "%s: waiting for %s", name, pods)
	ready, err := get[spec.Pods](waiting(ctx, name+": wait for "+pods), acts.AwaitReady, c.ref, c.size, c.status.Until)
	if err == nil {
		c.setPods(ready)
	}
	return err
}

func (c *capacity) neededSize() canary.Size {
	stable := c.stable.Replicas
	if len(c.plan.Routes) > 0 { // if stable shrinks as its traffic leaves, the canary must not
		stable = c.peak
	}
	if c.fullLoad {
		return c.plan.Sizing.FullLoad(stable)
	}
	return c.plan.Sizing.At(c.weight, stable)
}

// resize is called by the steps, and by the watch when stable is scaled.
func (c *capacity) resize(ctx workflow.Context) (err error) {
	if err := c.resizing.Lock(ctx); err != nil {
		return err
	}
	defer c.resizing.Unlock()
	size := c.neededSize()
	if size == c.size.Size {
		return nil
	}
	if c.plan.HPA != nil {
		summary := fmt.Sprintf("Set the canary's HPA to min %d, max %d", size.Min, size.Max)
		if err := call(writing(ctx, summary), acts.BoundHPA, c.ref.Target, size); err != nil {
			return err
		}
	}
	c.size.Size = size
	c.size.Generation, err = get[int64](writing(ctx, "Scale the canary to "+words.Count(size.Min, "pod")),
		acts.ScaleCanary, c.ref.Target, size)
	return err
}

// setPods keeps the share if a route sets it, since the pod counts then say nothing of it.
func (c *capacity) setPods(pods spec.Pods) {
	if len(c.plan.Routes) > 0 {
		pods.Share = c.status.Pods.Share
	}
	c.status.Pods = pods
}

func (c *capacity) copyConfigs(ctx workflow.Context) error {
	for _, config := range c.plan.Configs {
		if config.Kind == template.Secret { // the command has made that copy
			continue
		}
		create, wanted := writing(ctx, "Create ConfigMap "+config.Copy), wantedConfig(c.request, config.Name)
		if err := call(create, acts.CreateConfigCopy, c.ref.Lock, c.plan.Labels, config, wanted); err != nil {
			return err
		}
	}
	return nil
}

package delivery

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/drift"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
)

// creation is one pass over a parcel, as a dry run or for an order.
type creation struct {
	*Parcel
	order  protocol.Order
	target canary.Target
	stable *appsv1.Deployment
	dryRun []string
}

func (p *Parcel) newCreation(ctx context.Context, order protocol.Order, dryRun []string) (creation, error) {
	request := p.given.Request
	stable, err := p.client.AppsV1().Deployments(request.Namespace).Get(ctx, request.Deployment, metav1.GetOptions{})
	target := canary.Target{Namespace: request.Namespace, Deployment: request.Deployment, ID: order.ID}
	return creation{p, order, target, stable, dryRun}, kube.FailedTo("read Deployment "+request.Deployment, err)
}

// try finds what the caller may not create before the rollout's first write.
func (p *Parcel) try(ctx context.Context) (problems []string, _ error) {
	c, err := p.newCreation(ctx, protocol.Order{ID: "dry-run", Delivery: p.given.Request.Origin.Delivery}, kube.DryRun.DryRun)
	if apierrors.IsNotFound(err) { // the plan refuses that
		return nil, nil
	}
	if err == nil {
		err = c.createAll(ctx)
	}
	if kube.Answered(err) && kube.Permanent(err) {
		return []string{"with your credentials, the command cannot " + words.Line(err.Error(), kube.LongestMessage)}, nil
	}
	return nil, err
}

// Deliver creates what the order asks for. It may be repeated, also by another command with the same input.
func (p *Parcel) Deliver(ctx context.Context, order protocol.Order) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	mayPass := func(err error) bool { return verdict.In(err) == nil && !kube.Permanent(err) && ctx.Err() == nil }
	return retry.OnError(wait.Backoff{Duration: time.Second, Steps: int(timeout.Seconds())}, mayPass, func() error {
		lease, err := p.client.CoordinationV1().Leases(p.given.Request.Namespace).Get(ctx, order.Lease.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && lease.UID != order.Lease.UID {
			return verdict.New(spec.Refused, spec.CauseUnsafe, "find the rollout's Lease in the cluster that --context names")
		}
		if err != nil {
			return kube.FailedTo("read the rollout's Lease", err)
		}
		c, err := p.newCreation(ctx, order, nil)
		if err != nil {
			return err
		}
		return c.createAll(ctx)
	})
}

func (c creation) createAll(ctx context.Context) error {
	for _, changed := range c.order.Delivery.Secrets {
		if err := c.createCopy(ctx, changed.Name); err != nil {
			return kube.FailedTo("create the canary's copy of Secret "+changed.Name, err)
		}
	}
	for _, o := range c.created {
		if c.order.Delivery.FindNew(o.kind.Kind, o.name) == nil { // the rollout that this command has attached to found it there
			continue
		}
		if err := kube.WithoutContent(c.createNew(ctx, o), o.secret.Data); err != nil {
			return kube.FailedTo("create "+o.String(), err)
		}
	}
	for _, o := range c.forHooks {
		if err := kube.WithoutContent(c.createForHooks(ctx, o), o.secret.Data); err != nil {
			return kube.FailedTo("create the hook "+o.String(), err)
		}
	}
	return nil
}

func (c creation) owners(owner metav1.OwnerReference) []metav1.OwnerReference {
	if c.dryRun != nil {
		return nil
	}
	return []metav1.OwnerReference{owner}
}

// createCopy makes it immutable, so that what is promoted is what was tested.
func (c creation) createCopy(ctx context.Context, name string) error {
	api := c.client.CoreV1().Secrets(c.target.Namespace)
	live, err := api.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	wanted := c.secrets[slices.IndexFunc(c.secrets, func(secret input.Secret) bool { return secret.Name == name })]
	copied := &corev1.Secret{
		ObjectMeta: c.target.Metadata(c.target.CopyName(name), c.stable.Labels),
		Type:       live.Type, Data: secrets.Content(wanted.Data, live), Immutable: new(true),
	}
	copied.OwnerReferences = c.owners(c.order.Lease)
	_, err = api.Create(ctx, copied, metav1.CreateOptions{FieldManager: ownership.Manager, DryRun: c.dryRun})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return kube.WithoutContent(err, copied.Data)
}

// manifestOf drops what an export has from its own cluster.
func (c creation) manifestOf(o object) *unstructured.Unstructured {
	manifest := &unstructured.Unstructured{}
	_ = json.Unmarshal(o.manifest, &manifest.Object) // it was encoded from a document
	manifest.SetNamespace(c.target.Namespace)
	return drift.WithoutServerFields(manifest)
}

// createNew writes as the team's own tool would, under its field manager and with its operation.
// That tool's next upgrade then adopts the object, and meets no conflict when it changes it.
func (c creation) createNew(ctx context.Context, o object) error {
	api := c.client.Any(o.kind, c.target.Namespace)
	if live, err := api.Get(ctx, o.name, metav1.GetOptions{}); err == nil {
		return c.share(ctx, o, live)
	} else if !apierrors.IsNotFound(err) {
		return err
	}
	manifest := c.manifestOf(o)
	ownership.MarkForHelm(manifest, c.stable)
	if o.kind.Kind != canary.Claim { // it may hold data by the time that the release fails
		manifest.SetOwnerReferences(c.owners(c.order.Holder))
	}
	managers, err := ownership.Of(c.stable.ManagedFields, "spec", "template")
	if err != nil {
		return err
	}
	tool := cmp.Or(managers.Main(), &metav1.ManagedFieldsEntry{Manager: ownership.Manager})
	if tool.Operation == metav1.ManagedFieldsOperationApply {
		_, err = api.Apply(ctx, o.name, manifest, metav1.ApplyOptions{FieldManager: tool.Manager, DryRun: c.dryRun})
	} else {
		_, err = api.Create(ctx, manifest, metav1.CreateOptions{FieldManager: tool.Manager, DryRun: c.dryRun})
	}
	return c.allowMissingRole(o, err)
}

// allowMissingRole is for a dry run, in which the Role that a binding names has not really been created.
func (c creation) allowMissingRole(o object, err error) error {
	if c.dryRun != nil && o.kind.Kind == roleBinding && apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// share adds this rollout as an owner of what another has created, so that the object stays while either needs it.
func (c creation) share(ctx context.Context, o object, live *unstructured.Unstructured) error {
	if c.dryRun != nil {
		return nil
	}
	if o.kind.Kind == template.Secret {
		if secret, err := kube.Decode[*corev1.Secret](live, nil); err != nil || secrets.Differs(o.secret.Data, secret) {
			return verdict.New(spec.Refused, spec.CauseUnsafe, "someone has just created it with other content")
		}
	}
	isOurs := func(owner metav1.OwnerReference) bool { return owner.UID == c.order.Holder.UID }
	if !canary.IsHeld(live) || slices.ContainsFunc(live.GetOwnerReferences(), isOurs) {
		return nil
	}
	objects := kube.CustomObjects[*unstructured.Unstructured](c.client, o.kind.GroupVersionResource(), c.target.Namespace)
	owners := kube.Set(append(live.GetOwnerReferences(), c.order.Holder), "metadata", "ownerReferences")
	_, err := kube.Patch(ctx, objects, o.name, kube.Unchanged(live), owners)
	return err
}

func (c creation) createForHooks(ctx context.Context, o object) error {
	manifest := c.manifestOf(o)
	if isConfig(o) {
		manifest.SetName(c.target.HookCopyName(o.name))
	}
	manifest.SetLabels(c.target.Metadata(o.name, manifest.GetLabels()).Labels)
	manifest.SetOwnerReferences(c.owners(c.order.Lease))
	options := metav1.CreateOptions{FieldManager: ownership.Manager, DryRun: c.dryRun}
	_, err := c.client.Any(o.kind, c.target.Namespace).Create(ctx, manifest, options)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return c.allowMissingRole(o, err)
}

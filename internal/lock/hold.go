package lock

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Take creates the Deployment's Lease. A retry accepts the one that its first attempt made.
func Take(ctx context.Context, client *kube.Client, target canary.Target, labels map[string]string, inventory Inventory) (Lock, error) {
	leases := client.CoordinationV1().Leases(target.Namespace)
	wanted := NewLease(target, labels, inventory, activity.GetInfo(ctx).WorkflowExecution.ID, time.Now())
	lease, err := leases.Create(ctx, wanted, metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) {
		lease, err = leases.Get(ctx, wanted.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return Lock{}, errors.New("take the lock: it was released just now") // not wrapped, so that it is retried
		}
	}
	if err != nil {
		return Lock{}, kube.FailedTo("take the lock", err)
	}
	if Holder(lease) != target.ID {
		return Lock{}, Occupied(lease)
	}
	return Lock{Target: target, UID: lease.UID, Taken: lease.CreationTimestamp.Time, Expiry: inventory.Expiry}, nil
}

// ShareProgress writes on the Lease what people on other machines are shown.
func ShareProgress(ctx context.Context, client *kube.Client, held Lock, progress Progress) error {
	data, err := json.Marshal(progress)
	if err != nil {
		return kube.FailedTo("encode the progress", err)
	}
	return Write(ctx, client, held, kube.Set(string(data), "metadata", "annotations", ProgressKey))
}

// Release deletes the Lease, if this lock is still held.
func Release(ctx context.Context, client *kube.Client, held Lock) error {
	leases := client.CoordinationV1().Leases(held.Namespace)
	err := kube.OnFreshRead(func() error {
		lease, err := leases.Get(ctx, held.LockName(), metav1.GetOptions{})
		if err != nil || Holder(lease) != held.Identity() {
			return err
		}
		return leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return kube.FailedTo("release the lock", err)
}

// GiveUp leaves the Lease with no holder, so that a clean-up need not wait for it to go stale.
func GiveUp(ctx context.Context, client *kube.Client, held Lock) error {
	return Write(ctx, client, held, kube.Set("", "spec", "holderIdentity"))
}

// TakenOver reports whether someone else holds the Lease now, and so must clean up what is left.
// If the Lease cannot be read, it is false, so that the rollback goes on.
func TakenOver(ctx context.Context, client *kube.Client, held Lock) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	return err == nil && Holder(lease) != held.Identity()
}

// Check fails with a verdict if the Lease is no longer held.
func Check(ctx context.Context, client *kube.Client, held Lock) error {
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (Holder(lease) != held.Identity() || lease.DeletionTimestamp != nil) {
		return lockLost(held)
	}
	return kube.FailedTo("read the lock", err)
}

func lockLost(held Lock) error {
	return verdict.New(spec.Aborted, spec.CauseLockLost, "someone removed or took over this rollout's lock, Lease %s", held.LockName())
}

// Write patches the Lease only while it is held.
func Write(ctx context.Context, client *kube.Client, held Lock, changes ...kube.Operation) error {
	isHeld := kube.Require(held.Identity(), "spec", "holderIdentity")
	_, err := kube.Patch(ctx, client.CoordinationV1().Leases(held.Namespace), held.LockName(), slices.Insert(changes, 0, isHeld)...)
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		if lost := Check(ctx, client, held); lost != nil {
			return lost
		}
	}
	return kube.FailedTo("write the lock", err)
}

// An Edit says how to undo a change to one of the user's objects.
type Edit interface {
	TemplateEdit | MinReplicasEdit | []RouteEdit | []ConfigEdit
}

// RecordEdit notes in the Lease how to undo an edit that is about to be made.
func RecordEdit[E Edit](ctx context.Context, client *kube.Client, held Lock, key string, edit E) error {
	data, err := json.Marshal(edit)
	if err != nil {
		return kube.FailedTo("encode "+key, err)
	}
	// The rollout may have begun with an earlier Serin. The new format makes that one refuse the Lease.
	return Write(ctx, client, held,
		kube.Set(string(data), "metadata", "annotations", key), kube.Set(Format, "metadata", "annotations", FormatKey))
}

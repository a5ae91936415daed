package activities

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	renewTimeout = 5 * time.Second
	longestName  = 100
)

// Lock takes the Deployment's Lease.
func (a *Activities) Lock(ctx context.Context, target canary.Target, labels map[string]string, inventory lock.Inventory) (lock.Lock, error) {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return lock.Lock{}, err
	}
	leases := client.CoordinationV1().Leases(target.Namespace)
	wanted := lock.NewLease(target, labels, inventory, activity.GetInfo(ctx).WorkflowExecution.ID, time.Now())
	lease, err := leases.Create(ctx, wanted, metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) {
		if lease, err = leases.Get(ctx, wanted.Name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return lock.Lock{}, errors.New("take the lock: it was released just now") // not wrapped, so that it is retried
		}
	}
	if err != nil {
		return lock.Lock{}, failedTo("take the lock", err)
	}
	if lock.Holder(lease) != target.ID {
		return lock.Lock{}, lock.Occupied(lease)
	}
	return lock.Lock{Target: target, UID: lease.UID, Taken: lease.CreationTimestamp.Time, Expiry: inventory.Expiry}, nil
}

// Listening says which controls on the Lease a rollout takes.
type Listening struct {
	ToControls bool `json:"toControls,omitempty"`
	// Answered is the ID of the one that it took last.
	Answered string `json:"answered,omitempty"`
}

// KeepLock renews the Lease until it is cancelled, or returns a control that someone has put there. It fails when the Lease is lost,
// or has gone unrenewed for so long that others take it for abandoned; that bounds every wait on a cluster that is down.
// With heedAbort, it also fails with a reason to roll back.
func (a *Activities) KeepLock(ctx context.Context, held lock.Lock, heedAbort bool, listening Listening) (lock.Control, error) {
	var control lock.Control
	err := a.keepLockUntil(ctx, held, func(client *kube.Client, lease *coordinationv1.Lease) (bool, error) {
		if heedAbort {
			if err := reasonToRollBack(lease, connect.Expiry(client.LatestConfig())); err != nil {
				return true, err
			}
		}
		control = lock.WaitingControl(lease, time.Now())
		return listening.ToControls && control.ID != "" && control.ID != listening.Answered, nil
	})
	return control, err
}

// ShareProgress writes on the Lease what people on other machines are shown.
func (a *Activities) ShareProgress(ctx context.Context, held lock.Lock, progress lock.Progress) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	data, err := json.Marshal(progress)
	if err != nil {
		return failedTo("encode the progress", err)
	}
	return writeLock(ctx, client, held, kube.Set(string(data), "metadata", "annotations", lock.ProgressKey))
}

// keepLockUntil shows the Lease to inspect whenever it changes.
func (a *Activities) keepLockUntil(ctx context.Context, held lock.Lock,
	inspect func(*kube.Client, *coordinationv1.Lease) (done bool, _ error),
) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	watches := client.NewWatchSet(held.Namespace)
	defer watches.Close()
	feed := watches.Lease(held.LockName())
	for renewed, tried, seen := time.Now(), (time.Time{}), false; ; {
		if err := rest(ctx, watches.Changed, heartbeatEvery); err != nil {
			return err
		}
		lease := feed.One()
		ours := lease != nil && lease.UID == held.UID && lock.Holder(lease) == held.Identity()
		if ours {
			if done, err := inspect(client, lease); done {
				return err
			}
		}
		if seen = seen || ours; seen && lease == nil {
			return lockLost(held)
		}
		if filling := !seen && time.Since(renewed) < time.Second; filling || time.Since(tried) < heartbeatEvery || ours && time.Duration(lock.Silence(lease, time.Now())) < lock.RenewEvery {
			continue
		}
		tried = time.Now()
		err := a.renew(ctx, held)
		switch {
		case err == nil:
			renewed = time.Now()
		case VerdictOf(err) != nil, kube.Permanent(err):
			return err
		case time.Since(renewed) > lock.StaleAfter:
			return verdict.New(spec.Inconclusive, spec.CauseClusterError, "the cluster has failed for %s: %v", spec.Duration(lock.StaleAfter), err)
		}
	}
}

func reasonToRollBack(lease *coordinationv1.Lease, credentialsEnd time.Time) error {
	if by := lease.Annotations[lock.AbortKey]; by != "" {
		return verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s, through the Lease", words.Line(by, longestName))
	}
	if credentialsEnd.IsZero() || time.Until(credentialsEnd) > connect.TimeToRollBack {
		return nil
	}
	// A promotion or an undo goes on: Kubernetes finishes it with no credentials.
	if record, err := lock.Read(lease); err != nil || record.Template != nil || record.Inventory.Canary == "" {
		return nil //nolint:nilerr // a damaged Lease is for the clean-up to report
	}
	return verdict.New(spec.Inconclusive, spec.CauseCredentialsExpiring,
		"the rollout's credentials expire at %s, and could not remove the canary after that", credentialsEnd.UTC().Format(time.RFC3339))
}

func (a *Activities) renew(ctx context.Context, held lock.Lock) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, renewTimeout)
	defer cancel()
	if err := writeLock(ctx, client, held, kube.Set(metav1.NowMicro(), "spec", "renewTime")); err != nil {
		return err
	}
	// Only a holder of the Lease may keep the canary alive. Five more renewals come before the deadline.
	if err := postponeExpiry(ctx, client, held); VerdictOf(err) != nil || kube.Permanent(err) {
		return err
	}
	return nil
}

// Unlock deletes the Lease, if this lock is still held.
func (a *Activities) Unlock(ctx context.Context, held lock.Lock) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	leases := client.CoordinationV1().Leases(held.Namespace)
	err = kube.OnFreshRead(func() error {
		lease, err := leases.Get(ctx, held.LockName(), metav1.GetOptions{})
		if err != nil || lock.Holder(lease) != held.Identity() {
			return err
		}
		return leases.Delete(ctx, lease.Name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return failedTo("release the lock", err)
}

// GiveUpLock leaves the Lease with no holder, so that a clean-up need not wait for it to go stale.
func (a *Activities) GiveUpLock(ctx context.Context, held lock.Lock) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	return writeLock(ctx, client, held, kube.Set("", "spec", "holderIdentity"))
}

// TakenOver reports whether someone else holds the Lease now, and so answers for all that is left.
// If it cannot be read, going on with the rollback is the safe guess.
func (a *Activities) TakenOver(ctx context.Context, held lock.Lock) (bool, error) {
	client, err := a.Connections.Client(held.Connection)
	return err == nil && takenOver(ctx, client, held), err
}

func takenOver(ctx context.Context, client *kube.Client, held lock.Lock) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	return err == nil && lock.Holder(lease) != held.Identity()
}

// holding returns the client of a rollout that still has its Lease.
func (a *Activities) holding(ctx context.Context, held lock.Lock) (*kube.Client, error) {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return nil, err
	}
	return client, checkLock(ctx, client, held)
}

func checkLock(ctx context.Context, client *kube.Client, held lock.Lock) error {
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (lock.Holder(lease) != held.Identity() || lease.DeletionTimestamp != nil) {
		return lockLost(held)
	}
	return failedTo("read the lock", err)
}

func lockLost(held lock.Lock) error {
	return verdict.New(spec.Aborted, spec.CauseLockLost, "someone removed or took over this rollout's lock, Lease %s", held.LockName())
}

func writeLock(ctx context.Context, client *kube.Client, held lock.Lock, changes ...kube.Operation) error {
	isHeld := kube.Require(held.Identity(), "spec", "holderIdentity")
	_, err := kube.Patch(ctx, client.CoordinationV1().Leases(held.Namespace), held.LockName(), append([]kube.Operation{isHeld}, changes...)...)
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		if lost := checkLock(ctx, client, held); lost != nil {
			return lost
		}
	}
	return failedTo("write the lock", err)
}

// record notes in the Lease how to undo an edit that is about to be made.
func record[Edit lock.TemplateEdit | lock.MinReplicasEdit | []lock.RouteEdit | []lock.ConfigEdit](ctx context.Context, client *kube.Client, held lock.Lock, key string, edit Edit) error {
	data, err := json.Marshal(edit)
	if err != nil {
		return failedTo("encode "+key, err)
	}
	// The rollout may have begun with an earlier Serin, which must not try to read this.
	return writeLock(ctx, client, held,
		kube.Set(string(data), "metadata", "annotations", key), kube.Set(lock.Format, "metadata", "annotations", lock.FormatKey))
}

package lock

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
)

// AskAbort asks the rollout that holds the Lease to roll back, on whichever Temporal it runs. One that has just ended is no error.
func AskAbort(ctx context.Context, client *kube.Client, lease *coordinationv1.Lease, by string) error {
	_, err := kube.Patch(ctx, client.CoordinationV1().Leases(lease.Namespace), lease.Name,
		kube.Require(string(lease.UID), "metadata", "uid"), kube.Set(by, "metadata", "annotations", AbortKey))
	if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) {
		return nil
	}
	return err
}

// AbandonIfSilent reports whether it has marked the Lease as abandoned, since a live worker would have renewed it after the abort was
// asked for. Waiting until it counts as abandoned would leave the canary serving.
func AbandonIfSilent(ctx context.Context, client *kube.Client, lease *coordinationv1.Lease, askedAt time.Time) bool {
	if time.Since(askedAt) <= TimeToAnswer || !IsOverdue(lease, time.Now()) {
		return false
	}
	_, err := kube.Patch(ctx, client.CoordinationV1().Leases(lease.Namespace), lease.Name,
		kube.Unchanged(lease), kube.Set("", "spec", "holderIdentity"))
	return err == nil
}

// IsOverdue reports that a live worker would have renewed the Lease by now.
func IsOverdue(lease *coordinationv1.Lease, now time.Time) bool {
	return time.Duration(Silence(lease, now)) > RenewEvery+TimeToAnswer
}

// MakeWay aborts the rollout that holds the Deployment's Lease, and waits until the Lease is free or the deadline has passed.
// It returns that rollout's ID, if there was one. A rollout with no canary, such as someone's own undo, is only waited for.
func MakeWay(ctx context.Context, client *kube.Client, target canary.Target, by string, deadline time.Time) (aborted string, _ error) {
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	cache, began := watches.Lease(target.LockName()), time.Now()
	err := await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		lease, again := cache.One(), now.Add(time.Second) // no change tells that a worker has fallen silent
		if lease == nil || !IsSerins(lease) || Abandoned(lease, now) || now.After(deadline) || AbandonIfSilent(ctx, client, lease, began) {
			return true, now, nil
		}
		if record, err := Read(lease); err != nil || record.Canary == "" || record.AbortAsked {
			return false, again, nil
		}
		aborted = TargetOf(lease).ID
		return false, again, kube.FailedTo("abort rollout "+aborted, AskAbort(ctx, client, lease, by))
	})
	return aborted, err
}

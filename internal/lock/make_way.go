package lock

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
)

// MakeWay aborts the rollout that holds the Deployment's Lease, on whichever Temporal it runs, and waits until the Lease is free or the
// deadline has passed. A rollout with no canary, such as someone's own undo, is only waited for.
func MakeWay(ctx context.Context, client *kube.Client, target canary.Target, by string, deadline time.Time) error {
	watches := client.NewWatchSet(target.Namespace)
	defer watches.Close()
	cache, leases := watches.Lease(target.LockName()), client.CoordinationV1().Leases(target.Namespace)
	return await.UntilDeadline(ctx, watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		lease := cache.One()
		if lease == nil || !IsSerins(lease) || Abandoned(lease, now) || now.After(deadline) {
			return true, now, nil
		}
		again := now.Add(RenewEvery) // no change tells that a Lease has become abandoned
		if record, err := Read(lease); err != nil || record.Canary == "" || record.AbortAsked {
			return false, again, nil
		}
		_, err := kube.Patch(ctx, leases, lease.Name,
			kube.Require(string(lease.UID), "metadata", "uid"), kube.Set(by, "metadata", "annotations", AbortKey))
		if apierrors.IsNotFound(err) || apierrors.IsInvalid(err) { // that rollout has just ended
			err = nil
		}
		return false, again, kube.FailedTo("abort the other rollout", err)
	})
}

package lock

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
)

// JobExpired reports whether the Job has passed its deadline, or is being deleted.
func JobExpired(job *batchv1.Job) bool {
	return job.DeletionTimestamp != nil || health.JobHas(job, batchv1.JobFailureTarget) || health.JobHas(job, batchv1.JobFailed)
}

// ExpiresIn is the patch that records on the Lease when the canary expires.
func ExpiresIn(left time.Duration) kube.Operation {
	return kube.Set(time.Now().Add(left).UTC().Format(time.RFC3339), "metadata", "annotations", ExpiresKey)
}

// LiveExpiry returns the rollout's expiry Job. It is nil if the Job was never created, has expired, or is gone.
func LiveExpiry(ctx context.Context, client *kube.Client, held Lock) (*batchv1.Job, error) {
	if held.Expiry == "" {
		return nil, nil
	}
	job, err := client.BatchV1().Jobs(held.Namespace).Get(ctx, held.Expiry, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (!held.Made(job) || JobExpired(job)) {
		return nil, nil
	}
	return job, kube.FailedTo("read Job "+held.Expiry, err)
}

// postponeExpiry moves the Job's deadline, and records that in the Lease.
func postponeExpiry(ctx context.Context, client *kube.Client, held Lock) error {
	job, err := LiveExpiry(ctx, client, held)
	if err != nil || job == nil || job.Status.StartTime == nil || ptr.Deref(job.Spec.Suspend, false) {
		return err
	}
	deadline := max(time.Since(job.Status.StartTime.Time), 0) + canary.ExpiresAfter
	postpone := kube.Set(int64(deadline.Seconds()), "spec", "activeDeadlineSeconds")
	job, err = kube.Patch(ctx, client.BatchV1().Jobs(held.Namespace), job.Name, postpone)
	switch {
	case apierrors.IsNotFound(err), err == nil && JobExpired(job):
		return nil
	case err != nil:
		return kube.FailedTo("postpone Job "+held.Expiry, err)
	default:
		return Write(ctx, client, held, ExpiresIn(canary.ExpiresAfter))
	}
}

// SuspendExpiry stops the Job's clock for good, before requests come to depend on the canary.
func SuspendExpiry(ctx context.Context, client *kube.Client, held Lock) error {
	job, err := kube.Patch(ctx, client.BatchV1().Jobs(held.Namespace), held.Expiry,
		kube.Require(held.ID, "metadata", "labels", canary.RolloutLabel), kube.Set(true, "spec", "suspend"))
	if apierrors.IsNotFound(err) || err == nil && JobExpired(job) {
		return canary.Deleted("Job", held.Expiry)
	}
	return kube.FailedTo("suspend Job "+held.Expiry, err)
}

// HasExpired reports whether a missing canary was removed by its Job's deadline. If not, someone deleted it.
func HasExpired(ctx context.Context, client *kube.Client, held Lock) (bool, error) {
	// The Job's deadline is in whole seconds, and on the cluster's clock.
	const slack = 10 * time.Second
	if job, err := LiveExpiry(ctx, client, held); err != nil || job != nil {
		return false, err
	}
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read the lock: %w", err)
	}
	deadline, err := time.Parse(time.RFC3339, lease.Annotations[ExpiresKey])
	return err == nil && time.Until(deadline) < slack, nil
}

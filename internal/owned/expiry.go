package owned

import (
	"context"
	"errors"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
)

// CreateExpiry creates the Job that removes the canary once no worker watches it, and returns it as the canary's owner.
func CreateExpiry(ctx context.Context, client *kube.Client, held lock.Lock, deployment *appsv1.Deployment) (metav1.OwnerReference, error) {
	job, err := lock.LiveExpiry(ctx, client, held) // so that a retry has only one write left to get through
	if err == nil && job == nil {
		job, err = Create(ctx, client.BatchV1().Jobs(held.Namespace), held, held.Target.Expiry(deployment))
	}
	if err == nil && lock.JobExpired(job) {
		err = errors.New("the one that expired is still there") // not wrapped, so that it is retried
	}
	if err == nil {
		err = lock.Write(ctx, client, held, lock.ExpiresIn(canary.ExpiresAfter-time.Since(job.CreationTimestamp.Time)))
	}
	if err != nil {
		return metav1.OwnerReference{}, kube.FailedTo("create Job "+held.Expiry, err)
	}
	return metav1.OwnerReference{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: job.Name, UID: job.UID}, nil
}

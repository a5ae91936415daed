package activities

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/words"
)

// planExpiry goes on without a Job that cannot be had, and says what is lost.
func (p *planning) planExpiry(ctx context.Context) error {
	if p.result.Canary == nil {
		return nil
	}
	job := p.target.Expiry(p.result.Canary)
	lacking, err := p.client.Lacking(ctx, p.target.Namespace,
		[]kube.Need{{Group: "batch", Resource: "jobs", Name: job.Name, Verbs: strings.Fields("get create patch delete")}})
	if err != nil {
		return err
	}
	why := "it lacks the permissions " + strings.Join(lacking, "; ")
	if len(lacking) == 0 {
		if err = tryCreate(ctx, p.client.BatchV1().Jobs(p.target.Namespace), job); !kube.Permanent(err) {
			p.result.Expiry = job.Name
			return failedTo("try to create Job "+job.Name, err)
		}
		why = "the cluster rejects it: " + words.Line(p.result.Stable.Templates.Redact(err.Error()), longestMessage)
	}
	p.warnings = append(p.warnings, "if this rollout loses its worker, the canary serves on unwatched: "+
		"Serin cannot create the Job that would remove it, as "+why)
	return nil
}

// CreateExpiry creates the Job that removes the canary once no worker watches it, and returns it as the canary's owner.
func (a *Activities) CreateExpiry(ctx context.Context, held lock.Lock, deployment *appsv1.Deployment) (metav1.OwnerReference, error) {
	client, err := a.holding(ctx, held)
	if err != nil {
		return metav1.OwnerReference{}, err
	}
	job, err := liveExpiry(ctx, client, held) // so that a retry has only one write left to get through
	if err == nil && job == nil {
		job, err = create(ctx, client.BatchV1().Jobs(held.Namespace), held, held.Target.Expiry(deployment))
	}
	if err == nil && hasExpired(job) {
		err = errors.New("the one that expired is still there") // not wrapped, so that it is retried
	}
	if err == nil {
		err = writeLock(ctx, client, held, expiresIn(canary.ExpiresAfter-time.Since(job.CreationTimestamp.Time)))
	}
	if err != nil {
		return metav1.OwnerReference{}, failedTo("create Job "+held.Expiry, err)
	}
	return metav1.OwnerReference{APIVersion: batchv1.SchemeGroupVersion.String(), Kind: "Job", Name: job.Name, UID: job.UID}, nil
}

func hasExpired(job *batchv1.Job) bool {
	return job.DeletionTimestamp != nil || hasCondition(job, batchv1.JobFailureTarget) || hasCondition(job, batchv1.JobFailed)
}

func expiresIn(left time.Duration) kube.Operation {
	return kube.Set(time.Now().Add(left).UTC().Format(time.RFC3339), "metadata", "annotations", lock.ExpiresKey)
}

// liveExpiry is nil if the rollout has no Job, has none yet, or has it no more.
func liveExpiry(ctx context.Context, client *kube.Client, held lock.Lock) (*batchv1.Job, error) {
	if held.Expiry == "" {
		return nil, nil
	}
	job, err := client.BatchV1().Jobs(held.Namespace).Get(ctx, held.Expiry, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (!held.Made(job) || hasExpired(job)) {
		return nil, nil
	}
	return job, failedTo("read Job "+held.Expiry, err)
}

// postponeExpiry moves the Job's deadline, and records that in the Lease.
func postponeExpiry(ctx context.Context, client *kube.Client, held lock.Lock) error {
	job, err := liveExpiry(ctx, client, held)
	if err != nil || job == nil || job.Status.StartTime == nil || ptr.Deref(job.Spec.Suspend, false) {
		return err
	}
	deadline := max(time.Since(job.Status.StartTime.Time), 0) + canary.ExpiresAfter
	job, err = kube.Patch(ctx, client.BatchV1().Jobs(held.Namespace), job.Name, kube.Set(int64(deadline.Seconds()), "spec", "activeDeadlineSeconds"))
	switch {
	case apierrors.IsNotFound(err), err == nil && hasExpired(job):
		return nil
	case err != nil:
		return failedTo("postpone Job "+held.Expiry, err)
	default:
		return writeLock(ctx, client, held, expiresIn(canary.ExpiresAfter))
	}
}

// SuspendExpiry stops the Job's clock for good, before requests come to depend on the canary.
func (a *Activities) SuspendExpiry(ctx context.Context, held lock.Lock) error {
	client, err := a.Connections.Client(held.Connection)
	if err != nil {
		return err
	}
	job, err := kube.Patch(ctx, client.BatchV1().Jobs(held.Namespace), held.Expiry,
		kube.Require(held.ID, "metadata", "labels", canary.RolloutLabel), kube.Set(true, "spec", "suspend"))
	if apierrors.IsNotFound(err) || err == nil && hasExpired(job) {
		return deleted("Job", held.Expiry)
	}
	return failedTo("suspend Job "+held.Expiry, err)
}

// HasExpired tells a canary that Kubernetes has removed from one that someone deleted before its deadline.
func (a *Activities) HasExpired(ctx context.Context, held lock.Lock) (bool, error) {
	// The Job's deadline is in whole seconds, and on the cluster's clock.
	const slack = 10 * time.Second
	client, err := a.holding(ctx, held)
	if err != nil {
		return false, err
	}
	if job, err := liveExpiry(ctx, client, held); err != nil || job != nil {
		return false, err
	}
	lease, err := client.CoordinationV1().Leases(held.Namespace).Get(ctx, held.LockName(), metav1.GetOptions{})
	if err != nil {
		return false, fmt.Errorf("read the lock: %w", err)
	}
	deadline, err := time.Parse(time.RFC3339, lease.Annotations[lock.ExpiresKey])
	return err == nil && time.Until(deadline) < slack, nil
}

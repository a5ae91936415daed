package owned

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// StartedHook is a hook's Job.
type StartedHook struct {
	UID types.UID `json:"uid"`
	// Earlier is set if an earlier command created it.
	Earlier bool `json:"earlier,omitempty"`
}

// StartHook creates the Job, unless it is running or has succeeded. So no retry runs it twice.
// It replaces a Job that failed for an earlier command, as the cause may have been put right since.
func StartHook(ctx context.Context, client *kube.Client, job *batchv1.Job) (StartedHook, error) {
	jobs := client.BatchV1().Jobs(job.Namespace)
	live, err := jobs.Create(ctx, job, metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) {
		live, err = kube.GetIfThere(ctx, jobs, job.Name)
	}
	if err != nil {
		return StartedHook{}, kube.FailedTo("create Job "+job.Name, err)
	}
	if live != nil && live.DeletionTimestamp == nil {
		earlier := live.Annotations[canary.AttemptKey] != job.Annotations[canary.AttemptKey]
		if !earlier || !health.JobHas(live, batchv1.JobFailed) {
			return StartedHook{UID: live.UID, Earlier: earlier}, nil
		}
		err = DeleteHook(ctx, client, job.Namespace, job.Name, live.UID)
	}
	return StartedHook{}, cmp.Or(err, fmt.Errorf("create Job %s: the one that failed is still there", job.Name)) // that is retried
}

// DeleteHook deletes a hook's Job with its pods.
func DeleteHook(ctx context.Context, client *kube.Client, namespace, name string, uid types.UID) error {
	err := client.BatchV1().Jobs(namespace).Delete(ctx, name, metav1.DeleteOptions{
		Preconditions: metav1.NewUIDPreconditions(string(uid)), PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return kube.FailedTo("delete Job "+name, err)
}

// DeleteEarlierHooks deletes the finished Jobs of other versions. It fails if one is still running, since two migrations must not overlap.
func DeleteEarlierHooks(ctx context.Context, client *kube.Client, hooks []protocol.Hook) error {
	namespace, group := hooks[0].Job.Namespace, hooks[0].Job.Labels[canary.HooksLabel]
	jobs, err := client.BatchV1().Jobs(namespace).List(ctx, metav1.ListOptions{LabelSelector: canary.HooksLabel + "=" + group})
	if err != nil {
		return kube.FailedTo("list Jobs", err)
	}
	for _, job := range jobs.Items {
		if slices.ContainsFunc(hooks, func(hook protocol.Hook) bool { return hook.Job.Name == job.Name }) {
			continue
		}
		if !health.JobHas(&job, batchv1.JobComplete) && !health.JobHas(&job, batchv1.JobFailed) {
			return verdict.New(spec.Inconclusive, spec.CauseHook, "Job %s, a hook of another version, has not finished", job.Name)
		}
		if err := DeleteHook(ctx, client, namespace, job.Name, job.UID); err != nil {
			return err
		}
	}
	return nil
}

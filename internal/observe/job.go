package observe

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// AwaitJob waits for a check's Job, and returns nil if it succeeds. A test that never ran says nothing of the release.
func AwaitJob(
	ctx context.Context, client *kube.Client, rollout RolloutRef, check string, deadline time.Time,
) (found *verdict.Verdict, _ error) {
	s := startWatches(client, rollout)
	defer s.set.Close()
	name := s.JobName(check)
	jobs, pods := s.set.Job(name), s.set.Pods(s.JobPodSelector(check))
	unrun := func(format string, args ...any) *verdict.Verdict {
		return verdict.New(spec.Inconclusive, spec.CauseSourceError, "Job %s %s", name, fmt.Sprintf(format, args...))
	}
	err := await.UntilDeadline(ctx, s.set, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		job := jobs.One()
		if job == nil {
			_, err := s.client.BatchV1().Jobs(s.Namespace).Get(ctx, name, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				return false, deadline, kube.FailedTo("read Job "+name, err)
			}
			found = unrun("was deleted before it ended")
			return true, now, nil
		}
		all := pods.All()
		if health.JobHas(job, batchv1.JobFailed) { // the cache of pods may be behind
			listed, err := kube.ListPods(ctx, s.client, s.Namespace, s.JobPodSelector(check))
			if err != nil {
				return false, now, err
			}
			all = listed
		}
		ran := health.LatestRun(all)
		failed := health.JobHas(job, batchv1.JobFailed) || health.HasFailed(all, job.Spec.Template.Spec.Containers)
		switch missing := health.FirstFault(all); {
		case health.JobHas(job, batchv1.JobComplete), health.Succeeded(all, job.Spec.Template.Spec.Containers):
		case ran != nil && (failed || now.After(deadline)):
			found = s.failedJob(ctx, job, ran, failed)
		case missing != nil && missing.Cause == spec.CauseImagePull:
			found = unrun("cannot run: %s", missing.Reason)
		case now.After(deadline), health.JobHas(job, batchv1.JobFailed):
			found = unrun("did not start: see `kubectl -n %s get events`", s.Namespace)
		default:
			return false, deadline, nil
		}
		return true, now, nil
	})
	return found, err
}

func (s *watches) failedJob(ctx context.Context, job *batchv1.Job, ran *health.Fault, exited bool) *verdict.Verdict {
	failure := verdict.New(spec.Failed, spec.Cause(spec.CheckJob), "Job %s failed", job.Name)
	if !exited {
		failure.Reason = fmt.Sprintf("Job %s was still running at its timeout", job.Name)
	}
	ran.Verdict = failure
	return s.explain(ctx, ran)
}

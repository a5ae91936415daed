package activities

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// CreateJob starts a smoke test.
func (a *Activities) CreateJob(ctx context.Context, held lock.Lock, job *batchv1.Job) error {
	client, err := a.holding(ctx, held)
	if err == nil {
		_, err = create(ctx, client.BatchV1().Jobs(held.Namespace), held, job)
	}
	return failedTo("create Job "+job.Name, err)
}

// DeleteJob deletes a smoke test.
func (a *Activities) DeleteJob(ctx context.Context, target canary.Target, name string) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = remove(ctx, client.BatchV1().Jobs(target.Namespace), target, name)
	}
	return failedTo("delete Job "+name, err)
}

// AwaitJob waits for a check's Job, and returns nil if it succeeds. A test that never ran says nothing of the release.
func (a *Activities) AwaitJob(ctx context.Context, subject Subject, check string, deadline time.Time) (found *verdict.Verdict, _ error) {
	s, err := a.follow(subject)
	if err != nil {
		return nil, err
	}
	defer s.watches.Close()
	name := s.JobName(check)
	jobs, pods := s.watches.Job(name), s.watches.Pods(s.JobPodSelector(check))
	unrun := func(format string, args ...any) *verdict.Verdict {
		return verdict.New(spec.Inconclusive, spec.CauseSourceError, "Job %s %s", name, fmt.Sprintf(format, args...))
	}
	err = awaitUntil(ctx, s.watches, &struct{}{}, deadline, func(now time.Time) (bool, time.Time, error) {
		job := jobs.One()
		if job == nil {
			_, err := s.client.BatchV1().Jobs(s.Namespace).Get(ctx, name, metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				return false, deadline, failedTo("read Job "+name, err)
			}
			found = unrun("was deleted before it ended")
			return true, now, nil
		}
		all := pods.All()
		if hasCondition(job, batchv1.JobFailed) { // the pods' feed may be behind
			if all, err = listPods(ctx, s.client, s.Namespace, s.JobPodSelector(check)); err != nil {
				return false, now, err
			}
		}
		ran := health.LatestRun(all)
		failed := hasCondition(job, batchv1.JobFailed) || health.HasFailed(all, job.Spec.Template.Spec.Containers)
		switch missing := health.FirstFault(all); {
		case hasCondition(job, batchv1.JobComplete), health.Succeeded(all, job.Spec.Template.Spec.Containers):
		case ran != nil && (failed || now.After(deadline)):
			found = s.failedJob(ctx, job, ran, failed)
		case missing != nil && missing.Cause == spec.CauseImagePull:
			found = unrun("cannot run: %s", missing.Reason)
		case now.After(deadline), hasCondition(job, batchv1.JobFailed):
			found = unrun("did not start: see `kubectl -n %s get events`", s.Namespace)
		default:
			return false, deadline, nil
		}
		return true, now, nil
	})
	return found, err
}

func (s *sides) failedJob(ctx context.Context, job *batchv1.Job, ran *health.Fault, exited bool) *verdict.Verdict {
	failure := verdict.New(spec.Failed, spec.Cause(spec.CheckJob), "Job %s failed", job.Name)
	if !exited {
		failure.Reason = fmt.Sprintf("Job %s was still running at its timeout", job.Name)
	}
	ran.Verdict = failure
	return s.explain(ctx, ran)
}

func hasCondition(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue })
}

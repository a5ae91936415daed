package observe

import (
	"cmp"
	"context"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// HookWait is a hook's Job to wait for.
type HookWait struct {
	Rollout  RolloutRef    `json:"rollout"`
	Hook     protocol.Hook `json:"hook"`
	UID      types.UID     `json:"uid"`
	Deadline time.Time     `json:"deadline"`
}

// HookResult has no Failure if the hook has succeeded.
type HookResult struct {
	Failure *verdict.Verdict `json:"failure,omitempty"`
	// NeverRan is set if no container has started. Such a Job must be deleted, or it could start later with nobody watching.
	NeverRan bool `json:"neverRan,omitempty"`
}

// AwaitHook waits, as Helm does, until the Job is complete or has used up its own retries.
func AwaitHook(ctx context.Context, client *kube.Client, hook HookWait) (result HookResult, _ error) {
	namespace, name := hook.Rollout.Namespace, hook.Hook.Job.Name
	set := client.NewWatchSet(namespace)
	defer set.Close()
	selector := batchv1.ControllerUidLabel + "=" + string(hook.UID)
	jobs, pods := set.Job(name), set.Pods(selector)
	var fault *health.Fault
	err := await.UntilDeadline(ctx, set, &struct{}{}, hook.Deadline, func(now time.Time) (_ bool, _ time.Time, err error) {
		job, all := jobs.One(), pods.All()
		if job == nil || job.UID != hook.UID || health.JobHas(job, batchv1.JobFailed) { // the caches may be behind
			var listErr error
			job, err = kube.GetIfThere(ctx, client.BatchV1().Jobs(namespace), name)
			all, listErr = kube.ListPods(ctx, client, namespace, selector)
			if err := cmp.Or(err, listErr); err != nil {
				return false, now, err
			}
		}
		var done bool
		done, result, fault = hookResult(hook, job, all, now)
		return done, hook.Deadline, nil
	})
	if err == nil && fault != nil {
		fault.Verdict = result.Failure
		templates := template.Pair{Old: hook.Rollout.Stable.Templates.New, New: hook.Hook.Job.Spec.Template}
		result.Failure = Logs{Client: client, Namespace: namespace, Templates: templates, Secrets: hook.Rollout.Secrets}.Explain(ctx, fault)
		result.Failure.Details = append(result.Failure.Details, "(the whole log: kubectl -n "+namespace+" logs job/"+name+")")
	}
	return result, err
}

// hookResult also returns the container whose log explains a failure, if there is one. The Job is nil if it is gone.
func hookResult(hook HookWait, job *batchv1.Job, pods []*corev1.Pod, now time.Time) (done bool, _ HookResult, ran *health.Fault) {
	failure := func(outcome spec.Outcome, what string) *verdict.Verdict {
		return verdict.New(outcome, spec.CauseHook, "hook %s, run as Job %s, %s", hook.Hook.Name, hook.Hook.Job.Name, what)
	}
	ran = health.LatestRun(pods)
	switch cannotStart := health.FirstFault(pods); {
	case job == nil || job.UID != hook.UID:
		return true, HookResult{Failure: failure(spec.Inconclusive, "was deleted before it ended")}, nil
	case health.JobHas(job, batchv1.JobComplete):
		return true, HookResult{}, nil
	case health.JobHas(job, batchv1.JobFailed):
		return true, HookResult{Failure: failure(spec.Failed, "failed")}, ran
	case ran == nil && cannotStart != nil && cannotStart.Cause == spec.CauseImagePull:
		return true, HookResult{Failure: failure(spec.Failed, "cannot run: "+cannotStart.Reason), NeverRan: true}, nil
	case !now.After(hook.Deadline):
		return false, HookResult{}, nil
	case ran == nil && job.Status.Failed == 0:
		return true, HookResult{Failure: failure(spec.Inconclusive, "did not start: see the namespace's Events"), NeverRan: true}, nil
	default:
		return true, HookResult{Failure: failure(spec.Inconclusive, "had not ended at its timeout, and is left running")}, ran
	}
}

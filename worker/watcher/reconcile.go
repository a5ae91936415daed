package watcher

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// busyInterval is how often a new template looks whether the rollout before it has ended.
const busyInterval = time.Second

func (w *Watcher) reconcile(ctx context.Context, name cache.ObjectName) error {
	deployment, err := w.get(ctx, name)
	if err != nil || deployment == nil {
		w.attempts.forget(name)
		return err
	}
	policy := gitops.NoPolicy
	if gitops.OptedIn(deployment) {
		policy, err = w.policyOf(ctx, deployment)
		if err != nil {
			return err
		}
	}
	next := decide(deployment, policy, time.Now())
	if next != examine {
		w.attempts.forget(name)
		return w.act(ctx, deployment, next)
	}
	next, err = w.examine(ctx, deployment, policy)
	if err != nil {
		return err
	}
	return w.act(ctx, deployment, next)
}

func (w *Watcher) examine(ctx context.Context, deployment *appsv1.Deployment, policy gitops.Policy) (action, error) {
	name, state := cache.MetaObjectToName(deployment), gitops.StateOf(deployment)
	if isStale := string(state) != deployment.Annotations[gitops.StatusKey]; isStale { // else an old failure would fail the fix's sync
		_, err := gitops.Write(ctx, w.Client, deployment, gitops.Waiting, "A new template waits for its canary")
		return leave, err
	}
	if state == gitops.Refused {
		defaults, err := kube.GetIfThere(ctx, w.Client.CoreV1().ConfigMaps(name.Namespace), settings.ConfigMap)
		if err == nil { // else the waits alone decide
			w.attempts.noteDefaults(name, ptr.Deref(defaults, corev1.ConfigMap{}).ResourceVersion)
		}
	}
	if wait := w.attempts.wait(deployment, time.Now()); wait > 0 {
		w.queue.AddAfter(name, wait)
		return leave, nil
	}
	lease, err := kube.GetIfThere(ctx, w.Client.CoordinationV1().Leases(name.Namespace), canary.Target{Deployment: name.Name}.LockName())
	if err != nil {
		return leave, kube.FailedTo("read the lock", err)
	}
	if lease != nil && lock.IsSerins(lease) && !lock.Abandoned(lease, time.Now()) {
		if state != gitops.Running {
			w.queue.AddAfter(name, busyInterval)
		}
		return leave, nil
	}
	sets, err := gitops.ReplicaSets(ctx, w.Client, deployment)
	return decideHeld(deployment, sets, policy), err
}

// act writes only if the Deployment is still as it was seen. The plan makes the same check for a rollout.
func (w *Watcher) act(ctx context.Context, deployment *appsv1.Deployment, next action) (err error) {
	var isNews bool
	switch next {
	case release:
		isNews, err = true, gitops.Release(ctx, w.Client, deployment)
	case pause:
		isNews, err = gitops.Write(ctx, w.Client, deployment, gitops.Idle, "Serin keeps it paused between releases")
	case await:
		isNews, err = gitops.Write(ctx, w.Client, deployment, gitops.Waiting, "It has no pods, so its new template is tested once it has")
	case reject:
		isNews, err = gitops.Write(ctx, w.Client, deployment, gitops.Failed, gitops.RejectedMessage)
	case warn:
		isNews, err = gitops.Write(ctx, w.Client, deployment, gitops.Unprotected, gitops.PolicyMissing)
		if isNews {
			gitops.Warn(ctx, w.Client, deployment, "CanaryPolicyMissing", gitops.PolicyMissing)
		}
	case start:
		isNews, err = w.start(ctx, deployment)
	case leave, examine:
	}
	if isNews && err == nil {
		w.Logger.Info("Acted on a Deployment", zap.Stringer("deployment", cache.MetaObjectToName(deployment)), zap.String("action", string(next)))
	}
	return err
}

// start relies on the workflow ID to make one rollout of what two watchers ask for.
func (w *Watcher) start(ctx context.Context, deployment *appsv1.Deployment) (started bool, _ error) {
	request := protocol.Request{
		Request: spec.Request{Namespace: deployment.Namespace, Deployment: deployment.Name, Waiting: true},
		Origin:  protocol.Origin{Watched: template.Digest(deployment.Spec.Template)}, Connection: w.Connection,
	}
	memo, err := protocol.NewMemo(request)
	if err != nil {
		return false, err
	}
	memo.Cluster = w.Cluster
	_, err = w.Temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: protocol.WorkflowID(w.Cluster, deployment.Namespace, deployment.Name), TaskQueue: w.TaskQueue,
		StaticSummary: protocol.Plain(protocol.Summary(request, memo)), Memo: map[string]any{protocol.MemoKey: memo},
		WorkflowExecutionErrorWhenAlreadyStarted: true,
	}, protocol.RolloutWorkflow, request)
	if _, isRunning := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); isRunning {
		w.queue.AddAfter(cache.MetaObjectToName(deployment), busyInterval)
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("start the workflow: %w", err)
	}
	w.attempts.add(deployment, time.Now())
	return true, nil
}

// Package remote sees and stops a rollout by its Lease alone, as from another machine.
package remote

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// findTimeout is short, since the local history may have the answer.
	findTimeout = 3 * time.Second
	pollEvery   = 500 * time.Millisecond
)

// Rollout is one that the cluster has a record of.
type Rollout struct {
	lock.Record
	client *kube.Client
	lease  *coordinationv1.Lease
}

// Find returns nil if the Deployment has no Lease of Serin's.
func Find(ctx context.Context, client *kube.Client, namespace, deployment string) (*Rollout, error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	lease, err := client.CoordinationV1().Leases(namespace).Get(ctx, canary.Target{Deployment: deployment}.LockName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !lock.IsSerins(lease) {
		return nil, nil
	}
	if err != nil {
		return nil, client.Refusal("", err)
	}
	record, err := lock.Read(lease)
	if err != nil {
		return nil, err
	}
	return &Rollout{record, client, lease}, nil
}

// Status has what the cluster shows. Steps and checks are known only where the rollout runs.
func (r *Rollout) Status(ctx context.Context) (spec.Status, error) {
	status := spec.Status{
		ID: r.ID, Namespace: r.Namespace, Deployment: r.Deployment, Cluster: kube.Address(r.client.Config), Traffic: r.Inventory.Traffic,
		Outcome: spec.Running, StartedAt: r.Taken, Warnings: []string{}, Steps: []spec.StepStatus{},
		Reason: fmt.Sprintf("another Temporal server is releasing %s, and was heard of %s ago", r.Inventory.Change, lock.Silence(r.lease, time.Now())),
	}
	if r.Template != nil {
		status.Phase = spec.PhasePromoting
	}
	if lock.Abandoned(r.lease, time.Now()) {
		status.Outcome, status.Cause = spec.NeedsAttention, spec.CauseAbandoned
		status.Reason = fmt.Sprintf("the release of %s was abandoned, and nobody has watched its canary for %s", r.Inventory.Change, lock.Silence(r.lease, time.Now()))
		status.Next = []string{fmt.Sprintf("Clear it: serin cleanup %s -n %s", r.Deployment, r.Namespace)}
	}
	for name, count := range map[string]*spec.PodCount{r.Deployment: &status.Pods.Stable, r.CanaryName(): &status.Pods.Canary} {
		deployment, err := r.client.AppsV1().Deployments(r.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			*count = spec.PodCount{Ready: deployment.Status.ReadyReplicas, Desired: health.Desired(deployment), Updated: deployment.Status.UpdatedReplicas}
		} else if !apierrors.IsNotFound(err) {
			return status, r.client.Refusal("", err)
		}
	}
	status.Pods.Share = canary.Sizing{Traffic: status.Traffic}.Share(status.Pods.Canary.Ready, status.Pods.Stable.Ready)
	for _, edit := range r.Routes {
		if live, err := kube.CustomObjects[*route.Route](r.client, edit.Resource(), edit.Namespace).Get(ctx, edit.Name, metav1.GetOptions{}); err == nil {
			status.Pods.Share = max(status.Pods.Share, float64(edit.Backends.Weight(live.Spec.Rules)))
		}
	}
	return status, nil
}

// Abort marks the Lease, and waits until it is gone or nobody looks after it.
func (r *Rollout) Abort(ctx context.Context, by string) (gone bool, _ error) {
	leases := r.client.CoordinationV1().Leases(r.Namespace)
	_, err := kube.Patch(ctx, leases, r.lease.Name, kube.Require(string(r.UID), "metadata", "uid"), kube.Set(by, "metadata", "annotations", lock.AbortKey))
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsInvalid(err) {
		return false, r.client.Refusal("", err)
	}
	for ; ctx.Err() == nil; time.Sleep(pollEvery) {
		lease, err := leases.Get(ctx, r.lease.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && lease.UID != r.UID {
			return true, nil
		}
		if err == nil {
			r.lease = lease
		}
		if lock.Abandoned(r.lease, time.Now()) { // which also ends the wait for a cluster that is down
			return false, err
		}
	}
	return false, ctx.Err()
}

// WasPromoted reports whether stable has the tested template of a promotion that Abort saw begin.
func (r *Rollout) WasPromoted(ctx context.Context) (bool, error) {
	record, err := lock.Read(r.lease)
	if err != nil || record.Template == nil {
		return false, err
	}
	stable, err := r.client.AppsV1().Deployments(r.Namespace).Get(ctx, r.Deployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && record.Template.Which(stable.Spec.Template) == template.New, err
}

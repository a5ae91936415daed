// Package remote follows and steers a rollout by its Lease and its Events alone, as from another machine.
package remote

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// findTimeout is short, since the local history may have the answer.
	findTimeout  = 3 * time.Second
	pollInterval = 500 * time.Millisecond
	maxText      = 1000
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

// Running has a status for each Lease, with no count of pods.
func Running(ctx context.Context, client *kube.Client, filter Filter) (running []spec.Status, _ error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	leases, err := client.CoordinationV1().Leases(filter.Namespace).List(ctx, metav1.ListOptions{LabelSelector: canary.RolloutLabel})
	if err != nil {
		return nil, err
	}
	for _, lease := range leases.Items {
		record, _ := lock.Read(&lease) // one that is damaged or of a newer Serin still names its rollout
		if lock.IsSerins(&lease) && cmp.Or(filter.Deployment, record.Deployment) == record.Deployment {
			running = append(running, (&Rollout{record, client, &lease}).leaseStatus())
		}
	}
	return running, nil
}

// refresh reads the Lease again, and keeps the last one if that is gone.
func (r *Rollout) refresh(ctx context.Context) (gone bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, findTimeout)
	defer cancel()
	lease, err := r.client.CoordinationV1().Leases(r.Namespace).Get(ctx, r.lease.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && lease.UID != r.UID {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	r.lease = lease
	if record, err := lock.Read(lease); err == nil {
		r.Record = record
	}
	return false, nil
}

func (r *Rollout) cleanupCommand() string {
	return fmt.Sprintf("serin cleanup %s -n %s", r.Deployment, r.Namespace)
}

// leaseStatus is what the Lease says. Anyone may have written that, so its text is made safe to print.
func (r *Rollout) leaseStatus() spec.Status {
	line := func(text string) string { return words.Line(text, maxText) }
	progress, silence := lock.ProgressOf(r.lease), lock.Silence(r.lease, time.Now())
	status := spec.Status{
		ID: r.ID, Namespace: r.Namespace, Deployment: line(r.Deployment), Cluster: kube.Address(r.client.Config),
		Change: line(r.Inventory.Change), Traffic: r.Inventory.Traffic, Promote: progress.Promote, Outcome: spec.Running, StartedAt: r.Taken,
		Phase: cmp.Or(spec.Phase(line(string(progress.Phase))), spec.PhaseStarting), Paused: progress.Paused, Until: progress.Until,
		Gate:  spec.Gate{Name: line(progress.Gate.Name), Until: progress.Gate.Until},
		Steps: append([]spec.StepStatus{}, progress.Steps...), Approvals: progress.Approvals, Events: progress.Events, Warnings: []string{},
	}
	for i := range status.Events {
		status.Events[i].Text = line(status.Events[i].Text)
	}
	status.Notes = []string{fmt.Sprintf("It runs elsewhere, and its worker was heard of %s ago", silence)}
	if lock.IsOverdue(r.lease, time.Now()) && !lock.Abandoned(r.lease, time.Now()) {
		status.Warnings = []string{fmt.Sprintf("its worker has been silent for %s, so nobody may be judging the canary", silence)}
	}
	if !r.Inventory.SharesProgress {
		status.Phase = ""
		if r.Template != nil {
			status.Phase = spec.PhasePromoting
		}
	}
	if lock.Abandoned(r.lease, time.Now()) {
		status.Outcome, status.Cause, status.Notes = spec.NeedsAttention, spec.CauseAbandoned, nil
		status.Phase, status.Gate, status.Until = "", spec.Gate{}, time.Time{}
		status.Reason = fmt.Sprintf("the release of %s was abandoned, and nobody has watched its canary for %s", status.Change, silence)
		status.Next = []string{"Clear it: " + r.cleanupCommand()}
	}
	return status
}

// Status has what the cluster shows. The checks' numbers are known only where the rollout runs.
func (r *Rollout) Status(ctx context.Context) (spec.Status, error) {
	status := r.leaseStatus()
	for name, count := range map[string]*spec.PodCount{r.Deployment: &status.Pods.Stable, r.CanaryName(): &status.Pods.Canary} {
		deployment, err := r.client.AppsV1().Deployments(r.Namespace).Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			count.Ready, count.Updated = deployment.Status.ReadyReplicas, deployment.Status.UpdatedReplicas
			count.Desired = health.Desired(deployment)
		} else if !apierrors.IsNotFound(err) {
			return status, r.client.Refusal("", err)
		}
	}
	status.Pods.Share = canary.Sizing{Traffic: status.Traffic}.Share(status.Pods.Canary.Ready, status.Pods.Stable.Ready)
	for _, edit := range r.Routes {
		if live, err := observe.Routes(r.client, edit.Ref).Get(ctx, edit.Name, metav1.GetOptions{}); err == nil {
			status.Pods.Share = max(status.Pods.Share, live.Weight(edit.Backends))
		}
	}
	return status, nil
}

// Abort marks the Lease, and waits until it is gone or its worker is.
func (r *Rollout) Abort(ctx context.Context, by string) (gone bool, _ error) {
	if err := lock.AskAbort(ctx, r.client, r.lease, by); err != nil {
		return false, r.client.Refusal("", err)
	}
	askedAt := time.Now()
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (done bool, err error) {
		gone, err = r.refresh(ctx)
		if !gone && err == nil && lock.AbandonIfSilent(ctx, r.client, r.lease, askedAt) {
			return true, nil
		}
		if gone || lock.Abandoned(r.lease, time.Now()) { // which also ends the wait for a cluster that is down
			return true, err
		}
		return false, nil
	})
	return gone, err
}

// WasPromoted reports whether stable has the tested template of a promotion that Abort saw begin.
func (r *Rollout) WasPromoted(ctx context.Context) (bool, error) {
	if r.Template == nil {
		return false, nil
	}
	stable, err := r.client.AppsV1().Deployments(r.Namespace).Get(ctx, r.Deployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && r.Template.Which(stable.Spec.Template) == template.New, err
}

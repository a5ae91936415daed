package activities

import (
	"context"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// FoundLock is a rollout that the cluster has a record of.
type FoundLock struct {
	canary.Target
	Abandoned bool          `json:"abandoned,omitempty"`
	Silence   spec.Duration `json:"silence"`
	Remains   []spec.Change `json:"remains,omitempty"`
	// Unreadable is why it cannot be cleared.
	Unreadable *verdict.Verdict `json:"unreadable,omitempty"`
}

// FindLocks lists Serin's Leases in a namespace, or in all.
func (a *Activities) FindLocks(ctx context.Context, connection string, request protocol.CleanupRequest) (found []FoundLock, _ error) {
	client, err := a.Connections.Client(connection)
	if err != nil {
		return nil, err
	}
	namespaces := []string{request.Namespace}
	if request.AllNamespaces {
		if namespaces = a.Namespaces; len(namespaces) == 0 {
			namespaces = []string{metav1.NamespaceAll}
		}
	}
	var leases []coordinationv1.Lease
	for _, namespace := range namespaces {
		list, err := client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{LabelSelector: canary.RolloutLabel})
		if err != nil {
			return nil, client.Refusal("", err)
		}
		leases = append(leases, list.Items...)
	}
	for _, lease := range leases {
		if !lock.IsSerins(&lease) || len(request.Deployments) > 0 && !slices.Contains(request.Deployments, lock.TargetOf(&lease).Deployment) {
			continue
		}
		record, err := lock.Read(&lease)
		record.Connection = connection
		found = append(found, FoundLock{record.Target, lock.Abandoned(&lease, time.Now()), lock.Silence(&lease, time.Now()), record.Remains(), VerdictOf(err)})
	}
	return found, nil
}

// Recovered is a rollout that a clean-up has taken over.
type Recovered struct {
	lock.Record
	// Promoted is stable's generation if it has the tested template, and else 0.
	Promoted int64 `json:"promoted,omitempty"`
	// Complete is set if stable has at some time had all of its pods ready with that.
	Complete bool `json:"complete,omitempty"`
}

// TakeOver makes this workflow the holder of a rollout's Lease, so that the rollout's own workflow writes nothing more.
// It returns nil if that rollout has no Lease. Without force it refuses one that is still renewed.
func (a *Activities) TakeOver(ctx context.Context, target canary.Target, force bool) (recovered *Recovered, _ error) {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return nil, err
	}
	leases, holder := client.CoordinationV1().Leases(target.Namespace), "cleanup-"+activity.GetInfo(ctx).WorkflowExecution.RunID
	err = kube.OnFreshRead(func() error {
		recovered = nil
		lease, err := leases.Get(ctx, target.LockName(), metav1.GetOptions{})
		if err != nil || !lock.IsSerins(lease) || !target.Made(lease) {
			return err
		}
		if lock.Holder(lease) != holder && !force && !lock.Abandoned(lease, time.Now()) {
			return lock.Occupied(lease)
		}
		record, err := lock.Read(lease)
		if err != nil {
			return err
		}
		record.Connection, record.Holder = target.Connection, holder
		recovered = &Recovered{Record: record}
		if err := recovered.findPromotion(ctx, client); err != nil {
			return err
		}
		_, err = kube.Patch(ctx, leases, lease.Name, kube.Unchanged(lease), kube.Set(holder, "spec", "holderIdentity"), kube.Set(metav1.NowMicro(), "spec", "renewTime"))
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return recovered, failedTo("take over the lock", err)
}

func (r *Recovered) findPromotion(ctx context.Context, client *kube.Client) error {
	edit := r.Template
	if edit == nil {
		return nil
	}
	stable, err := client.AppsV1().Deployments(r.Namespace).Get(ctx, r.Deployment, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil || stable.UID != edit.UID {
		return err
	}
	known, err := templatesOf(ctx, client, stable)
	if err != nil {
		return err
	}
	if edit.Digests != (template.Digests{}) {
		edit.Templates = edit.Digests.Among(known)
	}
	if edit.Which(stable.Spec.Template) != template.New {
		return nil
	}
	r.Promoted, r.Complete = stable.Generation, health.HasCompleted(stable, r.Taken)
	// The right to write a Lease must not become the right to choose a template.
	hasOld := slices.ContainsFunc(known, func(pod corev1.PodTemplateSpec) bool { return edit.Which(pod) == template.Old })
	if mayGoBack := !r.Complete || edit.Undoing; mayGoBack && !hasOld {
		return verdict.New(spec.Refused, spec.CauseUnsafe, "Lease %s would give %s a template that none of its ReplicaSets has: "+
			"set the one you want, and take the annotation %s off the Lease", r.LockName(), stable.Name, lock.TemplateKey)
	}
	return nil
}

// templatesOf lists those of the Deployment's ReplicaSets, and last its own.
func templatesOf(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) (all []corev1.PodTemplateSpec, _ error) {
	ofIt := metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)}
	sets, err := client.AppsV1().ReplicaSets(deployment.Namespace).List(ctx, ofIt)
	if err != nil {
		return nil, err
	}
	for _, set := range sets.Items {
		if metav1.IsControlledBy(&set, deployment) {
			all = append(all, template.Of(&set))
		}
	}
	return append(all, deployment.Spec.Template), nil
}

// NamespaceIsGone reports whether it is deleted, or being so. A dry run tells that without the right to read namespaces.
func (a *Activities) NamespaceIsGone(ctx context.Context, target canary.Target) (bool, error) {
	client, err := a.Connections.Client(target.Connection)
	if err != nil {
		return false, err
	}
	_, err = client.CoordinationV1().Leases(target.Namespace).Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: target.LockName()}}, dryRun)
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), nil
}

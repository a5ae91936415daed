package lock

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
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Found is a rollout that has a Lease.
type Found struct {
	canary.Target
	Abandoned bool          `json:"abandoned,omitempty"`
	Silence   spec.Duration `json:"silence"`
	Remains   []spec.Change `json:"remains,omitempty"`
	// Unreadable is why it cannot be cleared.
	Unreadable *verdict.Verdict `json:"unreadable,omitempty"`
}

// Find lists Serin's Leases in one namespace, or in all that the worker serves. No served namespaces means every one.
func Find(
	ctx context.Context, client *kube.Client, connection string, request protocol.CleanupRequest, served []string,
) (found []Found, _ error) {
	namespaces := []string{request.Namespace}
	if request.AllNamespaces && len(served) > 0 {
		namespaces = served
	} else if request.AllNamespaces {
		namespaces = []string{metav1.NamespaceAll}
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
		if !IsSerins(&lease) || len(request.Deployments) > 0 && !slices.Contains(request.Deployments, TargetOf(&lease).Deployment) {
			continue
		}
		record, err := Read(&lease)
		record.Connection = connection
		now := time.Now()
		found = append(found, Found{record.Target, Abandoned(&lease, now), Silence(&lease, now), record.Remains(), verdict.In(err)})
	}
	return found, nil
}

// Recovered is a rollout that a clean-up has taken over.
type Recovered struct {
	Record
	// Promoted is stable's generation if it has the tested template, and else 0.
	Promoted int64 `json:"promoted,omitempty"`
	// Complete is set if all of stable's pods have been ready with the tested template at some time.
	Complete bool `json:"complete,omitempty"`
}

// TakeOver makes this workflow the holder of a rollout's Lease, so that the rollout's own workflow writes nothing more.
// It returns nil if that rollout has no Lease. Without force it refuses one that is still renewed.
func TakeOver(ctx context.Context, client *kube.Client, target canary.Target, force bool) (recovered *Recovered, _ error) {
	leases, holder := client.CoordinationV1().Leases(target.Namespace), "cleanup-"+activity.GetInfo(ctx).WorkflowExecution.RunID
	err := kube.OnFreshRead(func() error {
		recovered = nil
		lease, err := leases.Get(ctx, target.LockName(), metav1.GetOptions{})
		if err != nil || !IsSerins(lease) || !target.Made(lease) {
			return err
		}
		if Holder(lease) != holder && !force && !Abandoned(lease, time.Now()) {
			return Occupied(lease)
		}
		record, err := Read(lease)
		if err != nil {
			return err
		}
		record.Connection, record.Holder = target.Connection, holder
		recovered = &Recovered{Record: record}
		if err := recovered.findPromotion(ctx, client); err != nil {
			return err
		}
		_, err = kube.Patch(ctx, leases, lease.Name, kube.Unchanged(lease),
			kube.Set(holder, "spec", "holderIdentity"), kube.Set(metav1.NowMicro(), "spec", "renewTime"))
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return recovered, kube.FailedTo("take over the lock", err)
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
			"set the one you want, and take the annotation %s off the Lease", r.LockName(), stable.Name, TemplateKey)
	}
	return nil
}

// templatesOf lists the templates of the Deployment's ReplicaSets, and last the Deployment's own.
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

// NamespaceIsGone reports whether the namespace is deleted or terminating. A dry run shows that without the right to read namespaces.
func NamespaceIsGone(ctx context.Context, client *kube.Client, target canary.Target) (bool, error) {
	probe := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: target.LockName()}}
	_, err := client.CoordinationV1().Leases(target.Namespace).Create(ctx, probe, kube.DryRun)
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), nil
}

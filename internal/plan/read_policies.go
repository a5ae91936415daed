package plan

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// policyList is what could be read of one kind.
type policyList struct {
	policies []*canary.Policy
	unread   []canary.UnreadPolicies
}

// readPolicies needs the HPAs and the routes. It asks which kinds there are, as RBAC also forbids one that the cluster does not have.
func (p reader) readPolicies(ctx context.Context, next corev1.PodTemplateSpec) error {
	mode := p.request.Traffic.Mode
	keepsLabels := maps.Equal(next.Labels, p.cluster.Stable.Spec.Template.Labels)
	if keepsLabels && mode == spec.TrafficPods && p.stableHPA() == nil && len(p.request.Canary.PodLabels) == 0 {
		return nil // the canary keeps stable's labels and Services
	}
	kinds, err := p.client.Kinds()
	if err != nil {
		return err
	}
	lists := make([]policyList, len(kinds))
	var group errgroup.Group
	for i, kind := range kinds {
		policy := policyKind(kind)
		if policy.SelectsPods() || policy.HasSubsets() || mode.Routed() && policy.Attaches() && !kind.ClusterWide {
			group.Go(func() (err error) {
				lists[i], err = p.listPolicies(ctx, kind)
				return kube.FailedTo("list "+kind.Resource, err)
			})
		}
	}
	err = group.Wait()
	for _, list := range lists {
		p.cluster.OtherPolicies = append(p.cluster.OtherPolicies, list.policies...)
		p.cluster.UnreadPolicies = append(p.cluster.UnreadPolicies, list.unread...)
	}
	return err
}

func policyKind(kind workload.Kind) canary.PolicyKind {
	return canary.PolicyKind{Group: kind.Group, Kind: kind.Kind}
}

func (p reader) listPolicies(ctx context.Context, kind workload.Kind) (list policyList, err error) {
	resource := kind.GroupVersionResource()
	unread := canary.UnreadPolicies{Kind: policyKind(kind), Resource: resource.GroupResource(), ClusterWide: kind.ClusterWide}
	if unread.Kind.CrossesNamespaces() {
		list.policies, err = kube.CustomObjects[*canary.Policy](p.client, resource, metav1.NamespaceAll).List(ctx)
		if !apierrors.IsForbidden(err) {
			return list, err
		}
		unread.Elsewhere = !kind.ClusterWide
		list.unread = []canary.UnreadPolicies{unread}
		if kind.ClusterWide {
			return list, nil
		}
	}
	for _, namespace := range p.policyNamespaces() {
		found, err := kube.CustomObjects[*canary.Policy](p.client, resource, namespace).List(ctx)
		switch {
		case err == nil:
			list.policies = append(list.policies, found...)
		case apierrors.IsForbidden(err), kube.Answered(err) && !unread.Kind.Known(): // another project's broken webhook stops no rollout
			// The known kinds name pods and Services, so a route's own namespace has none that matter.
			unread.Elsewhere = false
			if namespace == p.target.Namespace || !unread.Kind.Known() {
				list.unread = []canary.UnreadPolicies{unread}
			}
		default:
			return list, err
		}
	}
	return list, nil
}

func (p reader) policyNamespaces() []string {
	namespaces := []string{p.target.Namespace}
	for _, r := range p.cluster.Routes {
		namespaces = append(namespaces, r.GetNamespace())
	}
	return slices.Compact(slices.Sorted(slices.Values(namespaces)))
}

package gitops

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
)

// RejectedMessage is for the Deployment, once a template that failed its bake is applied again.
const RejectedMessage = "This template failed its bake, and was undone. Apply a fix, or try it again with `serin rollout`"

// Reject marks the ReplicaSets of the template with that digest, and of its restarts.
func Reject(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment, digest string) error {
	listed, err := ReplicaSets(ctx, client, deployment)
	sets := template.SetsOf(template.Revisions(deployment, listed))
	version := template.PromotedIn(sets, digest)
	for _, set := range sets {
		if err == nil && version.Has(template.Of(set)) {
			patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, template.FailedBakeKey, template.FailedBakeMark(set))
			_, err = client.AppsV1().ReplicaSets(set.Namespace).
				Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
		}
	}
	return kube.FailedTo("mark the ReplicaSet of "+deployment.Name, err)
}

// IsRejected reports whether the Deployment's template has failed a bake, and has not been released since.
func IsRejected(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(sets, func(set appsv1.ReplicaSet) bool {
		return template.IsCurrent(deployment, &set) && template.HasFailedABake(&set)
	})
}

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

// rejectedKey is on the ReplicaSet of a template that failed its bake, and goes with it. Its value is the template's digest,
// since `kubectl rollout undo` copies a ReplicaSet's annotations to the Deployment, and from there they reach later ones.
const rejectedKey = "serin.dev/failed-bake"

// RejectedMessage is for the Deployment, once that template is applied again.
const RejectedMessage = "This template failed its bake, and was undone. Apply a fix, or try it again with `serin rollout`"

func isCurrent(deployment *appsv1.Deployment, set *appsv1.ReplicaSet) bool {
	return metav1.IsControlledBy(set, deployment) && template.IsCurrent(deployment, set)
}

// Reject marks the Deployment's present template.
func Reject(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) error {
	sets, err := ReplicaSets(ctx, client, deployment)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, rejectedKey, template.Digest(deployment.Spec.Template))
	for _, set := range sets {
		if err == nil && isCurrent(deployment, &set) {
			_, err = client.AppsV1().ReplicaSets(set.Namespace).
				Patch(ctx, set.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: manager})
		}
	}
	return kube.FailedTo("mark the ReplicaSet of "+deployment.Name, err)
}

// IsRejected reports whether the Deployment's template has failed a bake, and has not been released since.
func IsRejected(deployment *appsv1.Deployment, sets []appsv1.ReplicaSet) bool {
	return slices.ContainsFunc(sets, func(set appsv1.ReplicaSet) bool {
		return isCurrent(deployment, &set) && set.Annotations[rejectedKey] == template.Digest(deployment.Spec.Template)
	})
}

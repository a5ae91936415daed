package owned

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
)

// CreateHolder creates the owner of the rollout's new objects. The Lease must not own it in turn:
// someone who deleted the Lease after a promotion would then delete Secrets that stable uses.
func CreateHolder(ctx context.Context, client *kube.Client, held lock.Lock, stableLabels map[string]string) (metav1.OwnerReference, error) {
	configs := client.CoreV1().ConfigMaps(held.Namespace)
	wanted := &corev1.ConfigMap{ObjectMeta: held.Metadata(held.HolderName(), stableLabels)}
	holder, err := configs.Create(ctx, wanted, metav1.CreateOptions{FieldManager: ownership.Manager})
	if apierrors.IsAlreadyExists(err) { // its name has the rollout's ID
		holder, err = configs.Get(ctx, wanted.Name, metav1.GetOptions{})
	}
	owner := metav1.OwnerReference{
		APIVersion: "v1", Kind: template.ConfigMap, Name: holder.Name, UID: holder.UID, BlockOwnerDeletion: new(true),
	}
	return owner, kube.FailedTo("create ConfigMap "+wanted.Name, err)
}

// NewObjects are those that the command has created for a rollout, as its inventory lists them.
type NewObjects struct {
	Target         canary.Target      `json:"target"`
	Objects        []canary.ObjectRef `json:"objects"`
	StableTemplate string             `json:"stableTemplate"`
	Promoted       bool               `json:"promoted,omitempty"`
}

// SettleNewObjects keeps them if they are released or in use, and else removes them. It returns once the garbage collector is done.
func SettleNewObjects(ctx context.Context, client *kube.Client, created NewObjects) (kept bool, err error) {
	configs, name := client.CoreV1().ConfigMaps(created.Target.Namespace), created.Target.HolderName()
	kept = created.Promoted
	if !kept {
		kept, err = areInUse(ctx, client, created)
	}
	policy := metav1.DeletePropagationForeground
	if kept {
		policy = metav1.DeletePropagationOrphan
	}
	if err == nil {
		err = wait.PollUntilContextCancel(ctx, 200*time.Millisecond, true, func(ctx context.Context) (bool, error) {
			holder, err := kube.GetIfThere(ctx, configs, name)
			if err != nil || holder == nil || !created.Target.Made(holder) {
				return true, err
			}
			if holder.DeletionTimestamp == nil {
				err = configs.Delete(ctx, name, metav1.DeleteOptions{PropagationPolicy: &policy})
			}
			return false, err
		})
	}
	return kept, kube.FailedTo("delete ConfigMap "+name, err)
}

// areInUse is true once stable has another template, since someone may have applied the whole release themselves.
func areInUse(ctx context.Context, client *kube.Client, created NewObjects) (bool, error) {
	target := created.Target
	deployments, err := client.AppsV1().Deployments(target.Namespace).List(ctx, metav1.ListOptions{LabelSelector: canary.WithoutCanaries("")})
	if err != nil {
		return false, err
	}
	for _, deployment := range deployments.Items {
		stableChanged := deployment.Name == target.Deployment && template.Digest(deployment.Spec.Template) != created.StableTemplate
		if stableChanged || canary.UsesAny(deployment.Spec.Template.Spec, created.Objects) {
			return true, nil
		}
	}
	return false, nil
}

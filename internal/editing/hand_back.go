package editing

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
)

// HandBackTemplate returns the fields that Serin wrote to those who managed them.
func HandBackTemplate(ctx context.Context, client *kube.Client, target canary.Target, uid types.UID, owners ownership.Owners) error {
	err := handBack(ctx, client.AppsV1().Deployments(target.Namespace), target.Deployment, uid, owners)
	return kube.FailedTo("hand back the fields of "+target.Deployment, err)
}

// handBack takes any object of that name if it is given no UID.
func handBack[T metav1.Object](ctx context.Context, objects kube.Objects[T], name string, uid types.UID, owners ownership.Owners) error {
	err := kube.OnFreshRead(func() error {
		object, err := objects.Get(ctx, name, metav1.GetOptions{})
		if err != nil || uid != "" && object.GetUID() != uid {
			return err
		}
		entries, changed, err := owners.HandBack(object.GetManagedFields())
		if err != nil || !changed {
			return err
		}
		if len(entries) == 0 { // the server takes an empty list for no change
			entries = []metav1.ManagedFieldsEntry{{}}
		}
		// This patch has no resource version, because a rolling Deployment has its status written many times a second.
		_, err = kube.Patch(ctx, objects, name, kube.ReplaceManagers(object, entries)...)
		if apierrors.IsInvalid(err) {
			// That is either a lost race or a rejection. This patch answers the first with a conflict, which is retried.
			_, err = kube.Patch(ctx, objects, name, kube.Unchanged(object), kube.Set(entries, "metadata", "managedFields"))
		}
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

package editing

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
)

// RecordMinReplicas notes in the Lease how to undo holding the HPA's minimum at so many pods.
// It returns nil if the minimum is that high already.
func RecordMinReplicas(ctx context.Context, client *kube.Client, held lock.Lock, name string, pods int32) (*lock.MinReplicasEdit, error) {
	hpa, err := client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, kube.FailedTo("read HPA "+name, err)
	}
	edit := lock.MinReplicasEdit{HPA: name, UID: hpa.UID, Original: autoscale.Min(hpa), Held: min(pods, hpa.Spec.MaxReplicas)}
	if edit.Held <= edit.Original {
		return nil, nil
	}
	edit.Owners, err = ownership.Of(hpa.ManagedFields, "spec", "minReplicas")
	if err != nil {
		return nil, err
	}
	return &edit, lock.RecordEdit(ctx, client, held, lock.MinReplicasKey, edit)
}

// RecordHigherMinReplicas notes that the minimum is about to be raised further.
func RecordHigherMinReplicas(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.MinReplicasEdit) error {
	return lock.RecordEdit(ctx, client, held, lock.MinReplicasKey, edit)
}

// HoldMinReplicas raises the minimum of stable's HPA.
func HoldMinReplicas(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.MinReplicasEdit) error {
	return kube.FailedTo("raise the minimum of HPA "+edit.HPA, moveMinReplicas(ctx, client, held, edit, edit.Original, edit.Held))
}

// RestoreMinReplicas puts the minimum back.
func RestoreMinReplicas(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.MinReplicasEdit) error {
	return kube.FailedTo("restore the minimum of HPA "+edit.HPA, moveMinReplicas(ctx, client, held, edit, edit.Held, edit.Original))
}

// HandBackMinReplicas returns the minimum to whoever managed it.
func HandBackMinReplicas(ctx context.Context, client *kube.Client, target canary.Target, edit lock.MinReplicasEdit) error {
	err := handBack(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(target.Namespace), edit.HPA, edit.UID, edit.Owners)
	return kube.FailedTo("hand back the fields of HPA "+edit.HPA, err)
}

// moveMinReplicas leaves alone a minimum that someone else has set meanwhile.
func moveMinReplicas(ctx context.Context, client *kube.Client, held lock.Lock, edit lock.MinReplicasEdit, from, to int32) error {
	hpas := client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace)
	err := kube.OnFreshRead(func() error {
		hpa, err := hpas.Get(ctx, edit.HPA, metav1.GetOptions{})
		if err != nil || hpa.UID != edit.UID || autoscale.Min(hpa) != from && (edit.Previous == 0 || autoscale.Min(hpa) != edit.Previous) {
			return err
		}
		if err := lock.Check(ctx, client, held); err != nil {
			return err
		}
		_, err = kube.Patch(ctx, hpas, hpa.Name, kube.Unchanged(hpa), kube.Set(to, "spec", "minReplicas"))
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Package owned creates, sizes and deletes the objects that a rollout's Lease owns. It never touches an object of the user's.
package owned

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// DeleteConfigMap deletes the canary's ConfigMap, or a backup.
func DeleteConfigMap(ctx context.Context, client *kube.Client, target canary.Target, name string) error {
	return kube.FailedTo("delete ConfigMap "+name, remove(ctx, client.CoreV1().ConfigMaps(target.Namespace), target, name))
}

// CreateJob starts a smoke test.
func CreateJob(ctx context.Context, client *kube.Client, held lock.Lock, job *batchv1.Job) error {
	_, err := Create(ctx, client.BatchV1().Jobs(held.Namespace), held, job)
	return kube.FailedTo("create Job "+job.Name, err)
}

// DeleteJob deletes a smoke test.
func DeleteJob(ctx context.Context, client *kube.Client, target canary.Target, name string) error {
	return kube.FailedTo("delete Job "+name, remove(ctx, client.BatchV1().Jobs(target.Namespace), target, name))
}

// CreateCanary creates the canary Deployment, and returns a digest of the pod spec that was stored.
func CreateCanary(ctx context.Context, client *kube.Client, held lock.Lock, deployment *appsv1.Deployment) (string, error) {
	created, err := Create(ctx, client.AppsV1().Deployments(held.Namespace), held, deployment)
	if err != nil {
		return "", kube.FailedTo("create the canary", err)
	}
	return template.Digest(created.Spec.Template.Spec), nil
}

// CreateHPA creates the canary's HPA.
func CreateHPA(ctx context.Context, client *kube.Client, held lock.Lock, hpa *autoscalingv2.HorizontalPodAutoscaler) error {
	_, err := Create(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace), held, hpa)
	return kube.FailedTo("create the canary's HPA", err)
}

// DeleteCanary deletes the canary Deployment.
func DeleteCanary(ctx context.Context, client *kube.Client, target canary.Target) error {
	return kube.FailedTo("delete the canary", remove(ctx, client.AppsV1().Deployments(target.Namespace), target, target.CanaryName()))
}

// ClearHPA deletes the canary's HPA.
func ClearHPA(ctx context.Context, client *kube.Client, target canary.Target) error {
	err := remove(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(target.Namespace), target, target.CanaryName())
	return kube.FailedTo("clear the canary's HPA", err)
}

// DeleteSecret deletes the canary's copy of a Secret, or a backup.
func DeleteSecret(ctx context.Context, client *kube.Client, target canary.Target, name string) error {
	return kube.FailedTo("delete Secret "+name, remove(ctx, client.CoreV1().Secrets(target.Namespace), target, name))
}

// CreateObject creates an object of any kind that a Lease can own.
func CreateObject(ctx context.Context, client *kube.Client, held lock.Lock, object canary.Object) error {
	objects, manifest, err := decode(client, held.Namespace, object)
	if err == nil {
		_, err = Create(ctx, objects, held, manifest)
	}
	return kube.FailedTo("create "+object.String(), err)
}

// TryObject is a dry run of CreateObject.
func TryObject(ctx context.Context, client *kube.Client, namespace string, object canary.Object) error {
	objects, manifest, err := decode(client, namespace, object)
	if err == nil {
		_, err = objects.Create(ctx, manifest, kube.DryRun)
	}
	return err
}

// DeleteObject deletes an object of any kind that a Lease can own.
func DeleteObject(ctx context.Context, client *kube.Client, target canary.Target, ref canary.ObjectRef) error {
	objects, _, err := objectsOf(client, target.Namespace, ref)
	if err == nil {
		err = remove(ctx, objects, target, ref.Name)
	}
	return kube.FailedTo("delete "+ref.String(), err)
}

type anyObjects = kube.Objects[*unstructured.Unstructured]

func objectsOf(client *kube.Client, namespace string, ref canary.ObjectRef) (anyObjects, canary.Kind, error) {
	kind, known := ref.FindKind()
	if !known {
		return nil, kind, errors.New("this worker does not know that kind: upgrade all workers of the task queue")
	}
	return kube.CustomObjects[*unstructured.Unstructured](client, kind.Resource, namespace), kind, nil
}

func decode(client *kube.Client, namespace string, object canary.Object) (anyObjects, *unstructured.Unstructured, error) {
	objects, kind, err := objectsOf(client, namespace, object.ObjectRef)
	if err != nil {
		return nil, nil, err
	}
	var manifest unstructured.Unstructured
	if err := json.Unmarshal(object.Manifest, &manifest.Object); err != nil {
		return nil, nil, err
	}
	manifest.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Name))
	manifest.SetOwnerReferences(object.Owners)
	return objects, &manifest, nil
}

// Create accepts what an earlier attempt made, and adopts nothing else. The Lease owns an object that has no other owner.
func Create[T metav1.Object](ctx context.Context, objects kube.Objects[T], held lock.Lock, object T) (T, error) {
	if len(object.GetOwnerReferences()) == 0 {
		object.SetOwnerReferences([]metav1.OwnerReference{held.Owner()})
	}
	created, err := objects.Create(ctx, object, metav1.CreateOptions{FieldManager: ownership.Manager})
	if !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	existing, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err == nil && !held.Made(existing) {
		err = verdict.New(spec.Aborted, spec.CauseCanaryChanged,
			"someone else has just created an object named %s, which this rollout needed", object.GetName())
	}
	isOfOwner := func(owner metav1.OwnerReference) bool { return owner.UID == object.GetOwnerReferences()[0].UID }
	if err == nil && !slices.ContainsFunc(existing.GetOwnerReferences(), isOfOwner) {
		err = errors.New("the one that expired is still there") // not wrapped, so that it is retried
	}
	return existing, err
}

// remove succeeds if the object is gone already, or is not this rollout's.
func remove[T metav1.Object](ctx context.Context, objects kube.Objects[T], target canary.Target, name string) error {
	object, err := objects.Get(ctx, name, metav1.GetOptions{})
	if err == nil && target.Made(object) {
		// The UID keeps a late attempt from deleting the next rollout's object.
		err = objects.Delete(ctx, name, metav1.DeleteOptions{
			Preconditions: metav1.NewUIDPreconditions(string(object.GetUID())), PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

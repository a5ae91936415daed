package activities

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// CreateCanary creates the canary Deployment, and returns a digest of the pod spec that was stored.
func (a *Activities) CreateCanary(ctx context.Context, held lock.Lock, deployment *appsv1.Deployment) (string, error) {
	client, err := a.holding(ctx, held)
	if err != nil {
		return "", err
	}
	created, err := create(ctx, client.AppsV1().Deployments(held.Namespace), held, deployment)
	if err != nil {
		return "", failedTo("create the canary", err)
	}
	return template.Digest(created.Spec.Template.Spec), nil
}

// CreateHPA creates the canary's HPA.
func (a *Activities) CreateHPA(ctx context.Context, held lock.Lock, hpa *autoscalingv2.HorizontalPodAutoscaler) error {
	client, err := a.holding(ctx, held)
	if err == nil {
		_, err = create(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(held.Namespace), held, hpa)
	}
	return failedTo("create the canary's HPA", err)
}

// CreateService creates a Service for the canary alone.
func (a *Activities) CreateService(ctx context.Context, held lock.Lock, service *corev1.Service) error {
	client, err := a.holding(ctx, held)
	if err == nil {
		_, err = create(ctx, client.CoreV1().Services(held.Namespace), held, service)
	}
	return failedTo("create Service "+service.Name, err)
}

// CreatePolicy creates the canary's copy of a NetworkPolicy.
func (a *Activities) CreatePolicy(ctx context.Context, held lock.Lock, policy *networkingv1.NetworkPolicy) error {
	client, err := a.holding(ctx, held)
	if err == nil {
		_, err = create(ctx, client.NetworkingV1().NetworkPolicies(held.Namespace), held, policy)
	}
	return failedTo("create NetworkPolicy "+policy.Name, err)
}

// DeleteCanary deletes the canary Deployment.
func (a *Activities) DeleteCanary(ctx context.Context, target canary.Target) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = remove(ctx, client.AppsV1().Deployments(target.Namespace), target, target.CanaryName())
	}
	return failedTo("delete the canary", err)
}

// ClearHPA deletes the canary's HPA.
func (a *Activities) ClearHPA(ctx context.Context, target canary.Target) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = remove(ctx, client.AutoscalingV2().HorizontalPodAutoscalers(target.Namespace), target, target.CanaryName())
	}
	return failedTo("clear the canary's HPA", err)
}

// DeleteService deletes a Service of the canary.
func (a *Activities) DeleteService(ctx context.Context, target canary.Target, name string) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = remove(ctx, client.CoreV1().Services(target.Namespace), target, name)
	}
	return failedTo("delete Service "+name, err)
}

// DeletePolicy deletes a NetworkPolicy of the canary.
func (a *Activities) DeletePolicy(ctx context.Context, target canary.Target, name string) error {
	client, err := a.Connections.Client(target.Connection)
	if err == nil {
		err = remove(ctx, client.NetworkingV1().NetworkPolicies(target.Namespace), target, name)
	}
	return failedTo("delete NetworkPolicy "+name, err)
}

// create accepts what an earlier attempt made, and adopts nothing else. The Lease owns an object that has no other owner.
func create[T metav1.Object](ctx context.Context, objects kube.Objects[T], held lock.Lock, object T) (T, error) {
	if len(object.GetOwnerReferences()) == 0 {
		object.SetOwnerReferences([]metav1.OwnerReference{held.Owner()})
	}
	created, err := objects.Create(ctx, object, metav1.CreateOptions{FieldManager: ownership.Manager})
	if !apierrors.IsAlreadyExists(err) {
		return created, err
	}
	existing, err := objects.Get(ctx, object.GetName(), metav1.GetOptions{})
	if err == nil && !held.Made(existing) {
		err = verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone else has just created an object named %s, which this rollout needed", object.GetName())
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

package activities

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/protocol"
)

func (a *Activities) BoundHPA(ctx context.Context, target canary.Target, size canary.Size) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.BoundHPA(ctx, c, target, size) })
}

func (a *Activities) ScaleCanary(ctx context.Context, target canary.Target, size canary.Size) (int64, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (int64, error) { return owned.ScaleCanary(ctx, c, target, size) })
}

func (a *Activities) StopCanary(ctx context.Context, held lock.Lock) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return owned.StopCanary(ctx, c, held) })
}

func (a *Activities) DeleteConfigCopy(ctx context.Context, target canary.Target, name string) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteConfigMap(ctx, c, target, name) })
}

func (a *Activities) CreateExpiry(ctx context.Context, held lock.Lock, deployment *appsv1.Deployment) (metav1.OwnerReference, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (metav1.OwnerReference, error) {
		return owned.CreateExpiry(ctx, c, held, deployment)
	})
}

func (a *Activities) CreateJob(ctx context.Context, held lock.Lock, job *batchv1.Job) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return owned.CreateJob(ctx, c, held, job) })
}

func (a *Activities) DeleteJob(ctx context.Context, target canary.Target, name string) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteJob(ctx, c, target, name) })
}

func (a *Activities) CreateCanary(ctx context.Context, held lock.Lock, deployment *appsv1.Deployment) (string, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (string, error) { return owned.CreateCanary(ctx, c, held, deployment) })
}

func (a *Activities) CreateHPA(ctx context.Context, held lock.Lock, hpa *autoscalingv2.HorizontalPodAutoscaler) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return owned.CreateHPA(ctx, c, held, hpa) })
}

func (a *Activities) DeleteCanary(ctx context.Context, target canary.Target) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteCanary(ctx, c, target) })
}

func (a *Activities) ClearHPA(ctx context.Context, target canary.Target) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.ClearHPA(ctx, c, target) })
}

func (a *Activities) CreateObject(ctx context.Context, held lock.Lock, object canary.Object) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return owned.CreateObject(ctx, c, held, object) })
}

func (a *Activities) DeleteObject(ctx context.Context, target canary.Target, ref canary.ObjectRef) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteObject(ctx, c, target, ref) })
}

// Rollouts that format 1 began have these six in their histories, in place of CreateObject and DeleteObject.

func (a *Activities) CreateService(ctx context.Context, held lock.Lock, service *corev1.Service) error {
	return a.CreateObject(ctx, held, canary.ServiceKind.Object(service))
}

func (a *Activities) DeleteService(ctx context.Context, target canary.Target, name string) error {
	return a.DeleteObject(ctx, target, canary.ObjectRef{Kind: canary.ServiceKind.Name, Name: name})
}

func (a *Activities) CreatePolicy(ctx context.Context, held lock.Lock, policy *networkingv1.NetworkPolicy) error {
	return a.CreateObject(ctx, held, canary.NetworkPolicyKind.Object(policy))
}

func (a *Activities) DeletePolicy(ctx context.Context, target canary.Target, name string) error {
	return a.DeleteObject(ctx, target, canary.ObjectRef{Kind: canary.NetworkPolicyKind.Name, Name: name})
}

func (a *Activities) CreateGrant(ctx context.Context, held lock.Lock, grant *gatewayv1.ReferenceGrant) error {
	return a.CreateObject(ctx, held, canary.ReferenceGrantKind.Object(grant))
}

func (a *Activities) DeleteGrant(ctx context.Context, target canary.Target, name string) error {
	return a.DeleteObject(ctx, target, canary.ObjectRef{Kind: canary.ReferenceGrantKind.Name, Name: name})
}

func (a *Activities) DeleteSecretCopy(ctx context.Context, target canary.Target, name string) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteSecret(ctx, c, target, name) })
}

func (a *Activities) CreateHolder(ctx context.Context, held lock.Lock, stableLabels map[string]string) (metav1.OwnerReference, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (metav1.OwnerReference, error) {
		return owned.CreateHolder(ctx, c, held, stableLabels)
	})
}

func (a *Activities) SettleNewObjects(ctx context.Context, created owned.NewObjects) (bool, error) {
	return fetch(a.client(created.Target.Connection), func(c *kube.Client) (bool, error) { return owned.SettleNewObjects(ctx, c, created) })
}

func (a *Activities) DeleteEarlierHooks(ctx context.Context, held lock.Lock, hooks []protocol.Hook) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return owned.DeleteEarlierHooks(ctx, c, hooks) })
}

func (a *Activities) StartHook(ctx context.Context, held lock.Lock, job *batchv1.Job) (owned.StartedHook, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (owned.StartedHook, error) { return owned.StartHook(ctx, c, job) })
}

func (a *Activities) DeleteHook(ctx context.Context, target canary.Target, name string, uid types.UID) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return owned.DeleteHook(ctx, c, target.Namespace, name, uid) })
}

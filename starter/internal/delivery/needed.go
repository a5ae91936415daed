package delivery

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
)

// findNew picks what the template needs and the cluster lacks. The workflow itself adds new ConfigMaps.
func (p *Parcel) findNew(ctx context.Context) error {
	request := &p.given.Request
	if p.client == nil || request.Template == nil || request.Origin.Create != nil {
		return nil
	}
	others := slices.Concat(p.given.Others, othersOf(p.given.PreUpgrade))
	for _, secret := range p.given.Secrets {
		named := spec.Object{APIVersion: "v1", Kind: template.Secret, Namespace: secret.Namespace, Name: secret.Name}
		if !slices.ContainsFunc(others, func(other input.Other) bool { return other.Object == named }) {
			others = append(others, input.Other{Object: named, JSON: secret.JSON})
		}
	}
	for _, needed := range neededBy(request.Template.Spec, request.Namespace, p.candidates(others)) {
		missing, err := p.isMissing(ctx, needed)
		if err != nil {
			return err
		}
		if missing && needed.secret.Malformed == "" {
			p.created, request.Origin.Delivery.New = append(p.created, needed), append(request.Origin.Delivery.New, needed.describe())
		}
	}
	return nil
}

func othersOf(hooks []input.Hook) (others []input.Other) {
	for _, hook := range hooks {
		others = append(others, hook.Other)
	}
	return others
}

// neededBy keeps the pod's Secrets and claims, and its ServiceAccount with the pull Secrets, bindings and Roles of that.
func neededBy(pod corev1.PodSpec, namespace string, all []object) []object {
	account := cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default") // old charts still write the second
	isAccount := func(subject rbacv1.Subject) bool {
		return subject.Kind == canary.ServiceAccount && subject.Name == account && cmp.Or(subject.Namespace, namespace) == namespace
	}
	needed := map[canary.ObjectRef]bool{{Kind: canary.ServiceAccount, Name: account}: true}
	for _, name := range template.Names(&pod, template.Secret) {
		needed[canary.ObjectRef{Kind: template.Secret, Name: *name}] = true
	}
	for _, volume := range pod.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil {
			needed[canary.ObjectRef{Kind: canary.Claim, Name: claim.ClaimName}] = true
		}
	}
	for _, o := range all {
		if o.kind.Kind == canary.ServiceAccount && o.name == account {
			for _, pull := range decode[corev1.ServiceAccount](o.manifest).ImagePullSecrets {
				needed[canary.ObjectRef{Kind: template.Secret, Name: pull.Name}] = true
			}
		}
		if o.kind.Kind != roleBinding {
			continue
		}
		if binding := decode[rbacv1.RoleBinding](o.manifest); slices.ContainsFunc(binding.Subjects, isAccount) {
			needed[canary.ObjectRef{Kind: roleBinding, Name: o.name}] = true
			needed[canary.ObjectRef{Kind: binding.RoleRef.Kind, Name: binding.RoleRef.Name}] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(o object) bool { return !needed[canary.ObjectRef{Kind: o.kind.Kind, Name: o.name}] })
}

// isMissing is also true of an object that another rollout may yet remove, and is false of one that the caller may not read.
func (p *Parcel) isMissing(ctx context.Context, o object) (bool, error) {
	live, err := p.client.Any(o.kind, p.given.Request.Namespace).Get(ctx, o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return apierrors.IsNotFound(err), nil
	}
	return err == nil && canary.IsHeld(live), kube.FailedTo("read "+o.String(), err)
}

package canary

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

// The kinds of object that the command creates for a template, beside Secrets.
const (
	ServiceAccount = "ServiceAccount"
	Claim          = "PersistentVolumeClaim"
)

const holderSuffix = "serin-new"

// HolderName names the empty ConfigMap that owns a rollout's new objects. Deleting it removes them all, and orphaning
// them keeps them all, so a worker or a clean-up needs no right to Secrets, ServiceAccounts or Roles.
func (t Target) HolderName() string { return derive(t.Deployment+"-"+t.ID, holderSuffix) }

// IsHeld reports whether some rollout has created the object, and has yet to decide whether it stays.
func IsHeld(object metav1.Object) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == template.ConfigMap && strings.HasSuffix(owner.Name, "-"+holderSuffix)
	})
}

// UsesAny reports whether a pod names one of the Secrets or ServiceAccounts.
func UsesAny(pod corev1.PodSpec, objects []ObjectRef) bool {
	return slices.ContainsFunc(objects, func(object ObjectRef) bool {
		return object.Kind == ServiceAccount && pod.ServiceAccountName == object.Name || template.Uses(pod, object.Kind, object.Name)
	})
}

func checkNewObjects(p *planner) {
	var names []string
	for _, object := range p.request.Origin.Delivery.New {
		names = append(names, object.String())
		if object.Kind == template.Secret && template.Uses(p.plan.Stable.Templates.Old.Spec, object.Kind, object.Name) {
			p.refuse("the pods of %s already name %s, so they would get it before it is tested: give it a new name", p.Stable.Name, object)
		}
	}
	if len(names) > 0 {
		p.note("The command creates %s before the canary. All but a claim are removed if the release fails", words.List(names))
	}
}

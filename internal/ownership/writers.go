package ownership

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// OtherWriter names who would put the object back as it was, if anyone.
func OtherWriter(object metav1.Object) string {
	if owner := metav1.GetControllerOf(object); owner != nil {
		return fmt.Sprintf("the controller of %s %s", owner.Kind, owner.Name)
	}
	return gitOpsTool(object)
}

// gitOpsTool names the tool that keeps the object as it is in Git, if any.
func gitOpsTool(object metav1.Object) string {
	marks := labels.Merge(object.GetLabels(), object.GetAnnotations())
	byArgo := slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return strings.HasPrefix(entry.Manager, "argocd-")
	})
	switch {
	case byArgo, marks.Has("argocd.argoproj.io/tracking-id"), marks.Has("argocd.argoproj.io/instance"):
		return "Argo CD"
	case marks.Has("kustomize.toolkit.fluxcd.io/name") && marks["kustomize.toolkit.fluxcd.io/reconcile"] != "disabled",
		marks.Has("helm.toolkit.fluxcd.io/name") && marks["helm.toolkit.fluxcd.io/driftDetection"] != "disabled":
		return "Flux"
	default:
		return ""
	}
}

// Wrote reports whether the manager has any field of the object.
func Wrote(manager string, object metav1.Object) bool {
	return slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
}

// MarkForHelm gives a new object the label and the annotations by which Helm adopts it, if Helm manages the Deployment.
func MarkForHelm(object, deployment metav1.Object) {
	const label, release, namespace = "app.kubernetes.io/managed-by", "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"
	if of := deployment.GetAnnotations(); of[release] != "" {
		object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{label: "Helm"}))
		object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{release: of[release], namespace: of[namespace]}))
	}
}

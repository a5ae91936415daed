package gitops

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

// Dropped lists the ConfigMaps that stable's pods use, and the held template does not.
func Dropped(templates template.Pair) (names []string) {
	for _, name := range template.Names(&templates.Old.Spec, template.ConfigMap) {
		if !template.Uses(templates.New.Spec, template.ConfigMap, *name) && !slices.Contains(names, *name) {
			names = append(names, *name)
		}
	}
	return names
}

// PruningWarning is empty if the team's tool keeps a dropped ConfigMap while stable needs it. Config is nil if it is gone.
func PruningWarning(deployment *appsv1.Deployment, name string, config *corev1.ConfigMap) string {
	const harm = "so a pod of stable that restarts could not start"
	fix, kept := "", false
	switch tool := ownership.OtherWriter(deployment); {
	case deployment.Annotations["meta.helm.sh/release-name"] != "":
		fix, kept = "helm.sh/resource-policy: keep", config != nil && config.Annotations["helm.sh/resource-policy"] == "keep"
	case tool == "Flux":
		const key = "kustomize.toolkit.fluxcd.io/prune"
		fix, kept = key+": disabled", config != nil && (config.Annotations[key] == "disabled" || config.Labels[key] == "disabled")
	case tool == "Argo CD":
		fix = "argocd.argoproj.io/sync-options: Prune=false"
		kept = config != nil && strings.Contains(config.Annotations["argocd.argoproj.io/sync-options"], "Prune=false")
	case config == nil:
		return fmt.Sprintf("ConfigMap %s is gone, %s: apply it again, and prune it only after the promotion", name, harm)
	default:
		return ""
	}
	switch {
	case kept:
		return ""
	case config == nil:
		return fmt.Sprintf("ConfigMap %s has been pruned, %s: apply it again, and give such ConfigMaps the annotation %s", name, harm, fix)
	default:
		return fmt.Sprintf("ConfigMap %s may be pruned while stable uses it, %s: give it the annotation %s", name, harm, fix)
	}
}

// TemplateWarnings say what a hold cannot keep from stable.
func TemplateWarnings(deployment *appsv1.Deployment, templates template.Pair) (warnings []string) {
	before, after := template.Checksums(templates.Old), template.Checksums(templates.New)
	isSame := func(key string) bool { return before[key] == "" || before[key] == after[key] }
	changed := slices.DeleteFunc(slices.Sorted(maps.Keys(after)), isSame)
	if len(changed) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s says that configuration has changed in place, and only the template is held, "+
			"so stable's pods may get it untested: give each version of a ConfigMap or a Secret its own name", words.List(changed)))
	}
	owners, _ := ownership.Of(deployment.ManagedFields, "spec", "paused") // this is only for a warning
	for _, owner := range owners {
		if !strings.HasPrefix(owner.Manager, "serin") && !strings.HasPrefix(owner.Manager, "kubectl-") {
			warnings = append(warnings, "field manager "+owner.Manager+" sets spec.paused, and will take the hold for drift: "+
				"leave that field out of the manifest")
		}
	}
	return warnings
}

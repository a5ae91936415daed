package gitops_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/template"
)

func TestEachToolIsToldHowToKeepStablesConfigMap(t *testing.T) {
	for mark, keep := range map[string]string{
		"meta.helm.sh/release-name: a":        "helm.sh/resource-policy: keep",
		"kustomize.toolkit.fluxcd.io/name: a": "kustomize.toolkit.fluxcd.io/prune: disabled",
		"argocd.argoproj.io/tracking-id: a":   "argocd.argoproj.io/sync-options: Prune=false",
	} {
		deployment := fixture.Parse[*appsv1.Deployment](t, "{metadata: {annotations: {"+mark+"}}}")
		kept := fixture.Parse[*corev1.ConfigMap](t, "{metadata: {annotations: {"+keep+"}}}")

		assert.Regexp(t, "may be pruned.*"+keep, gitops.PruningWarning(deployment, "old", &corev1.ConfigMap{}))
		assert.Regexp(t, "has been pruned.*"+keep, gitops.PruningWarning(deployment, "old", nil))
		assert.Empty(t, gitops.PruningWarning(deployment, "old", kept))
	}
	assert.Empty(t, gitops.PruningWarning(&appsv1.Deployment{}, "old", &corev1.ConfigMap{}), "kubectl prunes only when asked to")
}

func TestWhatAHoldCannotKeepFromStableIsWarnedOf(t *testing.T) {
	templates := fixture.Parse[template.Pair](t,
		"{old: {metadata: {annotations: {checksum/config: a}}}, new: {metadata: {annotations: {checksum/config: b, checksum/new: c}}}}")
	deployment := fixture.Parse[*appsv1.Deployment](t, `{metadata: {managedFields: [
		{manager: argocd-controller, fieldsV1: {"f:spec": {"f:paused": {}}}}, {manager: serin-hold, fieldsV1: {"f:spec": {"f:paused": {}}}}]}}`)

	warnings := gitops.TemplateWarnings(deployment, templates)

	assert.Len(t, warnings, 2)
	assert.Contains(t, warnings[0], "checksum/config says that configuration has changed in place")
	assert.Contains(t, warnings[1], "argocd-controller sets spec.paused")
}

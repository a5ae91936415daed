package template

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// RestartedAt is the annotation by which `kubectl rollout restart` gets new pods from the same spec.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// SameButForRestart reports whether two templates are of one version.
func SameButForRestart(a, b corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(withoutRestart(a), withoutRestart(b))
}

func withoutRestart(pod corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod.Annotations = maps.Clone(pod.Annotations)
	delete(pod.Annotations, RestartedAt)
	return pod
}

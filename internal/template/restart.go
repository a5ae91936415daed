package template

import (
	"maps"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

// RestartedAt is the annotation by which `kubectl rollout restart` gets new pods from the same spec.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// SameButForRestart compares two templates without that annotation.
func SameButForRestart(a, b corev1.PodTemplateSpec) bool {
	return equality.Semantic.DeepEqual(withoutRestart(a), withoutRestart(b))
}

func withoutRestart(pod corev1.PodTemplateSpec) corev1.PodTemplateSpec {
	pod.Annotations = maps.Clone(pod.Annotations)
	delete(pod.Annotations, RestartedAt)
	return pod
}

// IsRestartOf reports whether the later template comes from a person's restart of the earlier one.
// A release of configuration alone changes only the stamp too, but Serin's stamps have fractions of a second, and kubectl's have none.
func IsRestartOf(earlier, later corev1.PodTemplateSpec) bool {
	before, _ := time.Parse(time.RFC3339, earlier.Annotations[RestartedAt]) // with no stamp, any is later
	after, err := time.Parse(time.RFC3339, later.Annotations[RestartedAt])
	return err == nil && after.After(before) && after.Nanosecond() == 0 && SameButForRestart(earlier, later)
}

// Promoted is the template of a promotion, with its restarts.
type Promoted struct {
	digest   string
	template *corev1.PodTemplateSpec
}

// PromotedIn looks for the template with that digest among the ReplicaSets. Without it, no restart is recognised.
func PromotedIn(sets []*appsv1.ReplicaSet, digest string) Promoted {
	for _, set := range sets {
		if pod := Of(set); Digest(pod) == digest {
			return Promoted{digest, &pod}
		}
	}
	return Promoted{digest: digest}
}

// Has reports whether the template is the promoted one, or a restart of it.
func (p Promoted) Has(pod corev1.PodTemplateSpec) bool {
	return Digest(pod) == p.digest || p.template != nil && IsRestartOf(*p.template, pod)
}

package health

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsOfDeployment reports whether one of the Deployment's ReplicaSets controls the pod.
func IsOfDeployment(pod *corev1.Pod, deployment string) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Name == deployment+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
}

// JobHas reports whether the condition is true.
func JobHas(job *batchv1.Job, kind batchv1.JobConditionType) bool {
	isTrue := func(c batchv1.JobCondition) bool { return c.Type == kind && c.Status == corev1.ConditionTrue }
	return slices.ContainsFunc(job.Status.Conditions, isTrue)
}

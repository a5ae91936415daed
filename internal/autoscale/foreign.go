package autoscale

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
)

// foreignPods is nil if all that the HPA counts are its target's. Which pods are a custom resource's cannot be told.
func foreignPods(in Input) *Obstacle {
	target := in.HPA.Spec.ScaleTargetRef
	if _, builtIn := workload.BuiltIn(target.APIVersion, target.Kind); !builtIn {
		return nil
	}
	var names []string
	for _, pod := range in.Pods {
		if pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodFailed && !belongsTo(pod, target.Kind, target.Name) {
			names = append(names, pod.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return obstacle(ForeignPods, "it also counts %s that %s does not own, such as %s, and sizes its target for them too: "+
		"give them labels that the selector %s does not match", words.Count(len(names), "pod"), TargetOf(in.HPA), names[0], in.Size.Selector)
}

func belongsTo(pod *corev1.Pod, kind, name string) bool {
	owner := metav1.GetControllerOf(pod)
	if kind == "Deployment" {
		kind, name = "ReplicaSet", name+"-"+pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	}
	return owner != nil && owner.Kind == kind && owner.Name == name
}

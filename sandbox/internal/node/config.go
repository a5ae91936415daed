package node

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// withEnvFrom returns the pod with the variables of its envFrom ConfigMaps, as they are when it starts.
func (k *Kubelet) withEnvFrom(ctx context.Context, object *corev1.Pod) *corev1.Pod {
	object = object.DeepCopy()
	for i := range object.Spec.Containers {
		container := &object.Spec.Containers[i]
		var env []corev1.EnvVar
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef == nil {
				continue
			}
			config, err := k.client.CoreV1().ConfigMaps(object.Namespace).Get(ctx, source.ConfigMapRef.Name, metav1.GetOptions{})
			if err != nil { // a real kubelet would wait, and the pod would be just as useless
				env = append(env, corev1.EnvVar{Name: "CRASH", Value: "1"})
			}
			for name, value := range config.Data {
				env = append(env, corev1.EnvVar{Name: name, Value: value})
			}
		}
		container.Env = append(env, container.Env...)
	}
	return object
}

package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// RestartedAt is the annotation by which `kubectl rollout restart` gets new pods from the same spec.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// ConfigMaps points at each place where a pod names one.
func ConfigMaps(pod *corev1.PodSpec) (names []*string) {
	for _, volume := range pod.Volumes {
		if volume.ConfigMap != nil {
			names = append(names, &volume.ConfigMap.Name)
		}
		if volume.Projected == nil {
			continue
		}
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				names = append(names, &source.ConfigMap.Name)
			}
		}
	}
	for _, container := range Containers(pod) {
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				names = append(names, &source.ConfigMapRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.ConfigMapKeyRef != nil {
				names = append(names, &variable.ValueFrom.ConfigMapKeyRef.Name)
			}
		}
	}
	return names
}

// Uses reports whether a pod names the ConfigMap.
func Uses(pod corev1.PodSpec, configMap string) bool {
	return slices.ContainsFunc(ConfigMaps(&pod), func(name *string) bool { return *name == configMap })
}

// Secrets lists those that a pod names, in order and each once.
func Secrets(pod corev1.PodSpec) (names []string) {
	for _, pull := range pod.ImagePullSecrets {
		names = append(names, pull.Name)
	}
	for _, volume := range pod.Volumes {
		names = append(names, secretsOf(volume.VolumeSource)...)
	}
	for _, container := range Containers(&pod) {
		for _, source := range container.EnvFrom {
			if source.SecretRef != nil {
				names = append(names, source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			if variable.ValueFrom != nil && variable.ValueFrom.SecretKeyRef != nil {
				names = append(names, variable.ValueFrom.SecretKeyRef.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func secretsOf(volume corev1.VolumeSource) (names []string) {
	var login *corev1.LocalObjectReference
	switch {
	case volume.Secret != nil:
		return []string{volume.Secret.SecretName}
	case volume.AzureFile != nil:
		return []string{volume.AzureFile.SecretName}
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				names = append(names, source.Secret.Name)
			}
		}
	case volume.CSI != nil:
		login = volume.CSI.NodePublishSecretRef
	case volume.CephFS != nil:
		login = volume.CephFS.SecretRef
	case volume.Cinder != nil:
		login = volume.Cinder.SecretRef
	case volume.FlexVolume != nil:
		login = volume.FlexVolume.SecretRef
	case volume.ISCSI != nil:
		login = volume.ISCSI.SecretRef
	case volume.RBD != nil:
		login = volume.RBD.SecretRef
	case volume.ScaleIO != nil:
		login = volume.ScaleIO.SecretRef
	case volume.StorageOS != nil:
		login = volume.StorageOS.SecretRef
	}
	if login != nil {
		names = append(names, login.Name)
	}
	return names
}

package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// RestartedAt is the annotation by which `kubectl rollout restart` gets new pods from the same spec.
const RestartedAt = "kubectl.kubernetes.io/restartedAt"

// The kinds that a pod takes configuration from.
const (
	ConfigMap = "ConfigMap"
	Secret    = "Secret"
)

// A reference is one place where a pod takes files or variables from a ConfigMap or a Secret.
type reference struct {
	kind     string
	name     *string
	optional *bool
	keys     []corev1.KeyToPath
}

func references(pod *corev1.PodSpec) (all []reference) {
	for _, volume := range pod.Volumes {
		if from := volume.ConfigMap; from != nil {
			all = append(all, reference{ConfigMap, &from.Name, from.Optional, from.Items})
		}
		if from := volume.Secret; from != nil {
			all = append(all, reference{Secret, &from.SecretName, from.Optional, from.Items})
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if from := source.ConfigMap; from != nil {
				all = append(all, reference{ConfigMap, &from.Name, from.Optional, from.Items})
			}
			if from := source.Secret; from != nil {
				all = append(all, reference{Secret, &from.Name, from.Optional, from.Items})
			}
		}
	}
	for _, container := range Containers(pod) {
		all = append(all, envReferences(container)...)
	}
	return all
}

func envReferences(container *corev1.Container) (all []reference) {
	for _, source := range container.EnvFrom {
		if from := source.ConfigMapRef; from != nil {
			all = append(all, reference{ConfigMap, &from.Name, from.Optional, nil})
		}
		if from := source.SecretRef; from != nil {
			all = append(all, reference{Secret, &from.Name, from.Optional, nil})
		}
	}
	for _, variable := range container.Env {
		source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if from := source.ConfigMapKeyRef; from != nil {
			all = append(all, reference{ConfigMap, &from.Name, from.Optional, []corev1.KeyToPath{{Key: from.Key}}})
		}
		if from := source.SecretKeyRef; from != nil {
			all = append(all, reference{Secret, &from.Name, from.Optional, []corev1.KeyToPath{{Key: from.Key}}})
		}
	}
	return all
}

// A Need is configuration without which a pod cannot start. With no Key, the object only has to exist.
type Need struct{ Kind, Name, Key string }

// Needs leaves out what the pod marks as optional.
func Needs(pod corev1.PodSpec) (needs []Need) {
	for _, ref := range references(&pod) {
		for _, item := range append([]corev1.KeyToPath{{}}, ref.keys...) {
			if need := (Need{ref.kind, *ref.name, item.Key}); !ptr.Deref(ref.optional, false) && !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	return needs
}

// ConfigMaps points at each place where a pod names a ConfigMap, so that the caller can change the name.
func ConfigMaps(pod *corev1.PodSpec) (names []*string) {
	for _, ref := range references(pod) {
		if ref.kind == ConfigMap {
			names = append(names, ref.name)
		}
	}
	return names
}

// Uses reports whether a pod names the ConfigMap.
func Uses(pod corev1.PodSpec, configMap string) bool {
	return slices.ContainsFunc(ConfigMaps(&pod), func(name *string) bool { return *name == configMap })
}

// Secrets lists the Secrets that a pod names, sorted and each once.
func Secrets(pod corev1.PodSpec) (names []string) {
	for _, pull := range pod.ImagePullSecrets {
		names = append(names, pull.Name)
	}
	for _, volume := range pod.Volumes {
		if secret := driverSecret(volume.VolumeSource); secret != nil {
			names = append(names, secret.Name)
		}
	}
	for _, ref := range references(&pod) {
		if ref.kind == Secret {
			names = append(names, *ref.name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// driverSecret is the Secret with which a volume's driver logs in to its storage, or nil.
func driverSecret(volume corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case volume.AzureFile != nil:
		return &corev1.LocalObjectReference{Name: volume.AzureFile.SecretName}
	case volume.CSI != nil:
		return volume.CSI.NodePublishSecretRef
	case volume.CephFS != nil:
		return volume.CephFS.SecretRef
	case volume.Cinder != nil:
		return volume.Cinder.SecretRef
	case volume.FlexVolume != nil:
		return volume.FlexVolume.SecretRef
	case volume.ISCSI != nil:
		return volume.ISCSI.SecretRef
	case volume.RBD != nil:
		return volume.RBD.SecretRef
	case volume.ScaleIO != nil:
		return volume.ScaleIO.SecretRef
	case volume.StorageOS != nil:
		return volume.StorageOS.SecretRef
	default:
		return nil
	}
}

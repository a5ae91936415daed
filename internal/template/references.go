package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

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

// Names points at each place where a pod names a ConfigMap, or a Secret, so that the caller can change the name.
func Names(pod *corev1.PodSpec, kind string) (names []*string) {
	for _, ref := range references(pod) {
		if ref.kind == kind {
			names = append(names, ref.name)
		}
	}
	if kind != Secret {
		return names
	}
	for i := range pod.ImagePullSecrets {
		names = append(names, &pod.ImagePullSecrets[i].Name)
	}
	for _, volume := range pod.Volumes {
		if volume.AzureFile != nil {
			names = append(names, &volume.AzureFile.SecretName)
		} else if secret := driverSecret(volume.VolumeSource); secret != nil {
			names = append(names, &secret.Name)
		}
	}
	return names
}

// Uses reports whether a pod names the ConfigMap or the Secret.
func Uses(pod corev1.PodSpec, kind, name string) bool {
	return slices.ContainsFunc(Names(&pod, kind), func(named *string) bool { return *named == name })
}

// Rename makes a pod use another ConfigMap or Secret in place of one.
func Rename(pod *corev1.PodSpec, kind, from, to string) {
	for _, name := range Names(pod, kind) {
		if *name == from {
			*name = to
		}
	}
}

// driverSecret is the Secret with which a volume's driver logs in to its storage, or nil.
func driverSecret(volume corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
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

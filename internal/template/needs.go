package template

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// The kinds that a pod takes configuration from.
const ConfigMap, Secret = "ConfigMap", "Secret"

// A Need is configuration without which a pod cannot start. With no Key, the object only has to exist.
type Need struct{ Kind, Name, Key string }

// Needs leaves out what the pod marks as optional.
func Needs(pod corev1.PodSpec) (needs []Need) {
	add := func(optional *bool, kind, name string, items ...corev1.KeyToPath) {
		for _, item := range append([]corev1.KeyToPath{{}}, items...) {
			if need := (Need{kind, name, item.Key}); !ptr.Deref(optional, false) && !slices.Contains(needs, need) {
				needs = append(needs, need)
			}
		}
	}
	for _, volume := range pod.Volumes {
		if from := volume.ConfigMap; from != nil {
			add(from.Optional, ConfigMap, from.Name, from.Items...)
		}
		if from := volume.Secret; from != nil {
			add(from.Optional, Secret, from.SecretName, from.Items...)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if from := source.ConfigMap; from != nil {
				add(from.Optional, ConfigMap, from.Name, from.Items...)
			}
			if from := source.Secret; from != nil {
				add(from.Optional, Secret, from.Name, from.Items...)
			}
		}
	}
	for _, container := range Containers(&pod) {
		for _, source := range container.EnvFrom {
			if from := source.ConfigMapRef; from != nil {
				add(from.Optional, ConfigMap, from.Name)
			}
			if from := source.SecretRef; from != nil {
				add(from.Optional, Secret, from.Name)
			}
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if from := source.ConfigMapKeyRef; from != nil {
				add(from.Optional, ConfigMap, from.Name, corev1.KeyToPath{Key: from.Key})
			}
			if from := source.SecretKeyRef; from != nil {
				add(from.Optional, Secret, from.Name, corev1.KeyToPath{Key: from.Key})
			}
		}
	}
	return needs
}

// Package template edits, compares and describes pod templates.
package template

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/spec"
)

// Edited is a template with a rollout's changes made.
type Edited struct {
	Template corev1.PodTemplateSpec
	Problems []string
	Warnings []string
}

// Edit applies the rollout's template, images and env to a copy of current.
func Edit(current corev1.PodTemplateSpec, rollout spec.Rollout) Edited {
	if rollout.Template != nil {
		current = *rollout.Template
	}
	edited := Edited{Template: *current.DeepCopy()}
	images := edited.resolveImages(rollout)
	edited.setImages(images)
	if len(rollout.Env) > 0 && len(edited.Problems) == 0 {
		edited.setEnv(rollout.Env, images)
	}
	return edited
}

// Containers points at the regular containers, then the init ones.
func Containers(pod *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for _, list := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

func (e *Edited) containerNames() []string {
	var names []string
	for _, container := range Containers(&e.Template.Spec) {
		names = append(names, container.Name)
	}
	return names
}

func (e *Edited) refuse(format string, args ...any) {
	e.Problems = append(e.Problems, fmt.Sprintf(format, args...))
}

// resolveImages returns the new image of each container, by name.
func (e *Edited) resolveImages(rollout spec.Rollout) map[string]string {
	names := e.containerNames()
	images := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(rollout.Images)) {
		if !slices.Contains(names, name) {
			e.refuse("there is no container %q: use --image CONTAINER=IMAGE with one of %s", name, strings.Join(names, ", "))
			continue
		}
		images[name] = rollout.Images[name]
	}
	if rollout.Image == "" {
		return images
	}
	candidates := candidatesFor(rollout.Image, e.Template.Spec)
	switch {
	case len(candidates) != 1:
		e.refuse("it is not clear which container gets %s: use --image CONTAINER=%[1]s with one of %s", rollout.Image, strings.Join(names, ", "))
	case images[candidates[0].Name] != "":
		e.refuse("container %s is given two images, %s and %s: keep one", candidates[0].Name, images[candidates[0].Name], rollout.Image)
	default:
		images[candidates[0].Name] = rollout.Image
	}
	return images
}

// candidatesFor prefers the containers that run the image's repository, and of those the regular ones.
func candidatesFor(image string, pod corev1.PodSpec) []corev1.Container {
	runsAnother := func(c corev1.Container) bool { return repository(c.Image) != repository(image) }
	for _, containers := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		if running := slices.DeleteFunc(slices.Clone(containers), runsAnother); len(running) > 0 {
			return running
		}
	}
	return pod.Containers
}

func (e *Edited) setImages(images map[string]string) {
	containers := Containers(&e.Template.Spec)
	replacedBy := map[string]string{}
	for _, container := range containers {
		if image, named := images[container.Name]; named && image != container.Image {
			replacedBy[container.Image] = image
			container.Image = image
		}
	}
	for _, container := range containers {
		if _, named := images[container.Name]; !named && replacedBy[container.Image] != "" {
			e.Warnings = append(e.Warnings, fmt.Sprintf("container %s keeps the old image %s: add --image %[1]s=%[3]s to change it too",
				container.Name, container.Image, replacedBy[container.Image]))
		}
	}
}

func (e *Edited) setEnv(env, images map[string]string) {
	containers := e.Template.Spec.Containers
	found := false
	for i := range containers {
		if _, named := images[containers[i].Name]; !named && len(containers) > 1 {
			continue
		}
		found = true
		for _, name := range slices.Sorted(maps.Keys(env)) {
			containers[i].Env = withVariable(containers[i].Env, corev1.EnvVar{Name: name, Value: env[name]})
		}
	}
	if !found {
		e.refuse("it is not clear which container gets --env: name it with --image CONTAINER=IMAGE (its current image will do), one of %s",
			strings.Join(e.containerNames()[:len(containers)], ", "))
	}
}

// withVariable keeps a variable's place, since later ones may refer to it.
func withVariable(env []corev1.EnvVar, variable corev1.EnvVar) []corev1.EnvVar {
	found := false
	for i := range env {
		if env[i].Name == variable.Name {
			env[i], found = variable, true
		}
	}
	if !found {
		env = append(env, variable)
	}
	return env
}

// repository is an image without its tag or digest. A colon before the last slash belongs to a port.
// distribution/reference would reject the very images that --image must replace, such as a manifest's shop:${TAG}.
func repository(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		return image[:colon]
	}
	return image
}

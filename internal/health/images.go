package health

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// MovedImages lists the image IDs in promoted pods that were not tested, as when a tag has moved. Some runtimes report a different ID on
// each architecture, so an untested ID counts only if a tested one ran on the same architecture. The map has each node's, if nodes may be
// read. Otherwise only pods on the same node are compared, and an ID also counts if no promoted pod has a tested one.
func MovedImages(tested []string, canary, promoted []*corev1.Pod, architectures map[string]string) (moved []string) {
	// runsTested reports whether one of the pods runs tested content in the container that the ID is of.
	runsTested := func(pods []*corev1.Pod, id string) bool {
		container, _, _ := strings.Cut(id, "=")
		return slices.ContainsFunc(ImageIDs(pods), func(other string) bool {
			return strings.HasPrefix(other, container+"=") && slices.Contains(tested, other)
		})
	}
	all := slices.Concat(canary, promoted)
	for _, pod := range promoted {
		architecture := architectures[pod.Spec.NodeName]
		alike := slices.DeleteFunc(slices.Clone(all), func(other *corev1.Pod) bool {
			return other.Spec.NodeName != pod.Spec.NodeName && (architecture == "" || architectures[other.Spec.NodeName] != architecture)
		})
		for _, id := range ImageIDs([]*corev1.Pod{pod}) {
			allMoved := architecture == "" && runsTested(canary, id) && !runsTested(promoted, id)
			if !slices.Contains(tested, id) && !slices.Contains(moved, id) && (runsTested(alike, id) || allMoved) {
				moved = append(moved, id)
			}
		}
	}
	return moved
}

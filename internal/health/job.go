package health

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Succeeded reports whether the containers have all exited with 0 in one of a Job's pods. An injected sidecar may run on for ever.
func Succeeded(pods []*corev1.Pod, containers []corev1.Container) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		well := 0
		for _, status := range pod.Status.ContainerStatuses {
			own := slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
			if end := status.State.Terminated; own && end != nil && end.ExitCode == 0 {
				well++
			}
		}
		return well == len(containers) && pod.DeletionTimestamp == nil
	})
}

// HasFailed reports whether one of the containers has exited with an error. Kubernetes would wait for an injected sidecar too.
func HasFailed(pods []*corev1.Pod, containers []corev1.Container) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return !disrupted(pod) && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
			own := slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
			return own && status.State.Terminated != nil && status.State.Terminated.ExitCode != 0
		})
	})
}

// LatestRun points at the log of a container that has run in the newest of a Job's pods, one that failed if there is any.
// It has no verdict yet, and is nil if none has run.
func LatestRun(pods []*corev1.Pod) (run *Fault) {
	if len(pods) == 0 {
		return nil
	}
	pod := slices.MaxFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, status := range ContainerStatuses(pod) {
		if status.State.Running == nil && status.State.Terminated == nil {
			continue
		}
		run = &Fault{Pod: pod.Name, Container: status.Name, Log: CurrentLog}
		if end := status.State.Terminated; end != nil && end.ExitCode != 0 {
			break
		}
	}
	return run
}

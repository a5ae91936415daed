package health

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// An exit that comes later than this after its pod was started is not one of starting up.
	startingTakes = 5 * time.Minute
	mostExits     = 3
)

// ExitsAtStart says for each container how often it may exit before it is first ready, as while its database proxy is not up yet.
type ExitsAtStart map[string]int32

// ExitsAtStartOf allows what these pods have done and recovered from, and one exit more, as such a start is a race.
func ExitsAtStartOf(pods []*corev1.Pod) ExitsAtStart {
	var allowed ExitsAtStart
	for _, pod := range pods {
		for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			if Serving(pod) && status.RestartCount > 0 && status.RestartCount <= mostExits && exitedWhileStarting(pod, status) {
				if allowed == nil {
					allowed = ExitsAtStart{}
				}
				allowed[status.Name] = max(allowed[status.Name], status.RestartCount+1)
			}
		}
	}
	return allowed
}

// FirstFault is like the function of that name, and overlooks the allowed exits.
func (e ExitsAtStart) FirstFault(pods []*corev1.Pod) *Fault { return firstFault(pods, time.Time{}, e) }

func (e ExitsAtStart) allows(pod *corev1.Pod, status corev1.ContainerStatus) bool {
	exits := status.RestartCount
	if status.State.Running == nil {
		exits++
	}
	return exits <= e[status.Name] && exitedWhileStarting(pod, status)
}

// exitedWhileStarting goes by the pod's Ready condition. Had the pod been ready, that would have changed since the pod's start.
func exitedWhileStarting(pod *corev1.Pod, status corev1.ContainerStatus) bool {
	end, ready := status.State.Terminated, condition(pod, corev1.PodReady)
	if end == nil || end.ExitCode == 0 && status.LastTerminationState.Terminated != nil { // an init container that got through
		end = status.LastTerminationState.Terminated
	}
	if end == nil || end.Reason == "OOMKilled" || pod.Status.StartTime == nil || end.FinishedAt.Sub(pod.Status.StartTime.Time) > startingTakes {
		return false
	}
	if ready.Status == corev1.ConditionTrue {
		return !ready.LastTransitionTime.Before(&end.FinishedAt)
	}
	return ready.LastTransitionTime.Sub(pod.Status.StartTime.Time) <= time.Second // both are in whole seconds
}

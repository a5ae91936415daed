package health

import (
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	// An exit counts as part of starting up only within this time of the pod's start.
	maxStartup = 5 * time.Minute
	maxExits   = 3
)

// ExitsAtStart says for each container how often it may exit before it is first ready, as while its database proxy is not up yet.
type ExitsAtStart map[string]int32

// ExitsAtStartOf allows as many exits as these pods have recovered from, and one more, since such a start is a race.
func ExitsAtStartOf(pods []*corev1.Pod) ExitsAtStart {
	var allowed ExitsAtStart
	for _, pod := range pods {
		for _, status := range ContainerStatuses(pod) {
			if Serving(pod) && status.RestartCount > 0 && status.RestartCount <= maxExits && exitedWhileStarting(pod, status) {
				if allowed == nil {
					allowed = ExitsAtStart{}
				}
				allowed[status.Name] = max(allowed[status.Name], status.RestartCount+1)
			}
		}
	}
	return allowed
}

// FirstFault is like the function of that name, but ignores the allowed exits.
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
	if end == nil || end.Reason == "OOMKilled" || pod.Status.StartTime == nil ||
		end.FinishedAt.Sub(pod.Status.StartTime.Time) > maxStartup {
		return false
	}
	if ready.Status == corev1.ConditionTrue {
		return !ready.LastTransitionTime.Before(&end.FinishedAt)
	}
	return ready.LastTransitionTime.Sub(pod.Status.StartTime.Time) <= time.Second // both are in whole seconds
}

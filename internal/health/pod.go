// Package health judges pods and Deployments from their status alone.
package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxMessage = 500

// Fault is evidence that a release is bad, which no waiting will undo.
type Fault struct {
	*verdict.Verdict
	Pod       string
	Container string
	// Log says which of the container's logs tells more.
	Log Log
}

// Log is one of a container's logs.
type Log int

// The logs.
const (
	NoLog Log = iota
	CurrentLog
	PreviousLog
)

// FirstFault returns the first fault among the pods, or nil.
func FirstFault(pods []*corev1.Pod) *Fault { return FirstFaultAfter(pods, time.Time{}) }

// FirstFaultAfter ignores the containers that exited up to a moment, which is on the cluster's clock.
func FirstFaultAfter(pods []*corev1.Pod, moment time.Time) *Fault {
	return firstFault(pods, moment, nil)
}

func firstFault(pods []*corev1.Pod, moment time.Time, allowed ExitsAtStart) *Fault {
	for _, pod := range pods {
		if fault := diskFault(pod); fault != nil && (moment.IsZero() || LastExit([]*corev1.Pod{pod}).After(moment)) {
			return fault
		}
		if disrupted(pod) {
			continue
		}
		for i, status := range ContainerStatuses(pod) {
			mayComplete := i < len(pod.Status.InitContainerStatuses) && !isSidecar(pod, status.Name)
			isNew := moment.IsZero() || exitTime(status).IsZero() || exitTime(status).After(moment)
			fault := containerFault(pod, status, mayComplete)
			if fault != nil && isNew && (fault.Cause != spec.CauseCrash || !allowed.allows(pod, status)) {
				return fault
			}
		}
	}
	return nil
}

// LastExit is when a container of the pods last ended. It is zero if none has.
func LastExit(pods []*corev1.Pod) (last time.Time) {
	for _, pod := range pods {
		for _, status := range ContainerStatuses(pod) {
			if exitTime(status).After(last) {
				last = exitTime(status)
			}
		}
	}
	return last
}

// ContainerStatuses includes those of init containers and sidecars, which come first.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

func exitTime(status corev1.ContainerStatus) time.Time {
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated, &corev1.ContainerStateTerminated{}).FinishedAt.Time
}

// disrupted pods were deleted, evicted, preempted or lost their node: how they end says nothing of the release.
func disrupted(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded ||
		pod.Status.Reason == "NodeLost" || condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue
}

// diskFault finds a pod that the kubelet evicted for a limit of its own. Only the message tells that from a node that is short of disk.
func diskFault(pod *corev1.Pod) *Fault {
	overLimit := mentions(pod.Status.Message, "exceeds the limit", "exceeds the total limit", "exceeded its local ephemeral storage limit")
	if pod.Status.Reason != "Evicted" || !overLimit || condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue {
		return nil
	}
	reason := fmt.Sprintf("pod %s was evicted for its own disk limit: %s", pod.Name, words.Line(pod.Status.Message, maxMessage))
	return &Fault{Pod: pod.Name, Verdict: verdict.New(spec.Failed, spec.CauseOutOfDisk, "%s", reason)}
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}

func containerFault(pod *corev1.Pod, status corev1.ContainerStatus, mayComplete bool) *Fault {
	fault := func(log Log, cause spec.Cause, what string) *Fault {
		return &Fault{
			Verdict: verdict.New(spec.Failed, cause, "container %s of pod %s %s", status.Name, pod.Name, what),
			Pod:     pod.Name, Container: status.Name, Log: log,
		}
	}
	if waiting := status.State.Waiting; waiting != nil && imageIsMissing(waiting) {
		return fault(NoLog, spec.CauseImagePull, "cannot get its image: "+words.Line(waiting.Message, maxMessage))
	}
	log, end := CurrentLog, status.State.Terminated
	if end == nil {
		log, end = PreviousLog, status.LastTerminationState.Terminated
	}
	switch {
	case end == nil, mayComplete && end.ExitCode == 0:
		return nil
	case end.Reason == "Unknown", end.Reason == "ContainerStatusUnknown": // its node restarted
		return nil
	case end.Reason == "OOMKilled":
		return fault(log, spec.CauseOutOfMemory, "was killed for running out of memory")
	case end.Reason == "StartError", end.Reason == "ContainerCannotRun":
		return fault(NoLog, spec.CauseCrash, "could not start: "+words.Line(end.Message, maxMessage))
	default:
		return fault(log, spec.CauseCrash, fmt.Sprintf("exited with code %d", end.ExitCode))
	}
}

// imageIsMissing tells an image that does not exist from a registry that is failing for now.
func imageIsMissing(waiting *corev1.ContainerStateWaiting) bool {
	if waiting.Reason == "InvalidImageName" || waiting.Reason == "ErrImageNeverPull" {
		return true
	}
	return pullFailed(waiting) && mentions(waiting.Message, ": not found", "code = notfound", "manifest unknown", "name unknown")
}

func pullFailed(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason == "ErrImagePull" || waiting.Reason == "ImagePullBackOff"
}

func mentions(message string, phrases ...string) bool {
	message = strings.ToLower(message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

// Serving reports whether a Service sends the pod requests.
func Serving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

// Unschedulable reports whether the scheduler has found no node for the pod.
func Unschedulable(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

// CountServing counts the pods that are Serving.
func CountServing(pods []*corev1.Pod) (count int32) {
	for _, pod := range pods {
		if Serving(pod) {
			count++
		}
	}
	return count
}

// ImageIDs lists, as "container=ID", what the serving pods really run.
func ImageIDs(pods []*corev1.Pod) (ids []string) {
	for _, pod := range pods {
		if !Serving(pod) {
			continue
		}
		for _, status := range ContainerStatuses(pod) {
			// Runtimes differ in what they put before the digest.
			if digest := status.ImageID[strings.LastIndex(status.ImageID, "@")+1:]; digest != "" {
				ids = append(ids, status.Name+"="+digest)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// CountUnfinished counts the pods that may still run something. An evicted one stays until its ReplicaSet goes.
func CountUnfinished(pods []*corev1.Pod) (count int) {
	for _, pod := range pods {
		if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			count++
		}
	}
	return count
}

// ReadySince is when a pod that is Serving became ready.
func ReadySince(pod *corev1.Pod) time.Time {
	return condition(pod, corev1.PodReady).LastTransitionTime.Time
}

package node

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// status starts from the object's own, to keep what others wrote there, such as DisruptionTarget.
func (p *pod) status(now time.Time) corev1.PodStatus {
	status := *p.object.Status.DeepCopy()
	status.Phase = p.phase()
	status.StartTime = new(apiTime(p.admitted))
	status.HostIP, status.HostIPs = nodeIP, []corev1.HostIP{{IP: nodeIP}}
	status.PodIP, status.PodIPs = p.ip.String(), []corev1.PodIP{{IP: p.ip.String()}}
	status.InitContainerStatuses = containerStatuses(p.init, now)
	status.ContainerStatuses = containerStatuses(p.regular, now)

	setCondition(&status, corev1.PodScheduled, "", "")
	setCondition(&status, corev1.PodReadyToStartContainers, "", "")
	reason, message := p.whyNotInitialised()
	setCondition(&status, corev1.PodInitialized, reason, message)
	reason, message = p.whyNotReady(status.Phase, now)
	setCondition(&status, corev1.ContainersReady, reason, message)
	for _, gate := range p.object.Spec.ReadinessGates {
		if reason == "" && condition(&status, gate.ConditionType).Status != corev1.ConditionTrue {
			reason, message = "ReadinessGatesNotReady", fmt.Sprintf("the status of pod readiness gate %q is not \"True\"", gate.ConditionType)
		}
	}
	setCondition(&status, corev1.PodReady, reason, message)
	return status
}

func (p *pod) phase() corev1.PodPhase {
	switch {
	case slices.ContainsFunc(p.init, (*container).failedPermanently) && !p.terminating:
		return corev1.PodFailed
	case !p.terminating && slices.ContainsFunc(p.regular, (*container).neverStarted):
		return corev1.PodPending
	case slices.ContainsFunc(p.regular, (*container).alive):
		return corev1.PodRunning
	case len(names(p.regular, (*container).succeeded)) == len(p.regular):
		return corev1.PodSucceeded
	default:
		return corev1.PodFailed
	}
}

func (p *pod) whyNotInitialised() (reason, message string) {
	incomplete := names(p.init, func(c *container) bool { return !c.initialised() })
	if len(incomplete) == 0 || p.regular[0].launched {
		return "", ""
	}
	return "ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %v", incomplete)
}

func (p *pod) whyNotReady(phase corev1.PodPhase, now time.Time) (reason, message string) {
	unready := names(p.containers(), func(c *container) bool { return !c.runsOnce && !c.ready(now) })
	switch {
	case phase == corev1.PodSucceeded:
		return "PodCompleted", ""
	case phase == corev1.PodFailed:
		return "PodFailed", ""
	case len(unready) > 0:
		return "ContainersNotReady", fmt.Sprintf("containers with unready status: %v", unready)
	default:
		return "", ""
	}
}

func (c *container) neverStarted() bool { return c.id == "" }

// alive includes the wait for a restart.
func (c *container) alive() bool { return c.state.Running != nil || c.pending != nil }

func (c *container) succeeded() bool {
	return c.state.Terminated != nil && c.state.Terminated.ExitCode == 0
}

func (c *container) failedPermanently() bool {
	return c.state.Terminated != nil && !c.succeeded() && !c.alive()
}

func (c *container) initialised() bool { return c.succeeded() || c.state.Running != nil }

func (c *container) ready(now time.Time) bool {
	if c.runsOnce {
		return c.succeeded()
	}
	return c.state.Running != nil && !now.Before(c.readyAt)
}

func names(containers []*container, matches func(*container) bool) (found []string) {
	for _, c := range containers {
		if matches(c) {
			found = append(found, c.spec.Name)
		}
	}
	return found
}

func containerStatuses(containers []*container, now time.Time) (statuses []corev1.ContainerStatus) {
	for _, c := range containers {
		status := corev1.ContainerStatus{
			Name: c.spec.Name, Image: c.spec.Image, ContainerID: c.id,
			State: c.state, LastTerminationState: c.lastState, RestartCount: c.restarts,
			Ready: c.ready(now), Started: new(c.state.Running != nil),
		}
		if !c.neverStarted() {
			status.ImageID = imageID(c.spec.Image, c.behaviour.Build)
		}
		statuses = append(statuses, status)
	}
	return statuses
}

func condition(status *corev1.PodStatus, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

// setCondition makes a condition True, or False if there is a reason against it.
func setCondition(status *corev1.PodStatus, kind corev1.PodConditionType, reasonAgainst, message string) {
	i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
	if i < 0 {
		i = len(status.Conditions)
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind})
	}
	value := corev1.ConditionTrue
	if reasonAgainst != "" {
		value = corev1.ConditionFalse
	}
	c := &status.Conditions[i]
	if c.Status != value {
		c.Status, c.LastTransitionTime = value, apiTime(time.Now())
	}
	c.Reason, c.Message = reasonAgainst, message
}

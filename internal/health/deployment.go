package health

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Enough is how many of the desired pods must be ready. One in twenty may be missing, since a large Deployment is always replacing some.
func Enough(desired int32) int32 { return desired - desired/20 }

// Desired is the Deployment's replica count.
func Desired(deployment *appsv1.Deployment) int32 { return ptr.Deref(deployment.Spec.Replicas, 1) }

// RolledOut reports whether the generation is observed, no old pod is left and enough new ones are available.
func RolledOut(deployment *appsv1.Deployment, generation int64) bool {
	status, desired := deployment.Status, Desired(deployment)
	return desired > 0 && status.ObservedGeneration >= max(generation, deployment.Generation) &&
		status.Replicas == status.UpdatedReplicas && status.AvailableReplicas >= Enough(desired)
}

// WhyNotReady gives the verdict on pods that missed their deadline. It prefers a fault of the release to one of the cluster.
func WhyNotReady(deployment *appsv1.Deployment, pods []*corev1.Pod, waited spec.Duration) *Fault {
	if fault := WhyPodsNotReady(pods, waited); fault != nil {
		return fault
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue && condition.Message != "" {
			return WhyNotCreated(deployment.Name, condition.Message, waited)
		}
	}
	return &Fault{Verdict: verdict.New(spec.Inconclusive, spec.CauseDisrupted,
		"%s had %d of %s available after %s, and none is at fault: "+
			"pods were evicted or not created, or minReadySeconds is longer than --ready-timeout",
		deployment.Name, deployment.Status.AvailableReplicas, words.Count(Desired(deployment), "pod"), waited)}
}

// WhyPodsNotReady is nil if none of the pods is to blame.
func WhyPodsNotReady(pods []*corev1.Pod, waited spec.Duration) (fault *Fault) {
	for _, pod := range pods {
		if disrupted(pod) || Serving(pod) {
			continue
		}
		fault = whyPodNotReady(pod, waited)
		if fault.Outcome == spec.Failed {
			break
		}
	}
	return fault
}

// WhyNotCreated reads a workload's ReplicaFailure. It is nil without one.
func WhyNotCreated(name, failure string, waited spec.Duration) *Fault {
	if failure == "" {
		return nil
	}
	found := verdict.New(spec.Inconclusive, spec.CauseNoRoom, "pods of %s could not be created within %s: %s",
		name, waited, words.Line(failure, maxMessage))
	if !IsOverQuota(failure) {
		found.Outcome, found.Cause = spec.Failed, spec.CauseNotReady
		found.Advice = "Create what the pods need, or change the template or the rule that rejects them"
	}
	return &Fault{Verdict: found}
}

// IsOverQuota goes by the words of a pod's rejection, since the API server gives a full quota no reason of its own.
func IsOverQuota(rejection string) bool { return mentions(rejection, "exceeded quota") }

// adviceForWaiting is for a container that was never started, whose readiness probe cannot be the cause.
func adviceForWaiting(pod *corev1.Pod, reason string) string {
	if reason == "CreateContainerConfigError" {
		return "Add the Secret, the ConfigMap or the key that the container needs, or correct the template, and run the rollout again"
	}
	return "A volume's Secret, ConfigMap or claim may be missing: " +
		fmt.Sprintf("see `kubectl -n %s get events --field-selector involvedObject.name=%s`", pod.Namespace, pod.Name)
}

func whyPodNotReady(pod *corev1.Pod, waited spec.Duration) *Fault {
	fault := func(outcome spec.Outcome, cause spec.Cause, why string) *Fault {
		return &Fault{Pod: pod.Name, Verdict: verdict.New(outcome, cause, "pod %s was not ready within %s: %s",
			pod.Name, waited, words.Line(why, maxMessage))}
	}
	if pod.Spec.NodeName == "" {
		return fault(spec.Inconclusive, spec.CauseNoRoom, "no node took it. "+condition(pod, corev1.PodScheduled).Message)
	}
	for _, status := range ContainerStatuses(pod) {
		waiting := status.State.Waiting
		switch {
		case waiting == nil && !status.Ready:
			unready := fault(spec.Failed, spec.CauseNotReady, "container "+status.Name+" runs, but does not report ready")
			unready.Container, unready.Log = status.Name, CurrentLog
			return unready
		case waiting == nil:
		case pullFailed(waiting) && mentions(waiting.Message, "toomanyrequests", "too many requests", "qps exceeded", "rate limit"):
			return fault(spec.Inconclusive, spec.CausePullThrottled, "the pull for container "+status.Name+" is throttled: "+waiting.Message)
		case pullFailed(waiting):
			return fault(spec.Failed, spec.CauseImagePull, "container "+status.Name+" cannot pull its image: "+waiting.Message)
		default:
			stuck := fault(spec.Failed, spec.CauseNotReady, "container "+status.Name+" waits in "+waiting.Reason+" "+waiting.Message)
			stuck.Advice = adviceForWaiting(pod, waiting.Reason)
			return stuck
		}
	}
	ready := condition(pod, corev1.PodReady)
	if condition(pod, corev1.ContainersReady).Status == corev1.ConditionFalse || ready.Reason == "ReadinessGatesNotReady" {
		return fault(spec.Failed, spec.CauseNotReady, ready.Message)
	}
	// Only the node controller marks a pod unready while its containers are ready.
	return fault(spec.Inconclusive, spec.CauseDisrupted, "its node "+pod.Spec.NodeName+" does not report on it")
}

// HasCompleted reports whether the present template was rolled out in full after that time, whatever has become of its pods since.
func HasCompleted(deployment *appsv1.Deployment, after time.Time) bool {
	status := deployment.Status
	return status.ObservedGeneration >= deployment.Generation && status.UpdatedReplicas == status.Replicas &&
		(status.AvailableReplicas >= Desired(deployment) ||
			slices.ContainsFunc(status.Conditions, func(c appsv1.DeploymentCondition) bool {
				return c.Reason == "NewReplicaSetAvailable" && c.LastUpdateTime.After(after)
			}))
}

package autoscale

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

// PodState says how the HPA controller counts a pod's usage.
type PodState string

// The states.
const (
	Counted PodState = "counted"
	// Unready pods count as idle when the others call for more, and else not at all.
	Unready PodState = "unready"
	// Missing pods have no metrics, and count as whatever makes the change smaller.
	Missing PodState = "no-metrics"
	// Ignored pods are being deleted, or have failed.
	Ignored PodState = "ignored"
)

// Pod is one pod's part in one metric.
type Pod struct {
	Name    string   `json:"name"`
	State   PodState `json:"state"`
	Usage   string   `json:"usage,omitempty"`
	Request string   `json:"request,omitempty"`
	// Utilization is the usage as a percentage of the request.
	Utilization *int64 `json:"utilization,omitempty"`

	// In thousandths.
	usage, request int64
}

func (s metricSource) classify(pod *corev1.Pod, metrics *metricsv1beta1.PodMetrics, in Input) Pod {
	p := Pod{Name: pod.Name, State: Counted}
	usage, measured := s.usage(metrics)
	if measured {
		p.usage, p.Usage = usage, s.amount(usage)
	}
	if request, problem := s.request(pod.Spec); problem == "" && request > 0 {
		p.request, p.Request = request, s.amount(request)
		if measured {
			p.Utilization = new(100 * p.usage / request)
		}
	}
	switch {
	case pod.DeletionTimestamp != nil, pod.Status.Phase == corev1.PodFailed:
		p.State = Ignored
	case pod.Status.Phase == corev1.PodPending:
		p.State = Unready
	case !measured:
		p.State = Missing
	case s.resource == corev1.ResourceCPU && in.Controller.starting(pod, metrics, in.Now):
		p.State = Unready
	}
	return p
}

// starting reports that a pod's CPU may still be that of its start-up.
func (c Controller) starting(pod *corev1.Pod, metrics *metricsv1beta1.PodMetrics, now time.Time) bool {
	i := slices.IndexFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Type == corev1.PodReady })
	if i < 0 || pod.Status.StartTime == nil {
		return true
	}
	unready, changed := pod.Status.Conditions[i].Status == corev1.ConditionFalse, pod.Status.Conditions[i].LastTransitionTime
	if young := now.Sub(pod.Status.StartTime.Time) < c.CPUInitialization; young {
		return unready || metrics.Timestamp.Sub(changed.Time) < metrics.Window.Duration
	}
	neverReady := changed.Sub(pod.Status.StartTime.Time) < c.InitialReadinessDelay
	return unready && neverReady
}

func (s metricSource) usage(metrics *metricsv1beta1.PodMetrics) (milli int64, measured bool) {
	if metrics == nil {
		return 0, false
	}
	for _, container := range metrics.Containers {
		if s.container != "" && container.Name != s.container {
			continue
		}
		used, has := container.Usage[s.resource]
		if !has {
			return 0, false
		}
		milli, measured = milli+used.MilliValue(), true
	}
	return milli, measured
}

// request returns a problem if the pod has no request. A limit will do, since a pod's request defaults to it.
func (s metricSource) request(pod corev1.PodSpec) (milli int64, problem string) {
	if pod.Resources != nil && s.container == "" {
		if milli, has := requested(*pod.Resources, s.resource); has {
			return milli, ""
		}
	}
	containers := LongRunning(pod)
	if s.container != "" && named(containers, s.container) == nil {
		return 0, "the pods have no container " + s.container
	}
	for _, container := range containers {
		if s.container != "" && container.Name != s.container {
			continue
		}
		own, has := requested(container.Resources, s.resource)
		if !has {
			return 0, fmt.Sprintf("container %s has no %s request", container.Name, s.resource)
		}
		milli += own
	}
	return milli, ""
}

func requested(resources corev1.ResourceRequirements, name corev1.ResourceName) (milli int64, has bool) {
	quantity, has := resources.Requests[name]
	if !has {
		quantity, has = resources.Limits[name]
	}
	return quantity.MilliValue(), has
}

// LongRunning returns the regular containers and the sidecars among the init ones.
func LongRunning(pod corev1.PodSpec) []corev1.Container {
	containers := slices.Clone(pod.Containers)
	for _, container := range pod.InitContainers {
		if container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, container)
		}
	}
	return containers
}

func named(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}

// AsAdmitted predicts the containers of a pod made from next. A running pod, which may be nil, and
// the template that it came from show which sidecars and default requests admission adds.
func AsAdmitted(next, current corev1.PodSpec, running *corev1.Pod) corev1.PodSpec {
	admitted := corev1.PodSpec{Containers: LongRunning(*next.DeepCopy()), Resources: next.Resources}
	if running == nil {
		return admitted
	}
	for _, live := range LongRunning(running.Spec) {
		written, coming := named(LongRunning(current), live.Name), named(admitted.Containers, live.Name)
		if written == nil && coming == nil {
			admitted.Containers = append(admitted.Containers, live)
		}
		if written == nil || coming == nil {
			continue
		}
		for name, quantity := range live.Resources.Requests {
			_, wasWritten := requested(written.Resources, name)
			if _, isWritten := requested(coming.Resources, name); !wasWritten && !isWritten {
				if coming.Resources.Requests == nil {
					coming.Resources.Requests = corev1.ResourceList{}
				}
				coming.Resources.Requests[name] = quantity
			}
		}
	}
	return admitted
}

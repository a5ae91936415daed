package autoscale

import (
	"regexp"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// Only its name tells whether a Pods metric measures work, which pods share, or a state that each has for itself.
var (
	namesWork  = regexp.MustCompile(`(?i)request|[rq]ps|per.?second|connection|in.?flight|concurren|cpu`)
	namesState = regexp.MustCompile(`(?i)latency|duration|time|memory|heap|size|error|p\d\d`)
)

// fallsWithMorePods reports whether the HPA asks for the same size however many pods it counts.
func (s metricSource) fallsWithMorePods() bool {
	switch {
	case s.resource != "":
		return s.resource == corev1.ResourceCPU
	case s.field == "pods":
		return namesWork.MatchString(s.name) && !namesState.MatchString(s.name)
	default: // the controller multiplies a Value by the ready pods, and an AverageValue by none
		return s.target.AverageValue != nil
	}
}

// GrowsOn names a metric on which the HPA may grow a target of that size, only because it counts so many other pods too.
// It is empty if there is none. The tolerance is no protection, as new pods move the average out of it.
func GrowsOn(hpa *HPA, size, others int32) string {
	if size >= hpa.Spec.MaxReplicas {
		return ""
	}
	for i, metric := range hpa.Spec.Metrics {
		s, known := sourceOf(metric)
		if !known || s.fallsWithMorePods() {
			continue
		}
		// A value below its target is no protection if the other pods add to the value themselves, as one that leaks memory does.
		ofPods := s.resource != "" || s.field == "pods"
		if ratio, known := s.ratio(reported(hpa, i)); ofPods || !known || ratio*float64(size+others) > float64(size) {
			return s.name
		}
	}
	return ""
}

// ratio is the reported value over a Value target.
func (s metricSource) ratio(now autoscalingv2.MetricValueStatus) (_ float64, known bool) {
	if now.Value == nil || s.target.Value == nil || s.target.Value.IsZero() {
		return 0, false
	}
	return now.Value.AsApproximateFloat64() / s.target.Value.AsApproximateFloat64(), true
}

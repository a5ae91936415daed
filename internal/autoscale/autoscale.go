// Package autoscale explains, checks and edits HorizontalPodAutoscalers. It repeats the controller's arithmetic
// to show it to people, and never acts on the result. It does no I/O.
package autoscale

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/workload"
)

// HPA is short for the API's name.
type HPA = autoscalingv2.HorizontalPodAutoscaler

// DefaultCPUPercent is the target of an HPA that was given none.
const DefaultCPUPercent = 80

// Scales reports whether the workload is the HPA's target, even if the HPA's apiVersion for it is outdated or missing.
func Scales(hpa *HPA, kind workload.Kind, name string) bool {
	target := hpa.Spec.ScaleTargetRef
	group := schema.FromAPIVersionAndKind(target.APIVersion, "").Group
	return target.Kind == kind.Kind && target.Name == name && (group == kind.Group || group == "" || group == "extensions")
}

// Min is the HPA's minimum.
func Min(hpa *HPA) int32 { return ptr.Deref(hpa.Spec.MinReplicas, 1) }

// TargetOf is the HPA's target as KIND/NAME.
func TargetOf(hpa *HPA) string {
	return hpa.Spec.ScaleTargetRef.Kind + "/" + hpa.Spec.ScaleTargetRef.Name
}

// CPUMetric targets a percentage of the pods' CPU requests.
func CPUMetric(percent int32) autoscalingv2.MetricSpec {
	return resourceMetric(autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: targetOf(&percent, nil, nil)})
}

func resourceMetric(source autoscalingv2.ResourceMetricSource) autoscalingv2.MetricSpec {
	return autoscalingv2.MetricSpec{Type: autoscalingv2.ResourceMetricSourceType, Resource: &source}
}

// metricSource is what the five types of metric have in common. Its resource is empty unless metrics.k8s.io serves the metric.
type metricSource struct {
	name, field string
	resource    corev1.ResourceName
	container   string
	target      autoscalingv2.MetricTarget
}

func sourceOf(metric autoscalingv2.MetricSpec) (_ metricSource, ok bool) {
	switch m := metric; {
	case m.Type == autoscalingv2.ResourceMetricSourceType && m.Resource != nil:
		return metricSource{string(m.Resource.Name), "resource", m.Resource.Name, "", m.Resource.Target}, true
	case m.Type == autoscalingv2.ContainerResourceMetricSourceType && m.ContainerResource != nil:
		c := m.ContainerResource
		return metricSource{fmt.Sprintf("%s of %s", c.Name, c.Container), "containerResource", c.Name, c.Container, c.Target}, true
	case m.Type == autoscalingv2.PodsMetricSourceType && m.Pods != nil:
		return metricSource{name: m.Pods.Metric.Name, field: "pods", target: m.Pods.Target}, true
	case m.Type == autoscalingv2.ObjectMetricSourceType && m.Object != nil:
		return metricSource{name: m.Object.Metric.Name, field: "object", target: m.Object.Target}, true
	case m.Type == autoscalingv2.ExternalMetricSourceType && m.External != nil:
		return metricSource{name: m.External.Metric.Name, field: "external", target: m.External.Target}, true
	default:
		return metricSource{name: string(metric.Type)}, false
	}
}

// byUtilization follows the controller, which goes by the fields that are set and prefers a value.
func (s metricSource) byUtilization() bool {
	return s.resource != "" && s.target.AverageValue == nil && s.target.AverageUtilization != nil
}

// reported is the value that the controller last wrote for the i-th metric.
func reported(hpa *HPA, i int) (value autoscalingv2.MetricValueStatus) {
	if i >= len(hpa.Status.CurrentMetrics) || hpa.Status.CurrentMetrics[i].Type != hpa.Spec.Metrics[i].Type {
		return value
	}
	switch status := hpa.Status.CurrentMetrics[i]; {
	case status.Resource != nil:
		return status.Resource.Current
	case status.ContainerResource != nil:
		return status.ContainerResource.Current
	case status.Pods != nil:
		return status.Pods.Current
	case status.Object != nil:
		return status.Object.Current
	case status.External != nil:
		return status.External.Current
	default:
		return value
	}
}

// Targets gives "cpu 40 %/80 %" for each metric, with the values that the controller last reported.
func Targets(hpa *HPA) string {
	var parts []string
	for i, metric := range hpa.Spec.Metrics {
		s, _ := sourceOf(metric)
		now, current, target := reported(hpa, i), "?", "?"
		switch {
		case s.byUtilization():
			target = percent(int64(*s.target.AverageUtilization))
			if now.AverageUtilization != nil {
				current = percent(int64(*now.AverageUtilization))
			}
		case s.target.AverageValue != nil:
			current, target = s.quantity(now.AverageValue), s.quantity(s.target.AverageValue)
		case s.target.Value != nil:
			current, target = s.quantity(now.Value), s.quantity(s.target.Value)
		}
		parts = append(parts, fmt.Sprintf("%s %s/%s", s.name, current, target))
	}
	return strings.Join(parts, ", ")
}

func (s metricSource) quantity(value *resource.Quantity) string {
	if value == nil {
		return "?"
	}
	return s.amount(value.MilliValue())
}

func percent(value int64) string { return fmt.Sprintf("%d %%", value) }

// amount formats a value that is given in thousandths of the metric's unit.
func (s metricSource) amount(milli int64) string {
	switch s.resource {
	case corev1.ResourceCPU:
		return fmt.Sprintf("%dm", milli)
	case corev1.ResourceMemory:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(milli)/1000/(1<<20)), ".0") + "Mi"
	default:
		return fmt.Sprintf("%.10g", float64(milli)/1000)
	}
}

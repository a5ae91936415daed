package autoscale

import (
	"encoding/json"
	"maps"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/spec"
)

// An HPA that is exported as autoscaling/v1 has annotations with this prefix for the fields that v1 lacks.
const v1AnnotationPrefix = "autoscaling.alpha.kubernetes.io/"

type hpaFile file[autoscalingv2.HorizontalPodAutoscalerSpec]

type file[Spec any] struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
	Status   manifest.Unread   `json:"status"`
}

// oldSpec covers v1 and v2beta1.
type oldSpec struct {
	autoscalingv1.HorizontalPodAutoscalerSpec
	Metrics []autoscalingv1.MetricSpec `json:"metrics"`
}

// Read takes an HPA of any version.
func Read(document manifest.Document) (settings spec.HPASettings, problems manifest.Problems) {
	var hpa hpaFile
	switch document.APIVersion {
	case "autoscaling/v2", "autoscaling/v2beta2":
		problems = document.Decode(&hpa)
	case "autoscaling/v1", "autoscaling/v2beta1":
		problems = readOld(document, &hpa, &settings)
	default:
		return settings, append(problems, document.Problem("apiVersion",
			"%s is no version of an HPA: write autoscaling/v2", document.APIVersion))
	}
	target := hpa.Spec.ScaleTargetRef
	if target.Kind == "" || target.Name == "" {
		problems = append(problems, document.Problem("spec.scaleTargetRef",
			"spec.scaleTargetRef needs a kind and a name, as in {kind: Deployment, name: shop}"))
	}
	if strings.HasPrefix(target.APIVersion, "extensions/") {
		target.APIVersion = ""
	}
	maps.DeleteFunc(hpa.Metadata.Annotations, func(key, _ string) bool {
		return key == corev1.LastAppliedConfigAnnotation || strings.HasPrefix(key, v1AnnotationPrefix)
	})
	settings.Target = spec.Workload{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name}
	settings.Name, settings.Labels, settings.Annotations = document.Name, hpa.Metadata.Labels, hpa.Metadata.Annotations
	settings.MinReplicas, settings.Metrics = hpa.Spec.MinReplicas, hpa.Spec.Metrics
	if document.Has("spec", "maxReplicas") {
		settings.MaxReplicas = &hpa.Spec.MaxReplicas
	}
	if behavior := hpa.Spec.Behavior; behavior != nil {
		settings.ScaleUp, settings.ScaleDown = behavior.ScaleUp, behavior.ScaleDown
	}
	return settings, problems
}

func readOld(document manifest.Document, hpa *hpaFile, settings *spec.HPASettings) manifest.Problems {
	var old file[oldSpec]
	problems := document.Decode(&old)
	hpa.Metadata = old.Metadata
	hpa.Spec.ScaleTargetRef = autoscalingv2.CrossVersionObjectReference(old.Spec.ScaleTargetRef)
	hpa.Spec.MinReplicas, hpa.Spec.MaxReplicas = old.Spec.MinReplicas, old.Spec.MaxReplicas
	for key, into := range map[string]any{"metrics": &old.Spec.Metrics, "behavior": &hpa.Spec.Behavior} {
		if text := old.Metadata.Annotations[v1AnnotationPrefix+key]; text != "" && json.Unmarshal([]byte(text), into) != nil {
			problems = append(problems, document.Problem("metadata.annotations",
				"the annotation %s cannot be read: export the HPA as autoscaling/v2", v1AnnotationPrefix+key))
		}
	}
	for _, metric := range old.Spec.Metrics {
		hpa.Spec.Metrics = append(hpa.Spec.Metrics, FromOldMetric(metric))
	}
	if cpu := old.Spec.TargetCPUUtilizationPercentage; cpu != nil {
		settings.Resources = []autoscalingv2.ResourceMetricSource{*CPUMetric(*cpu).Resource}
	}
	return problems
}

// FromOldMetric converts a metric of autoscaling/v2beta1, whose shape v1 keeps for its annotation.
func FromOldMetric(old autoscalingv1.MetricSpec) autoscalingv2.MetricSpec {
	metric := autoscalingv2.MetricSpec{Type: autoscalingv2.MetricSourceType(old.Type)}
	switch {
	case old.Resource != nil:
		m := old.Resource
		target := targetOf(m.TargetAverageUtilization, m.TargetAverageValue, nil)
		metric.Resource = &autoscalingv2.ResourceMetricSource{Name: m.Name, Target: target}
	case old.ContainerResource != nil:
		m := old.ContainerResource
		target := targetOf(m.TargetAverageUtilization, m.TargetAverageValue, nil)
		metric.ContainerResource = &autoscalingv2.ContainerResourceMetricSource{Name: m.Name, Container: m.Container, Target: target}
	case old.Pods != nil:
		id := autoscalingv2.MetricIdentifier{Name: old.Pods.MetricName, Selector: old.Pods.Selector}
		metric.Pods = &autoscalingv2.PodsMetricSource{Metric: id, Target: targetOf(nil, &old.Pods.TargetAverageValue, nil)}
	case old.Object != nil:
		m := old.Object
		metric.Object = &autoscalingv2.ObjectMetricSource{
			DescribedObject: autoscalingv2.CrossVersionObjectReference(m.Target), Target: targetOf(nil, m.AverageValue, &m.TargetValue),
			Metric: autoscalingv2.MetricIdentifier{Name: m.MetricName, Selector: m.Selector},
		}
	case old.External != nil:
		m := old.External
		id := autoscalingv2.MetricIdentifier{Name: m.MetricName, Selector: m.MetricSelector}
		metric.External = &autoscalingv2.ExternalMetricSource{Metric: id, Target: targetOf(nil, m.TargetAverageValue, m.TargetValue)}
	}
	return metric
}

func targetOf(utilization *int32, average, value *resource.Quantity) autoscalingv2.MetricTarget {
	switch {
	case utilization != nil:
		return autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: utilization}
	case average != nil || value == nil:
		return autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: average}
	default:
		return autoscalingv2.MetricTarget{Type: autoscalingv2.ValueMetricType, Value: value}
	}
}

package autoscale

import (
	"cmp"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

const (
	defaultMax           = 10
	defaultDownWindow    = 300
	defaultPeriod        = 15
	maxWindow, maxPeriod = 3600, 1800
)

type policy = autoscalingv2.HPAScalingPolicy

// The policies that the API server gives to a direction that has none.
var (
	defaultDownPolicies = []policy{{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: defaultPeriod}}
	defaultUpPolicies   = []policy{{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: defaultPeriod}, defaultDownPolicies[0]}
)

// Apply returns a copy of the HPA with the settings applied. If existing is nil, it makes a new HPA.
func Apply(existing *HPA, target workload.Ref, settings spec.HPASettings) *HPA {
	hpa := existing.DeepCopy()
	if hpa == nil {
		hpa = &HPA{
			ObjectMeta: metav1.ObjectMeta{Namespace: target.Namespace, Name: cmp.Or(settings.Name, target.Name+"-hpa")},
			Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{MinReplicas: new(int32(1)), MaxReplicas: defaultMax},
		}
		down := &autoscalingv2.HPAScalingRules{StabilizationWindowSeconds: new(int32(defaultDownWindow))}
		hpa.Spec.Behavior = &autoscalingv2.HorizontalPodAutoscalerBehavior{ScaleDown: down}
	}
	s := &hpa.Spec
	s.ScaleTargetRef.APIVersion, s.ScaleTargetRef.Kind, s.ScaleTargetRef.Name = target.Kind.APIVersion(), target.Kind.Kind, target.Name
	hpa.Labels, hpa.Annotations = labels.Merge(hpa.Labels, settings.Labels), labels.Merge(hpa.Annotations, settings.Annotations)
	s.MinReplicas, s.MaxReplicas = cmp.Or(settings.MinReplicas, s.MinReplicas), *cmp.Or(settings.MaxReplicas, &s.MaxReplicas)
	if len(settings.Metrics) > 0 {
		s.Metrics = slices.Clone(settings.Metrics)
	}
	for _, resource := range settings.Resources {
		s.Metrics = WithResource(s.Metrics, resource)
	}
	if len(s.Metrics) == 0 {
		s.Metrics = []autoscalingv2.MetricSpec{CPUMetric(DefaultCPUPercent)}
	}
	if settings.ScaleUp != nil || settings.ScaleDown != nil {
		s.Behavior = behaviorOf(hpa)
		s.Behavior.ScaleUp = applyRules(s.Behavior.ScaleUp, settings.ScaleUp, defaultUpPolicies, settings.KeepOtherPolicies)
		s.Behavior.ScaleDown = applyRules(s.Behavior.ScaleDown, settings.ScaleDown, defaultDownPolicies, settings.KeepOtherPolicies)
	}
	return hpa
}

// WithResource sets the target of one resource, and keeps the other metrics.
func WithResource(metrics []autoscalingv2.MetricSpec, resource autoscalingv2.ResourceMetricSource) []autoscalingv2.MetricSpec {
	isSame := func(m autoscalingv2.MetricSpec) bool { return m.Resource != nil && m.Resource.Name == resource.Name }
	if i := slices.IndexFunc(metrics, isSame); i >= 0 {
		return slices.Replace(slices.Clone(metrics), i, i+1, resourceMetric(resource))
	}
	return append(slices.Clone(metrics), resourceMetric(resource))
}

func applyRules(have, given *autoscalingv2.HPAScalingRules, defaults []policy, keepOthers bool) *autoscalingv2.HPAScalingRules {
	if given == nil {
		return have
	}
	have = cmp.Or(have, &autoscalingv2.HPAScalingRules{})
	have.StabilizationWindowSeconds = cmp.Or(given.StabilizationWindowSeconds, have.StabilizationWindowSeconds)
	have.SelectPolicy, have.Tolerance = cmp.Or(given.SelectPolicy, have.SelectPolicy), cmp.Or(given.Tolerance, have.Tolerance)
	switch {
	case len(given.Policies) == 0:
	case !keepOthers:
		have.Policies = given.Policies
	default:
		have.Policies = mergePolicies(have.Policies, given.Policies, defaults)
	}
	return have
}

// mergePolicies drops policies that nobody chose: left beside a stricter one, they would override it.
func mergePolicies(have, given, defaults []policy) []policy {
	isNew := func(p policy) bool {
		p.PeriodSeconds = cmp.Or(p.PeriodSeconds, defaultPeriod)
		return p.Value != 0 && !slices.Contains(have, p)
	}
	if slices.Equal(have, defaults) && slices.ContainsFunc(given, isNew) {
		have = nil
	}
	for _, wanted := range given {
		sameType := func(p policy) bool { return p.Type == wanted.Type }
		at := slices.IndexFunc(have, sameType)
		if at < 0 {
			at, wanted.PeriodSeconds = len(have), cmp.Or(wanted.PeriodSeconds, defaultPeriod)
		} else {
			wanted.PeriodSeconds = cmp.Or(wanted.PeriodSeconds, have[at].PeriodSeconds)
		}
		have = slices.DeleteFunc(have, sameType)
		if wanted.Value != 0 {
			have = slices.Insert(have, at, wanted)
		}
	}
	return have
}

// Problems lists what is wrong with an HPA by itself, also where the API server would accept it.
func Problems(hpa *HPA) (problems []string) {
	add := func(format string, args ...any) { problems = append(problems, fmt.Sprintf(format, args...)) }
	if Min(hpa) < 1 {
		add("minReplicas is %d: give --min 1 or more", Min(hpa))
	}
	if hpa.Spec.MaxReplicas < max(Min(hpa), 1) {
		add("maxReplicas %d is below minReplicas %d: raise --max or lower --min", hpa.Spec.MaxReplicas, Min(hpa))
	}
	for i, metric := range hpa.Spec.Metrics {
		if problem := metricProblem(metric); problem != "" {
			add("metrics[%d]%s", i, problem)
		}
	}
	for i, direction := range []string{"scaleUp", "scaleDown"} {
		rules := rulesOf(hpa, i == 0)
		if window := rules.StabilizationWindowSeconds; window != nil && (*window < 0 || *window > maxWindow) {
			add("behavior.%s.stabilizationWindowSeconds is %d: use 0 to %d seconds", direction, *window, maxWindow)
		}
		for j, p := range rules.Policies {
			if p.PeriodSeconds < 1 || p.PeriodSeconds > maxPeriod {
				add("behavior.%s.policies[%d].periodSeconds is %d: use 1 to %d seconds", direction, j, p.PeriodSeconds, maxPeriod)
			}
			if p.Value < 1 {
				add("behavior.%s.policies[%d].value is %d: use 1 or more", direction, j, p.Value)
			}
		}
	}
	return problems
}

func metricProblem(metric autoscalingv2.MetricSpec) string {
	s, known := sourceOf(metric)
	if !known {
		return ": type must be Resource, ContainerResource, Pods, Object or External, with the field of that name beside it"
	}
	var field string
	var set, allowed bool
	switch t := s.target; t.Type {
	case autoscalingv2.UtilizationMetricType:
		field, set, allowed = "averageUtilization", ptr.Deref(t.AverageUtilization, 0) > 0 && t.AverageValue == nil, s.resource != ""
	case autoscalingv2.AverageValueMetricType:
		field, set, allowed = "averageValue", t.AverageValue != nil && t.AverageValue.Sign() > 0, true
	case autoscalingv2.ValueMetricType:
		field, set = "value", t.Value != nil && t.Value.Sign() > 0 && t.AverageValue == nil
		allowed = s.field == "object" || s.field == "external"
	}
	switch {
	case !allowed:
		return fmt.Sprintf(".%s.target.type is %q, which does not work here: "+
			"use AverageValue, Utilization for a resource, or Value for an object or external metric", s.field, s.target.Type)
	case !set:
		return fmt.Sprintf(".%s.target has type %s: give it a %s above 0, and no other amount", s.field, s.target.Type, field)
	default:
		return ""
	}
}

// MissingRequest says which request keeps an HPA from computing the utilization of such pods, if any.
func MissingRequest(metrics []autoscalingv2.MetricSpec, pod corev1.PodSpec) string {
	for _, metric := range metrics {
		if s, _ := sourceOf(metric); s.byUtilization() {
			if _, problem := s.request(pod); problem != "" {
				return problem
			}
		}
	}
	return ""
}

package canary

import (
	"cmp"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

func findStableHPA(p *planner) {
	for i := range p.HPAs {
		if autoscale.Scales(&p.HPAs[i], workload.Deployment, p.Stable.Name) {
			p.stableHPA, p.plan.Stable.HPA = &p.HPAs[i], p.HPAs[i].Name
		}
	}
}

// minimumCanBeHeld is false where a controller, such as KEDA or Flux, would undo the edit.
func minimumCanBeHeld(hpa *autoscalingv2.HorizontalPodAutoscaler) bool {
	return ownership.OtherWriter(hpa) == ""
}

func chooseAutoscaling(p *planner) {
	asked := p.request.Autoscaling
	p.plan.Sizing = Sizing{
		Traffic: p.request.Traffic.Mode, Fixed: ptr.Deref(p.request.Replicas, 0),
		Min: ptr.Deref(asked.MinReplicas, 0), Max: ptr.Deref(asked.MaxReplicas, 0),
	}
	if p.stableHPA != nil {
		p.plan.Sizing.StableMax = p.stableHPA.Spec.MaxReplicas
	}
	if p.plan.HoldsMinReplicas {
		p.note("HPA %s would shrink stable as the canary takes load, so its minimum is held at stable's size until the end", p.stableHPA.Name)
	}
	if p.sharedHPA != nil {
		p.shareHPA()
		return
	}
	if p.request.Replicas != nil {
		p.note("The canary has a fixed size of %d, and no HPA", *p.request.Replicas)
		return
	}
	metrics, behavior, origin := p.canaryMetrics()
	if lack := p.missingRequest(metrics); lack != "" {
		if len(asked.Metrics) > 0 {
			p.refuse("%s, so the canary's HPA could not work: add the request, or leave out --canary-cpu and autoscaling.metrics", lack)
		}
		p.note("The canary gets no HPA, and is sized directly: %s", lack)
		return
	}
	p.plan.Sizing.Autoscaled = true
	size := p.firstSize()
	p.plan.HPA = &autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: canaryMetadata(p),
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{APIVersion: "apps/v1", Kind: "Deployment", Name: p.target.CanaryName()},
			MinReplicas:    &size.Min, MaxReplicas: size.Max, Metrics: metrics, Behavior: behavior,
		},
	}
	if p.request.Traffic.Mode == spec.TrafficPods && asked.MaxReplicas == nil {
		origin += ", and is pinned to each step's size; --canary-max lets it grow"
	}
	p.note("The canary's HPA scales on %s", origin)
}

func (p *planner) firstSize() Size {
	return p.plan.Sizing.At(p.request.Steps[0].Weight, p.plan.Stable.Replicas)
}

func (p *planner) shareHPA() {
	name, asked := p.sharedHPA.Name, p.request.Autoscaling
	p.note("The canary gets no HPA, and follows stable's size: HPA %s counts its pods too, and a second HPA would stop both", name)
	if asked.MaxReplicas != nil || len(asked.Metrics) > 0 || asked.Behavior != nil {
		p.refuse("the canary cannot have its own HPA, because HPA %s counts its pods too and both would stop with AmbiguousSelector: "+
			"leave out --canary-max, --canary-cpu and autoscaling, or use --route", name)
	}
	if lack := p.missingRequest(p.sharedHPA.Spec.Metrics); lack != "" {
		p.refuse("%s, so canary pods would stop HPA %s from scaling production: add the request to the template", lack, name)
	}
}

// checkRunaway looks for an HPA that the canary's pods would drive up. The canary follows stable's size, so that would not stop.
func checkRunaway(p *planner) {
	hpa, sizing, stable := p.sharedHPA, p.plan.Sizing, p.plan.Stable.Replicas
	if hpa == nil || sizing.Traffic != spec.TrafficPods {
		return
	}
	size, others := stable, p.plan.Steps[len(p.plan.Steps)-1].CanaryPods
	if p.plan.Stable.Recreates {
		others = max(others, sizing.FullLoad(stable).Min)
	}
	if hpa != p.stableHPA { // a neighbour's, which counts stable's pods too
		size, others = hpa.Status.CurrentReplicas, others+stable
	}
	if metric := autoscale.GrowsOn(hpa, size, others); metric != "" {
		risk := fmt.Sprintf("HPA %s would count the canary's pods, and its metric %s may not fall as pods are added, "+
			"so it could grow %s up to %s", hpa.Name, metric, hpa.Spec.ScaleTargetRef.Name, words.Count(hpa.Spec.MaxReplicas, "pod"))
		p.refuseUnlessForced(risk, "use --route")
	}
}

func (p *planner) canaryMetrics() (_ []autoscalingv2.MetricSpec, _ *autoscalingv2.HorizontalPodAutoscalerBehavior, origin string) {
	asked := p.request.Autoscaling
	var stable autoscalingv2.HorizontalPodAutoscalerSpec
	if p.stableHPA != nil {
		stable = *p.stableHPA.Spec.DeepCopy()
	}
	behavior := cmp.Or(asked.Behavior, stable.Behavior)
	// Object and External metrics measure the whole service, and would size the canary for all of it.
	perPod := slices.DeleteFunc(stable.Metrics, func(metric autoscalingv2.MetricSpec) bool {
		return metric.Type == autoscalingv2.ObjectMetricSourceType || metric.Type == autoscalingv2.ExternalMetricSourceType
	})
	switch {
	case len(asked.Metrics) > 0:
		return asked.Metrics, behavior, "the metrics given"
	case len(perPod) > 0:
		return perPod, behavior, "the per-pod metrics of HPA " + p.stableHPA.Name
	default:
		return []autoscalingv2.MetricSpec{autoscale.CPUMetric(autoscale.DefaultCPUPercent)}, behavior, fmt.Sprintf("CPU at %d %%",
			autoscale.DefaultCPUPercent)
	}
}

func (p *planner) missingRequest(metrics []autoscalingv2.MetricSpec) string {
	templates := p.plan.Stable.Templates
	return autoscale.MissingRequest(metrics, autoscale.AsAdmitted(templates.New.Spec, templates.Old.Spec, p.Pod))
}

// VPA is the part of a VerticalPodAutoscaler that the plan reads.
type VPA struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		TargetRef    autoscalingv2.CrossVersionObjectReference `json:"targetRef"`
		UpdatePolicy struct {
			UpdateMode string `json:"updateMode"`
		} `json:"updatePolicy"`
	} `json:"spec"`
}

func checkVPAs(p *planner) {
	for _, vpa := range p.VPAs {
		target := vpa.Spec.TargetRef
		if target.Kind == "Deployment" && target.Name == p.Stable.Name && vpa.Spec.UpdatePolicy.UpdateMode != "Off" {
			p.warn("VerticalPodAutoscaler %s sets the requests of stable's pods, and the canary's may get others, "+
				"which can make it look slower or faster", vpa.Name)
		}
	}
}

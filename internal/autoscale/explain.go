package autoscale

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
)

// Controller has the flags of kube-controller-manager that affect an HPA. No API exposes them.
type Controller struct {
	Tolerance                                float64
	CPUInitialization, InitialReadinessDelay time.Duration
}

// DefaultController has Kubernetes's defaults.
var DefaultController = Controller{Tolerance: 0.1, CPUInitialization: 5 * time.Minute, InitialReadinessDelay: 30 * time.Second}

// Input is what the controller would read for one HPA.
type Input struct {
	HPA  *HPA
	Size workload.Size
	Pods []*corev1.Pod
	// Usage is by pod name.
	Usage map[string]*metricsv1beta1.PodMetrics
	// Others are the HPAs that count some of these pods too.
	Others []string
	// Obstacle is why the target or its pods could not be read, and UsageObstacle why their usage could not.
	Obstacle, UsageObstacle *Obstacle
	Controller              Controller
	Now                     time.Time
}

// Explanation is what an HPA would do now, and why.
type Explanation struct {
	Namespace       string   `json:"namespace"`
	Name            string   `json:"name"`
	Target          string   `json:"target"`
	MinReplicas     int32    `json:"minReplicas"`
	MaxReplicas     int32    `json:"maxReplicas"`
	CurrentReplicas int32    `json:"currentReplicas"`
	Metrics         []Metric `json:"metrics"`
	// Recommended is the most that any metric asks for. It is nil if the controller would not get so far.
	Recommended *int32 `json:"recommendedReplicas,omitempty"`
	// Desired is after the bounds, the policies and the stabilization window.
	Desired int32 `json:"desiredReplicas"`
	// Reported is what the controller itself last wanted.
	Reported  int32      `json:"controllerDesiredReplicas"`
	Obstacles []Obstacle `json:"obstacles"`
	Summary   string     `json:"summary"`
}

// Explain goes through an HPA in the controller's order.
func Explain(in Input) Explanation {
	hpa, current := in.HPA, in.Size.Desired
	e := Explanation{
		Namespace: hpa.Namespace, Name: hpa.Name, Target: TargetOf(hpa), MinReplicas: Min(hpa), MaxReplicas: hpa.Spec.MaxReplicas,
		CurrentReplicas: current, Desired: current, Reported: hpa.Status.DesiredReplicas, Metrics: []Metric{}, Obstacles: []Obstacle{},
	}
	switch bounded := min(max(current, e.MinReplicas), e.MaxReplicas); {
	case in.Obstacle != nil:
		e.add(in.Obstacle)
	case current == 0 && e.MinReplicas > 0:
		e.add(scaledToZero())
	case bounded != current:
		e.Desired, e.Summary = bounded, fmt.Sprintf("scaling from %d to %d, to be within its range", current, bounded)
		return e
	case in.Size.Selector == "":
		e.add(obstacle(BadTarget, "its target's scale has no selector: give the custom resource a labelSelectorPath"))
	case len(in.Others) > 0:
		e.add(overlap("HPA " + words.List(in.Others)))
	default:
		e.recommend(in)
	}
	if e.Recommended != nil {
		e.limit(in)
	}
	e.summarize()
	if foreign := foreignPods(in); foreign != nil && len(e.Metrics) > 0 {
		e.add(foreign)
	}
	return e
}

func (e *Explanation) add(found *Obstacle) {
	if !slices.Contains(e.Obstacles, *found) {
		e.Obstacles = append(e.Obstacles, *found)
	}
}

// recommend takes the largest size that a metric asks for. While one metric fails, the controller scales up but never down.
func (e *Explanation) recommend(in Input) {
	for i := range in.HPA.Spec.Metrics {
		metric := calculateMetric(in, i)
		e.Metrics = append(e.Metrics, metric)
		if metric.Obstacle != nil {
			e.add(metric.Obstacle)
		} else if e.Recommended == nil || *metric.Replicas > *e.Recommended {
			e.Recommended = metric.Replicas
		}
	}
	if len(e.Obstacles) > 0 && e.Recommended != nil && *e.Recommended < e.CurrentReplicas {
		e.Recommended = nil
		e.add(obstacle(BadMetric, "it does not scale down while one of its metrics fails"))
	}
}

// limit takes the stabilization window from the HPA's status: only the controller remembers its earlier recommendations.
func (e *Explanation) limit(in Input) {
	hpa, wanted, current := in.HPA, *e.Recommended, e.CurrentReplicas
	e.Desired = min(max(wanted, e.MinReplicas), e.MaxReplicas)
	switch {
	case wanted > e.MaxReplicas:
		e.add(atMaximum(hpa))
	case wanted < e.MinReplicas:
		e.add(obstacle(AtMinimum, "its minimum of %d keeps it from going lower", e.MinReplicas))
	}
	if e.Desired == current {
		return
	}
	up, reason := e.Desired > current, conditionOf(hpa, autoscalingv2.AbleToScale).Reason
	if up && reason == "ScaleUpStabilized" || !up && reason == "ScaleDownStabilized" {
		e.Desired = current
		e.add(inWindow(hpa, up))
		return
	}
	if furthest := furthest(hpa, current, up); up && e.Desired > furthest || !up && e.Desired < furthest {
		e.Desired = furthest
		if furthest == current {
			e.add(obstacle(RateLimited, "its behavior allows no scaling in this direction"))
		} else {
			e.add(obstacle(RateLimited, "its scaling policies let it go no further than %d at once", furthest))
		}
	}
}

// furthest is how far the policies let it move, if it has not moved within their periods.
func furthest(hpa *HPA, current int32, up bool) int32 {
	rules, sign := rulesOf(hpa, up), int64(-1)
	if up {
		sign = 1
	}
	switch {
	case ptr.Deref(rules.SelectPolicy, "") == autoscalingv2.DisabledPolicySelect:
		return current
	case len(rules.Policies) == 0 && up:
		return max(2*current, 4)
	case len(rules.Policies) == 0:
		return 0
	}
	var moves []int64
	for _, policy := range rules.Policies {
		move := int64(policy.Value)
		if size := float64(current) * (1 + float64(sign*move)/100); policy.Type == autoscalingv2.PercentScalingPolicy && up {
			move = int64(math.Ceil(size)) - int64(current)
		} else if policy.Type == autoscalingv2.PercentScalingPolicy {
			move = int64(current) - int64(size)
		}
		moves = append(moves, move)
	}
	move := slices.Max(moves)
	if ptr.Deref(rules.SelectPolicy, "") == autoscalingv2.MinChangePolicySelect {
		move = slices.Min(moves)
	}
	return int32(min(max(int64(current)+sign*move, 0), math.MaxInt32))
}

func (e *Explanation) summarize() {
	switch {
	case e.Desired != e.CurrentReplicas:
		e.Summary = fmt.Sprintf("scaling from %d to %d", e.CurrentReplicas, e.Desired)
	case len(e.Obstacles) > 0:
		e.Summary = "not scaling"
	default:
		e.Summary = "steady at " + words.Count(e.CurrentReplicas, "pod") + ", as its metrics ask"
	}
}

func behaviorOf(hpa *HPA) *autoscalingv2.HorizontalPodAutoscalerBehavior {
	return cmp.Or(hpa.Spec.Behavior, &autoscalingv2.HorizontalPodAutoscalerBehavior{})
}

func rulesOf(hpa *HPA, up bool) autoscalingv2.HPAScalingRules {
	rules := behaviorOf(hpa).ScaleDown
	if up {
		rules = behaviorOf(hpa).ScaleUp
	}
	return ptr.Deref(rules, autoscalingv2.HPAScalingRules{})
}

// Window is the HPA's stabilization window in one direction.
func Window(hpa *HPA, up bool) time.Duration {
	var usual int32
	if !up {
		usual = defaultDownWindow
	}
	return time.Duration(ptr.Deref(rulesOf(hpa, up).StabilizationWindowSeconds, usual)) * time.Second
}

func (in Input) tolerance(rules *autoscalingv2.HPAScalingRules) float64 {
	if rules != nil && rules.Tolerance != nil {
		return rules.Tolerance.AsApproximateFloat64()
	}
	return in.Controller.Tolerance
}

package autoscale

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	maxMessageLength = 500
	// firstMetricsWithin is how long new pods may lack metrics before that is reported.
	firstMetricsWithin = 3 * time.Minute
)

// Obstacle is a reason why an HPA does not scale as its load would have it.
type Obstacle struct {
	Cause Cause  `json:"cause"`
	Text  string `json:"text"`
}

// Cause identifies a kind of obstacle. Scripts may rely on its values.
type Cause string

// The causes. Unreadable means that Serin could not read something, and not that the HPA is broken.
const (
	Unreadable   Cause = "unreadable"
	BadTarget    Cause = "bad-target"
	ScaledToZero Cause = "scaled-to-zero"
	Overlap      Cause = "overlapping-selectors"
	ForeignPods  Cause = "foreign-pods"
	NoPods       Cause = "no-pods"
	NoRequests   Cause = "no-requests"
	NoMetricsAPI Cause = "no-metrics-api"
	NoMetrics    Cause = "no-metrics"
	BadMetric    Cause = "bad-metric"
	AtMaximum    Cause = "at-maximum"
	AtMinimum    Cause = "at-minimum"
	Stabilizing  Cause = "stabilization-window"
	RateLimited  Cause = "rate-limited"
)

// Broken tells an HPA that cannot work from one that keeps to its settings.
func (o Obstacle) Broken() bool {
	return !slices.Contains([]Cause{AtMaximum, AtMinimum, Stabilizing, RateLimited, ForeignPods}, o.Cause)
}

func obstacle(cause Cause, format string, args ...any) *Obstacle {
	return &Obstacle{cause, words.Line(fmt.Sprintf(format, args...), maxMessageLength)}
}

func noRequests(problem string) *Obstacle {
	return obstacle(NoRequests, "%s, so there is no utilization to compute: add one, or target an amount", problem)
}

func noReadyMetrics() *Obstacle {
	return obstacle(NoMetrics, "no ready pod has metrics yet: they come a minute or so after a pod is ready")
}

// WithoutMetricsAPI is for a cluster whose metrics.k8s.io is missing or down.
func WithoutMetricsAPI() *Obstacle {
	return obstacle(NoMetricsAPI, "the metrics API (metrics.k8s.io) does not answer: install or repair metrics-server")
}

// WithoutTarget is for a target that the controller cannot find.
func WithoutTarget(why string) *Obstacle {
	return obstacle(BadTarget, "its target cannot be found, as %s: correct scaleTargetRef", why)
}

// CouldNotRead is for what Serin may not or cannot see.
func CouldNotRead(what string, err error) *Obstacle {
	return obstacle(Unreadable, "Serin could not read %s: %v", what, err)
}

func scaledToZero() *Obstacle {
	return obstacle(ScaledToZero, "its target is scaled to zero, which switches an HPA off: scale it to 1 or more")
}

func overlap(other string) *Obstacle {
	return obstacle(Overlap, "%s counts the same pods, which stops both: part the targets' selectors, or delete one HPA", other)
}

func atMaximum(hpa *HPA) *Obstacle {
	return obstacle(AtMaximum, "its load asks for more than its maximum of %d", hpa.Spec.MaxReplicas)
}

func inWindow(hpa *HPA, up bool) *Obstacle {
	direction, earlier := "down", "more"
	if up {
		direction, earlier = "up", "fewer"
	}
	return obstacle(Stabilizing, "it is in its scale-%s stabilization window: within the last %s it has asked for %s pods",
		direction, spec.Duration(Window(hpa, up)), earlier)
}

func conditionOf(hpa *HPA, kind autoscalingv2.HorizontalPodAutoscalerConditionType) autoscalingv2.HorizontalPodAutoscalerCondition {
	for _, condition := range hpa.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return autoscalingv2.HorizontalPodAutoscalerCondition{}
}

var missingRequest = regexp.MustCompile(`missing request for (\S+) in container (\S+)`)

// Reported puts the HPA's own conditions into Explain's words. It is nil if it scales, or is only waiting for its first metrics.
func Reported(hpa *HPA, now time.Time) *Obstacle {
	active, able := conditionOf(hpa, autoscalingv2.ScalingActive), conditionOf(hpa, autoscalingv2.AbleToScale)
	problem := missingRequest.FindStringSubmatch(active.Message)
	switch {
	case able.Status == corev1.ConditionFalse:
		return obstacle(BadTarget, "%s", able.Message)
	case active.Status != corev1.ConditionFalse:
		if conditionOf(hpa, autoscalingv2.ScalingLimited).Reason == "TooManyReplicas" {
			return atMaximum(hpa)
		}
		return nil
	case active.Reason == "AmbiguousSelector":
		return overlap("another HPA")
	case active.Reason == "ScalingDisabled":
		return scaledToZero()
	case problem != nil:
		return noRequests(fmt.Sprintf("container %s has no %s request", problem[2], problem[1]))
	case strings.Contains(active.Message, "unable to fetch metrics from resource metrics API"):
		return WithoutMetricsAPI()
	case now.Sub(active.LastTransitionTime.Time) < firstMetricsWithin:
		return nil
	case strings.Contains(active.Reason, "ResourceMetric"):
		return noReadyMetrics()
	default:
		return obstacle(BadMetric, "%s", active.Message)
	}
}

// Undoes says what the HPA will do to a size that is set by hand.
func Undoes(hpa *HPA, replicas int32) string {
	switch bounded := min(max(replicas, Min(hpa)), hpa.Spec.MaxReplicas); {
	case replicas == 0 && Min(hpa) > 0:
		return fmt.Sprintf("a size of 0 switches HPA %s off until the target is scaled up by hand", hpa.Name)
	case bounded != replicas:
		return fmt.Sprintf("HPA %s will undo this, as its range is %d to %d: change that with `serin hpa set`",
			hpa.Name, Min(hpa), hpa.Spec.MaxReplicas)
	case Min(hpa) == hpa.Spec.MaxReplicas:
		return ""
	default:
		return fmt.Sprintf("HPA %s will undo this when its metrics ask for another size: to keep it, use `serin hpa set --min` or --max",
			hpa.Name)
	}
}

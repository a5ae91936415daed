package autoscale

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/words"
)

// Metric is what one of an HPA's metrics asks for.
type Metric struct {
	Name    string `json:"name"`
	Target  string `json:"target,omitempty"`
	Current string `json:"current,omitempty"`
	Pods    []Pod  `json:"pods,omitempty"`
	// Arithmetic leads to Replicas, which is nil if there is an obstacle.
	Arithmetic []string  `json:"arithmetic,omitempty"`
	Replicas   *int32    `json:"replicas,omitempty"`
	Obstacle   *Obstacle `json:"obstacle,omitempty"`
}

// calculation works out one metric.
type calculation struct {
	Metric
	metricSource
	in Input
	// goal is the target, in percent or in thousandths.
	goal int64
}

func calculateMetric(in Input, i int) Metric {
	s, known := sourceOf(in.HPA.Spec.Metrics[i])
	c := &calculation{Metric: Metric{Name: s.name}, metricSource: s, in: in}
	if amount := cmp.Or(s.target.AverageValue, s.target.Value); s.byUtilization() {
		c.goal = int64(*s.target.AverageUtilization)
	} else if amount != nil {
		c.goal = amount.MilliValue()
	}
	c.Target = c.format(c.goal)
	switch {
	case !known || c.goal <= 0:
		c.Obstacle = obstacle(BadMetric, "metric %s has no target that the controller can use", s.name)
	case s.resource == "":
		c.fromStatus(reported(in.HPA, i))
	default:
		c.fromPods()
	}
	return c.Metric
}

func (c *calculation) format(value int64) string {
	if c.byUtilization() {
		return percent(value)
	}
	return c.amount(value)
}

func (c *calculation) addStep(format string, args ...any) {
	c.Arithmetic = append(c.Arithmetic, fmt.Sprintf(format, args...))
}

func (c *calculation) keepSize(format string, args ...any) {
	c.Replicas = &c.in.Size.Desired
	c.addStep(format+", so it stays at %d", append(args, *c.Replicas)...)
}

// fromStatus is for the custom and external metrics APIs, which only the controller is usually allowed to read.
func (c *calculation) fromStatus(now autoscalingv2.MetricValueStatus) {
	value, pods := now.AverageValue, c.in.Size.Current
	if c.target.AverageValue == nil {
		value = now.Value
	}
	if c.target.AverageValue == nil || c.field == "pods" {
		pods = max(health.CountServing(c.in.Pods), 1)
	}
	if value == nil {
		c.Obstacle = obstacle(NoMetrics, "the controller has reported no value for %s: check the metrics adapter that serves it", c.name)
		return
	}
	c.Current = c.format(value.MilliValue())
	c.addStep("the controller last reported %s", c.Current)
	c.applyRatio(int(pods), value.MilliValue())
}

func (c *calculation) fromPods() {
	problem := ""
	for _, pod := range c.in.Pods {
		c.Pods = append(c.Pods, c.classify(pod, c.in.Usage[pod.Name], c.in))
		if _, own := c.request(pod.Spec); c.byUtilization() {
			problem = cmp.Or(problem, own)
		}
	}
	counted := c.podsIn(Counted)
	switch {
	case problem != "":
		c.Obstacle = noRequests(problem)
	case c.in.UsageObstacle != nil:
		c.Obstacle = c.in.UsageObstacle
	case len(c.in.Pods) == 0:
		c.Obstacle = obstacle(NoPods, "no pod matches its target's selector, %s", c.in.Size.Selector)
	case len(counted) == 0:
		c.Obstacle = noReadyMetrics()
	case c.byUtilization() && !slices.ContainsFunc(counted, func(pod Pod) bool { return pod.request > 0 }):
		c.Obstacle = noRequests(fmt.Sprintf("the pods' %s request is 0", c.resource))
	default:
		c.Current = c.format(c.average(counted))
		c.addUnmeasuredPods(counted)
	}
}

func (c *calculation) podsIn(state PodState) []Pod {
	return slices.DeleteFunc(slices.Clone(c.Pods), func(pod Pod) bool { return pod.State != state })
}

// average rounds down, as the controller does.
func (c *calculation) average(pods []Pod) int64 {
	var usage, request int64
	for _, pod := range pods {
		usage, request = usage+pod.usage, request+pod.request
	}
	if c.byUtilization() {
		return 100 * usage / request
	}
	return usage / int64(len(pods))
}

// addUnmeasuredPods fills in the pods without a usable sample so that they can only make the change smaller.
func (c *calculation) addUnmeasuredPods(pods []Pod) {
	measured, missing, unready := c.average(pods), c.podsIn(Missing), c.podsIn(Unready)
	direction := cmp.Compare(measured, c.goal)
	if len(unready) > 0 && direction <= 0 {
		c.addStep("%s left out", words.Count(len(unready), "unready pod"))
	}

	switch {
	case direction > 0 && len(missing)+len(unready) > 0:
		for _, pod := range slices.Concat(missing, unready) {
			pods = append(pods, Pod{request: pod.request})
		}
		idle := words.Count(len(missing)+len(unready), "pod")
		c.addStep("%s unready or without metrics, and taken as idle: %s becomes %s", idle, c.Current, c.format(c.average(pods)))
	case direction < 0 && len(missing) > 0:
		for _, pod := range missing {
			pod.usage = c.goal
			if c.byUtilization() {
				pod.usage = pod.request * max(100, c.goal) / 100
			}
			pods = append(pods, pod)
		}
		busy := words.Count(len(missing), "pod")
		c.addStep("%s without metrics, and taken as fully used: %s becomes %s", busy, c.Current, c.format(c.average(pods)))
	default:
		c.applyRatio(len(pods), measured)
		return
	}
	if cmp.Compare(c.average(pods), c.goal) == -direction {
		c.keepSize("that turns the direction round")
		return
	}
	c.applyRatio(len(pods), c.average(pods))
	if cmp.Compare(*c.Replicas, c.in.Size.Desired) == -direction {
		c.keepSize("that would move against the metric")
	}
}

func (c *calculation) applyRatio(pods int, value int64) {
	ratio := float64(value) / float64(c.goal)
	down, up := c.in.tolerance(behaviorOf(c.in.HPA).ScaleDown), c.in.tolerance(behaviorOf(c.in.HPA).ScaleUp)
	if ratio >= 1-down && ratio <= 1+up {
		tolerance := up
		if ratio < 1 {
			tolerance = down
		}
		c.keepSize("%s / %s = %.2f is within the tolerance of %s", c.format(value), c.Target, ratio, words.Percent(tolerance))
		return
	}
	c.Replicas = new(int32(min(math.Ceil(ratio*float64(pods)), math.MaxInt32)))
	c.addStep("ceil(%s × %s / %s) = %d", words.Count(pods, "pod"), c.format(value), c.Target, *c.Replicas)
}

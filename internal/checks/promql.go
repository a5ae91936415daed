package checks

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	maxQuery    = 2000
	canaryLabel = "serin.dev/track=canary"
)

// planPromQL lets stable's pods stand in for the canary's, which do not exist yet.
func planPromQL(ctx context.Context, p *Planner, check *Check) {
	query, err := p.Variables.with(metrics.Pods{Canary: p.Serving, Stable: p.Serving}).fill(check.PromQL.Query)
	if err != nil {
		p.refuseInvalid("check %s: %v", check.Name, err)
		return
	}
	checkWarmup(p, *check)
	named := strings.Contains(check.PromQL.Query, p.Variables.Canary) // such a query finds nothing until the canary exists
	if promQLMissesCanary(check.Check, p.Variables) {
		p.warn(`check %s does not single out the canary, whose faults may vanish in the whole service's numbers: `+
			`add pod=~"{{.CanaryPods}}"`, check.Name)
	}
	if p.Unscraped && (named || hasCanaryVariable(check.PromQL.Query)) {
		p.warn("check %s may find no series, as no PodMonitor or ServiceMonitor selects the canary: select %s there too", check.Name, canaryLabel)
	}
	switch series, err := p.prometheus.Query(ctx, query); {
	case err != nil:
		p.refuse("check %s: %s", check.Name, errorLine(err))
	case len(series) == 0 && !named:
		p.warn("check %s finds nothing when it is tried on stable's pods: check its metric and label names", check.Name)
	}
}

func promQLMissesCanary(check spec.Check, variables Variables) bool {
	return check.PromQL.PodLabel == "" && !namesCanary(check.PromQL.Query, variables)
}

func namesCanary(query string, variables Variables) bool {
	return hasCanaryVariable(query) || strings.Contains(query, variables.Canary) || strings.Contains(query, "canary")
}

func hasCanaryVariable(query string) bool {
	return strings.Contains(query, ".Canary") || strings.Contains(query, ".ID")
}

// checkWarmup refuses a query that the first step would give up on before it is asked.
func checkWarmup(p *Planner, check Check) {
	if len(p.Request.Steps) == 0 || check.Advisory {
		return
	}
	warmup, hold, timeout := *p.Request.Warmup, *p.Request.Steps[0].Hold, *p.Request.EvidenceTimeout
	if warmup >= hold+timeout {
		p.refuseInvalid("check %s is first asked after --warmup %s, and step 1 gives up after its hold of %s and --evidence-timeout %s: "+
			"shorten the warm-up, or lengthen one of those", check.Name, warmup, hold, timeout)
	}
}

func namesStablePods(check spec.Check) bool {
	return strings.Contains(check.PromQL.Query, ".StablePods")
}

func promQLCanScale(check spec.Check) bool { return !namesStablePods(check) }

type queryReader struct {
	*env
	index int
	check spec.PromQLCheck
}

func openPromQL(e *env, index int) reader { return queryReader{e, index, *e.plan.Checks[index].PromQL} }

func (q queryReader) pause() time.Duration { return time.Duration(*q.check.Interval) }

func (q queryReader) prepare(now time.Time, view readyPods) readFunc {
	check := q.check
	if since := q.state.ServingSince; since.IsZero() || now.Sub(since) < q.plan.Rules.Warmup {
		q.result(q.index).set(spec.CheckPending, "it is asked "+q.plan.afterWarmup())
		return nil
	}
	if len(view.Canary) == 0 || len(view.Stable) == 0 && strings.Contains(check.Query, ".StablePods") {
		return nil // an answer about no pods says nothing of the release
	}
	return func(ctx context.Context) (func() error, error) {
		query, err := q.plan.Variables.with(view.Pods).fill(check.Query)
		if err != nil {
			return nil, err
		}
		series, err := q.prometheus.Query(ctx, query)
		if err != nil {
			return nil, err
		}
		series = ofPods(series, check.PodLabel, view.Canary)
		if check.Values != nil {
			series = badValueShares(check, series)
		}
		return func() error {
			judgeQuery(q.result(q.index), check, query, series, view.Canary)
			return nil
		}, nil
	}
}

func judgeQuery(r result, check spec.PromQLCheck, query string, series model.Vector, pods []*corev1.Pod) {
	status := r.status
	if r.failed() {
		return
	}
	state, decisive := inRange(check, series)
	status.Query, status.Limit, status.Value = words.Line(query, maxQuery), rangeOf(check), ""
	summary := "the query finds no series"
	if decisive != nil {
		status.Value = number(float64(decisive.Value))
		summary = status.Value
		if check.Values != nil && state != spec.CheckNoData {
			summary = words.Percent(float64(decisive.Value)/100) + " with a bad " + check.Values.Label
		}
		if len(series) > 1 || check.PodLabel != "" {
			summary += " for " + words.Line(decisive.Metric.String(), maxMessage)
		}
		summary += ", and it must be " + status.Limit
	}
	missing := podWithoutSeries(series, check.PodLabel, pods)
	if state == spec.CheckPassing && missing != "" { // that pod may be the bad one
		state, summary = spec.CheckNoData, "the query finds no series for pod "+missing
	}
	switch state {
	case spec.CheckFailed:
		r.badAnswer(check.Polling, summary)
	case spec.CheckPassing:
		r.pass(summary)
	default:
		r.set(state, summary)
	}
}

// inRange judges every series, and returns the one that decides.
// NaN is an idle pod's 0/0, and is left out. An infinity can fail a limit, but never passes one.
func inRange(check spec.PromQLCheck, series model.Vector) (_ spec.CheckState, decisive *model.Sample) {
	state, nearest := spec.CheckNoData, math.Inf(1)
	var infinite *model.Sample
	for _, s := range series {
		value, room := float64(s.Value), math.Inf(1)
		if check.Min != nil {
			room = value - *check.Min
		}
		if check.Max != nil {
			room = min(room, *check.Max-value)
		}
		switch {
		case room < 0:
			return spec.CheckFailed, s
		case math.IsInf(value, 0):
			infinite = s
		case room < nearest:
			state, decisive, nearest = spec.CheckPassing, s, room
		case decisive == nil:
			decisive = s
		}
	}
	if infinite != nil {
		return spec.CheckNoData, infinite
	}
	return state, decisive
}

func rangeOf(check spec.PromQLCheck) string {
	var limits []string
	if check.Min != nil {
		limits = append(limits, "at least "+number(*check.Min))
	}
	if check.Max != nil {
		limits = append(limits, "at most "+number(*check.Max))
	}
	return strings.Join(limits, " and ")
}

func number(value float64) string {
	if math.Abs(value) >= 1e4 && math.Abs(value) < 1e15 {
		return fmt.Sprintf("%.0f", value)
	}
	return strconv.FormatFloat(value, 'g', 6, 64)
}

// ofPods keeps the series of these pods. With no label it keeps all.
func ofPods(series model.Vector, label string, pods []*corev1.Pod) model.Vector {
	return slices.DeleteFunc(series, func(s *model.Sample) bool {
		isItsPod := func(pod *corev1.Pod) bool { return string(s.Metric[model.LabelName(label)]) == pod.Name }
		return label != "" && !slices.ContainsFunc(pods, isItsPod)
	})
}

// podWithoutSeries names the first of the pods that no series has in the label. It is empty with no label.
func podWithoutSeries(series model.Vector, label string, pods []*corev1.Pod) string {
	for _, pod := range pods {
		isOfPod := func(s *model.Sample) bool { return string(s.Metric[model.LabelName(label)]) == pod.Name }
		if label != "" && !slices.ContainsFunc(series, isOfPod) {
			return pod.Name
		}
	}
	return ""
}

// badValueShares turns counts into one series for each pod, or one in all: the percentage that has a bad value.
func badValueShares(check spec.PromQLCheck, series model.Vector) (shares model.Vector) {
	values, all, bad := check.Values, map[model.LabelValue]float64{}, map[model.LabelValue]float64{}
	for _, s := range series {
		count, pod, value := float64(s.Value), s.Metric[model.LabelName(check.PodLabel)], string(s.Metric[model.LabelName(values.Label)])
		if math.IsNaN(count) {
			continue
		}
		all[pod] += count
		if !slices.Contains(values.Good, value) && (len(values.Good) > 0 || slices.Contains(values.Bad, value)) {
			bad[pod] += count
		}
	}
	for _, pod := range slices.Sorted(maps.Keys(all)) {
		percent := model.SampleValue(100 * bad[pod] / all[pod])
		shares = append(shares, &model.Sample{Metric: model.Metric{model.LabelName(check.PodLabel): pod}, Value: percent})
	}
	return shares
}

package checks

import (
	"context"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const longestQuery = 2000

func (p *Panel) querySource(i int) *source {
	check := *p.plan.Checks[i].PromQL
	return &source{
		checks: []int{i},
		pause:  func() time.Duration { return time.Duration(*check.Interval) },
		prepare: func(now time.Time, pods metrics.Pods) reading {
			if since := p.state.ServingSince; since.IsZero() || now.Sub(since) < p.plan.Rules.Warmup {
				p.set(i, spec.CheckPending, "it is asked after a warm-up of "+spec.Duration(p.plan.Rules.Warmup).String())
				return nil
			}
			if len(pods.Canary) == 0 || len(pods.Stable) == 0 && strings.Contains(check.Query, ".StablePods") {
				return nil // an answer about no pods says nothing of the release
			}
			return func(ctx context.Context) (func(), error) {
				query, err := p.plan.Variables.with(pods).fill(check.Query)
				if err != nil {
					return nil, err
				}
				series, err := p.prometheus.Query(ctx, query)
				if err != nil {
					return nil, err
				}
				if series = ofPods(series, check.PodLabel, pods.Canary); check.Values != nil {
					series = badShares(check, series)
				}
				return func() { p.weighQuery(i, query, series, pods.Canary) }, nil
			}
		},
	}
}

func (p *Panel) weighQuery(i int, query string, series model.Vector, pods []*corev1.Pod) {
	check, status := *p.plan.Checks[i].PromQL, &p.state.Checks[i]
	if status.State == spec.CheckFailed {
		return
	}
	state, decisive := inRange(check, series)
	status.Query, status.Limit, status.Value = words.Line(query, longestQuery), rangeOf(check), ""
	summary := "the query finds no series"
	if decisive != nil {
		status.Value = number(float64(decisive.Value))
		if summary = status.Value; check.Values != nil && state != spec.CheckNoData {
			summary = describeShare(check, float64(decisive.Value))
		}
		if len(series) > 1 || check.PodLabel != "" {
			summary += " for " + words.Line(decisive.Metric.String(), longestMessage)
		}
		summary += ", and it must be " + status.Limit
	}
	missing := podWithoutSeries(series, check.PodLabel, pods)
	if state == spec.CheckPassing && missing != "" { // that pod may be the bad one
		state, summary = spec.CheckNoData, "the query finds no series for pod "+missing
	}
	switch state {
	case spec.CheckFailed:
		p.strike(i, check.Polling, summary)
	case spec.CheckPassing:
		p.pass(i, summary)
	default:
		p.set(i, state, summary)
	}
}

// inRange judges every series, and returns the one that decides.
// NaN is an idle pod's 0/0, and is left out. An infinity can fail a limit, and never passes one.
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

package checks

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/serin-rollouts/serin/internal/datadog"
	"github.com/serin-rollouts/serin/spec"
)

// datadogWindow is how far back a query looks, and so how late a point may come.
const datadogWindow = 5 * time.Minute

// askDatadog asks as of now, for the time since from.
func (a Access) askDatadog(ctx context.Context, check spec.DatadogCheck, query string, from time.Time) (datadog.Answer, error) {
	apiKey, apiErr := a.Secret(*check.APIKey, check.URL)
	appKey, appErr := a.Secret(*check.AppKey, check.URL)
	if err := errors.Join(a.Permit(check.URL), apiErr, appErr); err != nil {
		return datadog.Answer{}, err
	}
	direct := a.Direct()
	defer direct.CloseIdleConnections()
	return datadog.Client{URL: check.URL, APIKey: apiKey, AppKey: appKey, Transport: direct}.Query(ctx, query, from, time.Now())
}

// planDatadog lets stable stand in for the canary, which does not exist yet.
func planDatadog(ctx context.Context, p *Planner, check *Check) {
	asked, variables := *check.Datadog, p.Variables
	variables.Canary = variables.Deployment
	query, err := variables.fill(asked.Query)
	if err == nil && strings.Contains(asked.Query, "Pods}}") {
		err = errors.New("a list of pods is a regular expression, which Datadog does not take: use kube_deployment:{{.Canary}}")
	}
	if err != nil {
		p.refuseInvalid("check %s: %v", check.Name, err)
		return
	}
	checkWarmup(p, *check)
	named := strings.Contains(query, "canary") // such a query finds nothing until the canary exists
	if datadogMissesCanary(check.Check, p.Variables) {
		p.warn("check %s does not single out the canary, whose faults may vanish in the whole service's numbers: "+
			"add kube_deployment:{{.Canary}}", check.Name)
	}
	switch answer, err := p.askDatadog(ctx, asked, query, time.Now().Add(-datadogWindow)); {
	case err != nil:
		p.refuse("check %s: %s", check.Name, errorLine(err))
	case len(answer.Series) == 0 && !named:
		p.warn("check %s finds nothing when it is tried on stable: check its metric and tags", check.Name)
	}
}

func datadogMissesCanary(check spec.Check, variables Variables) bool {
	return !namesCanary(check.Datadog.Query, variables)
}

type datadogReader struct {
	*env
	index int
	check spec.DatadogCheck
}

func openDatadog(e *env, index int) reader {
	return datadogReader{e, index, *e.plan.Checks[index].Datadog}
}

func (d datadogReader) pause() time.Duration { return time.Duration(*d.check.Interval) }

func (d datadogReader) prepare(now time.Time, _ readyPods) readFunc {
	r, warm := d.result(d.index), d.state.ServingSince.Add(d.plan.Rules.Warmup)
	if d.state.ServingSince.IsZero() || now.Before(warm) {
		r.set(spec.CheckPending, "it is asked "+d.plan.afterWarmup())
		return nil
	}
	r.memory.NextQuery = now.Add(d.pause())
	from := slices.MaxFunc([]time.Time{warm, now.Add(-datadogWindow)}, time.Time.Compare)
	return func(ctx context.Context) (func() error, error) {
		query, err := d.plan.Variables.fill(d.check.Query)
		if err != nil {
			return nil, err
		}
		answer, err := d.access.askDatadog(ctx, d.check, query, from)
		return func() error {
			r := d.result(d.index)
			r.memory.NextQuery = now.Add(max(d.pause(), answer.Wait))
			if err == nil {
				judgeDatadog(r, query, answer.Series, from, d.state.StepBegan)
			}
			return err
		}, nil
	}
}

// judgeDatadog lets any points since the warm-up fail the check. Only those of the present step can pass it, since they may come late.
// Each answer repeats the earlier points, so the bad ones in a row are counted anew.
func judgeDatadog(r result, query string, all []datadog.Series, warm, stepBegan time.Time) {
	asked := spec.PromQLCheck{Min: r.check.Datadog.Min, Max: r.check.Datadog.Max, Polling: r.check.Datadog.Polling}
	var deciding model.Vector
	var late bool
	var mostInARow int32
	for _, series := range all {
		points := slices.DeleteFunc(slices.Clone(series.Points), func(point datadog.Point) bool { return point.From.Before(warm) })
		late = late || len(points) == 0 || points[len(points)-1].From.Before(stepBegan)
		if sample, badInARow := decidingPoint(asked, series.Scope, points); sample != nil {
			deciding, mostInARow = append(deciding, sample), max(mostInARow, badInARow)
		}
	}
	*r.failures = max(mostInARow-1, 0) // judgeQuery counts the last
	judgeQuery(r, asked, query, deciding, nil)
	if state := r.status.State; late && (state == spec.CheckPassing || state == spec.CheckNoData) {
		r.set(spec.CheckPending, "Datadog has no complete point of this step yet")
	}
}

// decidingPoint is the one that fails the check, or else the latest.
func decidingPoint(asked spec.PromQLCheck, scope string, points []datadog.Point) (sample *model.Sample, badInARow int32) {
	for _, point := range points {
		sample = &model.Sample{Metric: model.Metric{"scope": model.LabelValue(scope)}, Value: model.SampleValue(point.Value)}
		badInARow++
		if state, _ := inRange(asked, model.Vector{sample}); state != spec.CheckFailed {
			badInARow = 0
		}
		if badInARow >= *asked.Failures {
			break
		}
	}
	return sample, badInARow
}

package checks

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/spec"
)

// defaultTolerances grow with how much identical pods differ.
var defaultTolerances = map[judge.MetricKind]spec.Rate{judge.CounterKind: 10, judge.HistogramKind: 25, judge.GaugeKind: 50}

var comparedAs = map[judge.MetricKind]string{
	judge.CounterKind: "for each request", judge.HistogramKind: "on average", judge.GaugeKind: "in a pod",
}

// planCompare adds the metric to what is read for the request metrics.
func planCompare(ctx context.Context, p *Planner, check *Check) {
	found, asked := p.plan.Metrics, *check.Compare
	if found == nil {
		p.refuse("check %s is read with the pods' request metrics, and there are none: name them under `metrics`, or use a promql check",
			check.Name)
		return
	}
	metric, err := found.FindCompared(ctx, p.Client, p.prometheus, firstN(p.Serving, podsSearched), asked)
	if misnamed, isMisnamed := errors.AsType[*metrics.MisnamedError](err); isMisnamed {
		p.refuseInvalid("check %s has nothing to compare with, as %v %s: check its name and labels", check.Name, misnamed, found.Where())
		return
	}
	if err != nil {
		p.refuse("check %s: %s", check.Name, errorLine(err))
		return
	}
	tolerance := *cmp.Or(asked.Tolerance, new(defaultTolerances[metric.Kind]))
	check.Compared, found.Family.Compared = len(found.Family.Compared), append(found.Family.Compared, metric)
	p.plan.Rules.Compared = append(p.plan.Rules.Compared,
		judge.CompareRule{Kind: metric.Kind, LowerIsWorse: asked.Worse == spec.Lower, Tolerance: float64(tolerance) / 100})
	p.note("The %s %s is compared %s, and may be %s %s than stable's",
		metric.Kind, metric.Name, comparedAs[metric.Kind], tolerance, asked.Worse)
	checkWarmup(p, *check)
}

func judgeCompared(c requestStats, r result) {
	rule, asked := c.rules.Compared[r.check.Compared], r.check.Compare
	var found judge.Compared
	if r.check.Compared < len(c.Compared) {
		found = c.Compared[r.check.Compared]
	}
	describe := func(amounts judge.Amounts) string {
		format := "%s %s: canary %.3g, stable %.3g"
		if c.plan.Baking {
			format = "%s %s: %.3g, and %.3g before the release"
		}
		return fmt.Sprintf(format, asked.Metric, comparedAs[rule.Kind], amounts.Canary.Mean(), amounts.Stable.Mean())
	}
	r.status.Limit = fmt.Sprintf("%.4g %% %s than stable", 100*rule.Tolerance, asked.Worse)
	lacking := describe(found.Total) + "; too few yet to show that it is no worse"
	switch {
	case !found.OnCanary:
		lacking = "the canary has shown no series of " + asked.Metric + " " + c.plan.afterWarmup()
	case found.Blocks == 0:
		lacking = asked.Metric + " counts once both sides have had requests"
	}
	switch {
	case found.Harmful && !found.OnCanary:
		r.fail(lacking)
	case found.Harmful:
		r.fail(describe(found.Recent))
	case found.Doubtful(rule) && !c.plan.Baking:
		r.doubt(describe(found.Recent) + "; watching whether that lasts")
	case found.Satisfied(rule), c.plan.Baking && found.OnCanary && found.Blocks > 0:
		r.pass(describe(found.Total))
	case c.goal.Last:
		r.set(spec.CheckNoData, lacking)
	default:
		r.waive(lacking)
	}
}

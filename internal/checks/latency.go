package checks

import (
	"fmt"
	"slices"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// planLatency reports false if the source has no durations. The bounds are those of its histogram's buckets.
func planLatency(p *Planner, check builtIn, family metrics.Family, bounds []float64) bool {
	limit := check.Latency.Max
	switch {
	case family.Durations == "" && check.listed, family.MeanOnly && limit != nil:
		p.refuse("the latency check needs histogram buckets, and Serin found none: %s, or leave the check out", family.BucketsAdvice())
	case family.Durations == "":
		p.note("Latency is not judged, as Serin found no histogram of durations: %s", family.BucketsAdvice())
		return false
	case family.MeanOnly:
		p.note("Latency is judged by its mean alone, as stable has no histogram buckets: %s", family.BucketsAdvice())
	case limit != nil:
		limitLatency(p, *check.Latency, bounds)
	}
	return true
}

// limitLatency rounds the limit up to a bucket bound, so that only requests that were surely too slow count.
func limitLatency(p *Planner, check spec.LatencyCheck, bounds []float64) {
	i := slices.IndexFunc(bounds, func(bound float64) bool { return asDuration(bound) >= *check.Max })
	if i < 0 {
		p.refuseInvalid("stable's histogram has no bucket at or above %s, so that latency limit could never fail: lower it, or add a bucket",
			*check.Max)
		return
	}
	p.plan.Rules.MaxLatency, p.plan.Rules.MaxSlowRate = bounds[i], 1-*check.Quantile
	if asDuration(bounds[i]) != *check.Max {
		p.warn("the latency limit of %s is judged at %s, the next bucket bound", *check.Max, asDuration(bounds[i]))
	}
}

func slowShare(c requestStats) badShare {
	m := badShare{Comparison: &c.Latency, stats: c, limit: &c.LatencyLimit, bad: "slower than " + millis(c.SlowBound)}
	m.limitRate = c.rules.MaxSlowRate
	if c.rules.MaxLatency > 0 {
		m.limitText = fmt.Sprintf("%s slower than %s", words.Percent(c.rules.MaxSlowRate), asDuration(c.rules.MaxLatency))
	}
	return m
}

func describeMeans(c requestStats, timings judge.Timings) string {
	if timings.Canary.Requests == 0 {
		return "no request has been timed"
	}
	if c.plan.Baking {
		return fmt.Sprintf("%s on average, and %s before the release", millis(timings.Canary.Mean()), millis(c.Mean.Baseline.Mean()))
	}
	if c.plan.Scaling {
		return fmt.Sprintf("%s on average, and %s before the first step", millis(timings.Canary.Mean()), millis(c.Mean.Baseline.Mean()))
	}
	return fmt.Sprintf("canary takes %s on average, stable %s", millis(timings.Canary.Mean()), millis(timings.Stable.Mean()))
}

func describeSlowness(c requestStats) string {
	m := slowShare(c)
	switch {
	case !m.Harmful():
		return describeMeans(c, c.Mean.Recent)
	case m.isRecent():
		return describeMeans(c, c.Mean.Latest()) + "; " + m.describeHarm()
	default:
		return describeMeans(c, c.Mean.Total) + "; " + m.describeHarm()
	}
}

// hasBuckets is false for a Prometheus summary, of which only the mean is judged.
func hasBuckets(plan Plan) bool {
	return plan.primary() != FromMetrics || !plan.Metrics.Family.MeanOnly
}

func judgeLatency(c requestStats, r result) {
	m, numbers := slowShare(c), describeMeans(c, c.Mean.Total)
	if hasBuckets(c.plan) {
		r.status.Limit, numbers = m.limitText, numbers+"; "+m.describe(m.Total)
		showTotals(r, m.Total)
	}
	switch {
	case m.Harmful(), c.Mean.Harmful:
		r.fail(describeSlowness(c))
	case m.limit.Exceeded():
		r.fail(fmt.Sprintf("%s; the canary is above the limit of %s", numbers, m.limitText))
	case m.Doubtful(), m.limit.Doubtful():
		r.doubt(numbers + lookingAgain)
	case c.Mean.Doubtful():
		r.doubt(describeMeans(c, c.Mean.Latest()) + "; watching whether that lasts")
	case !c.Warm && r.check.BestEffort:
		r.set(spec.CheckNoData, "a pod's latency counts "+c.plan.afterWarmup())
	case !c.Warm:
		r.set(spec.CheckPending, "a pod's latency counts "+c.plan.afterWarmup())
	case !hasBuckets(c.plan) && c.Mean.Satisfied():
		r.pass(numbers)
	case !hasBuckets(c.plan):
		r.set(spec.CheckNoData, numbers+"; too few canary requests in this step yet")
	case c.SlowBound == 0:
		r.set(spec.CheckNoData, "stable has had too few requests to tell what is slow")
	default:
		m.judgeProof(r, numbers)
	}
}

func whyNoLatencyProof(c requestStats) (why string, hopeless bool) {
	if !c.Warm || !hasBuckets(c.plan) {
		return "", false
	}
	return slowShare(c).whyNoProof()
}

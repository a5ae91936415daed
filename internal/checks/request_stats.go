package checks

import (
	"context"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// idlePause is how often stable is read until the canary serves, to keep its baseline fresh.
	idlePause = 500 * time.Millisecond
	// unknownInterval is assumed when Prometheus's scrape interval cannot be told.
	unknownInterval = 5 * time.Second
)

// requestStats is the requests that one source has counted, with all that is needed to judge them.
type requestStats struct {
	*judge.Traffic
	*env
	rules judge.Rules
	// name is the metric or the log that counts them, and failures are the canary's commonest.
	name     string
	failures []spec.FailedRequests
	// hasGaps is set while some requests go unseen, so that their number says nothing.
	hasGaps bool
}

func (e *env) statsOf(source Source) requestStats {
	c := requestStats{Traffic: &e.state.Traffic, env: e, rules: e.plan.Rules}
	switch source {
	case FromLogs:
		memory := e.state.Memory[e.plan.indexOf(spec.CheckLogs)]
		c.name, c.hasGaps = "its access lines", memory.Logs.Sampled
		if memory.Traffic != nil {
			c.Traffic, c.rules = memory.Traffic, e.plan.Logs.accessRules(judge.Rules{Warmup: c.rules.Warmup, Secondary: true})
		}
	case FromGateway:
		c.name = e.plan.Gateway.Family.Requests
		if index := e.plan.indexOf(spec.CheckGateway); index >= 0 {
			c.Traffic, c.rules = e.state.Memory[index].Traffic, judge.Rules{Warmup: c.rules.Warmup, Secondary: true}
		}
	default:
		c.name = e.plan.Metrics.Family.Requests
	}
	c.hasGaps, c.failures = c.hasGaps || c.Counters.SeveralProcesses, e.state.failuresSeenBy(spec.Witness(source))
	if index := e.plan.indexOf(spec.CheckMissingRequests); index >= 0 && e.plan.Checks[index].source() == source {
		c.rules.MaxMissing = float64(*e.plan.Checks[index].MissingRequests.Max) / 100
	}
	return c
}

// judgeCounted updates those of the checks that judge the source's requests.
func (e *env) judgeCounted(source Source, indexes []int) {
	c := e.statsOf(source)
	if c.rules.Secondary {
		c.Series = judge.Series{} // only the primary source's is shown
	}
	for _, index := range indexes {
		result := e.result(index)
		if judgeRequests := kindOf(result.check.Check).judgeRequests; judgeRequests != nil && !result.failed() {
			judgeRequests(c, result)
		}
	}
}

// describeHarm is for a secondary source, whose errors, 4xx and latency all belong to one check.
func (c requestStats) describeHarm() string {
	switch {
	case c.Errors.Harmful():
		return errorShare(c).describeHarm() + c.describeFailures(false)
	case c.ClientErrors.Harmful:
		return describeClientErrors(c, c.ClientErrors.Window.Sides) + c.describeFailures(true)
	default:
		return describeSlowness(c)
	}
}

// describeFailures names the canary's commonest errors, or its 4xx, to end a summary with.
func (c requestStats) describeFailures(clientErrors bool) string {
	const named = 2
	var answers []string
	for _, f := range c.failures {
		is4xx := len(f.Status) == len("404") && f.Status[0] == '4' && f.Status != "499"
		is5xx := len(f.Status) == len("500") && (f.Status[0] == '5' || f.Status == "499")
		if clientErrors && !is5xx || !clientErrors && !is4xx { // a status such as gRPC's may be either
			answers = append(answers, f.Answer())
		}
	}
	if len(answers) == 0 {
		return ""
	}
	if c.plan.Baking {
		return "; the pods answered " + words.List(firstN(answers, named))
	}
	return "; the canary answered " + words.List(firstN(answers, named))
}

// A counterReader reads counters of requests: the pods' own, or a gateway's.
type counterReader struct {
	*env
	source  Source
	indexes []int
	from    metrics.Source
	// where says where the counters are, and interval is how often Prometheus scrapes them. It is 0 if Serin reads the pods itself.
	where    string
	interval time.Duration

	canaryPods int
	prepared   time.Time
}

func (c *counterReader) pause() time.Duration { return max(c.statsOf(c.source).Pause(), c.interval) }

func (c *counterReader) podsToCall(view readyPods) int {
	if c.interval > 0 {
		return 0
	}
	pods := view.oldest(podsRead)
	return len(pods.Canary) + len(pods.Stable)
}

func (c *counterReader) prepare(now time.Time, view readyPods) readFunc {
	if len(view.Canary) == 0 && now.Sub(c.prepared) < idlePause {
		return nil
	}
	if len(view.Canary) > c.canaryPods && !c.prepared.IsZero() {
		c.statsOf(c.source).TrafficMoves()
	}
	c.canaryPods, c.prepared = len(view.Canary), now
	if c.interval > 0 {
		c.state.Memory[c.indexes[0]].NextQuery = now.Add(c.interval)
	}
	pods := view.oldest(podsRead)
	return func(ctx context.Context) (func() error, error) {
		read, readErr := c.from.Read(ctx, pods)
		read.Split = view.split
		failures := commonest(read.Failures, c.access.Redact)
		return func() error {
			stats := c.statsOf(c.source)
			err := c.from.Observe(stats.Traffic, stats.rules, read, pods)
			c.state.setCountedEvidence(spec.Witness(c.source), stats.name+" "+c.where, stats.Traffic, failures)
			c.judgeCounted(c.source, c.indexes)
			return err
		}, readErr
	}
}

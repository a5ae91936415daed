package checks

import (
	"context"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// idlePause keeps stable's baseline fresh until the canary serves.
	idlePause = 500 * time.Millisecond
	// unknownInterval is taken for the scrape interval of a store that does not show its own.
	unknownInterval = 5 * time.Second
)

// counted is the requests that one source has counted, with all that is needed to judge them.
type counted struct {
	*judge.Traffic
	*env
	rules judge.Rules
	// name is what counts them, and failures are the canary's commonest.
	name     string
	failures []spec.FailedRequests
	// hasGaps is set while some requests go unseen, so that their number says nothing.
	hasGaps bool
}

func (e *env) counted(source Source) counted {
	c := counted{Traffic: &e.state.Traffic, env: e, rules: e.plan.Rules}
	switch source {
	case FromLogs:
		memory := e.state.Memory[e.plan.placeOf(spec.CheckLogs)]
		c.name, c.hasGaps = "its access lines", memory.Logs.Sampled
		if memory.Traffic != nil {
			c.Traffic, c.rules = memory.Traffic, e.plan.Logs.accessRules(judge.Rules{Warmup: c.rules.Warmup, Second: true})
		}
	case FromGateway:
		c.name = e.plan.Gateway.Family.Requests
		if place := e.plan.placeOf(spec.CheckGateway); place >= 0 {
			c.Traffic, c.rules = e.state.Memory[place].Traffic, judge.Rules{Warmup: c.rules.Warmup, Second: true}
		}
	default:
		c.name = e.plan.Metrics.Family.Requests
	}
	c.hasGaps, c.failures = c.hasGaps || c.Ledger.SeveralProcesses, e.state.evidenceOf(spec.Witness(source)).Failures
	if place := e.plan.placeOf(spec.CheckMissingRequests); place >= 0 && e.plan.Checks[place].source() == source {
		c.rules.MostMissing = float64(*e.plan.Checks[place].MissingRequests.Max) / 100
	}
	return c
}

// weighCounted updates the checks at these places that judge requests.
func (e *env) weighCounted(source Source, places []int) {
	c := e.counted(source)
	if c.rules.Second {
		c.Series = judge.Series{} // only the primary source's is shown
	}
	for _, place := range places {
		result := e.result(place)
		if weigh := kindOf(result.check.Check).weigh; weigh != nil && !result.failed() {
			weigh(c, result)
		}
	}
}

// describeHarm is for a second source, which has one check for all that it can find wrong.
func (c counted) describeHarm() string {
	switch {
	case c.Errors.Harmful():
		return errorShare(c).describeHarm() + c.describeFailures(false)
	case c.ClientErrors.Harmful:
		return describeClientErrors(c) + c.describeFailures(true)
	default:
		return describeSlowness(c)
	}
}

// describeFailures names the canary's commonest errors, or its 4xx, to end a summary with.
func (c counted) describeFailures(clientErrors bool) string {
	const named = 2
	failures := slices.DeleteFunc(slices.Clone(c.failures), func(f spec.FailedRequests) bool {
		is4xx := len(f.Status) == len("404") && f.Status[0] == '4' && f.Status != "499"
		is5xx := len(f.Status) == len("500") && (f.Status[0] == '5' || f.Status == "499")
		return is4xx && !clientErrors || is5xx && clientErrors
	})
	var answers []string
	for _, failure := range firstN(failures, named) {
		answers = append(answers, failure.Answer())
	}
	if len(answers) == 0 {
		return ""
	}
	return "; the canary answered " + words.List(answers)
}

// A counterReader reads counters of requests: the pods' own, or a gateway's.
type counterReader struct {
	*env
	source Source
	places []int
	from   metrics.Source
	// where names the counters, and interval is how often a store gets new ones. That is 0 for the pods themselves.
	where    string
	interval time.Duration

	canaryPods int
	prepared   time.Time
}

func (c *counterReader) pause() time.Duration { return max(c.counted(c.source).Pause(), c.interval) }

func (c *counterReader) prepare(now time.Time, view serving) reading {
	if len(view.Canary) == 0 && now.Sub(c.prepared) < idlePause {
		return nil
	}
	if len(view.Canary) > c.canaryPods && !c.prepared.IsZero() {
		c.counted(c.source).TrafficMoves()
	}
	c.canaryPods, c.prepared = len(view.Canary), now
	if c.interval > 0 {
		c.state.Memory[c.places[0]].NextQuery = now.Add(c.interval)
	}
	pods := view.few(podsRead)
	return func(ctx context.Context) (func() error, error) {
		read, readErr := c.from.Read(ctx, pods)
		read.Split = view.split
		failures := commonest(read.Failures, c.access.Redact)
		return func() error {
			stats := c.counted(c.source)
			err := c.from.Observe(stats.Traffic, stats.rules, read, pods)
			c.state.showCounted(spec.Witness(c.source), stats.name+" "+c.where, stats.Traffic, failures)
			c.weighCounted(c.source, c.places)
			return err
		}, readErr
	}
}

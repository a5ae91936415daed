package spec

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// MaxWait is how long a rollout waits for people and other tools, unless told otherwise.
const MaxWait = Duration(24 * time.Hour)

const (
	defaultHold         = Duration(time.Minute)
	defaultDrain        = Duration(5 * time.Second)
	defaultReadyTimeout = Duration(5 * time.Minute)

	defaultWarmup          = Duration(30 * time.Second)
	defaultEvidenceTimeout = Duration(10 * time.Minute)
	defaultInterval        = Duration(5 * time.Second)
	// Datadog's rate limit may be the whole organisation's.
	defaultDatadogInterval = Duration(30 * time.Second)
	defaultJobTimeout      = Duration(5 * time.Minute)
	defaultQuantile        = 0.99
	// A query has already averaged over its window. One HTTP call has not.
	defaultQueryFailures, defaultHTTPFailures = 1, 3
)

// WithDefaults returns a copy with every unset field filled in.
func (r Request) WithDefaults() Request {
	r.Namespace = cmp.Or(r.Namespace, "default")
	implied := TrafficPods
	if len(r.Traffic.RouteNames()) > 0 {
		implied = TrafficRoute
	}
	r.Traffic.Mode = cmp.Or(TrafficMode(strings.ToLower(string(r.Traffic.Mode))), implied)
	r.Traffic.Drain = cmp.Or(r.Traffic.Drain, new(defaultDrain))
	r.Promote = cmp.Or(PromoteMode(strings.ToLower(string(r.Promote))), PromoteAuto)
	r.Hold = cmp.Or(r.Hold, new(defaultHold))
	r.ReadyTimeout = cmp.Or(r.ReadyTimeout, new(defaultReadyTimeout))

	r.Steps = slices.Clone(r.Steps)
	if len(r.Steps) == 0 && !r.Undo {
		r.Steps = []Step{{Weight: 10}, {Weight: 25}, {Weight: 50}}
	}
	for i := range r.Steps {
		step := &r.Steps[i]
		step.Hold = cmp.Or(step.Hold, r.Hold)
		if step.Approval != nil {
			step.Approval = &Approval{Timeout: cmp.Or(step.Approval.Timeout, new(MaxWait))}
		}
	}

	r.Judging, r.Notify = r.withDefaults(ChecksAuto), slices.Clone(r.Notify)
	for i, notification := range r.Notify {
		r.Notify[i] = notification.withDefaults()
	}
	return r
}

func (j Judging) withDefaults(mode CheckMode) Judging {
	j.CheckMode = cmp.Or(CheckMode(strings.ToLower(string(j.CheckMode))), mode)
	j.Warmup = cmp.Or(j.Warmup, new(defaultWarmup))
	j.EvidenceTimeout = cmp.Or(j.EvidenceTimeout, new(defaultEvidenceTimeout))
	j.Checks = slices.Clone(j.Checks)
	for i, check := range j.Checks {
		j.Checks[i] = check.withDefaults()
	}
	return j
}

func (c Check) withDefaults() Check {
	c.Name = cmp.Or(c.Name, string(c.Kind()))
	c.NoData = cmp.Or(NoData(strings.ToLower(string(c.NoData))), NoDataInconclusive)
	switch {
	case c.Latency != nil && c.Latency.Max != nil:
		c.Latency = &LatencyCheck{Max: c.Latency.Max, Quantile: cmp.Or(c.Latency.Quantile, new(defaultQuantile))}
	case c.PromQL != nil:
		c.PromQL = new(*c.PromQL)
		c.PromQL.Polling = c.PromQL.withDefaults(defaultQueryFailures)
	case c.HTTP != nil:
		c.HTTP = new(*c.HTTP)
		c.HTTP.Polling = c.HTTP.withDefaults(defaultHTTPFailures)
	case c.Compare != nil:
		c.Compare = new(*c.Compare)
		c.Compare.Worse = Direction(strings.ToLower(string(c.Compare.Worse)))
	case c.Alerts != nil:
		c.Alerts = new(*c.Alerts)
		c.Alerts.Interval = cmp.Or(c.Alerts.Interval, new(defaultInterval))
	case c.Datadog != nil:
		c.Datadog = new(c.Datadog.withDefaults())
	case c.Job != nil:
		c.Job = new(*c.Job)
		c.Job.Timeout = cmp.Or(c.Job.Timeout, new(defaultJobTimeout))
	}
	return c
}

func (p Polling) withDefaults(failures int32) Polling {
	return Polling{Interval: cmp.Or(p.Interval, new(defaultInterval)), Failures: cmp.Or(p.Failures, &failures)}
}

func (d DatadogCheck) withDefaults() DatadogCheck {
	d.URL, d.Interval = cmp.Or(d.URL, "https://api.datadoghq.com"), cmp.Or(d.Interval, new(defaultDatadogInterval))
	d.APIKey, d.AppKey = cmp.Or(d.APIKey, &Secret{Env: "DD_API_KEY"}), cmp.Or(d.AppKey, &Secret{Env: "DD_APP_KEY"})
	d.Polling = d.Polling.withDefaults(defaultQueryFailures)
	return d
}

package argo

import (
	"strconv"
	"time"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// measurement is a metric with its arguments filled in.
type measurement struct {
	*run
	at                     convert.Place
	name, success, failure string
	delay, interval        time.Duration
	// count is 0 for a metric that is measured until the rollout ends.
	count, failureLimit, successes int
	errorLimit                     *int
}

// convertMetric returns how long Argo takes to pass the metric.
func (r *run) convertMetric(at convert.Place, source metric) spec.Duration {
	m, provider := r.measurementOf(at, source), source.Provider
	if m.count == 0 && r.when != inBackground {
		r.Refuse(at, "metric %s has an interval and no count, so its step would never end: give it a count", m.name)
	}
	if !at.Key("provider").HasKeys() {
		r.Refuse(at, "metric %s has no provider: give it prometheus, web or job", m.name)
	}
	if provider.Prometheus != nil {
		m.convertQuery(at.Key("provider.prometheus"), *provider.Prometheus)
	}
	if provider.Web != nil {
		m.convertWeb(at.Key("provider.web"), *provider.Web)
	}
	if provider.Job != nil {
		m.convertJob(at.Key("provider.job"), *provider.Job)
	}
	if provider.Job == nil && m.count > 0 && r.when == inBackground {
		r.Note(at, "metric %s does not stop after its count, and is checked until the rollout ends", m.name)
	}
	m.noteLimits()
	return spec.Duration(m.delay + time.Duration(max(m.count-1, 0))*m.interval)
}

func (r *run) measurementOf(at convert.Place, source metric) measurement {
	text := func(key, text string) string { return r.plain(at.Key(key), text) }
	number := func(key, given string) int {
		given = text(key, given)
		parsed, err := strconv.ParseInt(given, 10, 32)
		if given != "" && err != nil {
			r.Refuse(at.Key(key), "%s is not a whole number: write one", key)
		}
		return int(parsed)
	}
	m := measurement{
		run: r, at: at, name: text("name", source.Name),
		success: text("successCondition", source.SuccessCondition), failure: text("failureCondition", source.FailureCondition),
		delay:    r.Duration(at.Key("initialDelay"), text("initialDelay", source.InitialDelay)),
		interval: r.Duration(at.Key("interval"), text("interval", source.Interval)),
		count:    number("count", source.Count), failureLimit: number("failureLimit", source.FailureLimit),
		successes: number("consecutiveSuccessLimit", source.ConsecutiveSuccessLimit),
	}
	if source.ConsecutiveErrorLimit != "" {
		m.errorLimit = new(number("consecutiveErrorLimit", source.ConsecutiveErrorLimit))
	}
	switch {
	case m.successes > 0: // Argo passes the metric as soon as it has these
		m.count = m.successes
	case m.count == 0 && m.interval == 0:
		m.count = 1
	}
	return m
}

func (m measurement) noteLimits() {
	if m.failureLimit != 0 {
		// Argo counts all failures, and Serin only those in a row, which a canary that fails every other time never reaches.
		m.Note(m.at.Key("failureLimit"), "failureLimit left out: the first bad result fails the canary, "+
			"as Serin's `failures` counts only those in a row")
	}
	if m.delay > 0 {
		m.Note(m.at.Key("initialDelay"), "initialDelay does not delay the check: to have queries start later, set warmup")
	}
}

func (m measurement) add(check spec.Check) (added bool) {
	check.Advisory = m.isDryRun(m.name)
	return m.AddCheck(m.name, check)
}

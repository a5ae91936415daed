package argo

import (
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// hashLabel is how Prometheus spells the label that Argo puts on pods. A prefix may come before it.
const hashLabel = "pod_template_hash"

func (m measurement) convertQuery(at convert.Place, source prometheus) {
	if m.success == "" && m.failure == "" {
		m.Note(m.at, "metric %s left out: it has no condition, so it judges nothing", m.name)
		return
	}
	bounds, query := m.limits(), m.query(at.Key("query"), source.Query)
	m.UsePrometheus(m.server(at, source))
	m.checkCanaryService(at.Key("query"), query)
	m.CheckQuery(at.Key("query"), query, m.sides, "select the canary by its Service, or by an argument with podTemplateHashValue: Latest")
	if m.errorLimit != nil {
		m.Note(m.at.Key("consecutiveErrorLimit"), "consecutiveErrorLimit left out: Serin gives up after 2m without an answer")
	}
	m.add(spec.Check{PromQL: &spec.PromQLCheck{
		Query: convert.Template(query), Min: bounds.min, Max: bounds.max,
		Polling: spec.Polling{Interval: m.Interval(m.at.Key("interval"), m.interval)},
	}})
}

func (m measurement) limits() (bounds limits) {
	const fix = "write it as a comparison with a number, such as result[0] >= 0.95, and do any arithmetic in the query"
	fine := true
	if m.success != "" && !bounds.require(m.success) {
		fine = false
		m.Refuse(m.at.Key("successCondition"), "this condition is not a min and a max: %s", fix)
	}
	if m.failure != "" && !bounds.forbid(m.failure) {
		fine = false
		m.Refuse(m.at.Key("failureCondition"), "this condition is not a min and a max: %s", fix)
	}
	if fine && bounds.min == nil && bounds.max == nil {
		m.Refuse(m.at, "the conditions of metric %s give neither a min nor a max: %s", m.name, fix)
	}
	if m.success != "" && m.failure != "" {
		m.Note(m.at, "a result that meets neither condition of metric %s fails the canary, where Argo would pause", m.name)
	}
	if bounds.strict {
		m.Note(m.at, "a bound of metric %s is written as the nearest number inside it, since min and max themselves pass", m.name)
	}
	if bounds.passesEmpty {
		m.Note(m.at, "an empty or NaN result of metric %s does not pass: to allow both, set noData: pass", m.name)
	}
	return bounds
}

// query selects pods by their names where the source does so by their template's hash, which Serin's pods do not have.
func (m measurement) query(at convert.Place, text string) string {
	text = m.fill(at, text, func(name string, bound value) string {
		if bound.isHash {
			return bound.text
		}
		return m.public(at, name, bound)
	})
	unplaced := countHashes(text)
	text = convert.Rewrite(text, func(matcher convert.Matcher) convert.Matcher {
		pods := hashIn(matcher.Value)
		switch {
		case countHashes(matcher.Value) != 1:
			return matcher
		case strings.HasSuffix(matcher.Label, hashLabel) && matcher.Value == pods:
			m.NotePodLabel(at, matcher.Label)
			matcher.Label = "pod"
		case !matcher.IsOnPods():
			return matcher
		}
		unplaced--
		return matcher.WithPattern(pods)
	})
	onHash := func(matcher convert.Matcher) bool { return strings.HasSuffix(matcher.Label, "rollouts_"+hashLabel) }
	if unplaced > 0 || slices.ContainsFunc(convert.Matchers(text), onHash) {
		m.Refuse(at, `Serin's pods do not have Argo's hash: use it only as rollouts_pod_template_hash="{{args.NAME}}", or to match the label pod`)
	}
	return text
}

func countHashes(text string) int {
	return strings.Count(text, convert.CanaryPods) + strings.Count(text, convert.StablePods)
}

func hashIn(text string) string {
	if strings.Contains(text, convert.StablePods) {
		return convert.StablePods
	}
	return convert.CanaryPods
}

// checkCanaryService refuses a check that names a Service which Serin would not make.
func (m measurement) checkCanaryService(at convert.Place, text string) {
	if m.namesCanaryService(text) && len(m.Request.Canary.Services) == 0 {
		m.Refuse(at, "this names Service %s, which Serin can make only as a copy of stable's: set stableService in the Rollout",
			m.sides.CanaryService)
	}
}

func (m measurement) namesCanaryService(text string) bool {
	return m.sides.CanaryService != "" && strings.Contains(text, m.sides.CanaryService)
}

func (m measurement) server(at convert.Place, source prometheus) convert.Server {
	login := source.Authentication
	if len(login.Sigv4)+len(login.OAuth2) > 0 {
		m.Refuse(at.Key("authentication"), "Serin logs in to Prometheus with a token or a password, and not by SigV4 or OAuth2: "+
			"remove this, and use a signing proxy or set prometheus.bearerToken in the printed file")
	}
	server := convert.Server{
		At: at.Key("address"), Address: m.withVariables(at.Key("address"), source.Address), Headers: map[string]string{},
		Username: m.plain(at.Key("authentication"), login.BasicAuth.Username),
		Password: m.unprinted(at.Key("authentication"), login.BasicAuth.Password),
	}
	for i, header := range source.Headers {
		server.Headers[m.plain(at.Item("headers", i), header.Key)] = m.unprinted(at.Item("headers", i), header.Value)
	}
	return server
}

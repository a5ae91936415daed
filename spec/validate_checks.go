package spec

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/matcher"
)

const (
	maxChecks        = 30
	shortestInterval = Duration(time.Second)
)

var (
	validCheckName  = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?$`)
	validMetricName = regexp.MustCompile(`^[a-zA-Z_:][a-zA-Z0-9_:]*$`)
)

func (r Judging) checkJudging(found *problems) {
	if !slices.Contains([]CheckMode{ChecksAuto, ChecksHealth}, r.CheckMode) {
		found.at("spec.checkMode").add("--checks %q is not known: use auto or health", r.CheckMode)
	}
	if *r.Warmup < 0 {
		found.at("spec.warmup").add("--warmup is %s: use 0s or more", *r.Warmup)
	}
	if *r.EvidenceTimeout <= 0 {
		found.at("spec.evidenceTimeout").add("--evidence-timeout is %s: give the checks some time, such as 10m", *r.EvidenceTimeout)
	}
	if len(r.Checks) > maxChecks {
		found.at("spec.checks").add("there are %d checks: use at most %d", len(r.Checks), maxChecks)
		return
	}
	for i, check := range r.Checks {
		kind := check.Kind()
		found.at("spec.checks.%d", i)
		switch {
		case kind == "":
			found.add("check %d needs exactly one of %s, as in `- errors: {}`", i+1, kindKeys())
			continue
		case slices.ContainsFunc(r.Checks[:i], func(other Check) bool { return other.Name == check.Name }):
			found.add("two checks are named %s: give each its own name", check.Name)
		case kind.BuiltIn() && slices.ContainsFunc(r.Checks[:i], func(other Check) bool { return other.Kind() == kind }):
			found.add("there are two %s checks: keep one", kind)
		case check.needsPrometheus() && r.Prometheus == nil:
			found.add("check %s has no Prometheus to ask: give --prometheus URL", check.Name)
		}
		for _, problem := range check.problems().texts() {
			found.add("check %s: %s", check.Name, problem)
		}
	}
	r.Metrics.check(found.at("spec.metrics"))
	if r.Prometheus != nil {
		r.Prometheus.check(found.at("spec.prometheus"))
	}
}

func (c Check) needsPrometheus() bool {
	return c.PromQL != nil || c.Gateway != nil && !c.Disabled || c.Alerts != nil && c.Alerts.URL == ""
}

func kindKeys() string {
	var keys []string
	for _, field := range kindFields {
		keys = append(keys, field.key)
	}
	return strings.Join(keys[:len(keys)-1], ", ") + " and " + keys[len(keys)-1]
}

// problems includes those of the kind's settings, if their type has a validate method.
func (c Check) problems() *problems {
	found := &problems{}
	found.unless(validCheckName.MatchString(c.Name), "a name has up to 40 lower-case letters, digits and '-'")
	found.unless(c.NoData == NoDataInconclusive || c.NoData == NoDataPass || c.NoData == NoDataFail,
		"noData is one of inconclusive, pass and fail")
	kind, field := c.setField() //workflowcheck:ignore reflection only reads the fields
	found.unless(!c.Disabled || kind.BuiltIn(), "only a built-in check can be disabled: leave this one out")
	if settings, ok := field.Interface().(interface{ validate(*problems) }); ok {
		settings.validate(found)
	}
	return found
}

func (e ErrorsCheck) validate(found *problems) {
	found.unless(e.Max == nil || *e.Max > 0 && *e.Max < 100, "the most errors must be above 0 % and below 100 %, such as 1%")
}

func (l LatencyCheck) validate(found *problems) {
	found.unless(l.Max == nil || *l.Max > 0, "max must be above 0s, such as 500ms")
	found.unless(l.Max != nil || l.Quantile == nil, "a quantile needs a max, such as 500ms")
	found.unless(l.Quantile == nil || *l.Quantile > 0 && *l.Quantile < 1, "the quantile must be between 0 and 1, such as 0.99")
}

func (m MissingRequestsCheck) validate(found *problems) {
	found.unless(m.Max == nil || *m.Max >= 1 && *m.Max < 100, "max must be from 1 % and below 100 %, such as 10%")
}

func (l LogsCheck) validate(found *problems) {
	for _, text := range l.Ignore {
		found.unless(text != "" && isPattern(text), fmt.Sprintf("ignore: %q is not a regular expression: write one such as BrokenPipe", text))
	}
}

func (u UsageCheck) validate(found *problems) {
	found.unless(u.Tolerance == nil || *u.Tolerance > 0, "the tolerance must be above 0 %, such as 50%")
}

func (p PromQLCheck) validate(found *problems) {
	found.unless(strings.TrimSpace(p.Query) != "", "it needs a query")
	found.unless(p.Min != nil || p.Max != nil, "it needs a min, a max or both, or it could never fail")
	found.unless(p.Min == nil || p.Max == nil || *p.Min <= *p.Max, "min is above max, so it could never pass")
	if values := p.Values; values != nil {
		found.unless(values.Label != "" && len(values.Good)+len(values.Bad) > 0, "values needs a label, and its good or its bad values")
	}
	p.check(found)
}

func (d DatadogCheck) validate(found *problems) {
	PromQLCheck{Query: d.Query, Min: d.Min, Max: d.Max, Polling: d.Polling}.validate(found)
	found.unless(urlProblem(d.URL) == "", "the url must be that of your site's API, such as https://api.datadoghq.eu")
	found.unless(d.APIKey.isValid() && d.AppKey.isValid(), "a key needs either a file or an env, as in `apiKey: {env: DD_API_KEY}`")
}

func (c CompareCheck) validate(found *problems) {
	found.unless(validMetricName.MatchString(c.Metric), "give a metric's name without labels or braces, such as orders_total")
	found.unless(c.Worse == Lower || c.Worse == Higher, "say which way is worse: `worse: lower` or `worse: higher`")
	found.unless(c.Tolerance == nil || *c.Tolerance > 0 && (c.Worse != Lower || *c.Tolerance < 100),
		"the tolerance must be above 0 %, and below 100 % where lower is worse")
	for _, label := range sortedKeys(c.Labels) {
		found.unless(validMetricName.MatchString(label) && isPattern(c.Labels[label]),
			fmt.Sprintf("labels: %q needs a label's name and a regular expression, as in `result: miss`", label))
	}
}

func (a AlertsCheck) validate(found *problems) {
	found.unless(len(a.Matchers) > 0, `it needs matchers, or any alert anywhere would stop it: give one such as namespace="{{.Namespace}}"`)
	for _, text := range a.Matchers {
		if _, err := matcher.Parse(variable.ReplaceAllString(text, "x")); err != nil { //workflowcheck:ignore it only parses
			found.add("%v", err)
		}
	}
	found.unless(*a.Interval >= shortestInterval, "the interval must be 1s or more")
	if a.URL == "" {
		found.unless(a.BearerToken == nil && a.BasicAuth == nil && a.CA == nil, "a login is for an Alertmanager: give its url")
		return
	}
	found.unless(urlProblem(a.URL) == "",
		"the url must be an Alertmanager's, such as http://alertmanager.monitoring:9093, and hold no password")
	a.Server().checkLogin(found, "alerts")
}

func (h HTTPCheck) validate(found *problems) {
	found.unless((h.URL == "") != (h.Path == ""), "give either a url, or a path on the canary's pods")
	found.unless(h.Path == "" || strings.HasPrefix(h.Path, "/"), "the path must start with /")
	found.unless(h.URL == "" || urlProblem(variable.ReplaceAllString(h.URL, "x")) == "",
		"the url must start with http:// or https://, and hold no password")
	found.unless(isPort(h.Port) && (h.Port == 0 || h.URL == ""), "port is from 1 to 65535, and only for a path")
	found.unless(h.Status == 0 || h.Status >= 100 && h.Status < 600, "status must be an HTTP status, such as 200")
	h.check(found)
}

func (j JobCheck) validate(found *problems) {
	found.unless((j.Image == "" && len(j.Command) == 0) == (j.Pod != nil), "give either an image and its command, or a whole pod")
	found.unless(*j.Timeout > 0, "the timeout must be above 0s, such as 5m")
}

func (l LabelsCheck) validate(found *problems) {
	found.unless(strings.TrimSpace(l.Pods+l.Deployment) != "", "give a selector for pods, deployment or both, such as alert=firing")
	for _, selector := range []string{l.Pods, l.Deployment} {
		_, err := labels.Parse(selector) //workflowcheck:ignore it only parses
		found.unless(err == nil, fmt.Sprintf("%q is not a label selector: write it as for kubectl -l", selector))
	}
}

var variable = regexp.MustCompile(`{{.*?}}`)

// isName accepts an empty name, since each is optional.
func isName(name string) bool { return name == "" || validMetricName.MatchString(name) }

func isPort(port int32) bool { return port >= 0 && port <= 65535 }

func (p Polling) check(found *problems) {
	found.unless(*p.Interval >= shortestInterval, "the interval must be 1s or more")
	found.unless(*p.Failures >= 1, "failures must be 1 or more")
}

func isPattern(text string) bool {
	_, err := regexp.Compile(text) //workflowcheck:ignore it only parses
	return err == nil
}

func (g GatewayCheck) validate(found *problems) {
	if g == (GatewayCheck{}) {
		return
	}
	found.unless(g.Requests != "" && g.Label != "" && g.Canary != "" && g.Stable != "",
		"give all of requests, label, canary and stable, or none")
	for _, name := range []string{g.Requests, g.Durations, g.Label} {
		found.unless(isName(name), fmt.Sprintf("%q is not a name: give it without labels or braces", name))
	}
	found.unless(isPattern(g.Canary) && isPattern(g.Stable), "canary and stable must be regular expressions, such as shop-canary and shop")
}

func (m Metrics) check(found *problems) {
	for _, name := range []string{m.Requests, m.ErrorLabel, m.Durations} {
		found.unless(isName(name), fmt.Sprintf("metrics: %q is not a name: give it without labels or braces", name))
	}
	for _, label := range sortedKeys(m.Labels) {
		found.unless(validMetricName.MatchString(label), fmt.Sprintf("metrics.labels: %q is not a label's name", label))
		found.unless(isPattern(m.Labels[label]), fmt.Sprintf("metrics.labels.%s is not a regular expression: write one such as inbound", label))
	}
	found.unless(m.Unit == "" || m.Unit.PerSecond() > 0, "metrics.unit is one of seconds, milliseconds, microseconds and nanoseconds")
	found.unless(isPattern(m.ErrorValues), "metrics.errorValues is not a regular expression: write one such as 5..|timeout")
	found.unless(m.Requests != "" || m.ErrorLabel+m.ErrorValues == "",
		"metrics.requests must name the request counter, if errorLabel or errorValues is given")
	found.unless(isPort(m.Port), "metrics.port must be from 1 to 65535")
	found.unless(m.Path == "" || strings.HasPrefix(m.Path, "/"), "metrics.path must start with /")
}

// urlProblem never quotes the URL, which may hold a password.
func urlProblem(text string) string {
	switch parsed, err := url.Parse(text); {
	case err != nil, parsed.Host == "", parsed.Scheme != "http" && parsed.Scheme != "https":
		return "is not a URL: write it as http://prometheus.monitoring:9090"
	case parsed.User != nil:
		return "holds credentials, which would be stored in Temporal: name them under prometheus.basicAuth in a Rollout file"
	default:
		return ""
	}
}

func (p *Prometheus) check(found *problems) {
	if problem := urlProblem(p.URL); problem != "" {
		found.add("--prometheus %s", problem)
	}
	p.checkLogin(found, "prometheus")
	for _, label := range []string{p.PodLabel, p.NamespaceLabel} {
		found.unless(isName(label), fmt.Sprintf("prometheus: %q is not a label's name", label))
	}
}

func (p *Prometheus) checkLogin(found *problems, key string) {
	var logins []string
	for i, isSet := range []bool{p.BearerToken != nil, p.BasicAuth != nil, p.OAuth2 != nil, p.SigV4 != nil} {
		if isSet {
			logins = append(logins, []string{"bearerToken", "basicAuth", "oauth2", "sigv4"}[i])
		}
	}
	if len(logins) > 1 {
		found.add("%s has both %s and %s: keep one", key, logins[0], logins[1])
	}
	p.eachSecret(func(secret *Secret) {
		found.unless(secret.isValid(), "a secret under "+key+" needs either a file or an env, as in `bearerToken: {env: TOKEN}`")
	})
	found.unless((p.ClientCert == nil) == (p.ClientKey == nil), key+" needs both clientCert and clientKey, or neither")
	found.unless(p.OAuth2 == nil || p.OAuth2.ClientID != "" && urlProblem(p.OAuth2.TokenURL) == "",
		key+".oauth2 needs a clientId, and a tokenUrl that starts with https:// and holds no password")
	found.unless(p.SigV4 == nil || p.SigV4.Region != "", key+".sigv4 needs a region, such as eu-west-1")
}

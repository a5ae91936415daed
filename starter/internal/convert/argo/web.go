package argo

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/convert"
)

// defaultErrorLimit is how many answers in a row may have a bad status, unless the metric says otherwise.
const defaultErrorLimit = 4

// An http check cannot stand in for ==, since "NOT OK" contains "OK".
var containsText = regexp.MustCompile(`^\s*result\s+contains\s+(?:"([^"\\]+)"|'([^'\\]+)')\s*$`)

func (m measurement) convertWeb(at convert.Place, source web) {
	if !strings.EqualFold(cmp.Or(source.Method, http.MethodGet), http.MethodGet) {
		m.Refuse(at.Key("method"), "this method cannot be converted: %s", plainGet)
	}
	if login := source.Authentication; len(login.Sigv4)+len(login.OAuth2) > 0 || login.BasicAuth.Username+login.BasicAuth.Password != "" {
		m.Refuse(at.Key("authentication"), "this login cannot be converted: %s", plainGet)
	}
	address := m.withVariables(at.Key("url"), source.URL)
	m.checkCanaryService(at.Key("url"), address)
	if host := m.Host(at.Key("url"), address); m.isRouted() && m.sides.IsStable(host) {
		m.Refuse(at.Key("url"), "under Serin this URL would reach only stable: call the canary's Service")
	}
	check := spec.HTTPCheck{URL: convert.Template(address), Contains: m.wantedText()}
	check.Interval, check.Failures = m.Interval(m.at.Key("interval"), m.interval), new(int32(1))
	if check.Contains == "" { // then only the status can be bad, which Argo counts as an error, and as Serin does, in a row
		*check.Failures += int32(*cmp.Or(m.errorLimit, new(defaultErrorLimit)))
	} else if m.errorLimit != nil {
		m.Note(m.at.Key("consecutiveErrorLimit"), "consecutiveErrorLimit left out: the first bad answer fails the canary")
	}
	m.add(spec.Check{HTTP: &check})
}

func (m measurement) wantedText() string {
	parts := containsText.FindStringSubmatch(m.success)
	if m.failure != "" || m.success != "" && parts == nil {
		m.Refuse(m.at, `an http check judges only the status and whether the body has some text, which is less than metric %s asks: `+
			`write result contains "TEXT", or make the call in a Job`, m.name)
	}
	if parts == nil {
		return ""
	}
	return parts[1] + parts[2]
}

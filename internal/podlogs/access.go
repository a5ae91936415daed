package podlogs

import (
	"regexp"
	"strconv"
	"strings"
)

// A request is what an access line says of one.
type request struct {
	path   string
	status int
	// agent is empty if the line has none.
	agent string
}

const method = `(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)`

// accessFormats are tried only on lines that have their hint, since most lines are not access lines.
var accessFormats = []struct {
	hint    string
	pattern *regexp.Regexp
}{
	// The common and combined formats of nginx, Apache, Gunicorn and Envoy, and Uvicorn's and Django's.
	{` HTTP/`, regexp.MustCompile(`"` + method + ` (?P<path>/\S*) HTTP/[\d.]+" (?P<status>\d{3})\b(?: \S+ "[^"]*" "(?P<agent>[^"]*)")?`)},
	// chi
	{`" from `, regexp.MustCompile(`"` + method + ` https?://[^/\s]+(?P<path>/\S*) HTTP/[\d.]+" from \S+ - (?P<status>\d{3})\b`)},
	{`[GIN]`, regexp.MustCompile(`\| *(?P<status>\d{3}) *\|.*\| *` + method + ` +"(?P<path>/[^"]*)"`)},
	// ASP.NET Core
	{`Request finished`, regexp.MustCompile(method + ` https?://[^/\s]+(?P<path>/\S*) (?:\S+ )*?- (?P<status>\d{3})\b`)},
	// morgan, Serilog, and what people write by hand
	{` /`, regexp.MustCompile(`(?:^|\s)` + method + ` +(?P<path>/\S*) +(?:(?:-|->|→|responded) +)?(?P<status>[1-5]\d\d)(?:\s|$)`)},
}

// outbound finds the words with which a program logs its own calls to others.
var outbound = regexp.MustCompile(`(?i)\b(upstream|outgoing|outbound|calling|called|sending|fetch(ed|ing)?|http ?client)\b|https?://\S+ $`)

func readAccessLine(line string) (request, bool) {
	for _, format := range accessFormats {
		if !strings.Contains(line, format.hint) {
			continue
		}
		places := format.pattern.FindStringSubmatchIndex(line)
		if places == nil || outbound.MatchString(line[:places[0]]) {
			continue
		}
		part := func(name string) string { return string(format.pattern.ExpandString(nil, "${"+name+"}", line, places)) }
		status, _ := strconv.Atoi(part("status")) // the pattern has only digits there
		return request{path: part("path"), status: status, agent: part("agent")}, true
	}
	return request{}, false
}

// failed counts a client that gave up: nginx logs 499 for that, and Envoy 0.
func (r request) failed() bool { return r.status >= 499 || r.status == 0 }

func (r request) refused() bool { return r.status/100 == 4 && !r.failed() }

const kubeletAgent = "kube-probe/"

var machineAgent = regexp.MustCompile(`(?i)^(` + kubeletAgent + `|serin\b|prometheus/|vm_?(agent|promscrape)|grafana ?agent|alloy/|` +
	`opentelemetry|datadog agent|elb-healthchecker|googlehc|envoy/hc|consul health|blackbox)`)

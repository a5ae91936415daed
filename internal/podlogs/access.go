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
	// agent is the user agent, or several quoted fields that include it. It is empty if the line has none.
	agent string
}

var (
	// These find the status after a request's target. The first is for the common and combined formats of nginx, Apache, Gunicorn and
	// Envoy, and for those of Uvicorn, Django and chi. The second is for morgan, Serilog, and what people write by hand.
	common = regexp.MustCompile(`^HTTP/[\d.]+" (?:from \S+ - )?([0-5]\d\d|0)\b`)
	short  = regexp.MustCompile(`^ *(?:(?:-|->|→|responded) +)?([1-5]\d\d)(?:\s|$)`)
	gin    = regexp.MustCompile(`^\[GIN\] [^|]*\| *(\d{3}) *\|`)
	aspNet = regexp.MustCompile(`^(?:\S+ )*?- (\d{3})\b`)
	// outbound finds the words with which a program logs its own calls to others.
	outbound = regexp.MustCompile(`\b(upstream|outgoing|outbound|call(ing|ed| to)|sending|fetch(ed|ing)?|http[ ._]?client)\b|` +
		`https?://\S+ "?$`)
)

func isOutbound(text string) bool {
	text = strings.ToLower(text)
	return containsAny(text, "upstream", "out", "call", "sending", "fetch", "client", "://") && outbound.MatchString(text)
}

func readAccessLine(line string) (request, bool) {
	before, target, rest := cutAtTarget(line)
	path, status := strings.Trim(target, `"`), []string(nil)
	_, address, isURL := strings.Cut(path, "://")
	if isURL {
		_, path, _ = strings.Cut(address, "/")
		path = "/" + path
	}
	switch {
	case !strings.HasPrefix(path, "/"):
	case strings.HasPrefix(before, "[GIN]"):
		status = gin.FindStringSubmatch(before)
	case strings.Contains(before, "Request finished"):
		status = aspNet.FindStringSubmatch(rest)
	case isURL && !strings.Contains(rest, `" from `): // of servers, only ASP.NET Core and chi print their own address
	case strings.HasPrefix(rest, "HTTP/"):
		status = common.FindStringSubmatch(rest)
	default:
		status = short.FindStringSubmatch(rest)
	}
	if status == nil || isOutbound(before) || strings.Contains(rest, " outbound|") {
		return request{}, false
	}
	code, _ := strconv.Atoi(status[1]) // the patterns have only digits there
	return request{path: path, status: code, agent: rest}, true
}

// cutAtTarget returns what comes before the first method in a line, the word after the method, and the rest.
func cutAtTarget(line string) (before, target, rest string) {
	for rest = line; rest != ""; {
		var word string
		at := len(line) - len(rest)
		word, rest, _ = strings.Cut(rest, " ")
		switch word[strings.LastIndexAny(word, "\"\t")+1:] {
		case "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS":
			target, rest, _ = strings.Cut(strings.TrimLeft(rest, " "), " ")
			return line[:at], target, rest
		}
	}
	return line, "", ""
}

// failed includes a client that gave up: nginx logs 499 for that, and Envoy 0.
func (r request) failed() bool { return r.status >= 499 || r.status == 0 }

func (r request) refused() bool { return r.status/100 == 4 && !r.failed() }

const kubeletAgent = "kube-probe/"

var machineAgents = []string{
	kubeletAgent, "serin", "prometheus/", "vmagent", "vm_promscrape", "grafanaagent", "grafana agent", "alloy/", "opentelemetry",
	"datadog agent", "elb-healthchecker", "googlehc", "envoy/hc", "consul health", "blackbox",
}

// isFrom reports whether the user agent starts with one of these, which must be in lower case.
func (r request) isFrom(agents ...string) bool {
	for field := range strings.SplitSeq(strings.ToLower(r.agent), `"`) {
		if startsWithAny(field, agents...) {
			return true
		}
	}
	return false
}

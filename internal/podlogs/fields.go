package podlogs

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// fields are those of a line in JSON or logfmt, by their names in lower case. A nested one's name has dots.
type fields map[string]string

// readJSON also reads a line that was cut short, as far as it goes.
func readJSON(line string) fields {
	const deepest = 3
	read := fields{}
	var walk func(prefix string, object gjson.Result, depth int)
	walk = func(prefix string, object gjson.Result, depth int) {
		object.ForEach(func(key, value gjson.Result) bool {
			name := prefix + strings.ToLower(key.String())
			if value.IsObject() && depth < deepest {
				walk(name+".", value, depth+1)
			} else {
				read[name] = value.String()
			}
			return true
		})
	}
	walk("", gjson.Parse(line), 1)
	return read
}

var logfmtPair = regexp.MustCompile(`([\w.@-]+)=("(?:[^"\\]|\\.)*"?|\S*)`)

func readLogfmt(line string) fields {
	read := fields{}
	for _, pair := range logfmtPair.FindAllStringSubmatch(line, -1) {
		value := pair[2]
		if strings.HasPrefix(value, `"`) {
			value = gjson.Parse(value).String()
		}
		read[strings.ToLower(pair[1])] = value
	}
	return read
}

func (f fields) first(names ...string) string {
	for _, name := range names {
		if f[name] != "" {
			return f[name]
		}
	}
	return ""
}

func (f fields) message() string { return f.first("msg", "message", "@m", "@mt", "event", "body") }

func (f fields) request() (request, bool) {
	status, err := strconv.Atoi(f.first("status", "status_code", "statuscode", "res.statuscode", "res.status", "response_code",
		"response.status", "response.status_code", "http.status", "http.status_code", "http_status", "http.response.status_code",
		"httprequest.status", "downstreamstatus"))
	path := f.first("path", "uri", "url", "request_uri", "req.url", "request.uri", "request.url", "request.path", "requestpath",
		"http.path", "http.target", "http.url", "url.path", "httprequest.requesturl", "route")
	if parts := strings.Fields(f["request"]); path == "" && len(parts) == 3 { // nginx's $request
		path = parts[1]
	}
	if err != nil || status != 0 && (status < 100 || status > 599) || !strings.HasPrefix(path, "/") || outbound.MatchString(f.message()) {
		return readAccessLine(f.message())
	}
	agent := f.first("user_agent", "useragent", "user-agent", "http_user_agent", "req.headers.user-agent", "http.user_agent",
		"user_agent.original", "httprequest.useragent")
	return request{path: path, status: status, agent: agent}, true
}

// entry reports false for a line that is neither a trace nor an error.
func (f fields) entry() (entry, bool) {
	message := f.message()
	stack := f.first("stack", "stacktrace", "stack_trace", "err.stack", "error.stack", "error.stack_trace", "exception",
		"exception.stacktrace", "exception.trace", "exc_info", "traceback", "@x")
	if hasFrames(message) {
		message, stack = "", message
	}
	cause := f.first("err.message", "error.message", "exception.message", "error", "err", "panic")
	if hasFrames(stack) {
		return entry{text: joinParts(message, cmp.Or(cause, headlineOf(stack))), trace: true}, true
	}
	// The numbers are pino's.
	level := strings.ToLower(f.first("level", "severity", "log.level", "levelname", "level_name", "loglevel", "@l", "lvl", "severity_text"))
	isFatal := slices.Contains([]string{"fatal", "panic", "dpanic", "critical", "emergency", "60"}, level) || startsTrace(message)
	return entry{text: joinParts(message, cause), trace: isFatal}, isFatal || level == "error" || level == "severe" || level == "50"
}

func joinParts(message, cause string) string {
	if message == "" || cause == "" || strings.Contains(cause, message) {
		return cmp.Or(cause, message)
	}
	return message + ": " + cause
}

func hasFrames(text string) bool {
	if strings.HasPrefix(text, `[{`) { // a list of frames, as zerolog and structlog write it
		return true
	}
	return strings.Contains(text, "\n") && (strings.Contains(text, pythonTrace) || slices.ContainsFunc(strings.Split(text, "\n"), isFrame))
}

// headlineOf returns the line of a trace that says what went wrong.
func headlineOf(stack string) string {
	lines := strings.Split(strings.TrimSpace(stack), "\n")
	switch {
	case strings.HasPrefix(stack, `[{`), goroutine.MatchString(lines[0]):
		return ""
	case strings.Contains(stack, pythonTrace):
		return lines[len(lines)-1]
	default:
		return lines[0]
	}
}

package podlogs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// fields are those of a line in JSON or logfmt, by their names in lower case. A nested one's name has dots.
type fields map[string]string

// readFields returns nil for a line that is neither.
func readFields(line string) fields {
	switch {
	case isJSON(line):
		return readJSON(line)
	case strings.HasPrefix(line, "level="), containsAny(head(line), " level=", " lvl="),
		strings.Contains(line, " status=") && containsAny(line, "=/", `="/`):
		return readLogfmt(line)
	}
	return nil
}

func isJSON(line string) bool { return startsWithAny(line, `{"`, `{ "`) }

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
	if !gjson.Valid(line) { // a long trace is cut within its string
		line = strings.TrimRight(line, `\`) + `"`
	}
	walk("", gjson.Parse(line), 1)
	return read
}

func readLogfmt(line string) fields {
	read := fields{}
	for {
		before, rest, found := strings.Cut(line, "=")
		if !found {
			return read
		}
		name := strings.ToLower(before[strings.LastIndexByte(before, ' ')+1:])
		if strings.HasPrefix(rest, `"`) {
			value := gjson.Parse(rest)
			read[name], line = value.String(), rest[len(value.Raw):]
		} else {
			read[name], line, _ = strings.Cut(rest, " ")
		}
	}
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

func (f fields) level() string {
	return strings.ToLower(f.first("level", "severity", "log.level", "levelname", "level_name", "loglevel", "@l", "lvl", "severity_text"))
}

func (f fields) request() (request, bool) {
	status, err := strconv.Atoi(f.first("status", "status_code", "statuscode", "res.statuscode", "res.status", "response_code",
		"response.status", "response.status_code", "http.status", "http.status_code", "http_status", "http.response.status_code",
		"httprequest.status", "downstreamstatus"))
	path := f.first("path", "uri", "url", "request_uri", "req.url", "request.uri", "request.url", "request.path", "requestpath",
		"http.path", "http.target", "http.url", "url.path", "httprequest.requesturl", "route")
	if parts := strings.Fields(f["request"]); path == "" && len(parts) == 3 { // nginx's $request
		path = parts[1]
	}
	if f.message() == "request aborted" { // pino-http's word for a client that gave up
		status, err = 499, nil
	}
	// Caddy logs a failed request twice, and .NET gives a call to others the path of the request that made it.
	logger := f.first("logger", "logger_name", "log.logger", "sourcecontext", "category")
	switch {
	case strings.HasPrefix(logger, "http.log.error"), isOutbound(logger):
		return request{}, false
	case err != nil, status != 0 && (status < 100 || status > 599), !strings.HasPrefix(path, "/"), isOutbound(f.message()):
		return readAccessLine(f.message())
	}
	agent := f.first("user_agent", "useragent", "user-agent", "http_user_agent", "req.headers.user-agent", "http.user_agent",
		"user_agent.original", "httprequest.useragent", "request.headers.user-agent", "request_user-agent")
	return request{path: path, status: status, agent: agent}, true
}

// entry reports false for a line that is neither a trace nor an error.
func (f fields) entry() (entry, bool) {
	message := f.message()
	stack := f.first("stack", "stacktrace", "stack_trace", "err.stack", "error.stack", "error.stack_trace", "exception",
		"exception.stacktrace", "exception.trace", "exc_info", "traceback", "@x")
	cause := f.first("err.message", "error.message", "exception.message", "error", "err", "panic")
	if kind := f.first("err.type", "err.name", "error.type", "error.name", "error.kind", "exception.type"); !hasFrames(cause) {
		cause = joinParts(kind, cause)
	}
	if hasFrames(message) {
		message, stack = "", message
	}
	if hasFrames(cause) {
		cause, stack = "", cause
	}
	if hasFrames(stack) || strings.HasPrefix(stack, `[{`) { // zerolog and structlog write a list of frames
		return entry{text: cmp.Or(joinParts(message, cmp.Or(cause, headlineOf(stack))), someTrace), trace: true}, true
	}
	level := f.level() // the numbers are pino's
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
	return strings.Contains(text, "\n") && (strings.Contains(text, pythonTrace) || slices.ContainsFunc(strings.Split(text, "\n"), isFrame))
}

// headlineOf returns the line of a trace that says what went wrong.
func headlineOf(stack string) string {
	lines := strings.Split(strings.TrimSpace(stack), "\n")
	if strings.HasPrefix(stack, `[{`) || goroutine.MatchString(lines[0]) {
		return ""
	}
	if strings.Contains(stack, pythonTrace) {
		for _, line := range slices.Backward(lines) {
			if pythonException.MatchString(line) {
				return strings.TrimLeft(line, " |")
			}
		}
	}
	return lines[0]
}

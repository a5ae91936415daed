// Package podlogs follows the logs of pods, and counts their stack traces, error lines and access lines.
package podlogs

import (
	"regexp"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// headOfLine is how much of a line is searched for a level or a panic. Further on they are more likely quoted.
	headOfLine = 200
	// linesApart is how many other lines may come between a logger's error line and its trace, or between the parts of a trace.
	linesApart = 5
	// maxHeld is how many access lines may come within one trace.
	maxHeld = 100

	pythonTrace = "Traceback (most recent call last)"
	// someTrace is the headline of a trace that has none.
	someTrace = "a stack trace"
)

// An entry is an error line, or a whole trace. Its text says what went wrong, and is not masked yet.
type entry struct {
	text  string
	trace bool
	// after is the place in the log before its first line.
	after Position
}

var (
	goroutine = regexp.MustCompile(`^goroutine \d+ .*\]:$`)
	// A frame is one of Node, Java or .NET, of Ruby, of PHP, or the line of one of Go that names the file.
	frame = regexp.MustCompile(`^(?:\s+at \S.*(\)|:\d+|:line \d+)( ~?\[.*\])?( \{)?$|(\[\S+\])?\s*(from )?\S+\.rb:\d+:in |` +
		`#\d+ \S+\(\d+\): |\s+\S+\.go:\d+|\S+\.go:\d+ \(0x)`)
	// withinTrace are the other lines that a trace may have with no indent. The last two are Go's functions.
	withinTrace = regexp.MustCompile(`^(created by |\[signal |--- End of |Stack trace:|stack backtrace:|note: |goroutine \d+ |#\d+ |\}$|` +
		`[\w./*()\[\]@-]+\(.*\)$|[\w/.-]+\.[\w.()*\[\]-]+$)`)
	// In an exception group each line is behind a bar.
	pythonException = regexp.MustCompile(`^( +\| )?(([\w<>]+\.)+\w+|[A-Z]\w*[a-z]\w*)(: |$)`)
	rubyException   = regexp.MustCompile(`^\S+\.rb:\d+:in .*': .* \([\w:]+\)$`)
	thrown          = regexp.MustCompile(`^[\w.$]*(Error|Exception)(: |$)`)
	errorLevel      = regexp.MustCompile(`\b(ERROR|SEVERE|ERR|CRITICAL|FATAL)\b|\[(error|crit)\]`)
	levelFirst      = regexp.MustCompile(`^(E\d{4}|fail:|crit:) `)
	requestLine     = regexp.MustCompile(`^[A-Z]+ \S+ HTTP/[\d.]+$`)
)

// Gunicorn and nginx say with a level alone that a worker has hung or died, and the container lives on.
var traceStarts = []string{
	"panic serving", "panic recovered", "PANIC RECOVER", "' panicked at ", ") panicked at ", "PHP Fatal error",
	"[CRITICAL]", "[FATAL]", " FATAL ", "[alert]", "[emerg]",
}

func startsTrace(line string) bool {
	return containsAny(head(line), traceStarts...) || startsWithAny(line, "panic: ", " panic: ", "fatal error: ") ||
		strings.Contains(line, ".rb:") && rubyException.MatchString(line)
}

// Here and below, a plain search comes before a regular expression, which takes a hundred times as long.
func isError(line string) bool {
	line = head(line)
	return levelFirst.MatchString(line) ||
		containsAny(line, "ERR", "SEVERE", "CRITICAL", "FATAL", "[error]", "[crit]") && errorLevel.MatchString(line) && !isThrown(line)
}

func isFrame(line string) bool {
	return containsAny(line, "at ", ".rb:", ".go:", "): ") && frame.MatchString(line)
}

func isThrown(line string) bool { return namesException(line) && thrown.MatchString(line) }

func namesException(line string) bool { return containsAny(head(line), "Error", "Exception") }

func isIndented(line string) bool { return startsWithAny(line, " ", "\t") }

func head(line string) string { return line[:min(len(line), headOfLine)] }

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

func startsWithAny(text string, starts ...string) bool {
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(text, start) })
}

// A stage is what the open entry waits for.
type stage int

const (
	// beforeMessage follows a first line that leaves what went wrong to the next, as those of Rust, Gin and ASP.NET Core do.
	beforeMessage stage = iota + 1
	// inRequest is within the request that Gin prints before that.
	inRequest
	beforeFrames
	// beforeCause follows Java's "Caused by", or Python's words for it.
	beforeCause
	inFrames
	// inPython lasts from a traceback's first line to its exception.
	inPython
)

// A parser joins one container's lines into entries.
type parser struct {
	onEntry   func(entry)
	onRequest func(request)

	// open is the entry that further lines may belong to, and age is how many others have come since its latest.
	open  *entry
	stage stage
	age   int
	// held are the requests logged since it began. They are counted together with it, so that one cursor marks all that is counted.
	held []request
	// recent are the latest plain lines outside any trace. If a frame follows, one of them is that trace's headline.
	recent      []entry
	sinceRecent int
}

func (p *parser) read(line string, after Position) {
	if strings.Contains(line, "\x1b") {
		line = ansi.Strip(line)
	}
	line = strings.TrimRight(line, " \r\n")
	if line == "" {
		if p.stage == inRequest {
			p.stage = beforeMessage
		}
		return
	}
	switch {
	case p.readStructured(line), p.readAccess(line):
		p.sinceRecent++
		if p.sinceRecent > linesApart {
			p.recent = p.recent[:0]
		}
	case p.continues(line):
		p.age, p.recent = 0, p.recent[:0]
		return
	default:
		p.sinceRecent = 0
		p.readPlain(entry{text: line, after: after})
	}
	p.age++
	if p.age > linesApart+1 || len(p.held) >= maxHeld {
		p.flush()
	}
}

func (p *parser) readStructured(line string) bool {
	read := readFields(line)
	if read == nil {
		return false
	}
	served, isRequest := read.request()
	found, isEntry := read.entry()
	isEntry = isEntry && (found.trace || !isRequest)
	if isEntry {
		p.flush()
		p.onEntry(found)
	}
	if isRequest {
		p.take(served)
	}
	return isRequest || isEntry || isJSON(line) || read.level() != ""
}

// readAccess leaves an open trace open, since stdout and stderr are interleaved.
func (p *parser) readAccess(line string) bool {
	served, isRequest := readAccessLine(line)
	if isRequest {
		p.take(served)
	}
	return isRequest
}

func (p *parser) take(served request) {
	if p.open == nil {
		p.onRequest(served)
	} else {
		p.held = append(p.held, served)
	}
}

// continues reports whether a line belongs to the open entry, and if so adds it.
func (p *parser) continues(line string) bool {
	switch {
	case p.open == nil, !isIndented(line) && startsTrace(line), strings.HasPrefix(line, " panic: "):
		return false
	case p.stage == inRequest, p.stage == beforeMessage && requestLine.MatchString(line):
		p.stage = inRequest
	case p.stage == beforeMessage && !isFrame(line) && !strings.Contains(line, pythonTrace) && !isError(line):
		p.open.text, p.stage = p.open.text+" "+strings.TrimSpace(line), beforeFrames
	case !p.open.trace:
		return false
	case startsWithAny(line, "Caused by: ", "During handling of the above", "The above exception was"):
		p.stage = beforeCause
	case strings.Contains(line, pythonTrace):
		if p.stage >= inFrames && !strings.HasPrefix(strings.TrimSpace(line), "|") {
			return false
		}
		p.stage = inPython
	case p.stage == inPython && pythonException.MatchString(line):
		p.open.text = strings.TrimLeft(line, " |")
		if !isIndented(line) {
			p.stage = inFrames
		}
	case p.stage == inPython && strings.HasSuffix(line, " +"+strings.Repeat("-", 36)): // the end of an exception group
		p.stage = inFrames
	case p.stage < inFrames:
		return p.beginsFrames(line)
	default:
		// Once a line outside the trace has come, further frames belong to the next trace.
		return (len(p.recent) == 0 || p.stage == inPython) && (isIndented(line) || isWithinTrace(line))
	}
	return true
}

func isWithinTrace(line string) bool {
	return !strings.HasSuffix(line, " [running]:") && !isThrown(line) && (withinTrace.MatchString(line) || isFrame(line))
}

// beginsFrames takes the first frame of a trace that was announced, maybe with a message of several lines.
func (p *parser) beginsFrames(line string) bool {
	if !isFrame(line) && !goroutine.MatchString(line) {
		return false
	}
	if named, found := p.lastNamed(); found && p.stage != beforeCause {
		p.open.text = named.text
	}
	p.stage = inFrames
	return true
}

func (p *parser) readPlain(line entry) {
	switch text := line.text; {
	case strings.Contains(text, pythonTrace):
		p.startFrames(line, inPython)
	case startsTrace(text):
		line.trace = true
		p.start(line)
	case goroutine.MatchString(text), isFrame(text):
		p.startFrames(line, inFrames)
	case isError(text):
		p.start(line)
	default:
		p.recent = append(p.recent[max(len(p.recent)-linesApart, 0):], line)
	}
}

func (p *parser) start(first entry) {
	p.flush()
	p.open, p.stage, p.recent = &first, beforeFrames, p.recent[:0]
	if first.trace && strings.HasSuffix(first.text, ":") || startsWithAny(first.text, "fail: ", "crit: ") {
		p.stage = beforeMessage
	} else if first.trace && isFrame(first.text) { // Ruby's first frame has the message
		p.stage = inFrames
	}
}

// startFrames opens a trace whose first line has gone by. It takes the place of an error line, which only announced it.
func (p *parser) startFrames(line entry, next stage) {
	headline, isNamed := p.lastNamed()
	switch {
	case p.open != nil && !p.open.trace:
		if isNamed {
			p.open.text = headline.text
		}
	case next == inPython || len(p.recent) == 0:
		p.start(entry{text: someTrace, after: line.after})
	case isNamed:
		p.start(headline)
	default:
		p.start(p.recent[len(p.recent)-1])
	}
	p.open.trace = true
	p.stage, p.age, p.recent = next, 0, p.recent[:0]
}

func (p *parser) lastNamed() (entry, bool) {
	for _, line := range slices.Backward(p.recent) {
		if namesException(line.text) {
			return line, true
		}
	}
	return entry{}, false
}

// flush ends the open entry.
func (p *parser) flush() {
	if p.open != nil {
		p.onEntry(*p.open)
	}
	for _, served := range p.held {
		p.onRequest(served)
	}
	p.open, p.stage, p.age, p.held = nil, 0, 0, nil
}

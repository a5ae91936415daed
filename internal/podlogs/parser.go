// Package podlogs follows the logs of pods, and counts their stack traces, error lines and access lines.
package podlogs

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

const (
	// headOfLine is how much of a line is searched for a level or a panic. Further on they are more likely quoted.
	headOfLine = 200
	// A logger's error line belongs to a trace that begins within so many lines.
	linesBeforeTrace = 3

	pythonTrace = "Traceback (most recent call last)"
)

// An entry is an error line, or a whole trace. Its text says what went wrong, and is not masked yet.
type entry struct {
	text  string
	trace bool
}

var (
	goroutine = regexp.MustCompile(`^goroutine \d+ .*\]:$`)
	// A frame is one of Node, Java or .NET, of Ruby, of PHP, or the second line of one of Go.
	frame = regexp.MustCompile(`^\s+at \S.*(\)|:\d+|:line \d+)( ~?\[.*\])?( \{)?$|^\s*(from )?\S+\.rb:\d+:in |^#\d+ \S+\(\d+\): |^\s+\S+\.go:\d+`)
	// withinTrace are the other lines that a trace may have with no indent.
	withinTrace = regexp.MustCompile(`^(Caused by: |During handling of the above|The above exception was|created by |\[signal |--- End of |` +
		`Stack trace:|stack backtrace:|note: run with|goroutine \d+ |\}$|[\w./*()\[\]@-]+\(.*\)$|[\w/.-]+\.[\w.()*\[\]-]+$)`)
	// In an exception group each line is behind a bar.
	pythonException = regexp.MustCompile(`^( +\| )?(\w+\.)*[A-Z]\w*[a-z]\w*(: |$)`)
	namesException  = regexp.MustCompile(`(Error|Exception)\b`)
	errorLevel      = regexp.MustCompile(`\b(ERROR|SEVERE|ERR)\b|\[(error|crit)\]|^E\d{4} |^(fail|crit): `)
)

// Gunicorn and nginx say with a level alone that a worker has hung or died, and the container lives on.
var traceStarts = []string{
	"panic serving", "panic recovered", "PANIC RECOVER", "' panicked at ", ") panicked at ", "PHP Fatal error",
	"[CRITICAL]", "[FATAL]", " FATAL ", "[alert]", "[emerg]",
}

func startsTrace(line string) bool {
	line = head(line)
	for _, start := range traceStarts {
		if strings.Contains(line, start) {
			return true
		}
	}
	return strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: ")
}

func head(line string) string { return line[:min(len(line), headOfLine)] }

func isFrame(line string) bool {
	return (isIndented(line) || strings.ContainsAny(head(line), "#:")) && frame.MatchString(line)
}

func isIndented(line string) bool {
	return strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
}

// A parser joins one container's lines into entries.
type parser struct {
	onEntry   func(entry)
	onRequest func(request)

	// open is the entry that further lines may belong to, and age is how many have come since its first.
	open *entry
	age  int
	// inPython is set from a traceback's first line to its exception, and chained if another traceback is announced.
	inPython, chained bool
	// previous is the latest line, which is a trace's headline if a frame follows.
	previous string
}

func (p *parser) read(line string) {
	if strings.Contains(line, "\x1b") {
		line = ansi.Strip(line)
	}
	line = strings.TrimRight(line, " \r\n")
	if line == "" || p.continuesTrace(line) {
		return
	}
	if p.age++; p.open != nil && (p.open.trace || p.age > linesBeforeTrace) {
		p.flush()
	}
	if !p.readStructured(line) {
		p.readPlain(line)
	}
}

func (p *parser) continuesTrace(line string) bool {
	switch {
	case p.open == nil || !p.open.trace:
		return false
	case strings.Contains(line, pythonTrace):
		belongs := p.chained || p.inPython
		p.inPython, p.chained = belongs, false
		return belongs
	case p.inPython && pythonException.MatchString(line):
		p.open.text, p.inPython = strings.TrimLeft(line, " |"), isIndented(line)
		return true
	case isIndented(line):
		_, isRequest := readAccessLine(line) // ASP.NET Core indents every message
		return !isRequest
	}
	p.chained = strings.HasPrefix(line, "During handling") || strings.HasPrefix(line, "The above exception")
	return isFrame(line) || withinTrace.MatchString(line)
}

func (p *parser) readStructured(line string) bool {
	var read fields
	switch {
	case strings.HasPrefix(line, `{"`):
		read = readJSON(line)
	case strings.Contains(head(line), "level="), strings.Contains(line, " status=") && strings.Contains(line, "=/"):
		read = readLogfmt(line)
	default:
		return false
	}
	p.flush()
	served, isRequest := read.request()
	if isRequest {
		p.onRequest(served)
	}
	if found, isEntry := read.entry(); isEntry && (found.trace || !isRequest) {
		p.onEntry(found)
	}
	return true
}

func (p *parser) readPlain(line string) {
	if served, isRequest := readAccessLine(line); isRequest {
		p.onRequest(served)
		return
	}
	switch {
	case strings.Contains(line, pythonTrace):
		p.startTrace(p.headline())
		p.inPython = true
	case startsTrace(line):
		p.flush()
		p.startTrace(line)
	case strings.HasPrefix(line, "goroutine ") && goroutine.MatchString(line), isFrame(line):
		p.startTrace(p.headline())
	case errorLevel.MatchString(head(line)):
		p.flush()
		p.open, p.age = &entry{text: line}, 0
	}
	p.previous = line
}

func (p *parser) headline() string {
	if p.open != nil && !namesException.MatchString(p.previous) {
		return p.open.text
	}
	return cmp.Or(p.previous, "a stack trace")
}

// startTrace takes the place of an open error line, which only announced the trace.
func (p *parser) startTrace(text string) { p.open = &entry{text: text, trace: true} }

// flush ends the open entry.
func (p *parser) flush() {
	if p.open != nil {
		p.onEntry(*p.open)
	}
	p.open, p.inPython, p.chained = nil, false, false
}

package node

import (
	"slices"
	"strings"
	"sync"
	"time"
)

// linesKept stands for the size at which a real log is rotated.
const linesKept = 20_000

type logLine struct {
	stamp time.Time
	text  string
}

// A logFile is what one run of a container has printed.
type logFile struct {
	mu    sync.Mutex
	lines []logLine
	// dropped is how many lines came before those.
	dropped int
	ended   bool
	// changed is closed, and replaced, at each write.
	changed chan struct{}
}

func newLogFile() *logFile { return &logFile{changed: make(chan struct{})} }

func (f *logFile) print(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for line := range strings.Lines(text) {
		f.lines = append(f.lines, logLine{time.Now(), line})
	}
	if surplus := len(f.lines) - linesKept; surplus > linesKept {
		f.lines, f.dropped = slices.Clone(f.lines[surplus:]), f.dropped+surplus
	}
	close(f.changed)
	f.changed = make(chan struct{})
}

func (f *logFile) end(finalOutput string) {
	f.print(finalOutput)
	f.mu.Lock()
	f.ended = true
	f.mu.Unlock()
	f.print("")
}

// from returns the lines from a number on, and the number of the next. Changed is nil once no more will come.
func (f *logFile) from(number int) (lines []logLine, next int, changed <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended {
		changed = f.changed
	}
	return f.lines[max(number-f.dropped, 0):], f.dropped + len(f.lines), changed
}

func (f *logFile) String() string {
	var all strings.Builder
	lines, _, _ := f.from(0)
	for _, line := range lines {
		all.WriteString(line.text)
	}
	return all.String()
}

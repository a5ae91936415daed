package view

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxErrorLength, linesAroundTargets = 400, 6

// Progress shows a rollout as it goes: one line for each event, and on a terminal a live view below them.
type Progress struct {
	out io.Writer
	// size gives the terminal's. It is nil for a pipe, and in CI, whose logs keep every repaint.
	size func() (width, height int, err error)

	mu         sync.Mutex
	page       *page
	status     spec.Status
	hasHeading bool
	lastEvent  int
	warned     []string
	// lastLines has the last line of each of a release's targets.
	lastLines map[string]string
	// painted is how many lines of live view are on the screen.
	painted int
}

// NewLog has no live view.
func NewLog(out io.Writer) *Progress {
	return &Progress{out: out, page: newPage(out), lastLines: map[string]string{}}
}

// NewProgress writes to out.
func NewProgress(out io.Writer) *Progress {
	p := NewLog(out)
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("CI") == "" && os.Getenv("TERM") != "dumb" {
		p.size = func() (int, int, error) { return term.GetSize(int(file.Fd())) }
	}
	return p
}

// Show prints what is new in the status.
func (p *Progress) Show(status spec.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.status = status
	if !p.hasHeading && (len(status.Changes) > 0 || status.Outcome == spec.Unchanged && len(status.NotApplied) > 0) {
		p.hasHeading = true
		p.page.heading(status)
		p.page.notes(status)
	}
	if !p.hasHeading && status.Release != "" {
		p.hasHeading = true
		p.page.notes(status)
	}
	for _, warning := range status.Warnings {
		if !slices.Contains(p.warned, warning) {
			p.warned = append(p.warned, warning)
			p.page.warning(warning)
		}
	}
	for _, event := range status.Events {
		if event.Number > p.lastEvent {
			p.lastEvent = event.Number
			p.line(event.Time, event.Text)
		}
	}
	p.showTargets(status.Targets)
	p.paint(status.Phase != spec.PhaseEnded)
}

// showTargets gives a log what the live view has in its table: a wave adds no event of its own until a rollout ends.
func (p *Progress) showTargets(targets []spec.TargetStatus) {
	for _, target := range targets {
		if p.size == nil && target.Outcome == spec.Running && target.Reason != "" && p.lastLines[target.String()] != target.Reason {
			p.lastLines[target.String()] = target.Reason
			p.line(time.Now(), target.String()+": "+target.Reason)
		}
	}
}

// ShowError says why there is no news.
func (p *Progress) ShowError(err error) { p.Say("%s", words.Line(err.Error(), maxErrorLength)) }

// Say adds a line of the command's own.
func (p *Progress) Say(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.line(time.Now(), fmt.Sprintf(format, args...))
	p.paint(p.painted > 0)
}

// Close replaces the live view by the steps as they ended.
func (p *Progress) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.size != nil && p.lastEvent > 0 {
		p.page.add("")
		p.page.steps(p.status, time.Now())
		p.page.gap()
	}
	p.paint(false)
}

func (p *Progress) line(at time.Time, text string) {
	p.page.add("%s %s", p.page.dim.Render(at.Local().Format(time.TimeOnly)), text)
}

// paint erases the live view, prints the page's lines above it, and draws the view again, in one write so that it does not flicker.
func (p *Progress) paint(live bool) {
	var text strings.Builder
	if p.painted > 0 {
		text.WriteString("\r" + ansi.CursorUp(p.painted) + ansi.EraseScreenBelow)
	}
	text.WriteString(p.page.take())
	p.painted = 0
	if live && p.size != nil {
		p.liveView()
		p.painted = len(p.page.lines)
		text.WriteString(p.page.take())
	}
	_, _ = io.WriteString(p.out, text.String()) // a closed stderr must not end the rollout's command
}

// liveView fits the screen, because a line that wraps or scrolls away cannot be erased.
func (p *Progress) liveView() {
	page, now := p.page, time.Now()
	width, height, err := p.size()
	if err != nil || width < 2 || height < 2 {
		width, height = 80, 24
	}
	page.width = width
	page.add("")
	if p.status.Release != "" {
		page.targets(p.status.Targets, height-linesAroundTargets)
	} else {
		page.steps(p.status, now)
		page.gap()
		page.pods(p.status)
		page.gap()
		if p.status.Bake.WorkflowID == "" {
			page.checks(p.status.Checks, p.status.Evidence)
		} else {
			page.checks(p.status.Bake.Checks, nil)
		}
	}
	page.gap()
	page.add("  %s %s", page.active.Render(Doing(p.status, now)), page.dim.Render("· "+span(now.Sub(p.status.StartedAt))+" so far"))
	page.lines = page.lines[max(0, len(page.lines)-height+1):]
	for i, line := range page.lines {
		page.lines[i] = page.plain.MaxWidth(width - 1).Render(line)
	}
}

// Package view turns a rollout's status into text for people.
package view

import (
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/serin-rollouts/serin/spec"
)

// page collects lines for one stream. Its styles are plain in a pipe, and under NO_COLOR.
type page struct {
	lines []string
	// width is the terminal's, and 0 for a pipe, in which a line stays whole for grep.
	width                                        int
	good, bad, caution, active, dim, bold, plain lipgloss.Style
}

func newPage(out io.Writer) *page {
	plain := lipgloss.NewRenderer(out).NewStyle()
	color := func(number string) lipgloss.Style { return plain.Foreground(lipgloss.Color(number)) }
	p := &page{good: color("2"), bad: color("1"), caution: color("3"), active: color("6")}
	p.dim, p.bold, p.plain = plain.Faint(true), plain.Bold(true), plain
	if file, ok := out.(*os.File); ok {
		p.width, _, _ = term.GetSize(int(file.Fd())) // it fails for a pipe
	}
	return p
}

func (p *page) add(format string, args ...any) {
	p.lines = append(p.lines, wrap(fmt.Sprintf(format, args...), p.width)...)
}

// wrap breaks a line at spaces only, and indents what follows. It leaves the last column free, where some terminals wrap at once.
func wrap(line string, width int) (lines []string) {
	const indent, narrowest = "    ", 20
	if width < narrowest || ansi.StringWidth(line) < width {
		return []string{line}
	}
	current := ""
	// A figure stays with its unit.
	for word := range strings.SplitAfterSeq(strings.ReplaceAll(line, " %", "\u00a0%"), " ") {
		if strings.TrimSpace(current) != "" && ansi.StringWidth(current+strings.TrimRight(word, " ")) >= width {
			lines, current = append(lines, strings.TrimRight(current, " ")), indent
		}
		current += strings.ReplaceAll(word, "\u00a0%", " %")
	}
	return append(lines, current)
}

// gap puts one blank line between two sections.
func (p *page) gap() {
	if len(p.lines) > 0 && p.lines[len(p.lines)-1] != "" {
		p.add("")
	}
}

// take returns the text, and empties the page.
func (p *page) take() string {
	text := strings.Join(append(p.lines, ""), "\n")
	p.lines = nil
	return text
}

func (p *page) writeTo(out io.Writer) error {
	_, err := io.WriteString(out, p.take())
	return err
}

func (p *page) outcomeStyle(outcome spec.Outcome) lipgloss.Style {
	switch outcome {
	case spec.Promoted, spec.Verified, spec.Unchanged, spec.Planned, spec.Changed:
		return p.good
	case spec.Running:
		return p.active
	case spec.Aborted, spec.Inconclusive, spec.TimedOut:
		return p.caution
	default:
		return p.bad
	}
}

// span writes a duration as kubectl writes an age.
func span(d time.Duration) string { return duration.HumanDuration(max(d, 0).Round(time.Second)) }

func table(rows [][]string, skipColumns int) string {
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(aligned, strings.Join(row[skipColumns:], "\t")) // a Builder takes everything
	}
	_ = aligned.Flush()
	return text.String()
}

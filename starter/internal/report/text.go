package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const longestCell = 2000

// literal is a code span: escaping alone would leave addresses and @names to become links.
func literal(text string) string {
	if text = words.Line(text, longestCell); text == "" {
		return ""
	}
	fence := "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	return fence + " " + text + " " + fence
}

// Markdown has all but the plots.
func Markdown(out io.Writer, status spec.Status, now time.Time) error {
	s := summarize(status, now)
	var page strings.Builder
	table := func(title string, heads string, rows [][]string) {
		if len(rows) > 0 {
			fmt.Fprintf(&page, "\n### %s\n\n| %s |\n%s|\n", title, heads, strings.Repeat("|---", len(rows[0])))
		}
		for _, row := range rows {
			for _, cell := range row {
				page.WriteString("| " + literal(strings.ReplaceAll(cell, "|", "¦")) + " ") // no escape keeps a bar in its cell for every renderer
			}
			page.WriteString("|\n")
		}
	}
	fmt.Fprintf(&page, "## %s: %s\n\n%s\n\n", literal(s.Deployment), s.Verdict(), literal(s.Reason))
	for _, list := range []struct {
		label string
		lines []string
	}{{"", s.Details}, {"Left in the cluster: ", s.Leftovers}, {"Warning: ", s.Warnings}, {"Next: ", s.Next}} {
		for _, line := range list.lines {
			fmt.Fprintf(&page, "- %s%s\n", list.label, literal(line))
		}
	}
	table("Rollout", " | ", rowsOf(s.Facts(), func(_ int, fact [2]string) []string { return fact[:] }))
	table("Targets", "Wave | Deployment | Change | Rollout | Outcome | Why", rowsOf(s.Targets, func(_ int, t spec.TargetStatus) []string {
		return []string{fmt.Sprint(t.Wave), t.String(), t.Change, t.ID, string(t.Outcome), t.Reason}
	}))
	table("What was released", "Field | Before | After", rowsOf(s.Changes, func(_ int, c spec.Change) []string { return []string{c.Field, c.From, c.To} }))
	table("Checks", "Check | State | Seen", rowsOf(s.Checks, func(_ int, c spec.CheckStatus) []string { return []string{c.Name, string(c.State), c.Summary} }))
	table("Evidence", "Witness | Source | Seen", evidenceRows(s.Evidence))
	table("Steps", "Step | Share | Hold | State", rowsOf(s.Steps, func(i int, step spec.StepStatus) []string {
		return []string{fmt.Sprint(i + 1), fmt.Sprintf("%g %%", step.Share), step.Hold.String(), string(step.State)}
	}))
	table("Timeline", "UTC | Event", rowsOf(s.Events, func(_ int, event spec.Event) []string { return []string{clock(event.Time), event.Text} }))
	_, err := io.WriteString(out, page.String())
	return err
}

func evidenceRows(all []spec.Evidence) (rows [][]string) {
	for _, evidence := range all {
		rows = append(rows, []string{string(evidence.Witness), evidence.Source, evidence.Summary})
		for _, finding := range evidence.Findings() {
			rows = append(rows, []string{"", "", finding})
		}
	}
	return rows
}

func rowsOf[T any](items []T, row func(int, T) []string) (rows [][]string) {
	for i, item := range items {
		rows = append(rows, row(i, item))
	}
	return rows
}

type suite struct {
	XMLName  xml.Name   `xml:"testsuite"`
	Name     string     `xml:"name,attr"`
	Tests    int        `xml:"tests,attr"`
	Failures int        `xml:"failures,attr"`
	Skipped  int        `xml:"skipped,attr"`
	Time     float64    `xml:"time,attr"`
	Cases    []testCase `xml:"testcase"`
}

type testCase struct {
	Name    string  `xml:"name,attr"`
	Class   string  `xml:"classname,attr"`
	Failure *remark `xml:"failure"`
	Skipped *remark `xml:"skipped"`
	Output  string  `xml:"system-out,omitempty"`
}

type remark struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// JUnit has one case for the rollout, and one for each check or target. What is undecided, or only advisory, is skipped.
func JUnit(out io.Writer, status spec.Status, now time.Time) error {
	s := summarize(status, now)
	all := suite{Name: path.Join(s.Namespace, s.Deployment), Time: time.Duration(s.Offset(s.End)).Seconds()}
	add := func(name string, passed, failed bool, said remark) {
		one := testCase{Name: name, Class: all.Name}
		switch {
		case passed:
			one.Output = said.Message
		case failed:
			one.Failure, all.Failures = &said, all.Failures+1
		default:
			one.Skipped, all.Skipped = &said, all.Skipped+1
		}
		all.Cases, all.Tests = append(all.Cases, one), all.Tests+1
	}
	add("rollout", s.Outcome.ExitCode() == 0, s.Outcome != spec.Running, remark{s.Verdict() + ": " + s.Reason, strings.Join(s.Details, "\n")})
	for _, target := range s.Targets {
		undecided := target.Outcome == spec.Running || target.Outcome == spec.Planned
		add(target.String(), target.Outcome.ExitCode() == 0 && !undecided, !undecided, remark{Message: string(target.Outcome) + ": " + target.Reason})
	}
	for _, check := range s.Checks {
		add("check "+check.Name, check.State == spec.CheckPassing, check.State == spec.CheckFailed && !check.Advisory, remark{check.Summary, check.Query})
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, data)
	}
	return err
}

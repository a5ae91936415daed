package report

import (
	"encoding/xml"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const maxCellLength = 2000

// literal is a code span: escaping alone would leave addresses and @names to become links.
func literal(text string) string {
	text = words.Line(text, maxCellLength)
	if text == "" {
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
	table := func(title string, heads string, rows []row) {
		if len(rows) > 0 {
			fmt.Fprintf(&page, "\n### %s\n\n| %s |\n%s|\n", title, heads, strings.Repeat("|---", len(rows[0])))
		}
		for _, cells := range rows {
			for _, cell := range cells {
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
	table("Rollout", " | ", rowsOf(s.Facts(), func(fact [2]string) row { return fact[:] }))
	table("Targets", "Wave | Deployment | Change | Rollout | Outcome | Why", rowsOf(s.Targets, func(t spec.TargetStatus) row {
		return row{fmt.Sprint(t.Wave), t.String(), t.Change, t.ID, string(t.Outcome), t.Reason}
	}))
	table("What was released", "Field | Before | After", rowsOf(s.Changes, func(c spec.Change) row { return row{c.Field, c.From, c.To} }))
	checkRow := func(c spec.CheckStatus) row { return row{c.Name, string(c.State), c.Summary} }
	table("Checks", "Check | State | Seen", rowsOf(s.Checks, checkRow))
	table("Bake, against the past", "Check | State | Seen", rowsOf(s.Bake.Checks, checkRow))
	table("Evidence", "Witness | Source | Seen", evidenceRows(s.Evidence))
	var steps []row
	for i, step := range s.Steps {
		steps = append(steps, row{fmt.Sprint(i + 1), fmt.Sprintf("%g %%", step.Share), step.Hold.String(), string(step.State)})
	}
	table("Steps", "Step | Share | Hold | State", steps)
	table("Timeline", "UTC | Event", rowsOf(s.Events, func(event spec.Event) row { return row{clock(event.Time), event.Text} }))
	_, err := io.WriteString(out, page.String())
	return err
}

type row = []string

func evidenceRows(all []spec.Evidence) (rows []row) {
	for _, evidence := range all {
		rows = append(rows, row{string(evidence.Witness), evidence.Source, evidence.Summary})
		rows = append(rows, rowsOf(evidence.Findings(), func(finding string) row { return row{"", "", finding} })...)
	}
	return rows
}

func rowsOf[T any](items []T, rowOf func(T) row) (rows []row) {
	for _, item := range items {
		rows = append(rows, rowOf(item))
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
		passed := target.Outcome.ExitCode() == 0 && !undecided
		add(target.String(), passed, !undecided, remark{Message: string(target.Outcome) + ": " + target.Reason})
	}
	for i, check := range slices.Concat(s.Checks, s.Bake.Checks) {
		name := "check " + check.Name
		if i >= len(s.Checks) {
			name += " in the bake"
		}
		add(name, check.State == spec.CheckPassing, check.State == spec.CheckFailed && !check.Advisory, remark{check.Summary, check.Query})
	}
	data, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(out, "%s%s\n", xml.Header, data)
	}
	return err
}

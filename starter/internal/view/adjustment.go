package view

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// Adjustment prints what became of each target, and then of the whole.
func Adjustment(out io.Writer, report spec.Adjustment) error {
	p := newPage(out)
	all := slices.Concat(report.Results, report.Errors)
	for _, target := range all {
		mark := p.good.Render("✔")
		if target.Outcome.ExitCode() != 0 {
			mark = p.bad.Render("✘")
		}
		if len(all) > 1 {
			p.add("%s %s: %s", mark, target.Object, target.Reason)
			p.details(target.Outcome, target.Details)
		}
		p.changes(target.Diff)
		if report.DryRun && len(target.Steps) > 0 {
			p.add("  in steps: %s", numbers(target.Steps))
		}
		p.checks(spec.Status{Checks: target.Checks})
	}
	for _, target := range report.Skipped {
		p.add("%s %s: not tried", p.dim.Render("–"), target)
	}
	word := report.Outcome.Word(report.Cause)
	if took := time.Duration(report.Duration); report.Outcome == spec.Changed && took >= time.Second {
		word += " in " + span(took)
	}
	p.add("%s %s", p.outcomeStyle(report.Outcome).Bold(true).Render(word+":"), report.Reason)
	p.details(report.Outcome, report.Details)
	_, err := io.WriteString(out, p.take())
	return err
}

func numbers(sizes []int32) string {
	var texts []string
	for _, size := range sizes {
		texts = append(texts, fmt.Sprint(size))
	}
	return strings.Join(texts, ", ")
}

package view

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// Report prints all that is known: for a plan, and for `serin status`.
func Report(out io.Writer, status spec.Status, now time.Time) error {
	p := newPage(out)
	if status.Cluster != "" {
		p.heading(status)
	}
	p.notes(status)
	p.gap()
	p.steps(status, now)
	if status.Phase != spec.PhaseEnded && status.Release == "" {
		p.gap()
		p.pods(status)
	}
	if len(status.Events) > 0 {
		p.gap()
		p.allChecks(status)
	}
	p.gap()
	for _, warning := range status.Warnings {
		p.warning(warning)
	}
	p.gap()
	p.verdict(status)
	return p.writeTo(out)
}

// Verdict prints how a rollout ended, why, and what to do next.
func Verdict(out io.Writer, status spec.Status) error {
	p := newPage(out)
	hasRun := func(check spec.CheckStatus) bool { return check.State != spec.CheckPending }
	if slices.ContainsFunc(status.Checks, hasRun) && len(status.Events) > 0 {
		p.allChecks(status)
	}
	p.verdict(status)
	return p.writeTo(out)
}

func (p *page) verdict(status spec.Status) {
	p.targets(status.Targets, len(status.Targets))
	word := status.Outcome.Word(status.Cause)
	switch status.Outcome {
	case spec.Failed, spec.Inconclusive, spec.Aborted:
		if status.Bake.Undone {
			word += " and undone"
		} else if len(status.Events) > 0 && status.Release == "" && status.Bake.WorkflowID == "" {
			word += " and rolled back"
		}
		fallthrough
	case spec.Promoted, spec.Verified:
		if !status.EndedAt.IsZero() && !status.StartedAt.IsZero() {
			word += " in " + span(max(status.EndedAt.Sub(status.StartedAt), time.Second))
		}
	default:
	}
	p.add("%s %s", p.outcomeStyle(status.Outcome).Bold(true).Render(word+":"), status.Reason)
	p.details(status.Outcome, status.Details)
	for _, leftover := range status.Leftovers {
		p.add("Left in the cluster: %s", leftover)
	}
	for _, next := range status.Next {
		p.add("%s %s", p.dim.Render("Next:"), next)
	}
}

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
			p.add("  in steps: %s", strings.ReplaceAll(strings.Trim(fmt.Sprint(target.Steps), "[]"), " ", ", "))
		}
		p.checks(target.Checks, nil)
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
	return p.writeTo(out)
}

func (p *page) details(outcome spec.Outcome, details []string) {
	mark := p.dim.Render("│")
	if outcome == spec.Refused {
		mark = "-"
	}
	for _, detail := range details {
		p.add("  %s %s", mark, detail)
	}
}

// listedState does not say "running" of a rollout that waits for someone.
func listedState(rollout spec.Summary) string {
	waiting := []spec.Phase{
		spec.PhaseScheduled, spec.PhaseBlocked, spec.PhasePaused, spec.PhaseAwaitingApproval, spec.PhaseAwaitingExternal, spec.PhaseBaking,
	}
	if slices.Contains(waiting, rollout.Phase) {
		return string(rollout.Phase)
	}
	return string(cmp.Or(rollout.Outcome, "error"))
}

// List is a table with one line for each rollout.
func List(rollouts []spec.Summary, withCluster bool, now time.Time) string {
	rows := [][]string{{"CLUSTER", "NAMESPACE", "DEPLOYMENT", "ID", "OUTCOME", "CAUSE", "AGE", "TOOK", "CHANGE"}}
	for _, r := range rollouts {
		took := "-"
		if !r.EndedAt.IsZero() && !r.StartedAt.IsZero() {
			took = span(r.EndedAt.Sub(r.StartedAt))
		}
		rows = append(rows, []string{r.Cluster, r.Namespace, r.Deployment, cmp.Or(r.ID, "-"), listedState(r), string(cmp.Or(r.Cause, "-")),
			span(now.Sub(cmp.Or(r.StartedAt, r.EndedAt))), took, r.Change})
	}
	if withCluster {
		return table(rows, 0)
	}
	return table(rows, 2)
}

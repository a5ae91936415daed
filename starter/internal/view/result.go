package view

import (
	"cmp"
	"io"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// Report prints all that is known: for a plan, and for `serin status`.
func Report(out io.Writer, status spec.Status, now time.Time) error {
	p := newPage(out)
	if status.Cluster != "" {
		p.heading(status)
		p.notes(status)
	}
	p.gap()
	p.steps(status, now)
	if status.Phase != spec.PhaseEnded && status.Release == "" {
		p.gap()
		p.pods(status)
	}
	if len(status.Events) > 0 {
		p.gap()
		p.checks(status)
	}
	p.gap()
	for _, warning := range status.Warnings {
		p.warning(warning)
	}
	p.gap()
	p.verdict(status)
	_, err := io.WriteString(out, p.take())
	return err
}

// Verdict prints how a rollout ended, why, and what to do next.
func Verdict(out io.Writer, status spec.Status) error {
	p := newPage(out)
	if slices.ContainsFunc(status.Checks, func(check spec.CheckStatus) bool { return check.State != spec.CheckPending }) && len(status.Events) > 0 {
		p.checks(status)
	}
	p.verdict(status)
	_, err := io.WriteString(out, p.take())
	return err
}

func (p *page) verdict(status spec.Status) {
	p.targets(status.Targets, len(status.Targets))
	word := status.Outcome.Word(status.Cause)
	switch status.Outcome {
	case spec.Failed, spec.Inconclusive, spec.Aborted:
		if len(status.Events) > 0 && status.Release == "" {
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
	if slices.Contains([]spec.Phase{spec.PhaseScheduled, spec.PhasePaused, spec.PhaseAwaitingApproval, spec.PhaseAwaitingExternal}, rollout.Phase) {
		return string(rollout.Phase)
	}
	return string(cmp.Or(rollout.Outcome, "error"))
}

// List prints one line for each rollout.
func List(out io.Writer, rollouts []spec.Summary, withPlace bool, now time.Time) error {
	var rows [][]string
	row := func(place string, cells ...string) {
		if withPlace {
			cells = append([]string{place}, cells...)
		}
		rows = append(rows, cells)
	}
	row("CLUSTER\tNAMESPACE", "DEPLOYMENT", "ID", "OUTCOME", "CAUSE", "AGE", "TOOK", "CHANGE")
	for _, r := range rollouts {
		took := "-"
		if !r.EndedAt.IsZero() && !r.StartedAt.IsZero() {
			took = span(r.EndedAt.Sub(r.StartedAt))
		}
		row(r.Cluster+"\t"+r.Namespace, r.Deployment, cmp.Or(r.ID, "-"), listedState(r), string(cmp.Or(r.Cause, "-")),
			span(now.Sub(cmp.Or(r.StartedAt, r.EndedAt))), took, r.Change)
	}
	_, err := io.WriteString(out, table(rows))
	return err
}

// Package report writes up a rollout as one HTML page, as Markdown or as JUnit. Whatever came from users or pods stays text.
package report

import (
	_ "embed" // for the page
	"fmt"
	"html/template"
	"io"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/spec"
)

//go:embed report.html
var pageSource string

// summary is a status with what all formats derive from it.
type summary struct {
	spec.Status
	End time.Time
}

func summarize(status spec.Status, now time.Time) summary {
	if !status.EndedAt.IsZero() {
		now = status.EndedAt
	}
	status.Steps = slices.Clone(status.Steps)
	for i, step := range status.Steps {
		if step.State == spec.StepPending && status.Outcome != spec.Running {
			status.Steps[i].State = "not-run"
		}
	}
	return summary{status, now}
}

func (s summary) Verdict() string { return s.Outcome.Word(s.Cause) }

// Tone is the CSS class of the verdict.
func (s summary) Tone() string {
	switch {
	case s.Outcome.ExitCode() == 0:
		return "good"
	case s.Outcome == spec.Running, s.Outcome == spec.Aborted, s.Outcome == spec.Inconclusive:
		return "open"
	default:
		return "bad"
	}
}

// Offset is how far into the rollout a moment is.
func (s summary) Offset(moment time.Time) spec.Duration {
	return spec.Duration(max(moment.Sub(s.StartedAt), 0).Round(time.Second))
}

// Facts are the rows of the report's first table, as names and values.
func (s summary) Facts() (facts [][2]string) {
	var started, took string
	if !s.StartedAt.IsZero() { // a refused file never became a workflow
		started, took = s.StartedAt.UTC().Format("2006-01-02 15:04:05 UTC"), s.Offset(s.End).String()
	}
	for _, fact := range [][2]string{
		{"Rollout", s.ID}, {"Cluster", s.Cluster}, {"Namespace", s.Namespace}, {"Run as", s.User},
		{"Traffic", string(s.Traffic)}, {"Cause", string(s.Cause)}, {"Started", started}, {"Took", took},
	} {
		if fact[1] != "" {
			facts = append(facts, fact)
		}
	}
	if s.Bake.WorkflowID != "" {
		facts = append(facts, [2]string{"Bake", fmt.Sprintf("%s, until %s", s.Bake.Duration, clock(s.Bake.Until))})
	}
	for _, approval := range s.Approvals {
		facts = append(facts, [2]string{"Approved", fmt.Sprintf("%s by %s at %s", approval.Gate, approval.By, clock(approval.Time))})
	}
	return facts
}

func clock(moment time.Time) string { return moment.UTC().Format(time.TimeOnly) }

// HTML needs nothing else, and runs no script.
func HTML(out io.Writer, status spec.Status, now time.Time) error {
	page, err := template.New("").Funcs(template.FuncMap{"clock": clock, "count": func(i int) int { return i + 1 }}).Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(out, summarize(status, now))
}

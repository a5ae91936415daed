package view

import (
	"fmt"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const (
	barWidth = 20
	// Above this many pods a bar stands for them.
	maxDots = 20
)

// heading says who changes what, and where.
func (p *page) heading(status spec.Status) {
	where := fmt.Sprintf("in namespace %s on %s", status.Namespace, status.Cluster)
	if status.User != "" {
		where += ", as " + status.User
	}
	p.add("%s %s", p.bold.Render(status.Deployment), where)
	p.changes(status.Changes)
}

// folded puts on one line the sibling fields that are added or removed together, as with a whole new object.
func folded(changes []spec.Change) (lines []spec.Change) {
	parent := func(change spec.Change) string { return change.Field[:strings.LastIndex(change.Field, ".")+1] }
	alike := func(a, b spec.Change) bool {
		return parent(a) == parent(b) && (a.From == "") == (b.From == "") && (a.To == "") == (b.To == "")
	}
	for len(changes) > 0 {
		first, count := changes[0], 1
		foldable := (first.From == "" || first.To == "") && strings.Count(first.Field, ".") > 1
		for foldable && count < len(changes) && alike(first, changes[count]) {
			count++
		}
		var parts []string
		for _, change := range changes[:count] {
			parts = append(parts, strings.TrimPrefix(change.Field, parent(first))+": "+change.From+change.To)
		}
		switch whole := "{" + strings.Join(parts, ", ") + "}"; {
		case count > 1 && first.From == "":
			first = spec.Change{Field: strings.TrimSuffix(parent(first), "."), To: whole}
		case count > 1:
			first = spec.Change{Field: strings.TrimSuffix(parent(first), "."), From: whole}
		}
		lines, changes = append(lines, first), changes[count:]
	}
	return lines
}

func (p *page) changes(changes []spec.Change) {
	for _, change := range folded(changes) {
		switch {
		case change.From == "":
			p.add("  %s %s: %s", p.good.Render("+"), change.Field, change.To)
		case change.To == "":
			p.add("  %s %s: %s", p.bad.Render("-"), change.Field, change.From)
		default:
			p.add("  %s %s: %s → %s", p.caution.Render("~"), change.Field, change.From, change.To)
		}
	}
}

var fateHeadings = map[spec.Fate]string{
	spec.FateTested: "To test", spec.FateCreated: "To create", spec.FateLeft: "Left to your tool", spec.FateUnchanged: "Unchanged",
}

func (p *page) notes(status spec.Status) {
	for _, note := range status.Notes {
		p.add("  %s", p.dim.Render(note+"."))
	}
	for _, fate := range []spec.Fate{spec.FateTested, spec.FateCreated, spec.FateLeft, spec.FateUnchanged} {
		var names []string
		for _, object := range status.Objects {
			if object.Fate == fate {
				names = append(names, object.Kind+" "+object.Name)
			}
		}
		if len(names) > 0 {
			p.add("%s: %s", fateHeadings[fate], strings.Join(names, ", "))
		}
	}
	if len(status.NotApplied) > 0 {
		p.add("Not applied, and left to your own tool:")
	}
	for _, other := range status.NotApplied {
		p.add("  %s: %s", other.Object, strings.TrimSuffix(other.State+" in "+strings.Join(other.Fields, ", "), " in "))
	}
}

func (p *page) warning(text string) { p.add("%s %s", p.caution.Render("Warning:"), text) }

func (p *page) steps(status spec.Status, now time.Time) {
	if len(status.Steps) == 0 {
		return
	}
	const columns = "%-4s  %6s  %10s  %6s  %6s  %-6s"
	p.add("    %s", p.dim.Render(strings.TrimRight(fmt.Sprintf(columns, "step", "weight", "real share", "canary", "stable", "hold"), " ")))
	for i, step := range status.Steps {
		mark, remark := p.dim.Render("○"), ""
		if step.Approval {
			remark = "then an approval"
		}
		switch step.State {
		case spec.StepPassed:
			mark, remark = p.good.Render("✔"), "passed"
		case spec.StepStopped:
			mark, remark = p.bad.Render("✘"), "stopped"
		case spec.StepSkipped:
			mark, remark = p.dim.Render("–"), "skipped"
		case spec.StepRunning:
			mark, remark = p.active.Render("●"), p.stepProgress(status, step, now)
			step.Share, step.CanaryPods, step.StablePods = status.Pods.Share, status.Pods.Canary.Ready, status.Pods.Stable.Ready
		case spec.StepPending:
		}
		weight := fmt.Sprintf("%d %%", step.Weight)
		if step.Header != "" {
			weight = "header"
		}
		row := fmt.Sprintf(columns, fmt.Sprint(i+1), weight, fmt.Sprintf("%g %%", step.Share),
			fmt.Sprint(step.CanaryPods), fmt.Sprint(step.StablePods), step.Hold)
		p.add("  %s %s", mark, strings.TrimRight(row+"  "+remark, " "))
	}
}

func (p *page) stepProgress(status spec.Status, step spec.StepStatus, now time.Time) string {
	if status.Phase != spec.PhaseHolding || step.Hold == 0 {
		return ""
	}
	return p.bar(1-float64(status.Until.Sub(now))/float64(step.Hold), barWidth)
}

func (p *page) bar(fraction float64, width int) string {
	filled := min(max(int(fraction*float64(width)+0.5), 0), width)
	return p.active.Render(strings.Repeat("█", filled)) + p.dim.Render(strings.Repeat("░", width-filled))
}

func (p *page) pods(status spec.Status) {
	pods := status.Pods
	if pods.Stable.Desired == 0 {
		return
	}
	stable := p.podCount(pods.Stable)
	if status.Phase == spec.PhasePromoting {
		stable += fmt.Sprintf(", %d updated", pods.Stable.Updated)
	}
	p.add("  stable  %s", stable)
	if len(status.Steps) > 0 && status.Bake.WorkflowID == "" || pods.Canary.Desired > 0 {
		p.add("  canary  %s, %g %% of traffic", p.podCount(pods.Canary), pods.Share)
	}
}

func (p *page) podCount(count spec.PodCount) string {
	ready, missing := int(min(count.Ready, maxDots)), int(min(max(count.Desired-count.Ready, 0), maxDots))
	picture := p.good.Render(strings.Repeat("●", ready)) + p.dim.Render(strings.Repeat("○", missing))
	if max(count.Desired, count.Ready) > maxDots {
		picture = p.bar(float64(count.Ready)/float64(max(count.Desired, 1)), maxDots)
	}
	return strings.TrimLeft(fmt.Sprintf("%s %d of %s ready", picture, count.Ready, words.Count(count.Desired, "pod")), " ")
}

func (p *page) checks(checks []spec.CheckStatus, evidence []spec.Evidence) {
	width := 0
	for _, check := range checks {
		width = max(width, len(check.Name))
	}
	for _, check := range checks {
		mark := p.dim.Render("○")
		switch check.State {
		case spec.CheckPassing:
			mark = p.good.Render("✔")
		case spec.CheckFailed:
			mark = p.bad.Render("✘")
		case spec.CheckSourceError:
			mark = p.caution.Render("!")
		case spec.CheckPending, spec.CheckNoData:
		}
		if check.Advisory {
			check.Summary += " (advisory)"
		}
		p.add("  %s %-*s  %s", mark, width, check.Name, check.Summary)
	}
	p.evidence(evidence)
}

// allChecks shows the bake's below the canary's.
func (p *page) allChecks(status spec.Status) {
	p.checks(status.Checks, status.Evidence)
	if len(status.Bake.Checks) > 0 {
		p.add("  %s", p.dim.Render("In its bake, against the past:"))
		p.checks(status.Bake.Checks, nil)
	}
}

// evidence leaves out a witness that would only repeat its check's summary.
func (p *page) evidence(all []spec.Evidence) {
	for _, evidence := range all {
		findings := evidence.Findings()
		countsRequests := evidence.Canary.Requests+evidence.Stable.Requests > 0 && evidence.Witness != spec.WitnessMissingRequests
		if !countsRequests && len(findings) == 0 {
			continue
		}
		p.add("  %s %s", p.dim.Render("Evidence from "+string(evidence.Witness)+":"), evidence.Summary)
		for _, finding := range findings {
			p.add("    %s %s", p.dim.Render("│"), finding)
		}
	}
}

// Doing says what a running rollout is doing.
func Doing(status spec.Status, now time.Time) string {
	if status.Release != "" && len(status.Events) > 0 {
		return status.Events[len(status.Events)-1].Text
	}
	left := span(status.Until.Sub(now))
	doing := strings.ReplaceAll(string(status.Phase), "-", " ")
	switch status.Phase {
	case "":
		doing = "waiting for a worker"
	case spec.PhaseAwaitingWave, spec.PhaseBlocked:
		// The event that began the wait has its reason. Later ones tell of other things, such as the canary's size.
		for _, event := range status.Events {
			if event.Phase == status.Phase {
				doing = event.Text
			}
		}
	case spec.PhaseScheduled:
		doing = "starts in " + left
	case spec.PhaseAwaitingReady:
		doing = "waiting for canary pods, for up to " + left
	case spec.PhaseTrickling:
		doing = fmt.Sprintf("trying a trickle of %g %%", status.Pods.Share)
	case spec.PhaseHolding:
		doing = "holding, " + left + " left"
		if !status.Until.After(now) {
			doing = "finishing the step"
		}
	case spec.PhaseBaking:
		doing = "promoted, and baking"
		if status.Until.After(now) { // the Events do not say until when
			doing += " for another " + left
		}
	case spec.PhaseAwaitingEvidence:
		doing = "waiting for the checks, for up to " + left
	case spec.PhaseAwaitingApproval:
		doing = strings.TrimSuffix("waiting for an approval of "+status.Gate.Name, " of ") + ", for up to " + left
	case spec.PhaseAwaitingExternal:
		doing = "waiting for another tool to apply the template, for up to " + left
	case spec.PhasePaused:
		return "paused, for up to " + left
	default:
	}
	if status.Paused {
		doing += ", and then paused"
	}
	return doing
}

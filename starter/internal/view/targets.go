package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/serin-rollouts/serin/spec"
)

// targets is a release's table.
func (p *page) targets(targets []spec.TargetStatus, maxRows int) {
	if len(targets) == 0 {
		return
	}
	shown := slices.Clone(targets)
	// To fit, it leaves out targets that succeeded, and then ones that run, from the end. It keeps all that went wrong.
	for _, exitCode := range []int{0, spec.Running.ExitCode()} {
		for i := len(shown) - 1; i >= 0 && len(shown) > maxRows; i-- {
			if shown[i].Outcome.ExitCode() == exitCode {
				shown = slices.Delete(shown, i, i+1)
			}
		}
	}
	rows := [][]string{{"WAVE", "CLUSTER", "DEPLOYMENT", "CHANGE", "OUTCOME", ""}}
	for _, target := range shown {
		if target.Outcome.ExitCode() == 0 { // the outcome says it all
			target.Reason = ""
		}
		rows = append(rows, []string{
			fmt.Sprint(target.Wave), cmp.Or(target.Context, target.Cluster), target.Namespace + "/" + target.Deployment, target.Change,
			string(cmp.Or(target.Outcome, "error")), target.Reason,
		})
	}
	for i, line := range strings.Split(strings.TrimSuffix(table(rows, 0), "\n"), "\n") {
		style := p.dim
		if i > 0 && shown[i-1].Outcome != spec.Planned {
			style = p.outcomeStyle(shown[i-1].Outcome)
		}
		p.add("  %s", style.Render(strings.TrimRight(line, " ")))
	}
	if len(shown) < len(targets) {
		p.add("  %s", p.dim.Render(fmt.Sprintf("and %d more", len(targets)-len(shown))))
	}
}

package workflows

import (
	"cmp"
	"fmt"
	"strings"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// Temporal's UI shows at most 20 KB of details.
const eventsInDetails, rowsInDetails = 5, 10

// showDetails writes the live page in Temporal's UI.
func (l *eventLog) showDetails(ctx workflow.Context) {
	status := l.status
	var page strings.Builder
	line := func(format string, args ...any) { page.WriteString(fmt.Sprintf(format, args...) + "\n") }
	if status.Phase == spec.PhaseEnded {
		line("**%s**: %s", cmp.Or(status.Outcome, "error"), protocol.Plain(status.Reason))
	} else {
		line("**%s**: %s gets %g %% of traffic", status.Phase, protocol.Plain(l.memo.Change), status.Pods.Share)
	}
	line("")
	for i, step := range status.Steps { // not a table, whose cells the UI runs together
		line("%d. **%s**: %g %% for %s (weight %d, pods %d to %d)",
			i+1, step.State, step.Share, step.Hold, step.Weight, step.CanaryPods, step.StablePods)
	}
	line("")
	for _, check := range last(status.Checks, rowsInDetails) {
		line("- **%s** (%s): %s", check.Name, check.State, protocol.Plain(check.Summary))
	}
	for _, evidence := range status.Evidence {
		for _, finding := range evidence.Findings() {
			line("- **Evidence from %s:** %s", evidence.Witness, protocol.Plain(finding))
		}
	}
	for _, detail := range last(status.Details, rowsInDetails) {
		line("- %s", protocol.Plain(detail))
	}
	for _, warning := range last(status.Warnings, rowsInDetails) {
		line("- **Warning:** %s", protocol.Plain(warning))
	}
	for _, event := range last(status.Events, eventsInDetails) {
		line("- %s %s", event.Time.UTC().Format("15:04:05Z"), protocol.Plain(event.Text))
	}
	if l.takesSignals != nil && l.takesSignals() {
		line("\nSignals, which need no payload: `approve`, `promote`, `pause`, `resume`, `abort`.")
	}
	workflow.SetCurrentDetails(ctx, page.String())
}

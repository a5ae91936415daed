package workflows

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const (
	eventsKept = 200
	// What Temporal's UI shows is limited to 20 KB.
	eventsInDetails = 5
	rowsInDetails   = 10
)

// enter starts a phase that lasts at most so long, or 0 if that is not known.
func (r *rollout) enter(ctx workflow.Context, phase spec.Phase, atMost time.Duration, format string, args ...any) {
	r.status.Phase, r.status.Until = phase, time.Time{}
	if atMost > 0 {
		r.status.Until = workflow.Now(ctx).Add(atMost)
	}
	r.tell(ctx, format, args...)
}

// tell adds a line to the rollout's story.
func (r *rollout) tell(ctx workflow.Context, format string, args ...any) {
	r.status.Events = withEvent(ctx, r.status.Events, fmt.Sprintf(format, args...))
	r.status.Events[len(r.status.Events)-1].Pods = r.status.Pods
	r.showDetails(ctx)
}

func (r *rollout) lastTold() string { return r.status.Events[len(r.status.Events)-1].Text }

func withEvent(ctx workflow.Context, events []spec.Event, text string) []spec.Event {
	event := spec.Event{Number: 1, Time: workflow.Now(ctx), Text: text}
	if len(events) > 0 {
		event.Number = events[len(events)-1].Number + 1
	}
	workflow.GetLogger(ctx).Info(text)
	return last(append(events, event), eventsKept)
}

func last[T any](items []T, count int) []T { return items[max(0, len(items)-count):] }

// commandTarget is how a command names this rollout.
func (r *rollout) commandTarget() string { return commandTarget(r.request) }

func commandTarget(request protocol.Request) string {
	return strings.TrimSpace(request.Deployment + " -n " + request.Namespace + " " + request.Member.Where)
}

// publish makes the rollout findable, and its outcome readable without a worker.
func (r *rollout) publish(ctx workflow.Context) error {
	r.memo.ID, r.memo.Cluster, r.memo.Outcome, r.memo.Cause = r.status.ID, r.status.Cluster, r.status.Outcome, r.status.Cause
	if err := upsertMemo(ctx, r.memo); err != nil || !r.searchable {
		return err
	}
	return workflow.UpsertTypedSearchAttributes(ctx,
		protocol.ClusterAttribute.ValueSet(r.status.Cluster),
		protocol.NamespaceAttribute.ValueSet(searchable(r.status.Namespace)),
		protocol.DeploymentAttribute.ValueSet(searchable(r.status.Deployment)),
		protocol.OutcomeAttribute.ValueSet(cmp.Or(string(r.status.Outcome), "error")),
	)
}

func upsertMemo(ctx workflow.Context, memo protocol.Memo) error {
	return workflow.UpsertMemo(ctx, map[string]any{protocol.MemoKey: memo})
}

// searchable cuts a name that was refused as too long, which Temporal would not store.
func searchable(name string) string {
	const longestKeyword = 253
	return strings.ToValidUTF8(name[:min(len(name), longestKeyword)], "")
}

// showDetails writes the live page in Temporal's UI.
func (r *rollout) showDetails(ctx workflow.Context) {
	status := r.status
	var page strings.Builder
	line := func(format string, args ...any) { page.WriteString(fmt.Sprintf(format, args...) + "\n") }
	if status.Phase == spec.PhaseEnded {
		line("**%s**: %s", cmp.Or(status.Outcome, "error"), protocol.Plain(status.Reason))
	} else {
		line("**%s**: %s gets %g %% of traffic", status.Phase, protocol.Plain(r.memo.Change), status.Pods.Share)
	}
	line("")
	for i, step := range status.Steps { // not a table, whose cells the UI runs together
		line("%d. **%s**: %g %% for %s (weight %d, pods %d to %d)", i+1, step.State, step.Share, step.Hold, step.Weight, step.CanaryPods, step.StablePods)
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
	if r.pastTheSteps() == "" {
		line("\nSignals, which need no payload: `approve`, `promote`, `pause`, `resume`, `abort`.")
	}
	workflow.SetCurrentDetails(ctx, page.String())
}

func (r *rollout) warn(warnings ...string) { r.status.Warnings = withNew(r.status.Warnings, warnings) }

package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const eventsKept = 200

// eventLog is what a rollout shows of itself: its status with the events, its memo, and its page in Temporal's UI.
type eventLog struct {
	status spec.Status
	memo   protocol.Memo
	// searchable is set when Temporal knows the search attributes: upserting unknown ones would stall the workflow.
	searchable bool
	// takesSignals is nil in a workflow that never does.
	takesSignals func() bool
}

func newEventLog(ctx workflow.Context, request protocol.Request) *eventLog {
	return &eventLog{status: spec.Status{
		Namespace: request.Namespace, Deployment: request.Deployment, Outcome: spec.Running,
		Traffic: request.Traffic.Mode, Promote: request.Promote, Phase: spec.PhasePlanning, StartedAt: workflow.Now(ctx),
		Warnings: append([]string{}, request.Origin.Warnings...), NotApplied: request.Origin.NotApplied, Steps: []spec.StepStatus{},
	}}
}

// setPhase starts a phase, and logs an event for it. atMost is 0 if its length is not known.
func (l *eventLog) setPhase(ctx workflow.Context, phase spec.Phase, atMost time.Duration, format string, args ...any) {
	l.status.Phase, l.status.Until = phase, time.Time{}
	if atMost > 0 {
		l.status.Until = workflow.Now(ctx).Add(atMost)
	}
	l.logEvent(ctx, format, args...)
	l.status.Events[len(l.status.Events)-1].Phase = phase
}

// logEvent adds an event to the status.
func (l *eventLog) logEvent(ctx workflow.Context, format string, args ...any) {
	l.status.Events = withEvent(ctx, l.status.Events, fmt.Sprintf(format, args...))
	l.status.Events[len(l.status.Events)-1].Pods = l.status.Pods
	l.showDetails(ctx)
}

func (l *eventLog) lastEvent() string { return l.status.Events[len(l.status.Events)-1].Text }

func withEvent(ctx workflow.Context, events []spec.Event, text string) []spec.Event {
	event := spec.Event{Number: 1, Time: workflow.Now(ctx), Text: text}
	if len(events) > 0 {
		event.Number = events[len(events)-1].Number + 1
	}
	workflow.GetLogger(ctx).Info(text)
	return last(append(events, event), eventsKept)
}

func last[T any](items []T, count int) []T { return items[max(0, len(items)-count):] }

// publish makes the rollout findable, and its outcome readable without a worker.
func (l *eventLog) publish(ctx workflow.Context) error {
	l.memo.ID, l.memo.Cluster, l.memo.Outcome, l.memo.Cause = l.status.ID, l.status.Cluster, l.status.Outcome, l.status.Cause
	if err := upsertMemo(ctx, l.memo); err != nil || !l.searchable {
		return err
	}
	return workflow.UpsertTypedSearchAttributes(ctx,
		protocol.ClusterAttribute.ValueSet(l.status.Cluster),
		protocol.NamespaceAttribute.ValueSet(searchable(l.status.Namespace)),
		protocol.DeploymentAttribute.ValueSet(searchable(l.status.Deployment)),
		protocol.OutcomeAttribute.ValueSet(cmp.Or(string(l.status.Outcome), "error")),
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

func (l *eventLog) warn(warnings ...string) { l.status.Warnings = withNew(l.status.Warnings, warnings) }

func (l *eventLog) answerQueries(ctx workflow.Context) error {
	return workflow.SetQueryHandler(ctx, protocol.StatusQuery, func() (spec.Status, error) { return l.status, nil })
}

// addLeftover notes something that stays in the cluster. Without a fix of its own, `serin cleanup` removes it.
func (l *eventLog) addLeftover(what string, err error, fix string) {
	if err != nil {
		what += " (" + activities.Message(err) + ")"
	}
	l.status.Leftovers = append(l.status.Leftovers, what)
	if fix != "" && !slices.Contains(l.status.Next, fix) {
		l.status.Next = append(l.status.Next, fix)
	}
}

func (l *eventLog) addOwnershipLeftover(object string, err error) {
	l.addLeftover("field manager serin on "+object, err, "Give the next server-side apply --force-conflicts")
}

package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// Release runs ordinary rollouts as its children, wave by wave. Like a rollout, it fails only if it could not reach a cluster at all.
func Release(ctx workflow.Context, request protocol.ReleaseRequest) (spec.Status, error) {
	cancelled := ctx
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	l, err := newRelease(ctx, request)
	if err == nil {
		err = l.listen(ctx, cancelled)
	}
	if err != nil {
		return spec.Status{}, err
	}
	l.stop(verdict.Refusal(spec.CauseInvalid, request.Problems()...)) //workflowcheck:ignore it only reads
	if l.stopped == nil {
		l.pinConnection(ctx)
		l.planAll(ctx)
	}
	for wave := 1; wave <= len(request.Waves) && l.stopped == nil && !request.DryRun; wave++ {
		l.runWave(ctx, wave)
		if l.stopped != nil {
			l.rollBack(ctx, wave)
			l.awaitStragglers(ctx)
			l.rollBack(ctx, wave) // the abort may have come too late for one of them
			// Each undo has its own deadline.
			_ = workflow.Await(ctx, func() bool { return !slices.ContainsFunc(l.targets, undoing) })
		}
	}
	return l.end(ctx)
}

// release is the state of one workflow run.
type release struct {
	request protocol.ReleaseRequest
	status  spec.Status
	memo    protocol.Memo
	targets []*target

	// wave is the present one, from 1.
	wave     int
	approved bool
	// starting is the size of the requests of the children that Temporal has yet to start.
	starting int
	// stopped is the first reason why it cannot go on.
	stopped *verdict.Verdict
}

func newRelease(ctx workflow.Context, request protocol.ReleaseRequest) (_ *release, err error) {
	runID := workflow.GetInfo(ctx).OriginalRunID
	l := &release{request: request, status: spec.Status{
		ID: "r" + runID[max(0, len(runID)-7):], Release: request.Name, Deployment: protocol.ReleaseID(request.Name),
		Outcome: spec.Running, Phase: spec.PhasePlanning, StartedAt: workflow.Now(ctx), Warnings: []string{}, Steps: []spec.StepStatus{},
	}}
	if len(request.Origins) > 0 { // all have the same
		l.status.NotApplied = request.Origins[0].NotApplied
	}
	for i, wave := range request.Waves {
		for _, written := range wave.Targets {
			// Encoding all targets may take over a second, which Temporal takes for a deadlock in any one goroutine.
			encoding := workflow.NewWaitGroup(ctx)
			encoding.Go(ctx, func(workflow.Context) {
				var t *target
				t, err = newTarget(request, written, i+1, len(l.targets))
				l.targets = append(l.targets, t)
			})
			encoding.Wait(ctx)
			if err != nil {
				return nil, err
			}
		}
	}
	l.memo, err = protocol.NewReleaseMemo(request)
	if err != nil {
		return nil, err
	}
	return l, l.publish(ctx)
}

func (l *release) publish(ctx workflow.Context) error {
	l.memo.ID, l.memo.Outcome, l.memo.Cause = l.status.ID, l.status.Outcome, l.status.Cause
	return upsertMemo(ctx, l.memo)
}

func (l *release) current() spec.Status {
	status := l.status
	for _, t := range l.targets {
		status.Targets = append(status.Targets, t.TargetStatus)
	}
	return status
}

func (l *release) stop(why *verdict.Verdict) { l.stopped = cmp.Or(l.stopped, why) }

func (l *release) logEvent(ctx workflow.Context, format string, args ...any) {
	l.status.Events = withEvent(ctx, l.status.Events, fmt.Sprintf(format, args...))
	page := "Signals, which need no payload: `approve`, `abort`.\n"
	for _, event := range last(l.status.Events, rowsInDetails) {
		page += "\n- " + protocol.Plain(event.Text)
	}
	workflow.SetCurrentDetails(ctx, page)
}

func (l *release) setPhase(ctx workflow.Context, phase spec.Phase, atMost spec.Duration, format string, args ...any) {
	l.status.Phase, l.status.Until = phase, time.Time{}
	if atMost > 0 {
		l.status.Until = workflow.Now(ctx).Add(time.Duration(atMost))
	}
	l.logEvent(ctx, format, args...)
}

// listen takes the controls, Temporal's cancellation, and the rollouts' signals.
func (l *release) listen(ctx, cancelled workflow.Context) error {
	signals, err := accept(ctx, l.status.Deployment, l.controls(), l.logEvent)
	if err != nil {
		return err
	}
	signals.AddReceive(workflow.GetSignalChannel(ctx, newsSignal), func(channel workflow.ReceiveChannel, _ bool) {
		var received news
		if channel.ReceiveAsync(&received) && received.Target >= 0 && received.Target < len(l.targets) {
			l.takeNews(ctx, l.targets[received.Target], received)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			signals.Select(ctx)
		}
	})
	workflow.Go(ctx, func(ctx workflow.Context) {
		cancelled.Done().Receive(ctx, nil)
		l.stop(verdict.New(spec.Aborted, spec.CauseRequested, "the workflow was cancelled"))
	})
	return workflow.SetQueryHandler(ctx, protocol.StatusQuery, func() (spec.Status, error) { return l.current(), nil })
}

func (l *release) controls() []control {
	cannotApprove := func() string {
		if l.status.Phase != spec.PhaseAwaitingApproval || l.approved || l.stopped != nil {
			return "no wave is waiting for an approval, and a target's own gate takes `serin approve DEPLOYMENT`"
		}
		return ""
	}
	cannotAbort := func() string {
		if l.stopped != nil || l.status.Phase == spec.PhaseEnded {
			return "it is already ending"
		}
		return ""
	}
	return []control{
		{protocol.Approve, "Start the wave that is waiting", cannotApprove, func(ctx workflow.Context, by string) {
			l.approved = true
			l.status.Approvals = append(l.status.Approvals, spec.Approved{Gate: fmt.Sprint("wave ", l.wave), By: by, Time: workflow.Now(ctx)})
			l.logEvent(ctx, "Approved by %s", by)
		}},
		{protocol.Abort, "Roll the present wave back, and stop", cannotAbort, func(_ workflow.Context, by string) {
			l.stop(verdict.New(spec.Aborted, spec.CauseRequested, "stopped by %s", by))
		}},
	}
}

// worstFirst is the order in which outcomes become the release's. Only a plan can end with none, so that comes late.
var worstFirst = []spec.Outcome{
	spec.NeedsAttention, spec.Failed, spec.Inconclusive, spec.Aborted, spec.Refused, "",
	spec.Promoted, spec.Verified, spec.Planned, spec.Unchanged,
}

// conclude gives the worst outcome, and the reason that came first.
func (l *release) conclude() *verdict.Verdict {
	ending := verdict.New(spec.Unchanged, spec.CauseNoChange, "")
	if l.stopped != nil {
		ending = new(*l.stopped)
	}
	var counts []string
	for _, outcome := range worstFirst {
		having := l.chosen(func(t *target) bool { return t.Outcome == outcome })
		if len(having) == 0 {
			continue
		}
		counts = append(counts, fmt.Sprint(len(having), " ", cmp.Or(outcome, "in error")))
		if slices.Index(worstFirst, outcome) < slices.Index(worstFirst, ending.Outcome) {
			ending.Outcome, ending.Cause = outcome, having[0].Cause
		}
	}
	ending.Reason = cmp.Or(ending.Reason, "of "+words.Count(len(l.targets), "target")+", "+strings.Join(counts, ", "))
	return ending
}

func (l *release) end(ctx workflow.Context) (spec.Status, error) {
	status, ending := &l.status, l.conclude()
	status.Phase, status.Until = spec.PhaseCleaningUp, time.Time{}
	var forgotten []string
	for _, t := range l.targets {
		if key := t.request.Connection.Key; key != "" && !slices.Contains(forgotten, key) {
			forgotten = append(forgotten, key)
			if err := forget(ctx, key); err != nil {
				status.Warnings = withNew(status.Warnings, []string{activities.CouldNot(err)})
			}
		}
	}
	status.Outcome, status.Cause, status.Reason, status.Details = ending.Outcome, ending.Cause, ending.Reason, ending.Details
	if origins := l.request.Origins; len(origins) > 0 && len(origins[0].Hooks.Jobs) > 0 && ending.Outcome == spec.Promoted {
		status.Next = append(status.Next, canary.HooksRunAgain)
	}
	status.Phase, status.EndedAt = spec.PhaseEnded, workflow.Now(ctx)
	if err := l.publish(ctx); err != nil {
		return l.current(), err
	}
	return closeWith(l.current(), ending)
}

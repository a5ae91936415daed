package session

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/client"

	"github.com/serin-rollouts/serin/spec"
)

const (
	// The numbers in heartbeats add no event, so they are fetched: soon after an event, and then less and less often.
	firstRefresh, busyRefresh, restingRefresh = time.Second, 2 * time.Second, 10 * time.Second
	// shortestGap keeps a burst of events from becoming a burst of queries.
	shortestGap = 150 * time.Millisecond
)

// updates keeps a run's status up to date. It long-polls the history, and queries the workflow only when that has grown.
type updates struct {
	handle *Handle
	// wake receives when outdated has been set.
	wake     chan struct{}
	outdated atomic.Bool
	// listener is the client that is long-polling the history. It is nil if none is.
	listener atomic.Pointer[client.Client]

	status      spec.Status
	refreshedAt time.Time
	refreshIn   time.Duration
}

func newUpdates(handle *Handle) *updates {
	u := &updates{handle: handle, wake: make(chan struct{}, 1)}
	u.outdated.Store(true)
	return u
}

// latest makes no call unless there is an event, or a refresh is due.
func (u *updates) latest(ctx context.Context) (_ spec.Status, err error) {
	t := u.handle.session.Temporal
	if t.embeddedHasStopped() {
		t.Close() // the next call starts it again
		u.outdated.Store(true)
	}
	outdated := u.outdated.Swap(false)
	if !outdated && time.Since(u.refreshedAt) < u.refreshIn {
		return u.status, nil
	}
	defer func() {
		if err != nil {
			u.outdated.Store(true)
		}
	}()
	time.Sleep(shortestGap - time.Since(u.refreshedAt))
	run, err := t.describe(ctx, u.handle.WorkflowID, u.handle.RunID)
	if err != nil {
		return u.status, err
	}
	u.listen(ctx, t.client, run)
	u.refreshedAt, u.refreshIn = time.Now(), min(2*u.refreshIn, longestRefresh(u.status.Phase))
	if outdated {
		u.refreshIn = firstRefresh
	}
	// A release's targets add no event to its history. Only a query shows whether any worker is left.
	if outdated || !run.Open || u.status.Release != "" || slices.ContainsFunc(run.pending, needsWorker) {
		u.status, err = t.statusOf(ctx, run)
	} else if !isWindingDown(u.status) {
		addHeartbeats(&u.status, run.pending)
	}
	return u.status, err
}

func needsWorker(activity *workflowpb.PendingActivityInfo) bool {
	return activity.GetState() == enumspb.PENDING_ACTIVITY_STATE_SCHEDULED
}

func longestRefresh(phase spec.Phase) time.Duration {
	switch phase {
	case spec.PhaseScheduled, spec.PhaseHolding, spec.PhaseAwaitingEvidence, spec.PhasePaused,
		spec.PhaseAwaitingApproval, spec.PhaseAwaitingExternal, spec.PhaseAwaitingWave, spec.PhaseBlocked, spec.PhaseBaking:
		return restingRefresh
	default:
		return busyRefresh
	}
}

// listen starts the long poll, unless this client has one. That ends when the run closes or the connection fails.
func (u *updates) listen(ctx context.Context, temporal client.Client, run Run) {
	if current := u.listener.Load(); !run.Open || current != nil && *current == temporal {
		return
	}
	u.listener.Store(&temporal)
	go func() {
		defer u.markOutdated()
		defer u.listener.CompareAndSwap(&temporal, nil)
		events := temporal.GetWorkflowHistory(ctx, run.WorkflowID, run.RunID, true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			if err != nil {
				time.Sleep(retryInterval) // where it keeps failing, this becomes a plain poll
				return
			}
			if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
				u.markOutdated()
			}
		}
	}()
}

func (u *updates) markOutdated() {
	u.outdated.Store(true)
	select {
	case u.wake <- struct{}{}:
	default:
	}
}

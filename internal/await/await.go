// Package await runs the waits of long activities: it polls shared watches, heartbeats, and owns the deadline.
package await

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// HeartbeatEvery is well within the workflows' heartbeat timeout.
	HeartbeatEvery = 3 * time.Second
	// Each heartbeat is a write in Temporal. So the more waits a process runs, the less often each records its progress.
	gapForEachWait = 5 * time.Millisecond
	// With a thousand pods something changes all the time, and each poll reads them all.
	// So a poll is followed by a rest that is this many times as long as the poll took.
	restPerPoll, longestRest = 9, 100 * time.Millisecond
)

// running counts the waits of this process.
var running atomic.Int64

// A Poll reads the caches of a WatchSet once. It says whether the wait is over, or else when to poll again at the latest.
type Poll func(now time.Time) (done bool, again time.Time, err error)

// Until polls whenever a watched object changes, and never while a cache may be stale. It gives up if the watches fail for long.
// The poll keeps progress up to date. That is the heartbeat's details, so a retry on any worker starts from its last value.
func Until[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, poll Poll) error {
	return UntilDeadline(ctx, watches, progress, time.Time{}, poll)
}

// UntilDeadline also gives up if the watches are failing at the deadline. While they work, the poll decides what the deadline means.
func UntilDeadline[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, deadline time.Time, poll Poll) error {
	var failing outage
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, progress, &failing); err != nil {
			return kube.FailedTo("resume", err)
		}
	}
	heartbeat := func() {
		if failing.At.IsZero() {
			activity.RecordHeartbeat(ctx, *progress)
		} else {
			activity.RecordHeartbeat(ctx, *progress, failing)
		}
	}
	running.Add(1)
	defer running.Add(-1)
	var lastHeartbeat time.Time
	for {
		current, err := watches.Current()
		if !current {
			failing.extend(time.Now(), err)
			if failing.endsWait(deadline, outageLimit(ctx)) {
				return verdict.New(spec.Inconclusive, spec.CauseClusterError, "Serin could not see the cluster for %s: %s",
					spec.Duration(failing.For.Round(time.Second)), cmp.Or(failing.Cause, "a list gets no answer"))
			}
		}
		if err != nil {
			heartbeat()
			return err
		}
		pause := HeartbeatEvery
		if current {
			failing = outage{}
			now := time.Now()
			done, again, err := poll(now)
			if done || err != nil {
				return err
			}
			time.Sleep(min(restPerPoll*time.Since(now), longestRest))
			if !again.IsZero() {
				pause = min(pause, time.Until(again))
			}
		}
		if early := min(gapForEachWait*time.Duration(running.Load()), HeartbeatEvery) - time.Since(lastHeartbeat); early > 0 {
			pause = min(pause, early)
		} else {
			heartbeat()
			lastHeartbeat = time.Now()
		}
		if err := idle(ctx, watches.Changed, pause); err != nil {
			return err
		}
	}
}

var errWorkerStops = errors.New("go on waiting, as the worker is stopping")

// Rest heartbeats with no details, and then waits for a change or for the pause to end.
func Rest(ctx context.Context, changed <-chan struct{}, pause time.Duration) error {
	activity.RecordHeartbeat(ctx)
	return idle(ctx, changed, pause)
}

// idle fails at once when the worker is stopping, so that another worker can take the activity.
func idle(ctx context.Context, changed <-chan struct{}, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-activity.GetWorkerStopChannel(ctx):
		return errWorkerStops
	case <-changed:
	case <-time.After(pause):
	}
	return nil
}

// Sleep keeps heartbeating.
func Sleep(ctx context.Context, duration time.Duration) error {
	for end := time.Now().Add(duration); time.Now().Before(end); {
		if err := Rest(ctx, nil, min(time.Until(end), HeartbeatEvery)); err != nil {
			return err
		}
	}
	return nil
}

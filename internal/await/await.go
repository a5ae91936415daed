// Package await runs the waits of long activities: it polls shared watches, heartbeats, and owns the deadline.
package await

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// PollEvery is the longest that a wait goes without looking at its caches.
	PollEvery = 3 * time.Second
	// With a thousand pods something changes all the time, and each poll reads them all.
	// So a poll is followed by a rest that is this many times as long as the poll took.
	restPerPoll, longestRest = 9, 100 * time.Millisecond
)

// A Poll reads the caches of a WatchSet once. It says whether the wait is over, or else when to poll again at the latest.
type Poll func(now time.Time) (done bool, again time.Time, err error)

// Until polls whenever a watched object changes, and never while a cache may be stale. It gives up if the watches fail for long.
// The poll keeps progress up to date. That is the heartbeat's details, so a retry on any worker starts from its last value.
func Until[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, poll Poll) error {
	return With(ctx, watches, progress, Options{}, poll)
}

// UntilDeadline is Until with Options.Deadline.
func UntilDeadline[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, deadline time.Time, poll Poll) error {
	return With(ctx, watches, progress, Options{Deadline: deadline}, poll)
}

// Options are what only some waits need.
type Options struct {
	// Deadline ends the wait if the watches are failing then. While they work, the poll decides what the deadline means.
	Deadline time.Time
	// Headline sums up the progress. A change of it is worth an early heartbeat, since commands show what heartbeats carry.
	Headline func() string
	// CancelHint changes when the workflow may have cancelled the activity. Only a heartbeat's answer says so, and one is sent at once.
	CancelHint func() string
	// HeartbeatEvery is for progress that should be recorded more often than the heartbeat timeout demands.
	HeartbeatEvery time.Duration
}

// With is Until with options.
func With[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, options Options, poll Poll) error {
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
	pace := newPace(time.Now(), heartbeatEvery(ctx), options)
	for {
		current, err := watches.Current()
		if !current {
			failing.extend(time.Now(), err)
			if failing.endsWait(options.Deadline, outageLimit(ctx)) {
				return verdict.New(spec.Inconclusive, spec.CauseClusterError, "Serin could not see the cluster for %s: %s",
					spec.Duration(failing.For.Round(time.Second)), cmp.Or(failing.Cause, "a list gets no answer"))
			}
		}
		if err != nil {
			heartbeat()
			return err
		}
		pause := PollEvery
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
		if now := time.Now(); !pace.next(running.Load()).After(now) {
			pace.sent(now)
			heartbeat()
		}
		err = Idle(ctx, watches.Changed, min(pause, time.Until(pace.next(running.Load()))))
		if errors.Is(err, errWorkerStops) {
			heartbeat()
		}
		if err != nil {
			return err
		}
	}
}

var errWorkerStops = errors.New("go on waiting, as the worker is stopping")

// Idle waits for a change or for the pause to end. It fails at once when the worker is stopping, so that another can take over.
func Idle(ctx context.Context, changed <-chan struct{}, pause time.Duration) error {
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
	activity.RecordHeartbeat(ctx) // a caller may sleep many times, each too briefly for KeepAlive
	defer KeepAlive(ctx)()
	return Idle(ctx, nil, duration)
}

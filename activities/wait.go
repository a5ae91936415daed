package activities

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/serin-rollouts/serin/internal/kube"
)

const (
	// heartbeatEvery is well within the workflows' heartbeat timeout.
	heartbeatEvery = 3 * time.Second
	// Each heartbeat is a write in Temporal. So the more waits a process has, the less often each tells of its progress.
	gapForEachWait = 5 * time.Millisecond
	// A thousand pods change all the time, and each look goes through them all. So a look is followed by a rest so many times as long.
	restPerLook, longestRest = 9, 100 * time.Millisecond
)

var waits atomic.Int64

// A look is one reading of a scene. It says whether the wait is over, or else when to look again at the latest.
type look func(now time.Time) (done bool, again time.Time, err error)

// await looks at the scene whenever it changes, and never while it may be stale.
// Progress is a pointer that the look keeps up to date; a retry, on any worker, starts from its last value.
func await[Progress any](ctx context.Context, scene *kube.Scene, progress *Progress, look look) error {
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, progress); err != nil {
			return failedTo("resume", err)
		}
	}
	waits.Add(1)
	defer waits.Add(-1)
	for beaten := (time.Time{}); ; {
		current, err := scene.Current()
		if err != nil {
			return err
		}
		pause := heartbeatEvery
		if current {
			now := time.Now()
			done, again, err := look(now)
			if done || err != nil {
				return err
			}
			time.Sleep(min(restPerLook*time.Since(now), longestRest))
			if !again.IsZero() {
				pause = min(pause, time.Until(again))
			}
		}
		if early := min(gapForEachWait*time.Duration(waits.Load()), heartbeatEvery) - time.Since(beaten); early > 0 {
			pause = min(pause, early)
		} else {
			activity.RecordHeartbeat(ctx, *progress)
			beaten = time.Now()
		}
		if err := idle(ctx, scene.Changed, pause); err != nil {
			return err
		}
	}
}

var errWorkerStops = errors.New("the worker is stopping")

// rest is idle for a wait that has no progress to tell.
func rest(ctx context.Context, changed <-chan struct{}, pause time.Duration) error {
	activity.RecordHeartbeat(ctx)
	return idle(ctx, changed, pause)
}

// idle waits for a change or for the pause. A worker that stops gives the activity up at once, so that another takes it.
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

// sleep keeps heartbeating.
func sleep(ctx context.Context, duration time.Duration) error {
	for end := time.Now().Add(duration); time.Now().Before(end); {
		if err := rest(ctx, nil, min(time.Until(end), heartbeatEvery)); err != nil {
			return err
		}
	}
	return nil
}

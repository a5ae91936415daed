package activities

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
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

// A look is one reading of a watches. It says whether the wait is over, or else when to look again at the latest.
type look func(now time.Time) (done bool, again time.Time, err error)

// blindness is for how long a wait's watches have been failing, or not yet filled, over all of its attempts.
type blindness struct {
	For time.Duration `json:"for"`
	// At is when that was last counted.
	At time.Time `json:"at"`
}

const (
	// shortBlindness covers the pause between two attempts. A longer gap means that no worker ran, which does not count.
	shortBlindness = 10 * time.Second
	// longestBlindness is for a wait that is retried without limit. One that cleans up has its attempts to use.
	longestBlindness, longestBlindnessToClean = lock.StaleAfter, 10 * time.Minute
)

// count reports whether the wait must end.
func (b *blindness) count(now, deadline time.Time, limit time.Duration) bool {
	if !b.At.IsZero() {
		b.For += min(now.Sub(b.At), shortBlindness)
	}
	b.At = now
	return b.For > limit || b.For > shortBlindness && !deadline.IsZero() && now.After(deadline)
}

func blindnessLimit(ctx context.Context) time.Duration {
	if policy := activity.GetInfo(ctx).RetryPolicy; policy != nil && policy.MaximumAttempts > 0 {
		return longestBlindnessToClean
	}
	return longestBlindness
}

// await looks at the watches whenever it changes, and never while it may be stale. It gives up if it cannot look for long.
// Progress is a pointer that the look keeps up to date; a retry, on any worker, starts from its last value.
func await[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, look look) error {
	return awaitUntil(ctx, watches, progress, time.Time{}, look)
}

// awaitUntil also gives up if it cannot look at the deadline. What to make of a deadline that it sees pass is for the look to say.
func awaitUntil[Progress any](ctx context.Context, watches *kube.WatchSet, progress *Progress, deadline time.Time, look look) error {
	var blind blindness
	if activity.HasHeartbeatDetails(ctx) {
		if err := activity.GetHeartbeatDetails(ctx, progress, &blind); err != nil {
			return failedTo("resume", err)
		}
	}
	heartbeat := func() {
		if blind.At.IsZero() {
			activity.RecordHeartbeat(ctx, *progress)
		} else {
			activity.RecordHeartbeat(ctx, *progress, blind)
		}
	}
	waits.Add(1)
	defer waits.Add(-1)
	for beaten := (time.Time{}); ; {
		current, err := watches.Current()
		if !current && blind.count(time.Now(), deadline, blindnessLimit(ctx)) {
			return verdict.New(spec.Inconclusive, spec.CauseClusterError, "Serin could not see the cluster for %s: %v",
				spec.Duration(blind.For.Round(time.Second)), cmp.Or(err, errors.New("a list gets no answer")))
		}
		if err != nil {
			heartbeat()
			return err
		}
		pause := heartbeatEvery
		if current {
			blind = blindness{}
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
			heartbeat()
			beaten = time.Now()
		}
		if err := idle(ctx, watches.Changed, pause); err != nil {
			return err
		}
	}
}

var errWorkerStops = errors.New("go on waiting, as the worker is stopping")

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

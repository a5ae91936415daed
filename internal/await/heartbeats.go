package await

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
)

// Each heartbeat is a write in Temporal. So the more waits a process runs, the longer a new headline may have to wait for one.
const headlineGap, gapForEachWait = 500 * time.Millisecond, 5 * time.Millisecond

// running counts the waits of this process.
var running atomic.Int64

// heartbeatEvery follows the timeout that the workflow gave the activity, and leaves a third of it for a slow call.
func heartbeatEvery(ctx context.Context) time.Duration {
	return cmp.Or(activity.GetInfo(ctx).HeartbeatTimeout*2/3, PollEvery)
}

// KeepAlive heartbeats with no details until it is stopped. It is for an activity whose every call has a timeout of its own.
func KeepAlive(ctx context.Context) (stop func()) {
	beating, stop := context.WithCancel(ctx)
	go func() {
		for tick := time.Tick(heartbeatEvery(ctx)); ; {
			select {
			case <-beating.Done():
				return
			case <-tick:
				activity.RecordHeartbeat(ctx)
			}
		}
	}()
	return stop
}

// pace says when a wait heartbeats.
type pace struct {
	Options
	every time.Duration
	// These are as of the last heartbeat, or else of the start.
	at                   time.Time
	headline, cancelHint string
}

func newPace(now time.Time, every time.Duration, options Options) *pace {
	p := &pace{Options: options, every: min(every, cmp.Or(options.HeartbeatEvery, every)), at: now}
	p.cancelHint = valueOf(p.CancelHint)
	return p
}

func valueOf(text func() string) string {
	if text == nil {
		return ""
	}
	return text()
}

// next is when the next heartbeat is due, in a process that runs so many waits.
func (p *pace) next(waits int64) time.Time {
	switch {
	case valueOf(p.CancelHint) != p.cancelHint:
		return p.at
	case valueOf(p.Headline) != p.headline:
		return p.at.Add(min(headlineGap+gapForEachWait*time.Duration(waits), p.every))
	default:
		return p.at.Add(p.every)
	}
}

func (p *pace) sent(now time.Time) {
	p.at, p.headline, p.cancelHint = now, valueOf(p.Headline), valueOf(p.CancelHint)
}

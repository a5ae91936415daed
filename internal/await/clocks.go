package await

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
)

const (
	// retryGap covers the pause between two attempts. A longer gap means that no worker ran, and that time does not count.
	retryGap = 10 * time.Second
	// A wait that is retried without limit gives up when others would take its Lease for abandoned. A clean-up is more patient.
	longestOutage, longestOutageInCleanUp = 2 * time.Minute, 10 * time.Minute
)

// outage is for how long a wait's watches have been failing, or have not yet listed, over all of its attempts.
type outage struct {
	For time.Duration `json:"for"`
	// At is when that was last counted.
	At time.Time `json:"at"`
	// Cause is the last error, which an attempt that has only just begun has yet to get.
	Cause string `json:"cause,omitempty"`
}

func (o *outage) extend(now time.Time, err error) {
	if err != nil {
		o.Cause = err.Error()
	}
	if !o.At.IsZero() {
		o.For += min(now.Sub(o.At), retryGap)
	}
	o.At = now
}

func (o *outage) endsWait(deadline time.Time, limit time.Duration) bool {
	return o.For > limit || o.For > retryGap && !deadline.IsZero() && o.At.After(deadline)
}

func outageLimit(ctx context.Context) time.Duration {
	if policy := activity.GetInfo(ctx).RetryPolicy; policy != nil && policy.MaximumAttempts > 0 {
		return longestOutageInCleanUp
	}
	return longestOutage
}

// HoldProgress counts only the time in which a worker watched the pods.
type HoldProgress struct {
	Ready   time.Duration `json:"ready"`
	Unready time.Duration `json:"unready"`

	lastPoll time.Time
	wasReady bool
}

// Count adds the time since the last poll, and returns for how long the pods have been ready in all.
func (p *HoldProgress) Count(now time.Time, ready bool) time.Duration {
	watched := min(now.Sub(p.lastPoll), 2*PollEvery) // a longer gap means that the machine slept
	switch {
	case p.lastPoll.IsZero():
	case p.wasReady:
		p.Ready += watched
	default:
		p.Unready += watched
	}
	p.lastPoll, p.wasReady = now, ready
	return p.Ready
}

// Since records when a condition began to hold, and returns for how long it has.
func Since(began *time.Time, holds bool, now time.Time) time.Duration {
	if !holds {
		*began = time.Time{}
		return 0
	}
	if began.IsZero() {
		*began = now
	}
	return now.Sub(*began)
}

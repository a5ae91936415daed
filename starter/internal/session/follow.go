package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// maxOutage is how long a command tries to reconnect to Temporal.
	maxOutage = 2 * time.Minute
	// repaintInterval keeps the live view's clocks running. A repaint makes no call.
	repaintInterval, adjustmentInterval = 500 * time.Millisecond, 500 * time.Millisecond
)

// Viewer shows a workflow's progress.
type Viewer interface {
	Show(spec.Status)
	// ShowError is told why there is no news, once for each outage.
	ShowError(error)
}

// Follow shows the run until it ends, ctx ends, or stopAt (which may be nil) says so. It returns the last status in each case.
func (h *Handle) Follow(ctx context.Context, viewer Viewer, stopAt func(spec.Status) bool) (spec.Status, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t := h.session.Temporal
	updates, last, checkedAt := newUpdates(h), h.memoStatus(), time.Now()
	var renewed, reported bool
	err := t.poll(ctx, updates.wake, viewer, func() (bool, time.Duration, error) {
		status, err := updates.latest(ctx)
		if err != nil {
			return false, 0, err
		}
		last = status
		viewer.Show(status)
		switch {
		case status.Phase == spec.PhaseEnded, stopAt != nil && stopAt(status):
			return true, 0, nil
		case h.aborted && time.Since(checkedAt) > rollbackCheckInterval:
			if err := h.enableRollback(ctx); err != nil && !reported && ctx.Err() == nil {
				reported = true
				viewer.ShowError(err)
			}
			checkedAt = time.Now()
		case !h.aborted && !renewed && status.User != "":
			renewed = true
			if err := h.Renew(ctx, status.User); err != nil && ctx.Err() == nil {
				viewer.ShowError(errors.Join(errors.New("the rollout keeps the credentials that it has"), err))
			}
		}
		return false, repaintInterval, nil
	})
	return last, err
}

// FollowAdjustment shows the run's warnings and events until it ends, or ctx does.
func (h *Handle) FollowAdjustment(ctx context.Context, viewer Viewer) (spec.Adjustment, error) {
	t, last := h.session.Temporal, spec.Adjustment{Outcome: spec.Running}
	err := t.poll(ctx, nil, viewer, func() (bool, time.Duration, error) {
		report, err := t.adjustment(ctx, h.Run)
		if err == nil {
			last = report
			viewer.Show(spec.Status{Warnings: report.Warnings, Events: report.Events})
		}
		return report.Outcome != spec.Running, 0, err
	})
	return last, err
}

// adjustment waits a moment for the result, and otherwise queries the progress.
func (t *Temporal) adjustment(ctx context.Context, run Run) (report spec.Adjustment, _ error) {
	if err := t.dial(ctx); err != nil {
		return report, err
	}
	waitCtx, stop := context.WithCancel(ctx) // Temporal refuses a long poll with so short a deadline
	defer time.AfterFunc(adjustmentInterval, stop).Stop()
	defer stop()
	switch noResult, err := t.result(waitCtx, run, &report); {
	case noResult != nil:
		reason := "the workflow ended half way, so check its targets: " + noResult.Error()
		return spec.Adjustment{Outcome: spec.NeedsAttention, Cause: spec.CauseCleanupFailed, Reason: reason}, nil
	case err == nil || waitCtx.Err() == nil:
		return report, err
	}
	err := t.query(ctx, run, &report)
	return report, err
}

// poll calls check until that is done or ctx ends, and retries through an outage. Wake, which may be nil, cuts a pause short.
func (t *Temporal) poll(ctx context.Context, wake <-chan struct{}, v Viewer, check func() (done bool, pause time.Duration, _ error)) error {
	for answeredAt, failures := time.Now(), 0; ; {
		done, pause, err := check()
		deadline, hasDeadline := ctx.Deadline()
		switch homeErr := t.checkHome(); {
		case ctx.Err() != nil, err == nil && done:
			return nil
		case err != nil && hasDeadline && time.Until(deadline) < retryInterval: // Temporal gives up just before the deadline
			<-ctx.Done()
			return nil
		case homeErr != nil:
			return homeErr
		case err == nil, errors.Is(err, ErrNoWorker) && !t.Embedded(): // a shared worker may yet come
			answeredAt = time.Now()
		case time.Since(answeredAt) > maxOutage:
			return verdict.New("", spec.CauseUnreachable, "lost touch with the workflow, which may still run: %v", err)
		default:
			t.Close() // the embedded server may have to be started again
		}
		if err != nil && t.Embedded() {
			err = cmp.Or(t.home.CheckDiskSpace(), err)
		}
		if err == nil {
			failures = 0
		} else {
			failures, pause = failures+1, retryInterval
		}
		if failures == t.failuresWorthALine() {
			v.ShowError(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-time.After(pause):
		}
	}
}

// failuresWorthALine allows the embedded server one failure: it may only be busy, and the next call starts it again if it has stopped.
func (t *Temporal) failuresWorthALine() int {
	if t.Embedded() {
		return 2
	}
	return 1
}

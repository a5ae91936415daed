package session

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// outagePatience is how long a command tries to get back to Temporal.
const outagePatience, retryAfter = 2 * time.Minute, 500 * time.Millisecond

// Viewer is shown a rollout as it goes.
type Viewer interface {
	Show(spec.Status)
	// Trouble is told why there is no news, once for each stretch of trouble.
	Trouble(error)
}

// Follow shows one run until it ends, enough says so, or ctx ends. It returns the last status in each case.
func (s *Session) Follow(ctx context.Context, run Run, viewer Viewer, enough func(spec.Status) bool) (spec.Status, error) {
	last, renewed := run.outline(), false
	rescued, told := time.Now(), false
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := s.poll(ctx, s.closing(ctx, run), viewer.Trouble, func() (bool, time.Duration, error) {
		status, err := s.Status(ctx, run)
		if err != nil {
			return false, 0, err
		}
		last = status
		viewer.Show(status)
		done := status.Phase == spec.PhaseEnded || enough(status)
		if !done && s.aborted && time.Since(rescued) > rescueEvery {
			if err := s.rescue(ctx, run); err != nil && !told && ctx.Err() == nil {
				told = true
				viewer.Trouble(err)
			}
			rescued = time.Now()
		}
		if !done && !s.aborted && !renewed && status.User != "" {
			renewed = true
			if err := s.Renew(ctx, run, status.User); err != nil && ctx.Err() == nil {
				viewer.Trouble(errors.Join(errors.New("the rollout keeps the credentials that it has"), err))
			}
		}
		return done, pollEvery(status.Phase), nil
	})
	return last, err
}

// poll looks until it is done or ctx ends, and sits out an outage. Trouble hears of each stretch of it once.
// Wake, which may be nil, cuts a pause short.
func (s *Session) poll(ctx context.Context, wake <-chan error, trouble func(error), look func() (done bool, pause time.Duration, _ error)) error {
	for answered, troubled := time.Now(), false; ; {
		done, pause, err := look()
		deadline, hasDeadline := ctx.Deadline()
		switch {
		case ctx.Err() != nil, err == nil && done:
			return nil
		case err != nil && hasDeadline && time.Until(deadline) < retryAfter: // Temporal gives up just before the deadline
			<-ctx.Done()
			return nil
		case s.presence.Gone():
			return s.homeGone()
		case err == nil, errors.Is(err, ErrNoWorker) && !s.Embedded(): // one may yet come
			answered = time.Now()
		case time.Since(answered) > outagePatience:
			return verdict.New("", spec.CauseUnreachable, "lost touch with the workflow, which may still run: %v", err)
		default:
			s.Close() // the embedded server may have to be started again
		}
		if err != nil && s.Embedded() {
			err = cmp.Or(s.home.CheckRoom(), err)
		}
		if err != nil && !troubled {
			trouble(err)
		}
		if troubled = err != nil; troubled {
			pause = retryAfter
		}
		select {
		case <-ctx.Done():
			return nil
		case <-wake:
		case <-time.After(pause):
		}
	}
}

// closing receives once, when the run has closed or Temporal cannot tell, so that the end waits for no poll.
func (s *Session) closing(ctx context.Context, run Run) <-chan error {
	closed := make(chan error, 1)
	if temporal := s.temporal; temporal != nil {
		go func() { closed <- temporal.GetWorkflow(ctx, run.WorkflowID, run.RunID).Get(ctx, nil) }()
	}
	return closed
}

func pollEvery(phase spec.Phase) time.Duration {
	switch phase {
	case spec.PhaseScheduled, spec.PhasePaused, spec.PhaseAwaitingApproval, spec.PhaseAwaitingExternal:
		return time.Second
	case spec.PhaseAwaitingReady, spec.PhaseHolding, spec.PhaseAwaitingEvidence, spec.PhasePromoting:
		return 500 * time.Millisecond
	default:
		return 150 * time.Millisecond
	}
}

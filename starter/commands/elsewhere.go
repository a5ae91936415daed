package commands

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

// elsewhere is what a command does with a rollout that this Temporal does not know.
type elsewhere struct {
	// running acts through the rollout's Lease, and ended on what its Events say. A command that has neither looks only here.
	running func(context.Context, *session.Session, *remote.Rollout) error
	ended   func(spec.Status) error
}

// look prefers a rollout that runs elsewhere, or has ended there since, to the one that has ended here.
func (e elsewhere) look(ctx context.Context, s *session.Session, filter remote.Filter, here session.Run, clears bool) (found bool, _ error) {
	reader := s.Reader()
	if here.Open || e.running == nil || reader == nil {
		return false, nil
	}
	rollout, err := remote.Find(ctx, reader, filter.Namespace, filter.Deployment)
	if err != nil {
		return false, err
	}
	if rollout != nil && cmp.Or(filter.ID, rollout.ID) == rollout.ID && (rollout.ID != here.Memo.ID || clears) {
		return true, e.running(ctx, s, rollout)
	}
	ended, _ := remote.Ended(ctx, reader, filter) // Events are optional
	if len(ended) > 0 && ended[0].ID != here.Memo.ID && ended[0].EndedAt.After(here.EndedAt) {
		return true, e.ended(ended[0])
	}
	return false, nil
}

// currentElsewhere says in its reason what a running rollout is at.
func currentElsewhere(ctx context.Context, rollout *remote.Rollout) (spec.Status, error) {
	status, err := rollout.Status(ctx)
	if status.Outcome == spec.Running {
		status.Reason = "another Temporal server is releasing " + status.Change
		if status.Phase != "" {
			status.Reason += ": " + view.Doing(status, time.Now())
		}
	}
	return status, err
}

func (a *app) statusElsewhere(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
	status, err := currentElsewhere(ctx, rollout)
	if err != nil {
		return err
	}
	return a.printStatus(status)
}

func (a *app) watchElsewhere(ctx context.Context, rollout *remote.Rollout, timeout time.Duration) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	progress := view.NewProgress(a.err)
	progress.Say("Rollout %s runs elsewhere: following it through its Lease", rollout.ID)
	status, err := rollout.Follow(ctx, progress.Show)
	progress.Close()
	if err != nil {
		return err
	}
	return a.finish(status, false)
}

// listElsewhere has what the cluster knows of. Without a cluster, or the rights, the list has only what ran here.
func (a *app) listElsewhere(ctx context.Context, s *session.Session, filter remote.Filter) (summaries []spec.Summary) {
	reader := s.Reader()
	if reader == nil {
		return nil
	}
	running, err := remote.Running(ctx, reader, filter)
	if err != nil {
		a.say("Rollouts that run elsewhere are not listed: %v", reader.Refusal("", err))
		return nil
	}
	ended, _ := remote.Ended(ctx, reader, filter) // Events are optional
	for _, status := range append(running, ended...) {
		summaries = append(summaries, status.Summary())
	}
	return summaries
}

// abortElsewhere asks the rollout's own worker, and clears the rollout itself if none answers.
func (a *app) abortElsewhere(ctx context.Context, s *session.Session, rollout *remote.Rollout, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	status, err := rollout.Status(ctx)
	if err != nil {
		return err
	}
	a.say("Rollout %s runs elsewhere: asking it through its Lease to roll back", status.ID)
	gone, err := rollout.Abort(ctx, caller())
	if ctx.Err() != nil {
		status.Reason, a.exitCode = "it has been asked to roll back, and has not finished", spec.Running.ExitCode()
		return a.printResult(status)
	}
	if err != nil {
		return err
	}
	if !gone {
		a.say("Nobody looks after it: clearing it from here")
		var request protocol.CleanupRequest
		request.Namespace, request.Deployments = status.Namespace, []string{status.Deployment}
		report, err := a.runOrder(ctx, s, cleanupOrder(&request))
		if err != nil || report.Outcome.ExitCode() != 0 {
			return cmp.Or(err, (&verdict.Verdict{Outcome: report.Outcome, Cause: report.Cause, Reason: report.Reason, Details: report.Details}).Err())
		}
	}
	if promoted, err := rollout.WasPromoted(ctx); err != nil || promoted {
		return cmp.Or(err, invalid("the abort came too late: %s has the tested template. To go back, run `serin undo %s`", status.Deployment, target(status)))
	}
	status.Outcome, status.Cause, status.Reason = spec.Aborted, spec.CauseRequested, fmt.Sprintf("stopped by %s, and rolled back", caller())
	status.Phase, status.Pods.Canary, status.Pods.Share, status.Next = spec.PhaseEnded, spec.PodCount{}, 0, nil
	status.Gate, status.Until, status.Notes, status.Steps = spec.Gate{}, time.Time{}, nil, nil
	return a.printResult(status)
}

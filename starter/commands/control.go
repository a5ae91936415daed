package commands

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

const longestGate = 50

func (a *app) controlCommands() []*cobra.Command {
	var commands []*cobra.Command
	for _, control := range []struct{ name, done, short, more string }{
		{protocol.Approve, "Approved", "Pass the gate at which a rollout waits", "An approval is for that one gate. None is kept for later."},
		{protocol.Promote, "Skipping the remaining steps of", "Skip a rollout's remaining steps", "The canary must still become ready, and is still watched."},
		{protocol.Pause, "Paused", "Keep a rollout at its present step", "The canary is still watched. A pause of 24 hours aborts the rollout."},
		{protocol.Resume, "Resumed", "Let a paused rollout go on", "A hold that ran out during the pause is not repeated."},
	} {
		printDone := func(status spec.Status, err error) error {
			if err != nil {
				return err
			}
			status.Series = nil
			return a.print(status, func() error {
				done := control.done
				if control.name == protocol.Approve && len(status.Approvals) > 0 {
					done += " " + words.Line(status.Approvals[len(status.Approvals)-1].Gate, longestGate) + " of"
				}
				_, err := fmt.Fprintf(a.out, "%s rollout %s of %s\n", done, status.ID, status.Deployment)
				return err
			})
		}
		byLease := func(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
			if err := rollout.Control(ctx, control.name, caller()); err != nil {
				return err
			}
			return printDone(currentElsewhere(ctx, rollout))
		}
		commands = append(commands, a.onRollout(&cobra.Command{
			Use: control.name + " DEPLOYMENT", Short: control.short, Long: control.short + ". " + control.more, Example: "  serin " + control.name + " shop",
		}, elsewhere{byLease, tooLateTo(control.name)}, func(ctx context.Context, s *session.Session, run session.Run) error {
			if err := mustBeOpen(run, control.name); err != nil {
				return err
			}
			if err := s.Control(ctx, run, control.name, caller()); err != nil {
				return err
			}
			return printDone(a.current(ctx, s, run))
		}))
	}
	return commands
}

func (a *app) abortCommand() *cobra.Command {
	var timeout time.Duration
	command := a.onRollout(&cobra.Command{
		Use:     "abort DEPLOYMENT",
		Short:   "Roll a rollout back",
		Long:    "Roll a rollout back, and wait until that is done. It exits 0 then.",
		Example: "  serin abort shop",
	}, elsewhere{
		running: func(ctx context.Context, s *session.Session, rollout *remote.Rollout) error {
			return a.abortElsewhere(ctx, s, rollout, timeout)
		},
		ended: tooLateTo(protocol.Abort),
	}, func(ctx context.Context, s *session.Session, run session.Run) error {
		if err := mustBeOpen(run, protocol.Abort); err != nil {
			return err
		}
		if err := s.Abort(ctx, run, caller()); err != nil {
			return err
		}
		status, err := a.watch(ctx, s, run, timeout)
		switch {
		case err != nil:
			return err
		case status.Outcome.ExitCode() == 0 && status.Release != "":
			return invalid("the abort came too late: %s has ended as %s. To go back, run `serin undo` for each target", status.Deployment, status.Outcome)
		case status.Outcome.ExitCode() == 0:
			return invalid("the abort came too late: rollout %s has ended as %s. To go back, run `serin undo %s`", status.ID, status.Outcome, target(status))
		case status.Outcome == spec.Aborted, status.Outcome == spec.Failed, status.Outcome == spec.Inconclusive: // rolled back, as asked
			return a.printResult(status)
		default:
			return a.finish(status, false)
		}
	})
	defineTimeout(command, &timeout)
	return command
}

func mustBeOpen(run session.Run, action string) error {
	if run.Open {
		return nil
	}
	return tooLateTo(action)(spec.Status{Deployment: run.Memo.Deployment, Outcome: run.Memo.Outcome})
}

func tooLateTo(action string) func(spec.Status) error {
	return func(latest spec.Status) error {
		return verdict.Refusal(spec.CauseNotFound, fmt.Sprintf("cannot %s %s: no rollout is running, and the latest ended as %s",
			action, latest.Deployment, cmp.Or(latest.Outcome, "an error")))
	}
}

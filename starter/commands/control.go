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

const maxGateName = 50

func controlCommands(a app) []*cobra.Command {
	return []*cobra.Command{
		controlCommand(a, protocol.Approve, "Approved",
			"Pass the gate at which a rollout waits", "An approval is for that one gate. None is kept for later."),
		controlCommand(a, protocol.Promote, "Skipping the remaining steps of",
			"Skip a rollout's remaining steps", "The canary must still become ready, and is still watched."),
		controlCommand(a, protocol.Pause, "Paused",
			"Keep a rollout at its present step", "The canary is still watched. A pause of 24 hours aborts the rollout."),
		controlCommand(a, protocol.Resume, "Resumed", "Let a paused rollout go on", "A hold that ran out during the pause is not repeated."),
	}
}

func controlCommand(a app, name, done, short, more string) *cobra.Command {
	confirm := func(status spec.Status) error {
		gate := ""
		if name == protocol.Approve && len(status.Approvals) > 0 {
			gate = " " + words.Line(status.Approvals[len(status.Approvals)-1].Gate, maxGateName) + " of"
		}
		status.Series = nil
		return a.out.printf(status, "%s%s rollout %s of %s\n", done, gate, status.ID, status.Deployment)
	}
	command := &cobra.Command{Use: name + " DEPLOYMENT", Short: short, Long: short + ". " + more, Example: "  serin " + name + " shop"}
	return onRollout(a, command, rolloutAction{
		local: func(ctx context.Context, handle *session.Handle) error {
			if !handle.Open {
				return notRunning(name, handle.Memo.Deployment, handle.Memo.Outcome)
			}
			if err := handle.Control(ctx, name, session.Caller()); err != nil {
				return err
			}
			return showStatus(ctx, a.out, handle, confirm)
		},
		remote: func(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
			if err := rollout.Control(ctx, name, session.Caller()); err != nil {
				return err
			}
			return showRemoteStatus(ctx, rollout, confirm)
		},
		remoteEnded:    func(latest spec.Status) error { return notRunning(name, latest.Deployment, latest.Outcome) },
		oneRolloutOnly: name != protocol.Approve,
	})
}

func notRunning(action, deployment string, latest spec.Outcome) error {
	if latest == spec.Running {
		return verdict.New(spec.Refused, spec.CauseNotFound,
			"cannot %s %s: it is promoted, and bakes on another Temporal server. `serin undo` takes it back from here", action, deployment)
	}
	return verdict.New(spec.Refused, spec.CauseNotFound,
		"cannot %s %s: no rollout is running, and the latest ended as %s", action, deployment, cmp.Or(latest, "an error"))
}

func abortCommand(a app) *cobra.Command {
	var timeout time.Duration
	command := onRollout(a, &cobra.Command{
		Use:     "abort DEPLOYMENT",
		Short:   "Roll a rollout back",
		Long:    "Roll a rollout back, and wait until that is done. It exits 0 then.",
		Example: "  serin abort shop",
	}, rolloutAction{
		local: func(ctx context.Context, handle *session.Handle) error {
			return abortLocal(ctx, a.out, handle, timeout)
		},
		remote: func(ctx context.Context, s *session.Session, rollout *remote.Rollout) error {
			return abortRemote(ctx, a.out, s, rollout, timeout)
		},
		remoteEnded:     func(latest spec.Status) error { return notRunning(protocol.Abort, latest.Deployment, latest.Outcome) },
		clearsLeftovers: true,
	})
	defineTimeout(command, &timeout)
	return command
}

func abortLocal(ctx context.Context, out *printer, handle *session.Handle, timeout time.Duration) error {
	if !handle.Open {
		return notRunning(protocol.Abort, handle.Memo.Deployment, handle.Memo.Outcome)
	}
	if err := handle.Abort(ctx, session.Caller()); err != nil {
		return err
	}
	switch status, err := watchLocal(ctx, out, handle, timeout); {
	case err != nil:
		return err
	case status.Outcome.ExitCode() == 0 && status.Release != "":
		return abortTooLate(fmt.Sprintf("%s has ended as %s", status.Deployment, status.Outcome), "`serin undo` for each target")
	case status.Outcome.ExitCode() == 0:
		return abortTooLate(fmt.Sprintf("rollout %s has ended as %s", status.ID, status.Outcome), "`serin undo "+commandArgs(status)+"`")
	case status.Outcome == spec.Aborted, status.Outcome == spec.Failed, status.Outcome == spec.Inconclusive: // rolled back, as asked
		return out.printResult(status)
	default:
		return out.finish(status, false)
	}
}

func abortTooLate(why, undo string) error {
	return invalid("the abort came too late: %s. To go back, run %s", why, undo)
}

// abortRemote asks the rollout's own worker, and clears the rollout from here if none answers.
func abortRemote(ctx context.Context, out *printer, s *session.Session, rollout *remote.Rollout, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	status, err := rollout.Status(ctx)
	if err != nil {
		return err
	}
	out.say("Rollout %s runs elsewhere: asking it through its Lease to roll back", status.ID)
	switch gone, err := rollout.Abort(ctx, session.Caller()); {
	case ctx.Err() != nil:
		status.Reason, out.exitCode = "it has been asked to roll back, and has not finished", spec.Running.ExitCode()
		return out.printResult(status)
	case err != nil:
		return err
	case !gone:
		out.say("Nobody looks after it: clearing it from here")
		request := spec.CleanupRequest{Namespace: status.Namespace, Deployments: []string{status.Deployment}}
		report, err := runAdjustment(ctx, out, s, cleanupWorkflow(&protocol.CleanupRequest{CleanupRequest: request}))
		if err != nil || report.Outcome.ExitCode() != 0 {
			return cmp.Or[error](err, &verdict.Verdict{Outcome: report.Outcome, Cause: report.Cause, Reason: report.Reason, Details: report.Details})
		}
	}
	if promoted, err := rollout.WasPromoted(ctx); err != nil || promoted {
		return cmp.Or(err, abortTooLate(status.Deployment+" has the tested template", "`serin undo "+commandArgs(status)+"`"))
	}
	status.Outcome, status.Cause, status.Reason = spec.Aborted, spec.CauseRequested, "stopped by "+session.Caller()
	status.Phase, status.Pods.Canary, status.Pods.Share, status.Next = spec.PhaseEnded, spec.PodCount{}, 0, nil
	status.Gate, status.Until, status.Notes, status.Steps = spec.Gate{}, time.Time{}, nil, nil
	return out.printResult(status)
}

package commands

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

// returnsAdjustment marks the commands whose result, also that of an error, is a spec.Adjustment.
const returnsAdjustment = "returnsAdjustment"

func adjustmentCommand(command *cobra.Command) *cobra.Command {
	command.Annotations = map[string]string{returnsAdjustment: "yes"}
	command.Flags().SortFlags = false
	return command
}

// adjust runs a workflow to its end, and prints its result. Namespace points into its input.
func adjust(ctx context.Context, a app, workflow session.Workflow, namespace *string, judging spec.Judging) error {
	return a.clients.withSession(func(s *session.Session) error {
		withSecrets := spec.Rollout{Judging: judging}
		if err := s.ResolvePaths(withSecrets); err != nil {
			return err
		}
		*namespace, workflow.Secrets = s.Namespace, withSecrets.Secrets()
		report, err := runAdjustment(ctx, a.out, s, workflow)
		if err != nil {
			return err
		}
		return a.out.printAdjustment(report)
	})
}

// runAdjustment cancels the workflow at the first interrupt, and stops waiting at the second.
func runAdjustment(ctx context.Context, out *printer, s *session.Session, workflow session.Workflow) (report spec.Adjustment, _ error) {
	caught := catchInterrupts()
	defer caught.release()
	handle, err := s.Adjust(ctx, workflow)
	if err != nil {
		return report, err
	}
	progress := view.NewLog(out.stderr)
	if handle.Attached {
		progress.Say("Attached to the same request, which is already running")
	}
	followCtx, stop := caught.untilNext(ctx)
	report, err = handle.FollowAdjustment(followCtx, progress)
	if interrupted := stop(); interrupted && err == nil && report.Outcome == spec.Running {
		if err := handle.Cancel(ctx); err != nil {
			return report, err
		}
		progress.Say("Stopping. Interrupt again to stop waiting for that")
		followCtx, stop = caught.untilNext(ctx)
		defer stop()
		report, err = handle.FollowAdjustment(followCtx, progress)
	}
	if report.Outcome == spec.Running {
		report.Reason = "it goes on without this command"
	}
	return report, err
}

package commands

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/report"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

func statusCommand(a app) *cobra.Command {
	return onRollout(a, &cobra.Command{
		Use:     "status DEPLOYMENT",
		Short:   "Show the running rollout, or the latest",
		Long:    "Show the running rollout, or the latest. It exits 0 whatever the outcome: `serin watch` gives the rollout's own exit code.",
		Example: "  serin status shop\n  serin status shop -o json | jq -r .outcome",
	}, rolloutAction{
		local: func(ctx context.Context, handle *session.Handle) error {
			return showStatus(ctx, a.out, handle, a.out.printStatus)
		},
		remote: func(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
			return showRemoteStatus(ctx, rollout, a.out.printStatus)
		},
		remoteEnded:   a.out.printStatus,
		skipsRefusals: true,
		first: func(ctx context.Context, s *session.Session, name string) (bool, error) {
			warnOfHold(ctx, a.out, s, name)
			return false, nil
		},
	})
}

func reportCommand(a app) *cobra.Command {
	type writer = func(io.Writer, spec.Status, time.Time) error
	writers := map[string]writer{"html": report.HTML, "markdown": report.Markdown, "junit": report.JUnit}
	var format string
	write := func(status spec.Status) error {
		return a.out.print(status, func() error { return writers[format](a.out.stdout, status, time.Now()) })
	}
	command := onRollout(a, &cobra.Command{
		Use:   "report DEPLOYMENT",
		Short: "Write up a rollout as one HTML page, Markdown or JUnit",
		Long: "Write up the running rollout, the latest, or the one with --id. " +
			"With -o json it prints the status, with the numbers behind the plots.",
		Example: "  serin report shop > report.html\n  serin report shop --id r4k2x7qa --format markdown",
		PreRunE: func(*cobra.Command, []string) error {
			if writers[format] == nil {
				return invalid("--format %q is not known: use html, markdown or junit", format)
			}
			return nil
		},
	}, rolloutAction{
		local:         func(ctx context.Context, handle *session.Handle) error { return showStatus(ctx, a.out, handle, write) },
		skipsRefusals: true,
	})
	command.Flags().StringVar(&format, "format", "html", "`FORMAT` html, markdown or junit")
	completeWith(command, "format", "html", "markdown", "junit")
	return command
}

// showStatus is for a command that does not follow. It takes the chance to renew the rollout's credentials.
func showStatus(ctx context.Context, out *printer, handle *session.Handle, show func(spec.Status) error) error {
	status, err := handle.Status(ctx)
	if errors.Is(err, session.ErrNoWorker) {
		status.Warnings = append(status.Warnings, err.Error())
	} else if err != nil {
		return err
	}
	status.Warnings = append(status.Warnings, out.subject.Warnings...)
	if status.Outcome == spec.Running {
		if err := handle.Renew(ctx, status.User); err != nil {
			out.say("The rollout keeps the credentials that it has: %v", err)
		}
		status.Reason = view.Doing(status, time.Now())
	}
	return show(status)
}

func showRemoteStatus(ctx context.Context, rollout *remote.Rollout, show func(spec.Status) error) error {
	status, err := rollout.Status(ctx)
	if err != nil {
		return err
	}
	if status.Outcome == spec.Running {
		status.Reason = "another Temporal server is releasing " + status.Change
		if status.Phase != "" {
			status.Reason += ": " + view.Doing(status, time.Now())
		}
	}
	return show(status)
}

func watchCommand(a app) *cobra.Command {
	var timeout time.Duration
	finish := func(status spec.Status, err error) error {
		if err != nil {
			return err
		}
		return a.out.finish(status, false)
	}
	command := onRollout(a, &cobra.Command{
		Use:     "watch DEPLOYMENT",
		Short:   "Follow a rollout to its end, and exit with its code",
		Long:    "Follow a rollout to its end, and exit with its code. Ctrl-C only stops watching.",
		Example: "  serin watch shop --timeout 30m",
		PreRun:  a.out.reportToJob,
	}, rolloutAction{
		local: func(ctx context.Context, handle *session.Handle) error {
			return finish(watchLocal(ctx, a.out, handle, timeout))
		},
		remote: func(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
			return finish(watch(ctx, a.out, timeout, func(ctx context.Context, progress *view.Progress) (spec.Status, error) {
				progress.Say("Rollout %s runs elsewhere: following it through its Lease", rollout.ID)
				return rollout.Follow(ctx, progress.Show)
			}))
		},
		remoteEnded: func(status spec.Status) error { return finish(status, nil) },
		first: func(ctx context.Context, s *session.Session, name string) (bool, error) {
			return answerFromHold(ctx, a.out, s, name, timeout)
		},
	})
	defineTimeout(command, &timeout)
	return command
}

type followFunc func(context.Context, *view.Progress) (spec.Status, error)

// watch shows progress until the rollout ends, the timeout passes or an interrupt comes.
func watch(ctx context.Context, out *printer, timeout time.Duration, follow followFunc) (spec.Status, error) {
	ctx, stop := interruptible(ctx)
	defer stop()
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	progress := view.NewProgress(out.stderr)
	defer progress.Close()
	return follow(ctx, progress)
}

func watchLocal(ctx context.Context, out *printer, handle *session.Handle, timeout time.Duration) (spec.Status, error) {
	return watch(ctx, out, timeout, func(ctx context.Context, p *view.Progress) (spec.Status, error) { return handle.Follow(ctx, p, nil) })
}

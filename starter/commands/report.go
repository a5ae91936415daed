package commands

import (
	"context"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/report"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

var reportFormats = map[string]func(io.Writer, spec.Status, time.Time) error{"html": report.HTML, "markdown": report.Markdown, "junit": report.JUnit}

func (a *app) reportCommand() *cobra.Command {
	var format string
	command := a.onRollout(&cobra.Command{
		Use:         "report DEPLOYMENT",
		Short:       "Write up a rollout as one HTML page, Markdown or JUnit",
		Long:        "Write up the running rollout, the latest, or the one with --id. With -o json it prints the status, with the numbers behind the plots.",
		Example:     "  serin report shop > report.html\n  serin report shop --id r4k2x7qa --format markdown",
		Annotations: map[string]string{describing: "yes"},
		PreRunE: func(*cobra.Command, []string) error {
			if reportFormats[format] == nil {
				return invalid("--format %q is not known: use html, markdown or junit", format)
			}
			return nil
		},
	}, elsewhere{}, func(ctx context.Context, s *session.Session, run session.Run) error {
		status, err := a.current(ctx, s, run)
		if err != nil {
			return err
		}
		return a.print(status, func() error { return reportFormats[format](a.out, status, time.Now()) })
	})
	command.Flags().StringVar(&format, "format", "html", "`FORMAT` html, markdown or junit")
	completeWith(command, "format", "html", "markdown", "junit")
	return command
}

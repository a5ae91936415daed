package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

func oneDeployment(optional bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 1:
			return fmt.Errorf("%s takes one Deployment, and was given %d arguments", cmd.Name(), len(args))
		case len(args) == 0 && !optional:
			return fmt.Errorf("name the Deployment, as in `%s shop`", cmd.CommandPath())
		default:
			return nil
		}
	}
}

// onRollout makes a command that acts on a Deployment's running rollout, or else on its latest.
func (a *app) onRollout(command *cobra.Command, away elsewhere, act func(context.Context, *session.Session, session.Run) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = oneDeployment(false), a.completeDeployment
	id := command.Flags().String("id", "", "Act only on the rollout with this `ID`")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if name, is := releaseName(args[0]); is {
			return a.onRelease(cmd, name, *id, act)
		}
		name, err := deploymentName(args[0])
		if err != nil {
			return err
		}
		s, err := a.open()
		if err != nil {
			return err
		}
		defer s.Close()
		a.subject.Namespace, a.subject.Deployment = s.Namespace, name
		if name == "" {
			return invalid("the Deployment's name is empty: check for an unset variable")
		}
		run, err := s.Find(cmd.Context(), s.Namespace, name, *id)
		if command.Annotations[describing] != "" && *id == "" && run.Memo.Outcome == spec.Refused {
			run = a.passOverRefusal(cmd.Context(), s, run)
		}
		filter := remote.Filter{Namespace: s.Namespace, Deployment: name, ID: *id}
		found, errElsewhere := away.look(cmd.Context(), s, filter, run, cmd.Name() == protocol.Abort)
		if found {
			return errElsewhere
		}
		if err != nil {
			return cmp.Or(errElsewhere, err)
		}
		a.subject.ID = run.Memo.ID
		return act(cmd.Context(), s, run)
	}
	return command
}

// describing marks the commands that give no verdict by their exit code, and so may pass over a refusal.
const describing = "describing"

// passOverRefusal keeps a mistyped command from hiding the rollout before it.
func (a *app) passOverRefusal(ctx context.Context, s *session.Session, refused session.Run) session.Run {
	earlier, found := s.BeforeRefusals(ctx, refused)
	if !found {
		return refused
	}
	a.subject.Warnings = append(a.subject.Warnings, fmt.Sprintf("a later request, for %s, was refused and changed nothing: `serin watch %s` says why",
		cmp.Or(refused.Memo.Change, "no change"), target(a.subject)))
	return earlier
}

func (a *app) printStatus(status spec.Status) error {
	status.Series = nil
	return a.print(status, func() error { return view.Report(a.out, status, time.Now()) })
}

func (a *app) statusCommand() *cobra.Command {
	return a.onRollout(&cobra.Command{
		Use:         "status DEPLOYMENT",
		Short:       "Show the running rollout, or the latest",
		Long:        "Show the running rollout, or the latest. It exits 0 whatever the outcome: `serin watch` gives the rollout's own exit code.",
		Example:     "  serin status shop\n  serin status shop -o json | jq -r .outcome",
		Annotations: map[string]string{describing: "yes"},
	}, elsewhere{a.statusElsewhere, a.printStatus}, func(ctx context.Context, s *session.Session, run session.Run) error {
		status, err := a.current(ctx, s, run)
		if err != nil {
			return err
		}
		return a.printStatus(status)
	})
}

// current is the status for a command that does not follow. It takes the chance to renew the rollout's credentials.
func (a *app) current(ctx context.Context, s *session.Session, run session.Run) (spec.Status, error) {
	status, err := s.Status(ctx, run)
	if errors.Is(err, session.ErrNoWorker) {
		status.Warnings, err = append(status.Warnings, err.Error()), nil
	}
	status.Warnings = append(status.Warnings, a.subject.Warnings...)
	if err != nil || status.Outcome != spec.Running {
		return status, err
	}
	if err := s.Renew(ctx, run, status.User); err != nil {
		a.say("The rollout keeps the credentials that it has: %v", err)
	}
	status.Reason = view.Doing(status, time.Now())
	return status, nil
}

func (a *app) watchCommand() *cobra.Command {
	var timeout time.Duration
	command := a.onRollout(&cobra.Command{
		Use:     "watch DEPLOYMENT",
		Short:   "Follow a rollout to its end, and exit with its code",
		Long:    "Follow a rollout to its end, and exit with its code. Ctrl-C only stops watching.",
		Example: "  serin watch shop --timeout 30m",
	}, elsewhere{
		running: func(ctx context.Context, _ *session.Session, rollout *remote.Rollout) error {
			return a.watchElsewhere(ctx, rollout, timeout)
		},
		ended: func(status spec.Status) error { return a.finish(status, false) },
	}, func(ctx context.Context, s *session.Session, run session.Run) error {
		status, err := a.watch(ctx, s, run, timeout)
		if err != nil {
			return err
		}
		return a.finish(status, false)
	})
	command.PreRun = a.reportToJob
	defineTimeout(command, &timeout)
	return command
}

func (a *app) watch(ctx context.Context, s *session.Session, run session.Run, timeout time.Duration) (spec.Status, error) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	progress := view.NewProgress(a.err)
	defer progress.Close()
	return s.Follow(ctx, run, progress, never)
}

// finish prints a followed rollout's result, and sets the exit code.
func (a *app) finish(status spec.Status, detached bool) error {
	a.exitCode = status.Outcome.ExitCode()
	if status.Outcome == spec.Running {
		status.Reason = "the rollout goes on: " + view.Doing(status, time.Now())
		status.Next = []string{fmt.Sprintf("Follow it with `serin watch %s`, or end it with `serin abort %[1]s`", target(status))}
		if detached && hasStarted(status) {
			a.exitCode = 0
		}
	}
	return a.printResult(status)
}

func target(status spec.Status) string {
	return strings.TrimSuffix(status.Deployment+" -n "+status.Namespace, " -n ")
}

func never(spec.Status) bool { return false }

// patience is the value of --timeout.
type patience time.Duration

func (p *patience) String() string {
	return cmp.Or(strings.TrimPrefix(time.Duration(*p).String(), "0s"), "0")
}

func (p *patience) Type() string { return "duration" }

func (p *patience) Set(text string) error {
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		return errors.New("give a number and its unit, such as 30m, or 0 for no limit")
	}
	*p = patience(duration)
	return nil
}

func defineTimeout(command *cobra.Command, timeout *time.Duration) {
	command.Flags().Var((*patience)(timeout), "timeout", "Stop waiting after this long, and exit 7; the rollout goes on")
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

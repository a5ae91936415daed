package commands

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/drift"
	"github.com/serin-rollouts/serin/starter/internal/github"
	"github.com/serin-rollouts/serin/starter/internal/secrets"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

// runFlags say how the command itself behaves.
type runFlags struct {
	detach, dryRun bool
	timeout        time.Duration
}

func (f *runFlags) define(command *cobra.Command) {
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "Print the plan, and change nothing")
	command.Flags().BoolVar(&f.detach, "detach", false, "Return once it has started")
	defineTimeout(command, &f.timeout)
}

func (a *app) rolloutCommand() *cobra.Command {
	var what requestFlags
	var how runFlags
	command := &cobra.Command{
		Use:   "rollout (DEPLOYMENT --image IMAGE | -f FILE)",
		Short: "Release a new version through a canary",
		Long: `Release a new version through a canary: a second Deployment, with its own HPA, that takes a growing
share of traffic. If it passes, the Deployment gets its template. If not, the Deployment is never touched.

Ctrl-C rolls back. The same command again attaches to the running rollout, so CI may retry it.`,
		Example: `  serin rollout shop --image shop:v2
  serin rollout shop --image app=shop:v2 --image migrate=shop:v2 --steps 5,20 --hold 10m
  serin rollout shop --image shop:v2 --route shop --steps 1,10,50,100
  serin rollout shop --env CACHE=on --promote manual
  serin rollout -f rollout.yaml --dry-run
  serin rollout -f release.yaml
  helm template shop ./chart | serin rollout -f -`,
		Args:              oneDeployment(true),
		ValidArgsFunction: a.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, err := what.documents(a)
			switch {
			case err != nil:
				return err
			case documents.HasRelease() && len(args) > 0:
				return invalid("a Release names its own Deployments: leave out %s", args[0])
			case documents.HasRelease():
				return a.runRelease(cmd.Context(), documents, &what, how)
			}
			request, err := what.request(a, args, documents)
			if err != nil {
				return err
			}
			return a.runRollout(cmd.Context(), request, &what, how)
		},
	}
	what.define(command)
	how.define(command)
	command.PreRun = a.reportToJob
	return command
}

func (a *app) runRollout(ctx context.Context, request protocol.Request, what *requestFlags, how runFlags) error {
	a.subject.Namespace, a.subject.Deployment = request.Namespace, request.Deployment
	if err := what.apply(&request); err != nil {
		return err
	}
	s, err := a.open()
	if err != nil {
		return err
	}
	defer s.Close()
	request.Namespace = cmp.Or(request.Namespace, s.Namespace)
	a.subject.Namespace = request.Namespace
	if err := s.Locate(request.Prometheus, request.Notify...); err != nil {
		return err
	}
	if err := refuseStrandedRoute(s.Embedded(), request.Request, how); err != nil {
		return err
	}
	request.Origin.Warnings = append(request.Origin.Warnings, strandedWarning(s, request.Request, how)...)
	if others := what.read.Others; len(others) > 0 {
		request.Origin.NotApplied = drift.Find(ctx, s.Reader(), request.Request, others)
	}
	unsafe, err := secrets.Guard(ctx, s.Reader(), &request, what.read.Secrets, what.secrets)
	if err != nil {
		return err
	}
	if refusal := verdict.Refusal(spec.CauseUnsafe, append(unsafe, what.read.HookProblems(what.hooks)...)...); refusal != nil {
		return refusal
	}
	return a.launch(ctx, s, how, func(ctx context.Context) (session.Run, bool, error) {
		if how.dryRun {
			run, err := s.Plan(ctx, request)
			return run, false, err
		}
		return s.Start(ctx, request)
	})
}

// launch starts a rollout or a release, and follows it.
func (a *app) launch(ctx context.Context, s *session.Session, how runFlags, start func(context.Context) (_ session.Run, attached bool, _ error)) error {
	if how.dryRun {
		run, _, err := start(ctx)
		if err != nil {
			return err
		}
		return a.plan(ctx, s, run, how.timeout)
	}
	interrupts := make(chan os.Signal, 2)
	signal.Notify(interrupts, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(interrupts)
	// Output that nobody reads any more must not end the command before its verdict.
	signal.Ignore(syscall.SIGPIPE)
	starting, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	run, attached, err := start(starting)
	interrupted := starting.Err() != nil
	stop()
	if err != nil && interrupted {
		return verdict.New(spec.Aborted, spec.CauseRequested, "interrupted before anything was started")
	}
	if err != nil {
		return err
	}
	progress := view.NewProgress(a.err)
	if attached {
		progress.Say("Attached to the rollout that is already running")
	}
	status, err := a.see(ctx, s, run, progress, interrupts, how)
	progress.Close()
	if err != nil {
		return err
	}
	return a.finish(status, how.detach)
}

// see follows a rollout that this command answers for: the first interrupt aborts it, and a second one stops waiting.
func (a *app) see(ctx context.Context, s *session.Session, run session.Run, progress *view.Progress, interrupts <-chan os.Signal, how runFlags) (spec.Status, error) {
	timed, cancel := withTimeout(ctx, how.timeout)
	defer cancel()
	following, interrupted := until(timed, interrupts)
	status, err := s.Follow(following, run, &naming{Viewer: progress, app: a}, func(status spec.Status) bool {
		return status.Phase == spec.PhaseAwaitingExternal || how.detach && hasStarted(status)
	})
	if !interrupted() || err != nil || status.Phase == spec.PhaseEnded {
		return asVerified(status), err
	}
	if err := s.Abort(ctx, run, caller()); err != nil {
		return status, err
	}
	progress.Say("Aborting. Interrupt again to stop waiting, and the rollback goes on without this command")
	following, interrupted = until(ctx, interrupts)
	defer interrupted()
	return s.Follow(following, run, progress, never)
}

// hasStarted waits out the plan and the lock, so that a detached command still reports a refusal.
func hasStarted(status spec.Status) bool {
	return len(status.Events) > 0 && status.Phase != spec.PhasePlanning && status.Phase != spec.PhaseCleaningUp && status.Phase != spec.PhaseRollingBack
}

// asVerified is the command's own result when the canary has passed, and the workflow keeps it for another tool.
func asVerified(status spec.Status) spec.Status {
	if status.Phase == spec.PhaseAwaitingExternal {
		status.Outcome, status.Cause, status.Reason = spec.Verified, spec.CausePassed, "the canary has passed, and serves on until another tool applies its pod spec"
		if status.SkippedSteps() {
			status.Cause = spec.CauseStepsSkipped
		}
		status.Next = []string{"Commit the change, then wait for it: serin watch " + target(status)}
	}
	return status
}

// until ends a context at the next signal. Calling interrupted ends it too, and says whether a signal came.
func until(ctx context.Context, signals <-chan os.Signal) (_ context.Context, interrupted func() bool) {
	ctx, cancel := context.WithCancel(ctx)
	came := make(chan bool, 1)
	go func() {
		defer cancel()
		select {
		case <-signals:
			came <- true
		case <-ctx.Done():
			came <- false
		}
	}()
	return ctx, func() bool {
		cancel()
		return <-came
	}
}

func (a *app) plan(ctx context.Context, s *session.Session, run session.Run, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	status, err := s.Follow(ctx, run, troubleOnly{a}, never)
	if err != nil {
		return err
	}
	if status.Phase != spec.PhaseEnded {
		return verdict.New("", spec.CauseUnreachable, "there was no plan within --timeout %s", spec.Duration(timeout))
	}
	a.exitCode = status.Outcome.ExitCode()
	if len(status.Changes) == 0 && a.exitCode != 0 {
		return a.printResult(status)
	}
	if a.reportsToJob {
		a.tellJob(github.Conclude(a.err, status))
	}
	return a.print(status, func() error { return view.Report(a.out, status, time.Now()) })
}

type troubleOnly struct{ *app }

func (troubleOnly) Show(spec.Status) {}

func (t troubleOnly) Trouble(err error) { t.say("%v", err) }

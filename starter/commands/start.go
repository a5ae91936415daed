package commands

import (
	"context"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/delivery"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

// A startFunc starts the workflow of a rollout or a release.
type startFunc[Request any] = func(context.Context, Request) (*session.Handle, error)

func startAndFollow[Request any](
	ctx context.Context, out *printer, how runFlags, start startFunc[Request], request Request, parcels []*delivery.Parcel,
) error {
	caught := catchInterrupts()
	defer caught.release()
	startCtx, stop := interruptible(ctx)
	defer stop()
	handle, err := start(startCtx, request)
	if err != nil && startCtx.Err() != nil {
		return verdict.New(spec.Aborted, spec.CauseRequested, "interrupted before anything was started")
	}
	if err != nil {
		return err
	}
	if err := deliver(startCtx, handle, parcels, how.timeout); err != nil {
		return err
	}
	status, err := followOrAbort(ctx, out, handle, caught, how)
	if err != nil {
		return err
	}
	return out.finish(status, how.detach)
}

// deliver leaves an interrupt, and the end of the time, for followOrAbort to act on.
func deliver(ctx context.Context, handle *session.Handle, parcels []*delivery.Parcel, timeout time.Duration) error {
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	if err := handle.Deliver(ctx, parcels); ctx.Err() == nil {
		return err
	}
	return nil
}

// followOrAbort aborts the rollout at the first interrupt, and stops waiting at the second.
func followOrAbort(ctx context.Context, out *printer, handle *session.Handle, caught interrupts, how runFlags) (spec.Status, error) {
	progress := view.NewProgress(out.stderr)
	defer progress.Close()
	if handle.Attached {
		progress.Say("Attached to the rollout that is already running")
	}
	if handle.Displaced != "" {
		progress.Say("Aborted rollout %s, which was waiting to be allowed. Run it again if you still want it", handle.Displaced)
	}
	timedCtx, cancel := withTimeout(ctx, how.timeout)
	defer cancel()
	followCtx, stop := caught.untilNext(timedCtx)
	status, err := handle.Follow(followCtx, &jobViewer{Viewer: progress, out: out}, func(status spec.Status) bool {
		return status.Phase == spec.PhaseAwaitingExternal || how.detach && hasStarted(status)
	})
	if interrupted := stop(); !interrupted || err != nil || status.Phase == spec.PhaseEnded {
		return asVerified(status), err
	}
	if status.Phase == spec.PhaseBaking && status.Release == "" { // a CI job that is cancelled must not take back a good release
		progress.Say("The bake goes on without this command: `serin abort %s` undoes the release", commandArgs(status))
		return status, nil
	}
	if err := handle.Abort(ctx, session.Caller()); err != nil {
		return status, err
	}
	progress.Say("Aborting. Interrupt again to stop waiting, and the rollback goes on without this command")
	followCtx, stop = caught.untilNext(ctx)
	defer stop()
	return handle.Follow(followCtx, progress, nil)
}

// hasStarted is false until the rollout has its plan and its lock, so that a detached command still reports a refusal.
func hasStarted(status spec.Status) bool {
	unsettled := []spec.Phase{spec.PhasePlanning, spec.PhaseCleaningUp, spec.PhaseRollingBack}
	return len(status.Events) > 0 && !slices.Contains(unsettled, status.Phase)
}

// asVerified is the command's own result when the canary has passed, and the workflow keeps it for another tool.
func asVerified(status spec.Status) spec.Status {
	if status.Phase == spec.PhaseAwaitingExternal {
		status.Outcome, status.Cause = spec.Verified, spec.CausePassed
		if status.SkippedSteps() {
			status.Cause = spec.CauseStepsSkipped
		}
		status.Reason = "the canary has passed, and serves on until another tool applies its pod spec"
		status.Next = []string{"Commit the change, then wait for it: serin watch " + commandArgs(status)}
	}
	return status
}

func printPlan[Request any](
	ctx context.Context, out *printer, timeout time.Duration, start startFunc[Request], request Request, parcels []*delivery.Parcel,
) error {
	handle, err := start(ctx, request)
	if err != nil {
		return err
	}
	ctx, cancel := withTimeout(ctx, timeout)
	defer cancel()
	status, err := handle.Follow(ctx, errorViewer{out}, nil)
	if err != nil {
		return err
	}
	if status.Phase != spec.PhaseEnded {
		return verdict.New("", spec.CauseUnreachable, "there was no plan within --timeout %s", spec.Duration(timeout))
	}
	out.exitCode = status.Outcome.ExitCode()
	if len(parcels) > 0 && out.exitCode == 0 {
		status.Objects = delivery.Sort(ctx, parcels, unchangedIn(status))
	}
	if len(status.Changes) == 0 && out.exitCode != 0 {
		return out.printResult(status)
	}
	out.concludeJob(status)
	return out.printStatus(status)
}

// errorViewer shows no progress.
type errorViewer struct{ out *printer }

func (errorViewer) Show(spec.Status) {}

func (v errorViewer) ShowError(err error) { v.out.say("%v", err) }

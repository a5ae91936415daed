package workflows

import (
	"cmp"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Cleanup clears the rollouts that nobody looks after any more, from what their Leases record.
func Cleanup(ctx workflow.Context, request protocol.CleanupRequest) (spec.Adjustment, error) {
	request.Namespace = cmp.Or(request.Namespace, "default")
	return adjust(ctx, request.Connection, request.DryRun, nil, func(a *adjustment) error {
		found, err := get[[]activities.FoundLock](reading(ctx, "Find the rollouts' Leases"), do.FindLocks, a.connection, request)
		ctx, _ = workflow.NewDisconnectedContext(ctx) // half a clean-up is worse than a whole one
		clearing := workflow.NewWaitGroup(ctx)
		for _, lock := range found {
			clearing.Go(ctx, func(ctx workflow.Context) { a.clear(ctx, lock, request.Force) })
		}
		clearing.Wait(ctx)
		return err
	})
}

func (a *adjustment) clear(ctx workflow.Context, lock activities.FoundLock, force bool) {
	began, result := workflow.Now(ctx), spec.Adjusted{Object: spec.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: lock.Namespace, Name: lock.Deployment}}
	switch {
	case lock.Unreadable != nil:
		a.file(result, lock.Unreadable)
		return
	case !lock.Abandoned && !force:
		a.file(result, verdict.New(spec.Unchanged, spec.CauseBusy, "rollout %s is live, its lock renewed %s ago, and is left alone: use `serin abort`, or --force", lock.ID, lock.Silence))
		return
	case a.report.DryRun:
		result.Changed, result.Diff = true, lock.Remains
		a.file(result, a.succeeded(true, "rollout %s, last heard of %s ago, would be cleared", lock.ID, lock.Silence))
		return
	}
	a.written = true
	a.tell(ctx, "Clearing rollout %s of %s in namespace %s", lock.ID, lock.Deployment, lock.Namespace)
	status, err := clearInChild(ctx, Clearing{Target: lock.Target, Force: force})
	ending := &verdict.Verdict{Outcome: status.Outcome, Cause: status.Cause, Reason: status.Reason, Details: slices.Concat(status.Leftovers, status.Next)}
	result.Changed, result.Duration = len(status.Events) > 0, since(ctx, began)
	switch a.warn(status.Warnings...); {
	case err != nil:
		ending = a.verdictFor(err)
	case status.Outcome == spec.Aborted, status.Outcome == spec.Promoted, status.Outcome == spec.Failed, status.Outcome == spec.Inconclusive && result.Changed:
		result.Diff, ending = lock.Remains, a.succeeded(true, "cleared rollout %s: %s", lock.ID, status.Reason)
	}
	a.file(result, ending)
}

package workflows

import (
	"cmp"
	"slices"

	"github.com/serin-rollouts/serin/internal/lock"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Cleanup clears the rollouts that nobody looks after any more, from what their Leases record.
func Cleanup(ctx workflow.Context, request protocol.CleanupRequest) (spec.Adjustment, error) {
	request.Namespace = cmp.Or(request.Namespace, "default")
	return adjust(ctx, request.Connection, request.DryRun, nil, func(a *adjustment) error {
		found, err := get[[]lock.Found](reading(ctx, "Find the rollouts' Leases"), acts.FindLocks, a.connection, request)
		ctx, _ = workflow.NewDisconnectedContext(ctx) // half a clean-up is worse than a whole one
		clearing := workflow.NewWaitGroup(ctx)
		for _, rollout := range found {
			clearing.Go(ctx, func(ctx workflow.Context) { a.clear(ctx, rollout, request.Force) })
		}
		clearing.Wait(ctx)
		return err
	})
}

func (a *adjustment) clear(ctx workflow.Context, found lock.Found, force bool) {
	began := workflow.Now(ctx)
	result := spec.Adjusted{Object: spec.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: found.Namespace, Name: found.Deployment}}
	switch {
	case found.Unreadable != nil:
		a.addResult(result, found.Unreadable)
		return
	case !found.Abandoned && !force:
		a.addResult(result, verdict.New(spec.Unchanged, spec.CauseBusy,
			"rollout %s is live, its lock renewed %s ago, and is left alone: use `serin abort`, or --force", found.ID, found.Silence))
		return
	case a.report.DryRun:
		result.Changed, result.Diff = true, found.Remains
		a.addResult(result, a.succeeded(true, "rollout %s, last heard of %s ago, would be cleared", found.ID, found.Silence))
		return
	}
	a.written = true
	a.logEvent(ctx, "Clearing rollout %s of %s in namespace %s", found.ID, found.Deployment, found.Namespace)
	status, err := clearInChild(ctx, ClearRequest{Target: found.Target, Force: force})
	ending := &verdict.Verdict{
		Outcome: status.Outcome, Cause: status.Cause, Reason: status.Reason, Details: slices.Concat(status.Leftovers, status.Next),
	}
	result.Changed, result.Duration = len(status.Events) > 0, since(ctx, began)
	a.warn(status.Warnings...)
	switch {
	case err != nil:
		ending = a.verdictFor(err)
	case status.Outcome == spec.Aborted, status.Outcome == spec.Promoted, status.Outcome == spec.Failed,
		status.Outcome == spec.Inconclusive && result.Changed:
		result.Diff, ending = found.Remains, a.succeeded(true, "cleared rollout %s: %s", found.ID, status.Reason)
	}
	a.addResult(result, ending)
}

package workflows

import (
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// objectBudget keeps a result well below Temporal's 2 MiB.
const objectBudget = 1 << 20

// adjustment is what the workflows that scale and that manage HPAs have in common.
type adjustment struct {
	report     spec.Adjustment
	connection string
	// written is set once a write may have been made.
	written     bool
	objectBytes int
}

// adjust checks the request, calls run, and writes the result.
func adjust(
	ctx workflow.Context, connection protocol.Connection, dryRun bool, problems []string, run func(*adjustment) error,
) (spec.Adjustment, error) {
	began := workflow.Now(ctx)
	a := &adjustment{
		report: spec.Adjustment{
			Outcome: spec.Running, DryRun: dryRun, Results: []spec.Adjusted{}, Errors: []spec.Adjusted{}, Warnings: []string{},
		},
	}
	if err := workflow.SetQueryHandler(ctx, protocol.StatusQuery, a.progress); err != nil {
		return a.report, err
	}
	lasting, _ := workflow.NewDisconnectedContext(ctx)
	beginning, err := get[activities.Beginning](reading(lasting, "Find the cluster"), acts.Begin, connection)
	a.connection, a.report.Cluster = beginning.Connection, beginning.Cluster
	if err == nil {
		err = verdict.Refusal(spec.CauseInvalid, problems...).Err()
	}
	if err == nil {
		err = run(a)
	}
	if a.connection != "" {
		if err := forget(lasting, a.connection); err != nil {
			a.warn(activities.CouldNot(err))
		}
	}
	report, ending := &a.report, a.conclude(err)
	report.Outcome, report.Cause, report.Reason, report.Details = ending.Outcome, ending.Cause, ending.Reason, ending.Details
	report.Duration = since(ctx, began)
	return closeWith(*report, ending)
}

func since(ctx workflow.Context, began time.Time) spec.Duration {
	return spec.Duration(workflow.Now(ctx).Sub(began).Round(time.Millisecond))
}

// progress leaves out the results, which are large, and says Running until the workflow has closed.
func (a *adjustment) progress() (spec.Adjustment, error) {
	return spec.Adjustment{Outcome: spec.Running, Changed: a.report.Changed, Warnings: a.report.Warnings,
		Cluster: a.report.Cluster, Events: a.report.Events}, nil
}

func (a *adjustment) logEvent(ctx workflow.Context, format string, args ...any) {
	a.report.Events = withEvent(ctx, a.report.Events, fmt.Sprintf(format, args...))
	workflow.SetCurrentDetails(ctx, protocol.Plain(fmt.Sprintf(format, args...)))
}

func (a *adjustment) warn(warnings ...string) {
	a.report.Warnings = withNew(a.report.Warnings, warnings)
}

func (a *adjustment) verdictFor(err error) *verdict.Verdict {
	return verdictFor(err, template.Pair{}, a.written)
}

// addResult puts a target under the results or the errors, and reports whether it went as asked.
func (a *adjustment) addResult(result spec.Adjusted, ending *verdict.Verdict) bool {
	result.Outcome, result.Cause, result.Reason, result.Details = ending.Outcome, ending.Cause, ending.Reason, ending.Details
	result.Diff = append([]spec.Change{}, result.Diff...)
	a.objectBytes += len(result.Result)
	if a.objectBytes > objectBudget {
		result.Result = nil
		a.warn("the objects come to more than 1 MiB, so the later results leave theirs out")
	}
	a.report.Changed = a.report.Changed || result.Changed
	if ending.Outcome.ExitCode() != 0 {
		a.report.Errors = append(a.report.Errors, result)
		return false
	}
	a.report.Results = append(a.report.Results, result)
	return true
}

// succeeded is the ending of a target that went as asked.
func (a *adjustment) succeeded(changed bool, format string, args ...any) *verdict.Verdict {
	switch {
	case !changed:
		return verdict.New(spec.Unchanged, spec.CauseNoChange, format, args...)
	case a.report.DryRun:
		return verdict.New(spec.Planned, spec.CausePassed, format, args...)
	default:
		return verdict.New(spec.Changed, spec.CausePassed, format, args...)
	}
}

// conclude gives one verdict for all targets. With a single target it is that target's.
func (a *adjustment) conclude(err error) *verdict.Verdict {
	if err != nil {
		return a.verdictFor(err)
	}
	results, errors := a.report.Results, a.report.Errors
	all := slices.Concat(errors, results)
	switch skipped := len(a.report.Skipped); {
	case skipped > 0 && len(errors) == 0:
		return verdict.New(spec.Incomplete, spec.CauseRequested, "it was interrupted after %d of %d objects", len(all), len(all)+skipped)
	case len(all) == 0:
		return a.succeeded(false, "there was nothing to change")
	case len(all) == 1:
		return &verdict.Verdict{
			Outcome: all[0].Outcome, Cause: all[0].Cause, Reason: all[0].String() + ": " + all[0].Reason, Details: all[0].Details,
		}
	case len(errors) == 0:
		changed := slices.DeleteFunc(all, func(result spec.Adjusted) bool { return !result.Changed })
		return a.succeeded(a.report.Changed, "%d of %d objects", len(changed), len(results))
	}
	worst := slices.MinFunc(errors, func(a, b spec.Adjusted) int { return severity(a.Outcome) - severity(b.Outcome) })
	ending := verdict.New(worst.Outcome, worst.Cause,
		"%d of %s did not go as asked", len(errors), words.Count(len(all)+len(a.report.Skipped), "object"))
	if len(results) > 0 && worst.Outcome != spec.NeedsAttention {
		ending.Outcome = spec.Incomplete
	}
	return ending
}

// severity is lowest for the worst outcome.
func severity(outcome spec.Outcome) int {
	order := []spec.Outcome{spec.NeedsAttention, "", spec.Failed, spec.Inconclusive, spec.TimedOut, spec.Aborted, spec.Refused}
	if i := slices.Index(order, outcome); i >= 0 {
		return i
	}
	return len(order)
}

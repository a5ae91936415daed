package workflows

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// conclude turns the end of the forward run into a verdict.
func (r *rollout) conclude(err error) *verdict.Verdict {
	name := r.request.Deployment
	switch {
	case r.stopped != nil:
		return r.stopped
	case err != nil:
		return r.verdictFor(err)
	}
	cause, how := spec.CausePassed, "the canary passed every step"
	if r.status.SkippedSteps() {
		cause, how = spec.CauseStepsSkipped, "the canary was healthy when its remaining steps were skipped"
	}
	if !slices.ContainsFunc(r.status.Checks, vouches) {
		how += ", judged on pod health alone"
	}
	switch {
	case r.promotion.creating:
		return verdict.New(spec.Promoted, spec.CauseCreated, "%s did not exist, and now runs %s, which no canary tested", name, r.memo.Change)
	case r.plan.UndoesTo != 0:
		return verdict.New(spec.Promoted, spec.CauseUndone, "%s runs revision %d again%s", name, r.plan.UndoesTo, withConfigs(r.plan.Configs))
	case r.request.Undo:
		return verdict.New(spec.Promoted, spec.CauseUndone, "%s runs its previous template again", name)
	case r.request.Promote == spec.PromoteNever:
		return verdict.New(spec.Verified, cause, "%s, and Serin left %s as it was", how, name)
	case r.promotion.edit == nil && !r.promotion.resumed:
		return verdict.New(spec.Verified, cause, "%s, and another tool has applied it to %s", how, name)
	default:
		return verdict.New(spec.Promoted, cause, "%s, and %s now runs %s", how, name, r.memo.Change)
	}
}

func withConfigs(configs []canary.Config) string {
	var names []string
	for i, config := range configs {
		if i == 0 || config.Kind != configs[i-1].Kind {
			config.Name = config.String()
		}
		names = append(names, config.Name)
	}
	if len(names) == 0 {
		return ""
	}
	return ", with its content of " + words.List(names)
}

// vouches reports whether the check has shown that the canary works. The other kinds can only find faults.
func vouches(check spec.CheckStatus) bool {
	proves := check.Kind == spec.CheckErrors || check.Kind == spec.CheckLatency || !check.Kind.BuiltIn() && check.Kind != spec.CheckAlerts
	return proves && check.State == spec.CheckPassing
}

// verdictFor gives no outcome to an error that came before anything was written.
func verdictFor(err error, templates template.Pair, written bool) *verdict.Verdict {
	message := templates.Redact(activities.Message(err))
	if found := activities.VerdictOf(err); found != nil {
		return found
	}
	switch {
	case temporal.IsCanceledError(err):
		return verdict.New(spec.Aborted, spec.CauseRequested, "the workflow was cancelled")
	case written:
		return verdict.New(spec.Inconclusive, spec.CauseClusterError, "%s", templates.Redact(activities.CouldNot(err)))
	case temporal.IsPanicError(err):
		return verdict.New("", spec.CauseInternal, "Serin broke: %s", message)
	default:
		return verdict.New("", spec.CauseUnreachable, "%s", message)
	}
}

func needsAttention(cause spec.Cause, before *verdict.Verdict, trouble string) *verdict.Verdict {
	return &verdict.Verdict{
		Outcome: spec.NeedsAttention, Cause: cause, Reason: trouble,
		Details: append([]string{fmt.Sprintf("before that it was %s: %s", before.Outcome, before.Reason)}, before.Details...),
	}
}

// end closes the workflow.
func (s *shared) end(ctx workflow.Context, ending *verdict.Verdict) (spec.Status, error) {
	if s.memo.Connection != "" || ending.Outcome.ExitCode() != 0 { // in a run that was reset, this call's verdict says so
		err := forget(ctx, s.memo.Connection)
		if reset := activities.VerdictOf(err); reset != nil {
			ending, s.status.Leftovers, s.status.Next = reset, nil, nil
		} else if err != nil {
			s.warn(activities.CouldNot(err))
		}
	}
	status := s.result(ctx, ending)
	if err := s.publish(ctx); err != nil {
		return status, err
	}
	return closeWith(status, ending)
}

func forget(ctx workflow.Context, connection string) error {
	return call(reading(ctx, "Forget the caller's credentials"), acts.ForgetConnection, connection)
}

// closeWith fails a workflow that has no outcome. The result is then in the error's details.
func closeWith[Result spec.Status | spec.Adjustment](result Result, ending *verdict.Verdict) (Result, error) {
	if ending.Outcome == "" {
		return result, temporal.NewNonRetryableApplicationError(ending.Reason, string(ending.Cause), nil, result)
	}
	return result, nil
}

func (s *shared) result(ctx workflow.Context, ending *verdict.Verdict) spec.Status {
	status := &s.status
	status.Outcome, status.Cause, status.Reason, status.Details = ending.Outcome, ending.Cause, ending.Reason, ending.Details
	status.Phase, status.Until, status.EndedAt = spec.PhaseEnded, time.Time{}, workflow.Now(ctx)
	for i := range status.Steps {
		if status.Steps[i].State == spec.StepRunning {
			status.Steps[i].State = spec.StepStopped
		}
	}
	unsaved := len(s.inventory.Configs) > 0 && !status.Promotion.SavedConfigs
	if next := cmp.Or(ending.Advice, advice(ending, s.request, unsaved)); next != "" {
		status.Next = append(status.Next, next)
	}
	if len(s.plan.Hooks) > 0 && s.lockTried && ending.Outcome.ExitCode() == 0 {
		status.Next = append(status.Next, canary.HooksRunAgain)
	}
	s.showDetails(ctx)
	return *status
}

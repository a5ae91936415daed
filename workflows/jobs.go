package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// runJobs runs each smoke test in turn, until someone promotes.
func (s *steps) runJobs(ctx workflow.Context) error {
	for _, check := range s.request.Checks {
		if check.Job == nil || s.controls.skipping {
			continue
		}
		if err := s.runJob(ctx, check); err != nil {
			return err
		}
	}
	return nil
}

func (s *steps) runJob(ctx workflow.Context, check spec.Check) error {
	job := s.plan.Jobs[s.jobsStarted]
	s.jobsStarted++
	if err := call(writing(ctx, "Create Job "+job.Name), acts.CreateJob, s.ref.Lock, &job); err != nil {
		return err
	}
	s.setPhase(ctx, spec.PhaseAwaitingEvidence, time.Duration(*check.Job.Timeout), "Running check %s as Job %s", check.Name, job.Name)
	var found *verdict.Verdict
	skipped, err := s.unlessSkipped(ctx, "Wait for check "+check.Name, &found, acts.AwaitJob, s.ref, check.Name, s.status.Until)
	if skipped || err != nil {
		return err
	}
	status := checks.Pending(check)
	switch {
	case found == nil:
		status.State, status.Summary = spec.CheckPassing, "Job "+job.Name+" succeeded"
		s.logEvent(ctx, "Check %s passed", check.Name)
	case found.Outcome == spec.Failed:
		status.State, status.Summary = spec.CheckFailed, found.Reason
	default:
		status.State, status.Summary = spec.CheckSourceError, found.Reason
	}
	s.judging.showChecks(ctx, status)
	if found == nil || check.Advisory {
		return nil
	}
	found.Reason = "check " + check.Name + ": " + found.Reason
	return found
}

package workflows

import (
	"cmp"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// lateStartAllowed covers clocks that differ, and the time that a command takes to start.
const lateStartAllowed = time.Minute

// planAndSchedule does all that comes before the lock.
func (s *shared) planAndSchedule(ctx workflow.Context) error {
	if err := s.begin(ctx); err != nil {
		return err
	}
	var alertsEnd time.Time
	for waited := true; waited; {
		err := s.clearAndPlan(ctx)
		if err == nil {
			waited, err = s.awaitStart(ctx, &alertsEnd)
		}
		if err != nil {
			return err
		}
	}
	s.recordPassed(ctx, s.plan.Guards.Passed...)
	if s.plan.Change != "" {
		return s.publish(ctx)
	}
	return nil
}

func (s *shared) clearAndPlan(ctx workflow.Context) error {
	err := s.makePlan(ctx)
	if abandoned := s.plan.Abandoned; abandoned != nil {
		err = s.clearAbandoned(ctx, *abandoned)
		if err == nil {
			err = s.makePlan(ctx)
		}
	}
	if s.plan.RollingOut {
		return cmp.Or(s.awaitRolledOut(ctx), err)
	}
	return err
}

// awaitRolledOut keeps a request that changes nothing from succeeding while stable does not run its template.
func (s *shared) awaitRolledOut(ctx workflow.Context) error {
	name := s.request.Deployment
	s.status.Phase, s.status.Until = spec.PhaseAwaitingReady, workflow.Now(ctx).Add(time.Duration(s.ref.ReadyTimeout))
	err := call(waitingToClean(ctx, "Wait until "+name+" is rolled out"), acts.AwaitRolledOut, s.ref)
	if found := activities.VerdictOf(err); found != nil {
		found.Reason = name + " already had this template, and is left as it is: " + found.Reason
		return found
	}
	return err
}

func (s *shared) begin(ctx workflow.Context) (err error) {
	s.memo, err = protocol.NewMemo(s.request)
	if err != nil {
		return err
	}
	// An abort must not lose the key of a connection that Begin has saved.
	uninterrupted, _ := workflow.NewDisconnectedContext(ctx)
	beginning, err := get[activities.Beginning](reading(uninterrupted, "Name the rollout"), acts.Begin, s.request.Connection)
	if err != nil {
		return err
	}
	s.ref.Target = canary.Target{
		Connection: beginning.Connection, ID: beginning.ID,
		Namespace: s.request.Namespace, Deployment: s.request.Deployment, Canary: s.request.Canary.Name,
	}
	s.status.ID, s.status.Cluster, s.searchable = beginning.ID, beginning.Cluster, beginning.Searchable
	s.memo.Connection, s.memo.Started = beginning.Connection, s.status.StartedAt

	problems := s.request.Problems()
	if hasChange(ctx, "plan-reads-settings") {
		problems = s.asAsked().CertainProblems()
	} else {
		s.own = nil
	}
	if at := s.request.At; !at.IsZero() && s.status.StartedAt.Sub(at) > lateStartAllowed {
		problems = append(problems, "--at "+at.Format(time.RFC3339)+" is in the past: give a later time, or leave it out to start now")
	}
	if len(problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, problems...)
	}
	return s.publish(ctx)
}

// asAsked has no defaults, so that the plan can tell what the request leaves to the settings.
func (s *shared) asAsked() protocol.Request {
	request := s.request
	if s.own != nil {
		request.Rollout = *s.own
	}
	return request
}

// adoptSettings makes the request what the plan was made for.
func (s *shared) adoptSettings() {
	s.request = s.asAsked()
	if s.plan.Settings != nil {
		s.request.Rollout = s.plan.Settings.WithChangeOf(s.request.Rollout)
	}
	s.request = s.request.WithDefaults()
	s.status.Traffic, s.status.Promote, s.ref.Canary = s.request.Traffic.Mode, s.request.Promote, s.request.Canary.Name
}

func (s *shared) makePlan(ctx workflow.Context) (err error) {
	s.plan, err = get[plan.Plan](planning(ctx, "Plan: read the cluster and try each write"), acts.Plan, s.ref.Target, s.asAsked())
	if err != nil {
		return err
	}
	s.adoptSettings()
	plan := s.plan
	s.memo.Change = cmp.Or(plan.Change, s.memo.Change)
	s.status.Change = s.memo.Change
	s.status.User, s.status.Changes, s.status.Notes = plan.User, plan.Changes, plan.Notes
	s.status.Steps = append([]spec.StepStatus{}, plan.Steps...)
	s.status.Warnings = append(append([]string{}, s.request.Origin.Warnings...), plan.Warnings...)
	s.status.Checks = checks.NewState(plan.Checks).Checks
	for _, check := range s.request.Checks {
		if check.Job != nil && plan.Create == nil {
			s.status.Checks = append(s.status.Checks, checks.Pending(check))
		}
	}
	s.ref.Stable, s.ref.Sizing, s.ref.ReadyTimeout = plan.Stable, plan.Sizing, *s.request.ReadyTimeout
	s.ref.Secrets = broughtSecrets(s.ref.Target, s.request.Origin.Delivery)
	s.status.Pods.Stable = spec.PodCount{Ready: plan.Stable.Ready, Desired: plan.Stable.Replicas}
	s.stable.Replicas = plan.Stable.Replicas
	return plan.Verdict.Err()
}

// Plan is a dry run: it reports what Rollout would do, and changes nothing.
func Plan(ctx workflow.Context, request protocol.Request) (spec.Status, error) {
	s := newShared(ctx, request)
	err := s.answerQueries(ctx)
	if err == nil {
		err = s.begin(ctx)
	}
	if err == nil {
		err = s.makePlan(ctx)
	}
	if err == nil {
		s.warnOfBlockers()
		err = verdict.New(spec.Planned, spec.CausePassed, "the plan found no problem, and nothing was changed")
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return s.end(ctx, s.verdictFor(err))
}

// clearAbandoned removes what an earlier rollout of this Deployment has left, so that this one can start.
func (s *shared) clearAbandoned(ctx workflow.Context, abandoned canary.Target) error {
	s.logEvent(ctx, "Rollout %s of %s was abandoned: clearing it first", abandoned.ID, abandoned.Deployment)
	status, err := clearInChild(ctx, ClearRequest{Target: abandoned})
	if err == nil && (status.Outcome == spec.NeedsAttention || status.Outcome == spec.Refused) {
		refusal := verdict.New(spec.Refused, spec.CauseBusy,
			"rollout %s was abandoned, and could not be cleared: %s", abandoned.ID, status.Reason)
		refusal.Details = slices.Concat(status.Leftovers, status.Next)
		return refusal
	}
	warning := "rollout " + abandoned.ID + " had been abandoned, and was cleared first: " + status.Reason
	s.request.Origin.Warnings = append(s.request.Origin.Warnings, warning)
	return err
}

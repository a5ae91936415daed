package workflows

import (
	"cmp"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// lateStartAllowed covers clocks that differ, and the time that a command takes to start.
const lateStartAllowed = time.Minute

// planAndLock does all that comes before the first pod.
func (r *rollout) planAndLock(ctx workflow.Context) error {
	if err := r.begin(ctx); err != nil {
		return err
	}
	if err := r.makeWayAndPlan(ctx); err != nil {
		return err
	}
	if wait := r.request.At.Sub(workflow.Now(ctx)); wait > 0 && r.plan.Create == nil {
		r.enter(ctx, spec.PhaseScheduled, wait, "Scheduled for %s, when it is planned again", r.request.At.UTC().Format(time.RFC3339))
		if err := workflow.NewTimerWithOptions(ctx, wait, workflow.TimerOptions{Summary: "Wait for the start time"}).Get(ctx, nil); err != nil {
			return err
		}
		r.status.Phase, r.status.Until = spec.PhasePlanning, time.Time{}
		if err := r.makeWayAndPlan(ctx); err != nil {
			return err
		}
	}
	if r.plan.Change != "" {
		if err := r.publish(ctx); err != nil {
			return err
		}
	}
	return r.lock(ctx)
}

func (r *rollout) answerQueries(ctx workflow.Context) error {
	return workflow.SetQueryHandler(ctx, protocol.StatusQuery, func() (spec.Status, error) { return r.status, nil })
}

func (r *rollout) makeWayAndPlan(ctx workflow.Context) error {
	err := r.makePlan(ctx)
	if abandoned := r.plan.Abandoned; abandoned != nil {
		if err = r.clearAbandoned(ctx, *abandoned); err == nil {
			err = r.makePlan(ctx)
		}
	}
	if r.plan.RollingOut {
		return cmp.Or(r.awaitRolledOut(ctx), err)
	}
	return err
}

// awaitRolledOut keeps a request that changes nothing from succeeding while stable does not run its template.
func (r *rollout) awaitRolledOut(ctx workflow.Context) error {
	name := r.request.Deployment
	r.status.Phase, r.status.Until = spec.PhaseAwaitingReady, workflow.Now(ctx).Add(time.Duration(r.subject.ReadyTimeout))
	err := call(waitingToClean(ctx, "Wait until "+name+" is rolled out"), do.AwaitRolledOut, r.subject)
	if found := activities.VerdictOf(err); found != nil {
		found.Reason = name + " already had this template, and is left as it is: " + found.Reason
		return found
	}
	return err
}

func (r *rollout) begin(ctx workflow.Context) (err error) {
	if r.memo, err = protocol.NewMemo(r.request); err != nil {
		return err
	}
	// An abort must not lose the key of a connection that Begin has saved.
	uninterrupted, _ := workflow.NewDisconnectedContext(ctx)
	beginning, err := get[activities.Beginning](reading(uninterrupted, "Name the rollout"), do.Begin, r.request.Connection)
	if err != nil {
		return err
	}
	r.subject.Target = canary.Target{Connection: beginning.Connection, Namespace: r.request.Namespace, Deployment: r.request.Deployment, ID: beginning.ID, Canary: r.request.Canary.Name}
	r.status.ID, r.status.Cluster, r.searchable = beginning.ID, beginning.Cluster, beginning.Searchable
	r.memo.Connection, r.memo.Started = beginning.Connection, r.status.StartedAt

	problems := r.request.Problems()
	if at := r.request.At; !at.IsZero() && r.status.StartedAt.Sub(at) > lateStartAllowed {
		problems = append(problems, "--at "+at.Format(time.RFC3339)+" is in the past: give a later time, or leave it out to start now")
	}
	if len(problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, problems...)
	}
	return r.publish(ctx)
}

func (r *rollout) makePlan(ctx workflow.Context) (err error) {
	if r.plan, err = get[activities.Planned](reading(ctx, "Plan: read the cluster and try each write"), do.Plan, r.subject.Target, r.request); err != nil {
		return err
	}
	plan := r.plan
	r.memo.Change = cmp.Or(plan.Change, r.memo.Change)
	r.status.Change = r.memo.Change
	r.status.User, r.status.Changes, r.status.Notes = plan.User, plan.Changes, plan.Notes
	r.status.Steps = append([]spec.StepStatus{}, plan.Steps...)
	r.status.Warnings = append(append([]string{}, r.request.Origin.Warnings...), plan.Warnings...)
	r.status.Checks = checks.NewState(plan.Checks).Checks
	for _, check := range r.request.Checks {
		if check.Job != nil && plan.Create == nil {
			r.status.Checks = append(r.status.Checks, checks.Pending(check))
		}
	}
	r.subject.Stable, r.subject.Sizing, r.subject.ReadyTimeout = plan.Stable, plan.Sizing, *r.request.ReadyTimeout
	r.status.Pods.Stable = spec.PodCount{Ready: plan.Stable.Ready, Desired: plan.Stable.Replicas}
	r.stable.Replicas, r.peak = plan.Stable.Replicas, plan.Stable.Replicas
	return plan.Verdict.Err()
}

// Plan is a dry run: it reports what Rollout would do, and changes nothing.
func Plan(ctx workflow.Context, request protocol.Request) (spec.Status, error) {
	r := newRollout(ctx, request)
	err := r.answerQueries(ctx)
	if err == nil {
		err = r.begin(ctx)
	}
	if err == nil {
		err = r.makePlan(ctx)
	}
	if err == nil {
		err = verdict.New(spec.Planned, spec.CausePassed, "the plan found no problem, and nothing was changed")
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return r.end(ctx, r.conclude(err))
}

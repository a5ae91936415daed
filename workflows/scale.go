package workflows

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/serin-rollouts/serin/internal/scaling"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

// Scale gives workloads a size, one after the other. All are planned before any is changed.
// Like Rollout, it fails only if Serin could not reach the cluster or broke.
func Scale(ctx workflow.Context, request protocol.ScaleRequest) (spec.Adjustment, error) {
	var memo protocol.Memo
	report, err := adjust(ctx, request.Connection, request.DryRun, request.Problems(), func(a *adjustment) error {
		request.ScaleRequest = request.WithDefaults()
		s := scaleRun{a, request}
		plans, err := s.planAll(ctx)
		if err != nil {
			return err
		}
		if len(plans) > 0 && !request.DryRun && hasChange(ctx, "scaling-is-listed") {
			memo = s.memoOf(plans)
			if err := upsertMemo(ctx, memo); err != nil {
				return err
			}
		}
		goOn := len(a.report.Errors) == 0
		for _, plan := range plans {
			if !goOn && !request.ContinueOnError || ctx.Err() != nil && a.written {
				a.report.Skipped = append(a.report.Skipped, scaling.ObjectOf(plan.Ref))
				continue
			}
			goOn = s.scale(ctx, plan)
		}
		return nil
	})
	if memo.Deployment == "" {
		return report, err
	}
	memo.Outcome, memo.Cause = report.Outcome, report.Cause
	return report, cmp.Or(err, upsertMemo(ctx, memo))
}

// memoOf is the scaling's line in `serin list`, under its first target.
func (s scaleRun) memoOf(plans []scaling.PlannedResize) protocol.Memo {
	first := scaling.ObjectOf(plans[0].Ref)
	memo := protocol.Memo{
		Cluster: s.report.Cluster, Namespace: first.Namespace, Deployment: first.Name, Outcome: spec.Running,
		Change: fmt.Sprintf("scaling from %d to %d", plans[0].From, *s.request.Replicas),
	}
	if first.Kind != "Deployment" {
		memo.Deployment = strings.ToLower(first.Kind) + "/" + first.Name
	}
	if len(plans) > 1 {
		memo.Change += ", with " + words.Count(len(plans)-1, "other workload")
	}
	return memo
}

type scaleRun struct {
	*adjustment
	request protocol.ScaleRequest
}

// planAll lists the targets that are refused as errors, and returns the plans of the others.
func (s scaleRun) planAll(ctx workflow.Context) (plans []scaling.PlannedResize, _ error) {
	refs, err := s.findAll(ctx)
	if err != nil {
		return nil, err
	}
	one := s.request
	one.Targets = nil
	for _, ref := range refs {
		plan, err := get[scaling.PlannedResize](reading(ctx, "Plan: try to scale "+ref.String()), acts.PlanResize, s.connection, ref, one)
		if refusal := activities.VerdictOf(err); refusal != nil {
			s.addResult(spec.Adjusted{Object: scaling.ObjectOf(ref)}, refusal)
			continue
		} else if err != nil {
			return nil, err
		}
		s.warn(plan.Warnings...)
		plans = append(plans, plan)
	}
	return plans, nil
}

func (s scaleRun) findAll(ctx workflow.Context) (refs []workload.Ref, _ error) {
	for _, target := range s.request.Targets {
		target.Namespace = cmp.Or(target.Namespace, s.request.Namespace)
		object := spec.Object{
			APIVersion: target.APIVersion, Kind: target.Kind, Namespace: target.Namespace, Name: cmp.Or(target.Name, "-l "+target.Selector),
		}
		found, err := get[[]workload.Ref](reading(ctx, "Find "+object.String()), acts.FindWorkloads, s.connection, target)
		if refusal := activities.VerdictOf(err); refusal != nil {
			s.addResult(spec.Adjusted{Object: object}, refusal)
		} else if err != nil {
			return nil, err
		}
		refs = withNew(refs, found)
	}
	switch {
	case len(refs)+len(s.report.Errors) == 0:
		return nil, verdict.Refusal(spec.CauseInvalid, "none of these can be scaled: give manifests of workloads, such as Deployments")
	case len(refs) > spec.MaxTargets:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "more than %d objects match: narrow the selector", spec.MaxTargets)
	case len(refs) > 1 && s.request.ResourceVersion != "":
		return nil, verdict.New(spec.Refused, spec.CauseInvalid,
			"--resource-version is that of one object, and %d match: name only that one", len(refs))
	case s.request.Hold != nil && len(refs) > mostHeld:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid,
			"%d objects match: with --by or --hold, scale at most %d at once", len(refs), mostHeld)
	}
	return refs, nil
}

// resize is one workload that is being scaled.
type resize struct {
	scaleRun
	scaling.PlannedResize
	result spec.Adjusted
	// size is the last that Serin knows it to have been given.
	size int32
}

// scale reports whether the workload went as asked.
func (s scaleRun) scale(ctx workflow.Context, plan scaling.PlannedResize) bool {
	began := workflow.Now(ctx)
	r := &resize{scaleRun: s, PlannedResize: plan, size: plan.From}
	r.result = spec.Adjusted{Object: scaling.ObjectOf(plan.Ref), Steps: plan.Steps}
	var err error
	var predicted *int32
	switch {
	case plan.Mismatch != "":
		err = r.leaveAlone(plan.Mismatch)
	case s.request.DryRun:
		r.size, predicted = *s.request.Replicas, s.request.Replicas
	case len(plan.Steps) > 0:
		err = r.stepThere(ctx)
	default:
		err = r.goThere(ctx)
	}
	r.result.Changed = r.size != r.From
	if r.result.Changed {
		r.result.Diff = []spec.Change{{Field: "spec." + r.Kind.SizeField(), From: fmt.Sprint(r.From), To: fmt.Sprint(r.size)}}
	}
	ending := r.succeeded(r.result.Changed, "%s", r.describe())
	if err != nil {
		ending = r.verdictFor(err)
	}
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	r.result.Result, err = get[json.RawMessage](reading(ctx, "Read "+r.String()), acts.ShowWorkload, r.Target, predicted)
	if err != nil && ending.Outcome.ExitCode() == 0 {
		r.warn(activities.CouldNot(err))
	}
	r.result.Duration = since(ctx, began)
	return r.addResult(r.result, ending)
}

func (r *resize) waits() bool { return !r.request.NoWait && r.Kind != workload.Job }

func (r *resize) describe() string {
	text := fmt.Sprintf("scaled from %d to %d", r.From, r.size)
	switch {
	case r.size == r.From:
		text = fmt.Sprintf("its size is %d already", r.size)
	case r.request.DryRun:
		return "would be " + text
	}
	if r.waits() && r.size > 0 && !r.request.DryRun {
		text += ", and all pods are ready"
	}
	return text
}

func (r *resize) leaveAlone(mismatch string) error {
	r.warn(fmt.Sprintf("%s was left alone, as %s", r.Ref, mismatch))
	return verdict.New(spec.Unchanged, spec.CausePrecondition, "%s", mismatch)
}

func (r *resize) move(ctx workflow.Context, as calling, move scaling.Move) (scaling.Moved, error) {
	r.written = true
	moved, err := get[scaling.Moved](as(ctx, fmt.Sprintf("Scale %s to %d", r.Ref, move.To)), acts.Resize, r.Target, move)
	if err == nil && moved.Mismatch == "" {
		r.size = move.To
	}
	return moved, err
}

// goThere keeps the new size whatever becomes of the pods.
func (r *resize) goThere(ctx workflow.Context) error {
	to := *r.request.Replicas
	if ctx.Err() != nil {
		return ctx.Err()
	}
	uninterrupted, _ := workflow.NewDisconnectedContext(ctx) // else nobody would know whether it was written
	move := scaling.FirstMove(r.request, r.From, to)
	if r.request.Hold != nil { // it needed no step when it was planned, and must not jump now
		move.Expect = []int32{r.From}
	}
	moved, err := r.move(uninterrupted, writing, move)
	if err != nil {
		return err
	}
	r.From = moved.From
	if moved.Mismatch != "" {
		r.size = r.From
		return r.leaveAlone(moved.Mismatch)
	}
	if !r.waits() {
		return nil
	}
	r.logEvent(ctx, "%s: waiting up to %s for %s", r.Ref, *r.request.Timeout, words.Count(to, "pod"))
	why, err := r.awaitSize(ctx)
	switch {
	case ctx.Err() != nil:
		return verdict.New(spec.TimedOut, spec.CauseRequested, "its size is %d, and the wait for its pods was interrupted", to)
	case why != nil:
		why.Outcome, why.Reason = spec.TimedOut, fmt.Sprintf("its size is %d, but %s", to, why.Reason)
	}
	return cmp.Or(err, why.Err())
}

func (r *resize) awaitSize(ctx workflow.Context) (*verdict.Verdict, error) {
	timeout := *r.request.Timeout
	why, err := get[*verdict.Verdict](waitingFor(ctx, timeout, "Wait for "+words.Count(r.size, "pod")),
		acts.AwaitSize, r.Target, r.size, timeout, workflow.Now(ctx).Add(time.Duration(timeout)))
	if err != nil && activities.VerdictOf(err) == nil && ctx.Err() == nil {
		return verdict.New(spec.Inconclusive, spec.CauseClusterError, "Serin could not see its pods: %s", activities.Message(err)), nil
	}
	return why, err
}

func withNew[T comparable](have, more []T) []T {
	for _, item := range more {
		if !slices.Contains(have, item) {
			have = append(have, item)
		}
	}
	return have
}

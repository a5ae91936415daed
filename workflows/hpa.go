package workflows

import (
	"cmp"
	"time"

	"github.com/serin-rollouts/serin/internal/scaling"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// SetHPA creates or updates the HPAs of workloads. All are checked before any is written.
func SetHPA(ctx workflow.Context, request protocol.SetHPARequest) (spec.Adjustment, error) {
	return adjust(ctx, request.Connection, request.DryRun, request.Problems(), func(a *adjustment) error {
		request.SetHPARequest = request.WithDefaults()
		plans := make([]scaling.WrittenHPA, len(request.HPAs))
		for i := range request.HPAs {
			var err error
			target := &request.HPAs[i].Target
			target.Namespace = cmp.Or(target.Namespace, request.Namespace)
			plans[i], err = get[scaling.WrittenHPA](reading(ctx, "Plan: try the HPA of "+target.Name), acts.PlanHPA, a.connection, request.HPAs[i])
			if refusal := activities.VerdictOf(err); refusal != nil {
				a.addResult(spec.Adjusted{Object: spec.Object{APIVersion: target.APIVersion, Kind: target.Kind,
					Namespace: target.Namespace, Name: target.Name}}, refusal)
			} else if err != nil {
				return err
			}
		}
		goOn := len(a.report.Errors) == 0
		for i, plan := range plans {
			if goOn {
				goOn = a.setHPA(ctx, request, request.HPAs[i], plan)
			} else if plan.Name != "" {
				a.report.Skipped = append(a.report.Skipped, plan.Object)
			}
		}
		return nil
	})
}

func (a *adjustment) setHPA(ctx workflow.Context, request protocol.SetHPARequest, settings spec.HPASettings, hpa scaling.WrittenHPA) bool {
	began, object, err := workflow.Now(ctx), hpa.Object, ctx.Err()
	if !request.DryRun && err == nil {
		a.written = true
		uninterrupted, _ := workflow.NewDisconnectedContext(ctx)
		hpa, err = get[scaling.WrittenHPA](writing(uninterrupted, "Write "+object.String()), acts.WriteHPA, a.connection, settings, hpa)
	}
	if err != nil {
		return a.addResult(spec.Adjusted{Object: object}, a.verdictFor(err))
	}
	a.warn(hpa.Warnings...)
	done := "updated"
	if hpa.Created {
		done = "created"
	}
	ending := a.succeeded(hpa.Changed, "%s", a.did(hpa.Changed, done, "it has these settings already"))
	if request.Wait && !request.DryRun {
		ending = a.awaitRange(ctx, &hpa.Adjusted, *request.Timeout, ending)
	}
	hpa.Duration = since(ctx, began)
	return a.addResult(hpa.Adjusted, ending)
}

func (a *adjustment) did(changed bool, done, otherwise string) string {
	switch {
	case !changed:
		return otherwise
	case a.report.DryRun:
		return "would be " + done
	default:
		return done
	}
}

func (a *adjustment) awaitRange(
	ctx workflow.Context, hpa *spec.Adjusted, timeout spec.Duration, written *verdict.Verdict,
) *verdict.Verdict {
	a.logEvent(ctx, "%s: waiting up to %s for its target to be within its range", hpa.Object, timeout)
	ranged, err := get[scaling.RangeResult](waitingFor(ctx, timeout, "Wait for the range"),
		acts.AwaitRange, a.connection, hpa.Object, workflow.Now(ctx).Add(time.Duration(timeout)))
	if err != nil {
		why := a.verdictFor(err)
		return verdict.New(spec.TimedOut, why.Cause, "%s, but the wait ended: %s", written.Reason, why.Reason)
	}
	hpa.Result = ranged.HPA
	if !ranged.Within {
		return verdict.New(spec.TimedOut, spec.CauseNotReady,
			"%s, but after %s %s: see `serin hpa explain %s -n %s`", written.Reason, timeout, ranged.State, hpa.Name, hpa.Namespace)
	}
	written.Reason += "; " + ranged.State
	return written
}

// DeleteHPA deletes HPAs, and leaves their targets at the size that they have.
func DeleteHPA(ctx workflow.Context, request protocol.DeleteHPARequest) (spec.Adjustment, error) {
	request.Namespace = cmp.Or(request.Namespace, "default")
	return adjust(ctx, request.Connection, request.DryRun, request.Problems(), func(a *adjustment) error {
		found, err := get[[]scaling.HPAToDelete](reading(ctx, "Plan: find the HPAs"), acts.FindHPAs, a.connection, request)
		uninterrupted, _ := workflow.NewDisconnectedContext(ctx)
		for _, hpa := range found {
			hpa.Changed = true
			if hpa.Warning != "" {
				a.warn(hpa.Warning)
			}
			failure := ctx.Err()
			if !request.DryRun && failure == nil {
				a.written = true
				hpa.Changed, failure = get[bool](writing(uninterrupted, "Delete "+hpa.String()), acts.RemoveHPA, a.connection, hpa.Object, hpa.UID)
			}
			switch {
			case failure != nil:
				a.addResult(spec.Adjusted{Object: hpa.Object}, a.verdictFor(failure))
			case !hpa.Changed:
				a.addResult(spec.Adjusted{Object: hpa.Object}, a.succeeded(false, "someone else has just deleted it"))
			default:
				a.addResult(hpa.Adjusted, a.succeeded(true, "%s", a.did(true, "deleted", "")))
			}
		}
		return err
	})
}

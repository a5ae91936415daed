package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/delivery"
)

const orderInterval = 200 * time.Millisecond

// Deliver gives each rollout of this run its parcel, as soon as it has its lock. It returns early if the run is ending.
// It refuses if the command has attached to a rollout that has other Secrets.
func (h *Handle) Deliver(ctx context.Context, parcels []*delivery.Parcel) error {
	pending := slices.DeleteFunc(slices.Clone(parcels), func(parcel *delivery.Parcel) bool { return !parcel.Matters(h.Attached) })
	if len(pending) == 0 {
		return nil
	}
	return wait.PollUntilContextCancel(ctx, orderInterval, true, func(ctx context.Context) (_ bool, refusal error) {
		status, err := h.Status(ctx)
		if err != nil { // the worker or Temporal may be restarting
			h.session.Temporal.Close()
			return false, h.session.Temporal.checkHome()
		}
		if status.Phase == spec.PhaseEnded {
			return true, nil
		}
		pending = slices.DeleteFunc(pending, func(parcel *delivery.Parcel) bool {
			if refusal != nil {
				return false
			}
			var done bool
			done, refusal = h.deliverOne(ctx, parcel, status)
			return done
		})
		return len(pending) == 0, refusal
	})
}

// deliverOne is not done if a call to Temporal fails, and so is tried again.
func (h *Handle) deliverOne(ctx context.Context, parcel *delivery.Parcel, status spec.Status) (done bool, refusal error) {
	t, request := h.session.Temporal, parcel.Request()
	workflowID, runID := h.WorkflowID, h.RunID
	for _, target := range status.Targets {
		if target.Deployment != request.Deployment {
			continue
		}
		if target.Outcome != spec.Running {
			return target.Outcome != spec.Planned, nil
		}
		workflowID, runID = protocol.WorkflowID(target.Cluster, target.Namespace, target.Deployment), ""
	}
	run, order, found := t.askForOrder(ctx, workflowID, runID)
	if !found || order.Release != status.Release || !order.Open && !order.Closed {
		return false, nil
	}
	if h.Attached {
		if name, err := parcel.Differs(ctx, order.Delivery); err != nil || name != "" {
			return false, cmp.Or(err, verdict.New(spec.Refused, spec.CauseBusy,
				"another rollout of %s is under way, with other content in Secret %s: "+
					"follow it with `serin watch %[1]s -n %[3]s`, or end it with `serin abort %[1]s -n %[3]s`",
				request.Deployment, name, request.Namespace).Err())
		}
	}
	if order.Closed {
		return true, nil
	}
	var delivered protocol.Delivered
	if err := parcel.Deliver(ctx, order); err != nil {
		delivered.Failure = words.Line(err.Error(), kube.LongestMessage)
	}
	return t.client.SignalWorkflow(ctx, run.WorkflowID, run.RunID, protocol.DeliveredSignal, delivered) == nil, nil
}

// askForOrder finds none unless the workflow is running and answers.
func (t *Temporal) askForOrder(ctx context.Context, workflowID, runID string) (_ Run, order protocol.Order, found bool) {
	run, err := t.describe(ctx, workflowID, runID)
	if err != nil || !run.Open {
		return run, order, false
	}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	answer, err := t.client.QueryWorkflow(ctx, run.WorkflowID, run.RunID, protocol.OrderQuery)
	if err == nil {
		err = answer.Get(&order)
	}
	return run, order, err == nil
}

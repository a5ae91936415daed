package remote

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// verdictTimeout covers the retries of a rollout's last Event, which is written after its Lease has gone.
const followInterval, verdictTimeout = time.Second, 15 * time.Second

// Follow shows the rollout until it ends or is abandoned, or ctx ends. It returns the last status in each case.
func (r *Rollout) Follow(ctx context.Context, show func(spec.Status)) (spec.Status, error) {
	last, gone := r.leaseStatus(), false
	err := wait.PollUntilContextCancel(ctx, followInterval, true, func(ctx context.Context) (_ bool, err error) {
		gone, err = r.refresh(ctx)
		if err != nil && lock.Abandoned(r.lease, time.Now()) {
			return false, verdict.New("", spec.CauseUnreachable, "lost touch with the rollout, which may still run: %v", err)
		}
		if gone || err != nil {
			return gone, onlyPermanent(err)
		}
		if status, err := r.Status(ctx); err == nil {
			last = status
			show(status)
		}
		return last.Outcome != spec.Running, nil
	})
	switch {
	case ctx.Err() != nil:
		return last, nil
	case err != nil:
		return last, r.client.Refusal("", err)
	case gone || lock.Holder(r.lease) == "": // one that gives its Lease up has a verdict too
		return r.awaitVerdict(ctx, last, gone)
	default:
		return last, nil
	}
}

func (r *Rollout) awaitVerdict(ctx context.Context, last spec.Status, gone bool) (spec.Status, error) {
	var ended []spec.Status
	err := wait.PollUntilContextTimeout(ctx, pollInterval, verdictTimeout, true, func(ctx context.Context) (_ bool, err error) {
		ended, err = Ended(ctx, r.client, Filter{Namespace: r.Namespace, Deployment: r.Deployment, ID: r.ID})
		return len(ended) > 0, onlyPermanent(err)
	})
	switch {
	case err == nil:
		ended[0].Approvals, ended[0].Events, ended[0].Next = last.Approvals, last.Events, last.Next
		return ended[0], nil
	case !gone:
		return last, nil
	default:
		return last, verdict.New("", spec.CauseUnreachable, "rollout %s has ended, and no Event that you may list says how: "+
			"run `serin status` where it ran. Its worker needs create on events, and you need list", r.ID)
	}
}

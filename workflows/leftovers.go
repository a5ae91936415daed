package workflows

import (
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/spec"
)

// leave notes something that stays in the cluster. Without a fix of its own, `serin cleanup` removes it.
func (r *rollout) leave(what string, err error, fix string) {
	if err != nil {
		what += " (" + activities.Message(err) + ")"
	}
	r.status.Leftovers = append(r.status.Leftovers, what)
	if fix != "" && !slices.Contains(r.status.Next, fix) {
		r.status.Next = append(r.status.Next, fix)
	}
}

func (r *rollout) leaveOwnership(object string, err error) {
	r.leave("field manager serin on "+object, err, "Give the next server-side apply --force-conflicts")
}

func (r *rollout) leaveCanary(ctx workflow.Context) {
	r.handBackConfigs(ctx)
	if err := r.suspendExpiry(ctx); err != nil {
		r.warn("the canary may be gone, or may expire: " + activities.Message(err))
	}
	r.leave("Deployment "+r.subject.CanaryName()+", which still serves", nil, "")
	for _, edit := range r.routing.Edits {
		if !r.routing.Restored {
			r.leaveRoute(edit, nil)
		}
	}
	if r.floor != nil {
		r.leaveFloor(nil)
	}
	r.leaveLock(ctx, nil)
}

func (r *rollout) leaveFloor(err error) {
	r.leave(fmt.Sprintf("a minimum of %d on HPA %s, which had %d", r.floor.Held, r.floor.HPA, r.floor.Original), err, "")
}

func (r *rollout) leaveLock(ctx workflow.Context, err error) {
	if r.stopped != nil && r.stopped.Cause == spec.CauseLockLost {
		return // a Lease of that name is someone else's by now
	}
	r.stopUsingLock()
	_ = call(reading(ctx, "Give up the lock"), do.GiveUpLock, r.subject.Lock) // else it goes stale by itself
	r.leave("Lease "+r.subject.LockName(), err, "Once that is put right, finish with: serin cleanup "+r.commandTarget())
}

package workflows

import (
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
)

// rollout is the parts of one workflow run. None of them refers back to it.
type rollout struct {
	*shared
	controls    *controls
	lease       *lease
	notifier    *notifier
	preparation *preparation
	capacity    *capacity
	judging     *judging
	traffic     *traffic
	steps       *steps
	promotion   *promotion
	// cancelled is the context that Temporal cancels.
	cancelled workflow.Context
}

func newRollout(ctx workflow.Context, request protocol.Request) *rollout {
	s := newShared(ctx, request)
	r := &rollout{shared: s, controls: &controls{shared: s}, notifier: newNotifier(ctx, s), cancelled: ctx}
	r.lease, r.preparation = &lease{shared: s, controls: r.controls}, &preparation{shared: s}
	r.capacity = &capacity{shared: s, resizing: workflow.NewMutex(ctx)}
	r.judging = &judging{shared: s, controls: r.controls, running: workflow.NewWaitGroup(ctx)}
	r.traffic = &traffic{
		routes: &routes{shared: s}, controls: r.controls, capacity: r.capacity, judging: r.judging, turn: workflow.NewMutex(ctx),
	}
	r.steps = &steps{shared: s, controls: r.controls, capacity: r.capacity, judging: r.judging, traffic: r.traffic, notifier: r.notifier}
	r.promotion = &promotion{shared: s, controls: r.controls, capacity: r.capacity, judging: r.judging, traffic: r.traffic}
	r.controls.gateName = r.steps.gateName
	s.takesSignals = func() bool { return r.controls.pastTheSteps() == "" }
	return r
}

// windDown stops the parts, gives what they have done to the wind-down, and sends the result.
func (r *rollout) windDown(ctx workflow.Context, ending *verdict.Verdict) *verdict.Verdict {
	interrupted := r.stopped != nil
	r.stopWork(ctx)
	if foundAtTheEnd := !interrupted && r.stopped != nil; foundAtTheEnd && ending.Outcome.ExitCode() == 0 {
		ending, interrupted = r.stopped, true
	}
	w := &windDown{
		shared: r.shared, routes: r.traffic.routes, lease: r.lease, interrupted: interrupted,
		record: lock.Record{
			Lock: r.ref.Lock, Inventory: r.inventory,
			Template: r.promotion.edit, Configs: r.promotion.configEdits, MinReplicas: r.capacity.minReplicas, Routes: r.traffic.Edits,
		},
		begun: begun{
			canary: r.capacity.canaryStarted, jobs: r.steps.jobsStarted, fullLoad: r.capacity.fullLoad,
			stable: r.promotion.creating, resumed: r.promotion.resumed,
		},
	}
	ending = w.run(ctx, ending)
	r.notifier.notifyResult(ctx, ending, w.rollbackTook())
	return ending
}

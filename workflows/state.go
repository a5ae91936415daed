package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// rollout is the state of one workflow run.
type rollout struct {
	request protocol.Request
	status  spec.Status
	memo    protocol.Memo
	// searchable is set when Temporal knows the search attributes: upserting unknown ones would stall the workflow.
	searchable bool

	plan    activities.Planned
	subject activities.Subject
	made    lock.Inventory

	// What has been started, and so must be undone.
	lockTried     bool
	canaryStarted time.Time
	floor         *lock.MinReplicasEdit
	promotion     *lock.TemplateEdit
	configEdits   []lock.ConfigEdit
	keepBackups   bool
	creating      bool
	jobsStarted   int

	// step is the present one, and gateEnds is set while an approval is awaited.
	step     int
	gateEnds time.Time

	stable activities.Sighting
	// peak is the most pods that stable has had.
	peak     int32
	weight   spec.Percent
	fullLoad bool
	// madeRoom is set once the canary's pods have gone ahead of the promotion's end.
	madeRoom bool
	size     activities.Scaled
	resizing workflow.Mutex
	// following is set while the watch acts on what it has seen.
	following                    bool
	watching, judges, announcing workflow.WaitGroup
	judging                      judging
	routing                      routing
	expiry                       expiry
	// testedImages are the image IDs of the canary that passed.
	testedImages []string

	rollbackBegan, trafficEnded time.Time
	// forced removes the canary even if it may still be needed.
	forced bool

	approved, skipping, passed bool
	// stopped is why the rollout was interrupted, and interrupt ends whatever it is doing.
	stopped   *verdict.Verdict
	interrupt workflow.CancelFunc
	// cancelled is the context that Temporal cancels.
	cancelled  workflow.Context
	signals    workflow.Selector
	continuing bool
	// These are nil until the lock is taken.
	stopRenewing, stopSharing workflow.CancelFunc
	// answer is to the last control that came through the Lease.
	answer lock.Answer
}

func newRollout(ctx workflow.Context, request protocol.Request) *rollout {
	request = request.WithDefaults()
	return &rollout{
		request: request,
		status: spec.Status{
			Namespace: request.Namespace, Deployment: request.Deployment, Outcome: spec.Running,
			Traffic: request.Traffic.Mode, Promote: request.Promote, Phase: spec.PhasePlanning, StartedAt: workflow.Now(ctx),
			Warnings: append([]string{}, request.Origin.Warnings...), NotApplied: request.Origin.NotApplied, Steps: []spec.StepStatus{},
		},
		resizing: workflow.NewMutex(ctx),
		routing:  routing{turn: workflow.NewMutex(ctx)},
		watching: workflow.NewWaitGroup(ctx), judges: workflow.NewWaitGroup(ctx), announcing: workflow.NewWaitGroup(ctx), cancelled: ctx,
	}
}

func (r *rollout) stoppable(ctx workflow.Context) workflow.Context {
	ctx, r.interrupt = workflow.WithCancel(ctx)
	return ctx
}

// stop interrupts the rollout. The first reason stands.
func (r *rollout) stop(why *verdict.Verdict) {
	if r.mayHaveExpired(why) {
		r.expiry.lost = why
	} else if r.stopped == nil {
		r.stopped = why
	}
	r.interrupt()
}

package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// longHistory leaves room for the rest of a rollout below 2,000 events. Waiting adds none, but each resizing of stable does.
const longHistory = 1200

// errContinue ends this run, to go on in a new one: at the same gate, or with a new canary after an expiry.
var errContinue = errors.New("the history is long")

// IsZero keeps the key out of what a rollout with no expiry carries.
func (e *expiry) IsZero() bool { return e == nil || e.Count == 0 && !e.Suspended }

// carried points at all that a rollout knows while it waits at a gate. It is stored in histories.
type carried struct {
	Status        *spec.Status           `json:"status"`
	Memo          *protocol.Memo         `json:"memo"`
	Searchable    *bool                  `json:"searchable"`
	Plan          *plan.Plan             `json:"plan"`
	Ref           *observe.RolloutRef    `json:"subject"`
	Inventory     *lock.Inventory        `json:"made"`
	CanaryStarted *time.Time             `json:"canaryStarted"`
	MinReplicas   **lock.MinReplicasEdit `json:"floor,omitempty"`
	JobsStarted   *int                   `json:"jobsStarted"`
	Step          *int                   `json:"step"`
	GateEnds      *time.Time             `json:"gateEnds"`
	Stable        *observe.StableState   `json:"stable"`
	Peak          *int32                 `json:"peak"`
	Weight        *spec.Percent          `json:"weight"`
	Size          *observe.CanarySize    `json:"size"`
	Judging       *judgingState          `json:"judging"`
	Routing       *routeState            `json:"routing"`
	Approved      *bool                  `json:"approved"`
	Skipping      *bool                  `json:"skipping"`
	Passed        *bool                  `json:"passed"`
	Expiry        *expiry                `json:"expiry,omitzero"`
	Answer        *lock.Answer           `json:"answer,omitzero"`
}

func (r *rollout) carried() *carried {
	return &carried{
		Status: &r.status, Memo: &r.memo, Searchable: &r.searchable,
		Plan: &r.plan, Ref: &r.ref, Inventory: &r.inventory, Stable: &r.stable, Passed: &r.passed, Expiry: &r.expiry,
		CanaryStarted: &r.capacity.canaryStarted, MinReplicas: &r.capacity.minReplicas,
		Peak: &r.capacity.peak, Weight: &r.capacity.weight, Size: &r.capacity.size,
		Step: &r.steps.current, GateEnds: &r.steps.gateEnds, JobsStarted: &r.steps.jobsStarted,
		Approved: &r.controls.approved, Skipping: &r.controls.skipping,
		Judging: &r.judging.judgingState, Routing: &r.traffic.routeState, Answer: &r.lease.answer,
	}
}

// shouldContinue is true once the history is long, at a moment when nothing is being written.
func (s *steps) shouldContinue(ctx workflow.Context) bool {
	isWriting := s.capacity.following || s.traffic.joined() && !s.traffic.Settled
	return workflow.GetInfo(ctx).GetCurrentHistoryLength() > longHistory && !isWriting
}

// continueAsNew returns nil if the rollout was stopped meanwhile, and must wind down after all.
func (r *rollout) continueAsNew(ctx workflow.Context) error {
	r.continuing = true
	r.interrupt()
	r.watching.Wait(ctx)
	r.judging.running.Wait(ctx)
	r.notifier.sending.Wait(ctx)
	for r.controls.signals.HasPending() {
		r.controls.signals.Select(ctx)
	}
	if r.stopped != nil || r.cancelled.Err() != nil {
		return nil
	}
	next := r.request
	var err error
	next.Continued, err = json.Marshal(r.carried())
	if err != nil {
		r.stop(r.verdictFor(err))
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, protocol.RolloutWorkflow, next)
}

func (r *rollout) isContinued(ctx workflow.Context) bool {
	return r.request.Continued != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != ""
}

// carryOn restores the earlier run's state, starts its goroutines again, and goes on from the same step.
func (r *rollout) carryOn(ctx workflow.Context) error {
	state := r.request.Continued
	r.request.Continued, r.lockTried = nil, true
	if err := json.Unmarshal(state, r.carried()); err != nil {
		return err
	}
	r.lease.keep(ctx, true)
	r.lease.shareProgress(ctx)
	if r.expiry.Repeating {
		if err := cmp.Or(r.controls.listen(ctx), r.repeatStep(ctx)); err != nil {
			return err
		}
		r.capacity.watch(ctx)
		r.judging.keepJudging(ctx)
		return r.stepAndPromote(ctx)
	}
	r.capacity.watch(ctx)
	r.judging.keepJudging(ctx)
	if r.traffic.joined() {
		r.traffic.guardRoutes(ctx)
	}
	r.showDetails(ctx)
	if err := r.controls.listen(ctx); err != nil {
		return err
	}
	return r.stepAndPromote(ctx)
}

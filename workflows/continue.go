package workflows

import (
	"cmp"
	"encoding/json"
	"errors"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/lock"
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
	Plan          *activities.Planned    `json:"plan"`
	Subject       *activities.Subject    `json:"subject"`
	Made          *lock.Inventory        `json:"made"`
	CanaryStarted *time.Time             `json:"canaryStarted"`
	Floor         **lock.MinReplicasEdit `json:"floor,omitempty"`
	JobsStarted   *int                   `json:"jobsStarted"`
	Step          *int                   `json:"step"`
	GateEnds      *time.Time             `json:"gateEnds"`
	Stable        *activities.Sighting   `json:"stable"`
	Peak          *int32                 `json:"peak"`
	Weight        *spec.Percent          `json:"weight"`
	Size          *activities.Scaled     `json:"size"`
	Judging       *judging               `json:"judging"`
	Routing       *routing               `json:"routing"`
	Approved      *bool                  `json:"approved"`
	Skipping      *bool                  `json:"skipping"`
	Passed        *bool                  `json:"passed"`
	Expiry        *expiry                `json:"expiry,omitzero"`
	Answer        *lock.Answer           `json:"answer,omitzero"`
}

func (r *rollout) carried() *carried {
	return &carried{
		Status: &r.status, Memo: &r.memo, Searchable: &r.searchable, Plan: &r.plan, Subject: &r.subject, Made: &r.made, CanaryStarted: &r.canaryStarted,
		Floor: &r.floor, JobsStarted: &r.jobsStarted, Step: &r.step, GateEnds: &r.gateEnds, Stable: &r.stable, Peak: &r.peak, Weight: &r.weight,
		Size: &r.size, Judging: &r.judging, Routing: &r.routing, Approved: &r.approved, Skipping: &r.skipping, Passed: &r.passed,
		Expiry: &r.expiry, Answer: &r.answer,
	}
}

// shouldContinue waits for a moment at which nothing is being written.
func (r *rollout) shouldContinue(ctx workflow.Context) bool {
	return workflow.GetInfo(ctx).GetCurrentHistoryLength() > longHistory && !r.following && (r.routing.Edits == nil || r.routing.Settled)
}

// continueAsNew returns nil if the rollout was stopped meanwhile, and must wind down after all.
func (r *rollout) continueAsNew(ctx workflow.Context) error {
	r.continuing = true
	r.interrupt()
	r.watching.Wait(ctx)
	r.judges.Wait(ctx)
	r.announcing.Wait(ctx)
	for r.signals.HasPending() {
		r.signals.Select(ctx)
	}
	if r.stopped != nil || r.cancelled.Err() != nil {
		return nil
	}
	next := r.request
	var err error
	if next.Continued, err = json.Marshal(r.carried()); err != nil {
		r.stop(r.verdictFor(err))
		return nil
	}
	return workflow.NewContinueAsNewError(ctx, protocol.RolloutWorkflow, next)
}

func (r *rollout) isContinued(ctx workflow.Context) bool {
	return r.request.Continued != nil && workflow.GetInfo(ctx).ContinuedExecutionRunID != ""
}

// carryOn starts again what ran beside the gate, and goes on from there.
func (r *rollout) carryOn(ctx workflow.Context) error {
	state := r.request.Continued
	r.request.Continued, r.lockTried = nil, true
	if err := json.Unmarshal(state, r.carried()); err != nil {
		return err
	}
	r.keepLock(ctx, true)
	r.shareProgress(ctx)
	if r.expiry.Repeating {
		if err := cmp.Or(r.listen(ctx), r.repeatStep(ctx)); err != nil {
			return err
		}
		r.watch(ctx)
		r.keepJudging(ctx)
		return r.stepAndPromote(ctx)
	}
	r.watch(ctx)
	r.keepJudging(ctx)
	if r.routing.Edits != nil {
		r.guardRoutes(ctx)
	}
	r.showDetails(ctx)
	if err := r.listen(ctx); err != nil {
		return err
	}
	return r.stepAndPromote(ctx)
}

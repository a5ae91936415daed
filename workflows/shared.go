package workflows

import (
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// shared is what the parts of a rollout have in common. Each part keeps the rest of its state to itself.
type shared struct {
	*eventLog
	request protocol.Request
	// own is what the request said before it got settings and defaults. It is nil in a rollout that began before there were settings.
	own  *spec.Rollout
	plan plan.Plan
	// ref is how activities are told of this rollout.
	ref observe.RolloutRef
	// inventory is as in the Lease. lockTried is set once that may exist, and so must be released.
	inventory lock.Inventory
	lockTried bool
	expiry    expiry

	// stable is as the watch last saw it.
	stable observe.StableState
	// passed is set once the canary has passed every step.
	passed bool
	// madeRoom is set once the canary's pods have been removed to free nodes for the promotion.
	madeRoom bool
	// continuing is set while this run ends to continue as new.
	continuing bool

	// stopped is why the rollout was interrupted, and interrupt cancels whatever it is doing.
	stopped   *verdict.Verdict
	interrupt workflow.CancelFunc
	// watching has the goroutines that may write to the cluster beside the steps.
	watching workflow.WaitGroup
}

func newShared(ctx workflow.Context, request protocol.Request) *shared {
	own, request := request.Rollout, request.WithDefaults()
	return &shared{eventLog: newEventLog(ctx, request), request: request, own: &own, watching: workflow.NewWaitGroup(ctx)}
}

func (s *shared) stages() []plan.Stage { return s.plan.StagesFor(s.request.Steps) }

func (s *shared) stoppable(ctx workflow.Context) workflow.Context {
	ctx, s.interrupt = workflow.WithCancel(ctx)
	return ctx
}

// stop interrupts the rollout. The first reason stands.
func (s *shared) stop(why *verdict.Verdict) {
	if s.mayHaveExpired(why) {
		s.expiry.lost = why
	} else if s.stopped == nil {
		s.stopped = why
	}
	s.interrupt()
}

// commandTarget is how a command names this rollout.
func (s *shared) commandTarget() string { return commandTarget(s.request) }

func (s *shared) verdictFor(err error) *verdict.Verdict {
	return verdictFor(err, s.ref.Stable.Templates, s.lockTried)
}

// stopWork returns once nothing but the caller writes to the cluster.
func (s *shared) stopWork(ctx workflow.Context) {
	s.interrupt()
	s.status.Phase, s.status.Paused, s.status.Until, s.status.Gate = spec.PhaseCleaningUp, false, time.Time{}, spec.Gate{}
	s.watching.Wait(ctx)
}

func commandTarget(request protocol.Request) string {
	return strings.TrimSpace(request.Deployment + " -n " + request.Namespace + " " + request.Member.Where)
}

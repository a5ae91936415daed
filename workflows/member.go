package workflows

import (
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// The signals between a release and its rollouts.
const newsSignal, proceedSignal = "target-news", "wave-passed"

// waveRounds is how often a wave's rollouts report that they have passed. They report again once all have,
// because the first report may be hours old by then.
const waveRounds = 2

// news is what a rollout signals to its release. With no Gate and no Failure, it says that the canary has passed.
type news struct {
	Target  int              `json:"target"`
	Gate    string           `json:"gate,omitempty"`
	Failure *verdict.Verdict `json:"failure,omitempty"`
}

// signalRelease does not wait for an answer: a release that is gone has cancelled its rollouts.
func signalRelease(ctx workflow.Context, request protocol.Request, sent news) {
	if parent := workflow.GetInfo(ctx).ParentWorkflowExecution; parent != nil && request.Member.Release != "" && !request.Undo {
		sent.Target = request.Member.Target
		workflow.SignalExternalWorkflow(ctx, parent.ID, parent.RunID, newsSignal, sent)
	}
}

// awaitWave keeps a canary that has passed, and goes on judging it, until the others of its group have passed too.
func (s *steps) awaitWave(ctx workflow.Context) error {
	options := workflow.SignalChannelOptions{Description: "Only its release sends this"}
	proceed := workflow.GetSignalChannelWithOptions(ctx, proceedSignal, options)
	s.setPhase(ctx, spec.PhaseAwaitingWave, time.Duration(spec.MaxWait),
		"The canary has passed: waiting for the others of release %s", s.request.Member.Release)
	for round := 1; round <= waveRounds; round++ {
		s.status.Phase = spec.PhaseAwaitingWave
		signalRelease(ctx, s.request, news{})
		if err := awaitPeople(ctx, "the others of its wave", spec.MaxWait, func() bool { return proceed.Len() >= round }); err != nil {
			return err
		}
		if err := s.confirm(ctx); err != nil {
			return err
		}
	}
	return nil
}

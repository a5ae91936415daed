package plan

import (
	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/spec"
)

// A Stage is one share of traffic that the workflow gives the canary, holds and judges.
type Stage struct {
	// Step is its number in the request and the status, from 1.
	Step  int           `json:"step"`
	Split route.Split   `json:"split"`
	Hold  spec.Duration `json:"hold"`
	// ApprovalTimeout is set if the stage ends at a gate.
	ApprovalTimeout *spec.Duration `json:"approvalTimeout,omitempty"`
}

// StagesFor returns the plan's stages. A plan that was stored without any gets them from the steps, which must have their defaults.
func (p Plan) StagesFor(steps []spec.Step) []Stage {
	if p.Stages != nil {
		return p.Stages
	}
	return stagesOf(steps)
}

func stagesOf(steps []spec.Step) (stages []Stage) {
	for i, step := range steps {
		stage := Stage{Step: i + 1, Split: route.Split{Weight: step.Weight, Header: step.Header}, Hold: ptr.Deref(step.Hold, 0)}
		if step.Approval != nil {
			stage.ApprovalTimeout = step.Approval.Timeout
		}
		stages = append(stages, stage)
	}
	return stages
}

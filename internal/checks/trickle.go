package checks

import (
	"time"

	"github.com/serin-rollouts/serin/spec"
)

// TrickleGoal is what the workflow wants to know while the canary gets only a trickle.
type TrickleGoal struct {
	// Measure asks for stable's request rate, as soon as the canary has a ready pod.
	Measure bool `json:"measure,omitempty"`
	// Requests and Patience ask whether the share may grow, as in judge.Traffic.TrickleMayGrow.
	Requests int64         `json:"requests,omitempty"`
	Patience spec.Duration `json:"patience,omitempty"`
}

// CountsErrors reports whether a check can fail the canary on its first few errors, which is what a trickle is for.
func (p Plan) CountsErrors() bool {
	index := p.indexOf(spec.CheckErrors)
	return index >= 0 && !p.Checks[index].Advisory
}

// meetsTrickleGoal lets no doubt hold the canary back beyond Due: some doubts take the step's whole share to clear.
func (r *Runner) meetsTrickleGoal(now time.Time) bool {
	trickle, patience := r.goal.Trickle, time.Duration(r.goal.Trickle.Patience)
	switch {
	case trickle.Measure:
		return r.state.StablePerSecond != nil && !r.state.ServingSince.IsZero()
	case r.goal.Due.IsZero():
		return false
	case !now.Before(r.goal.Due.Add(r.state.Traffic.TrickleOvertime(patience))):
		return true
	}
	for index, check := range r.plan.Checks {
		if result := r.result(index); !check.Advisory && (result.memory.InDoubt || result.status.State == spec.CheckSourceError) {
			return false
		}
	}
	return r.state.Traffic.TrickleMayGrow(trickle.Requests, patience)
}

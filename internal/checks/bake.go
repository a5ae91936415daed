package checks

import (
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// ForBake derives a bake's checks from the canary's. Its state has only what stable did, and all pods then count as the canary.
func ForBake(plan Plan, canary State) (Plan, State) {
	canary.advance(plan, Goal{})
	bake, memories := plan, []Memory(nil)
	bake.Checks, bake.Baking, bake.Variables.Canary = nil, true, plan.Variables.Deployment
	for index, check := range plan.Checks {
		if cannotBake := kindOf(check.Check).cannotBake; cannotBake == nil || !cannotBake(check.Check) {
			bake.Checks, memories = append(bake.Checks, check), append(memories, canary.Memory[index].asPast(canary.Traffic.PastLoad()))
		}
	}
	state := NewState(bake)
	state.Traffic, state.Memory, state.ReleasedAt = canary.Traffic.AsPast(), memories, canary.ServingSince
	return bake, state
}

func (m Memory) asPast(load float64) Memory {
	past := Memory{NextQuery: m.NextQuery}
	if m.Traffic != nil {
		past.Traffic = new(m.Traffic.AsPast())
	}
	if m.Logs != nil {
		past.Logs = &logsMemory{Logs: m.Logs.AsPast()}
	}
	if m.Gauge != (judge.Gauge{}) {
		past.Past = &pastUsage{Used: m.Gauge.Stable, Load: load}
	}
	return past
}

// BakeGoal only watches for harm.
var BakeGoal = Goal{Step: 1, Promoting: true}

// Unsettled says why the checks cannot tell that all is well, or nothing.
func (r *Runner) Unsettled(now time.Time) string {
	for index, check := range r.plan.Checks {
		result := r.result(index)
		state, isWitness := result.status.State, check.Errors != nil || kindOf(check.Check).isWitness
		switch {
		case check.Advisory:
		case state == spec.CheckSourceError:
			return "check " + check.Name + " cannot be read: " + result.status.Summary
		case result.memory.InDoubt:
			return "check " + check.Name + " is in doubt: " + result.status.Summary
		case r.isOverdue(index, now):
			return "check " + check.Name + " was not read at its end, as no worker ran"
		case isWitness && r.needsProof(check) && state != spec.CheckPassing && !result.mayLackData():
			return "check " + check.Name + " has too little to judge by: " + result.status.Summary
		}
	}
	return ""
}

// isOverdue reports that the check's state is from before a sleep, or from a worker that has gone.
func (r *Runner) isOverdue(index int, now time.Time) bool {
	return slices.ContainsFunc(r.schedules, func(s *schedule) bool {
		wasDue := now.Sub(s.due) > maxPollGap && now.Sub(r.state.Memory[s.indexes[0]].NextQuery) > maxPollGap
		return slices.Contains(s.indexes, index) && !s.idle && wasDue
	})
}

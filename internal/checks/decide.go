package checks

import (
	"cmp"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// longestBlind is how long a source may fail without a break, unless the evidence timeout is shorter.
const longestBlind = 2 * time.Minute

// Goal is what the workflow wants of the checks now.
type Goal struct {
	// Step counts from 1.
	Step int `json:"step"`
	// Last is set for the step that must prove the canary, and LastHold is that step's hold.
	Last     bool          `json:"last,omitempty"`
	LastHold spec.Duration `json:"lastHold,omitempty"`
	// Due is when to report that the step may end. If it is zero, the checks only watch.
	Due time.Time `json:"due,omitzero"`
	// NoUserTraffic is set for a step that sends the canary no user's request, so that the checks which count requests wait for none.
	NoUserTraffic bool `json:"dark,omitempty"`
	// Round goes up when the weights have been wrong. What the step has measured is then dropped.
	Round int `json:"round,omitempty"`
	// Skipping is set when someone has promoted by hand. No proof is needed then, and a doubt still holds.
	Skipping bool `json:"skipping,omitempty"`
	// Promoting needs no more evidence, so a failing source is no reason to turn back.
	Promoting bool `json:"promoting,omitempty"`
}

// decide reports whether the runner's work is over, for better or worse.
func (r *Runner) decide(now time.Time, elapsed time.Duration) bool {
	if r.state.Verdict = cmp.Or(r.failure(), r.blindness(elapsed)); r.state.Verdict != nil {
		return true
	}
	if r.goal.Due.IsZero() || now.Before(r.goal.Due) {
		return false
	}
	r.state.Waited += min(elapsed, now.Sub(r.goal.Due))
	met := true
	for place := range r.plan.Checks {
		if r.clear(place) {
			continue
		}
		if met, r.state.Verdict = false, r.giveUpOn(place); r.state.Verdict != nil {
			return true
		}
	}
	return met
}

func (r *Runner) failure() *verdict.Verdict {
	for _, status := range r.state.Checks {
		if status.State == spec.CheckFailed && !status.Advisory {
			return verdictOf(status)
		}
	}
	return nil
}

// verdictOf is for a check that has failed.
func verdictOf(status spec.CheckStatus) *verdict.Verdict {
	failure := verdict.New(spec.Failed, spec.Cause(status.Kind), "%s", status.Summary)
	if !status.Kind.BuiltIn() { // the others' summaries say what they are about
		failure.Reason = "check " + status.Name + ": " + failure.Reason
	}
	if status.Query != "" {
		failure.Details = []string{words.Line(status.Query, longestMessage)}
	}
	return failure
}

func (r *Runner) blindness(elapsed time.Duration) *verdict.Verdict {
	for place, check := range r.plan.Checks {
		if r.state.Checks[place].State != spec.CheckSourceError {
			continue
		}
		r.state.FailingFor[place] += elapsed
		tooLong := r.state.FailingFor[place] > min(longestBlind, time.Duration(r.plan.EvidenceTimeout))
		if tooLong && !check.Advisory && !r.goal.Promoting && !r.scalesRegardless(check) {
			return r.sourceError(place)
		}
	}
	return nil
}

// scalesRegardless reports a check that only harm may stop. Pods that are needed must not be taken away for a source that is down.
func (r *Runner) scalesRegardless(check Check) bool { return r.plan.Scaling && check.BestEffort }

func (r *Runner) sourceError(place int) *verdict.Verdict {
	return verdict.New(spec.Inconclusive, spec.CauseSourceError, "check %s could not be read for %s: %s",
		r.plan.Checks[place].Name, rounded(r.state.FailingFor[place]), r.state.Checks[place].Summary)
}

func (r *Runner) needsProof(check Check) bool {
	return !check.BestEffort && !r.goal.Skipping && (!r.goal.NoUserTraffic || !countsRequests(check.Check))
}

// clear reports whether a check lets the step end. Only a reading that began after the hold can say so.
func (r *Runner) clear(place int) bool {
	result := r.result(place)
	check, state, needsProof := result.check, result.status.State, r.needsProof(result.check)
	stale := slices.ContainsFunc(r.schedules, func(s *schedule) bool {
		nothingToWaitFor := s.idle && r.goal.Skipping
		return slices.Contains(s.places, place) && s.asked.Before(r.goal.Due) && !nothingToWaitFor
	})
	switch {
	case check.Advisory:
		return true
	case r.scalesRegardless(check):
		return !stale && !result.memory.InDoubt || r.timedOut()
	case stale, state == spec.CheckSourceError, result.memory.InDoubt:
		return false
	default:
		return !needsProof || state == spec.CheckPassing ||
			state == spec.CheckNoData && (check.NoData == spec.NoDataPass || result.memory.Waived)
	}
}

// hasNothingToRead reports a check that has spoken before, and of which no further reading is on its way.
func (r *Runner) hasNothingToRead(place int) bool {
	return r.state.Checks[place].State != spec.CheckPending &&
		slices.ContainsFunc(r.schedules, func(s *schedule) bool { return s.idle && slices.Contains(s.places, place) })
}

func (r *Runner) timedOut() bool { return r.state.Waited > time.Duration(r.plan.EvidenceTimeout) }

// giveUpOn returns nil while the check may yet clear in time.
func (r *Runner) giveUpOn(place int) *verdict.Verdict {
	result := r.result(place)
	check, status := result.check, result.status
	var shortfall string
	var hopeless bool
	if explain := kindOf(check.Check).shortfall; explain != nil {
		shortfall, hopeless = explain(r.counted(check.source()))
	}
	isExcused := status.State == spec.CheckNoData && (check.NoData == spec.NoDataPass || result.memory.Waived)
	switch {
	case r.scalesRegardless(check):
		return nil
	case status.State == spec.CheckSourceError:
		if r.timedOut() {
			return r.sourceError(place)
		}
		return nil
	case result.memory.InDoubt:
		if r.timedOut() || hopeless && check.MissingRequests != nil {
			return verdict.New(spec.Inconclusive, spec.CauseInDoubt, "check %s is still in doubt: %s", check.Name, status.Summary)
		}
		return nil
	case r.timedOut() && r.hasNothingToRead(place):
		return verdict.New(spec.Inconclusive, spec.CauseNoData, "check %s had no ready pods to ask about for %s", check.Name, rounded(r.state.Waited))
	case !r.needsProof(check), isExcused, status.State == spec.CheckPassing: // its last reading is on its way
		return nil
	case !r.timedOut() && (!hopeless || status.State != spec.CheckNoData):
		return nil
	}
	outcome := spec.Inconclusive
	if check.NoData == spec.NoDataFail {
		outcome = spec.Failed
	}
	if status.State != spec.CheckNoData {
		shortfall = ""
	}
	return verdict.New(outcome, spec.CauseNoData, "check %s has too little to judge by: %s", check.Name, cmp.Or(shortfall, status.Summary))
}

func rounded(duration time.Duration) spec.Duration {
	if duration > 10*time.Minute {
		return spec.Duration(duration.Round(time.Minute))
	}
	return spec.Duration(duration.Round(time.Second))
}

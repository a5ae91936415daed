package checks

import (
	"cmp"
	"slices"
	"time"

	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// maxOutage is how long a source may keep failing, unless the evidence timeout is shorter.
const maxOutage = 2 * time.Minute

// Goal is what the workflow wants of the checks now.
type Goal struct {
	// Step counts from 1.
	Step int `json:"step"`
	// Last is set for the step that must prove the canary, and LastHold is that step's hold.
	Last     bool          `json:"last,omitempty"`
	LastHold spec.Duration `json:"lastHold,omitempty"`
	// Due is when the step's hold ends. From then on the runner may report that the step is done. If it is zero, the checks only watch.
	Due time.Time `json:"due,omitzero"`
	// NoUserTraffic is set for a step that sends the canary no user's request, so that the checks which count requests wait for none.
	NoUserTraffic bool `json:"dark,omitempty"`
	// Round goes up when the route has had the wrong weights. What the step has measured is then dropped.
	Round int `json:"round,omitempty"`
	// Skipping is set when someone has promoted by hand. No proof is needed then, but a doubt still holds the promotion back.
	Skipping bool `json:"skipping,omitempty"`
	// Promoting is set once stable is being updated. No more evidence is needed then, so a failing source ends nothing.
	Promoting bool `json:"promoting,omitempty"`
	// Trickle is set before the first step. Due is then when the trickle ends at the latest.
	Trickle TrickleGoal `json:"trickle,omitzero"`
}

// decide reports whether the runner is done: it has a verdict, or every check lets the step end.
func (r *Runner) decide(now time.Time, elapsed time.Duration) bool {
	r.state.Verdict = cmp.Or(r.failure(), r.sourceOutage(elapsed), r.lastingFall())
	if r.state.Verdict != nil {
		return true
	}
	if r.goal.Trickle != (TrickleGoal{}) {
		return r.meetsTrickleGoal(now)
	}
	if r.goal.Due.IsZero() || now.Before(r.goal.Due) {
		return false
	}
	r.state.Waited += min(elapsed, now.Sub(r.goal.Due))
	done := true
	for index := range r.plan.Checks {
		if !r.letsStepEnd(index) {
			done, r.state.Verdict = false, cmp.Or(r.state.Verdict, r.giveUpOn(index))
		}
	}
	return done || r.state.Verdict != nil
}

func (r *Runner) failure() *verdict.Verdict {
	for _, status := range r.state.Checks {
		if status.State != spec.CheckFailed || status.Advisory {
			continue
		}
		failure := verdict.New(spec.Failed, spec.Cause(status.Kind), "%s", status.Summary)
		if !status.Kind.BuiltIn() { // a built-in check's summary already says what it is about
			failure.Reason = "check " + status.Name + ": " + failure.Reason
		}
		if status.Query != "" {
			failure.Details = []string{words.Line(status.Query, maxMessage)}
		}
		return failure
	}
	return nil
}

func (r *Runner) sourceOutage(elapsed time.Duration) *verdict.Verdict {
	for index, check := range r.plan.Checks {
		if r.state.Checks[index].State != spec.CheckSourceError {
			continue
		}
		r.state.FailingFor[index] += elapsed
		tooLong := r.state.FailingFor[index] > min(maxOutage, time.Duration(r.plan.EvidenceTimeout))
		if tooLong && !check.Advisory && !r.goal.Promoting && !r.stopsOnlyOnHarm(check) {
			return r.sourceError(index)
		}
	}
	return nil
}

// stopsOnlyOnHarm reports whether only harm may make the check stop a scaling. A failing source must not take needed pods away.
func (r *Runner) stopsOnlyOnHarm(check Check) bool { return r.plan.Scaling && check.BestEffort }

func (r *Runner) sourceError(index int) *verdict.Verdict {
	return verdict.New(spec.Inconclusive, spec.CauseSourceError, "check %s could not be read for %s: %s",
		r.plan.Checks[index].Name, rounded(r.state.FailingFor[index]), r.state.Checks[index].Summary)
}

func (e *env) stillInDoubt(index int) *verdict.Verdict {
	return verdict.New(spec.Inconclusive, spec.CauseInDoubt, "check %s is still in doubt: %s",
		e.plan.Checks[index].Name, e.state.Checks[index].Summary)
}

func (r *Runner) needsProof(check Check) bool {
	return !check.BestEffort && !r.goal.Skipping && (!r.goal.NoUserTraffic || !countsRequests(check.Check))
}

// letsStepEnd reports whether a check lets the step end. That takes a reading that began after the hold.
func (r *Runner) letsStepEnd(index int) bool {
	result := r.result(index)
	check, state := result.check, result.status.State
	stale := slices.ContainsFunc(r.schedules, func(s *schedule) bool {
		nothingToWaitFor := s.idle && r.goal.Skipping
		return slices.Contains(s.indexes, index) && s.asked.Before(r.goal.Due) && !nothingToWaitFor
	})
	switch {
	case check.Advisory:
		return true
	case r.stopsOnlyOnHarm(check):
		return !stale && !result.memory.InDoubt || r.timedOut()
	case stale, state == spec.CheckSourceError, result.memory.InDoubt:
		return false
	default:
		return !r.needsProof(check) || state == spec.CheckPassing || result.mayLackData()
	}
}

// hasNothingToRead reports whether a check has had a result, and now has no pods to read.
func (r *Runner) hasNothingToRead(index int) bool {
	return r.state.Checks[index].State != spec.CheckPending &&
		slices.ContainsFunc(r.schedules, func(s *schedule) bool { return s.idle && slices.Contains(s.indexes, index) })
}

func (r *Runner) timedOut() bool { return r.state.Waited > time.Duration(r.plan.EvidenceTimeout) }

// giveUpOn returns the verdict on a check that holds the step back, or nil while there is still time for it.
func (r *Runner) giveUpOn(index int) *verdict.Verdict {
	result := r.result(index)
	check, status := result.check, result.status
	var whyNoProof string
	var hopeless bool
	if explain := kindOf(check.Check).whyNoProof; explain != nil {
		whyNoProof, hopeless = explain(r.statsOf(check.source()))
	}
	switch {
	case r.stopsOnlyOnHarm(check):
		return nil
	case status.State == spec.CheckSourceError && r.timedOut():
		return r.sourceError(index)
	case status.State == spec.CheckSourceError:
		return nil
	case result.memory.InDoubt && (r.timedOut() || hopeless && check.MissingRequests != nil):
		return r.stillInDoubt(index)
	case result.memory.InDoubt:
		return nil
	case r.timedOut() && r.hasNothingToRead(index):
		return verdict.New(spec.Inconclusive, spec.CauseNoData, "check %s had no ready pods to ask about for %s",
			check.Name, rounded(r.state.Waited))
	case !r.needsProof(check), result.mayLackData(), status.State == spec.CheckPassing: // its last reading is on its way
		return nil
	case !r.timedOut() && (!hopeless || status.State != spec.CheckNoData):
		return nil
	}
	outcome := spec.Inconclusive
	if check.NoData == spec.NoDataFail {
		outcome = spec.Failed
	}
	if status.State != spec.CheckNoData {
		whyNoProof = ""
	}
	return verdict.New(outcome, spec.CauseNoData, "check %s has too little to judge by: %s", check.Name, cmp.Or(whyNoProof, status.Summary))
}

func rounded(duration time.Duration) spec.Duration {
	if duration > 10*time.Minute {
		return spec.Duration(duration.Round(time.Minute))
	}
	return spec.Duration(duration.Round(time.Second))
}

package checks

import (
	"cmp"
	"context"
	"time"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/metrics"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// pollEvery is the longest wait between polls, and so bounds how late a runner notices a new goal.
	pollEvery = time.Second
	// At most maxPollGap between two polls counts as waiting. A longer gap means that the machine slept.
	maxPollGap = 5 * time.Second
	// maxRetryDelay is how soon a reading that has failed is tried again.
	maxRetryDelay = 10 * time.Second
)

// A schedule says when a reader is read, and how that went.
type schedule struct {
	reader reader
	// indexes are those of its checks in the plan.
	indexes []int
	// busy is set during a reading, and idle while the reader has nothing to read.
	busy, idle bool
	// asked is when the latest finished reading began.
	asked, due time.Time
	// pods is how many its latest reading called, and claim its part of the worker's budget.
	pods  int
	claim float64
}

// An env is what the readers of one Runner share: what to check, the results so far, and the connections.
type env struct {
	plan  Plan
	goal  Goal
	state *State

	access     Access
	caller     *kube.PodCaller
	prometheus *metrics.Prometheus
	closers    []func()
}

// Runner runs the checks of a plan. Only Poll changes the State, so that can be saved between any two polls.
type Runner struct {
	*env
	// wake asks for another poll.
	wake      func()
	schedules []*schedule
	finished  chan func()
	lastPoll  time.Time
	// budgetFreeAt is set in a poll once a reader has to wait for the rollout's budget. Those after it wait too, or it might starve.
	budgetFreeAt time.Time
}

// Open returns a runner that must be closed. It reads the state only from the first poll on.
func Open(plan Plan, goal Goal, state *State, access Access, wake func()) (_ *Runner, err error) {
	caller := access.Client.PodCaller(plan.Variables.Namespace)
	e := &env{plan: plan, goal: goal, state: state, access: access, caller: caller, closers: []func(){caller.Close}}
	if plan.Prometheus != nil {
		e.prometheus, err = access.connect(plan.Variables.Namespace, *plan.Prometheus)
		if err != nil {
			return nil, verdict.New(spec.Inconclusive, spec.CauseSourceError, "Serin can no longer connect to Prometheus: %v", err)
		}
		e.prometheus.NoCache, e.closers = plan.NoCache, append(e.closers, e.prometheus.Close)
	}
	r := &Runner{env: e, wake: wake, finished: make(chan func(), len(plan.Checks))}
	fed := map[Source][]int{}
	for index, check := range plan.Checks {
		if open := kindOf(check.Check).open; open != nil {
			r.schedules = append(r.schedules, &schedule{reader: open(e, index), indexes: []int{index}})
		} else if check.Kind().BuiltIn() || countsRequests(check.Check) {
			fed[check.source()] = append(fed[check.source()], index)
		}
	}
	for source, indexes := range fed {
		r.schedules = append(r.schedules, &schedule{reader: openSource(e, source, indexes), indexes: indexes})
	}
	return r, nil
}

// Close ends its connections.
func (r *Runner) Close() {
	for _, closer := range r.closers {
		closer()
	}
	for _, s := range r.schedules {
		workerBudget.ask(&s.claim, 0)
	}
}

func (e *env) result(index int) result {
	state := e.state
	return result{check: e.plan.Checks[index], status: &state.Checks[index], failures: &state.Failures[index], memory: &state.Memory[index]}
}

// Ask makes the runner decide, from its next readings, whether the step may end. Only the first call has an effect.
func (r *Runner) Ask(now time.Time) {
	if r.goal.Due.IsZero() {
		r.goal.Due = now
	}
}

// Poll records the readings that have finished, and starts those that are due. It is done at a verdict, or when the goal is met.
func (r *Runner) Poll(ctx context.Context, now time.Time, view View) (done bool, again time.Time) {
	var elapsed time.Duration
	if !r.lastPoll.IsZero() {
		elapsed = min(now.Sub(r.lastPoll), maxPollGap)
	}
	r.lastPoll, r.budgetFreeAt = now, time.Time{}
	if r.state.Step < r.goal.Step || r.state.Round != r.goal.Round {
		r.state.StepBegan = now
	}
	r.state.advance(r.plan, r.goal)
	pods := view.readyPods(r.plan, r.goal)
	if r.state.ServingSince.IsZero() && len(pods.Canary) > 0 {
		r.state.ServingSince = now
	}
	for len(r.finished) > 0 {
		(<-r.finished)()
	}
	r.state.StablePerSecond = r.state.Traffic.StablePerSecond(len(pods.Stable))
	for index, check := range r.plan.Checks {
		if judgeView := kindOf(check.Check).judgeView; judgeView != nil {
			judgeView(view, r.result(index))
		}
	}
	if r.decide(now, elapsed) {
		return true, now
	}
	again = now.Add(pollEvery)
	for _, s := range r.schedules {
		if due := r.startIfDue(ctx, s, now, pods); due.After(now) && due.Before(again) {
			again = due
		}
	}
	if r.goal.Due.After(now) && r.goal.Due.Before(again) {
		again = r.goal.Due
	}
	return false, again
}

// startIfDue starts the reading that ends a step at once, unless that would query Prometheus twice in one scrape interval.
func (r *Runner) startIfDue(ctx context.Context, s *schedule, now time.Time, pods readyPods) (due time.Time) {
	if nextQuery := r.state.Memory[s.indexes[0]].NextQuery; now.Before(nextQuery) {
		return nextQuery
	}
	endsStep := !now.Before(r.goal.Due) && s.asked.Before(r.goal.Due)
	if s.busy || now.Before(s.due) && !endsStep {
		return s.due
	}
	if caller, callsPods := s.reader.(podReader); callsPods {
		s.pods = caller.podsToCall(pods)
	}
	if freeAt := cmp.Or(r.budgetFreeAt, r.state.PodReads.freeAt(s.pods)); s.pods > 0 && now.Before(freeAt) {
		r.budgetFreeAt = freeAt
		return freeAt
	}
	read := s.reader.prepare(now, pods)
	s.busy, s.idle = read != nil, read == nil
	if s.idle {
		return now.Add(s.reader.pause())
	}
	if s.pods > 0 {
		r.state.PodReads = r.state.PodReads.with(now, s.pods)
	}
	go func() {
		record, err := read(ctx)
		took := time.Since(now)
		r.finished <- func() {
			if record != nil {
				err = cmp.Or(err, record())
			}
			r.finish(s, now, took, err)
		}
		r.wake()
	}()
	return time.Time{}
}

func (r *Runner) finish(s *schedule, began time.Time, took time.Duration, failure error) {
	wanted := s.withinBudgets(s.reader.pause())
	pause := max(wanted, 2*took) // a slow source is read less often
	if failure != nil {          // retry soon, or with a long interval one error would count as an outage
		wanted = min(wanted, maxRetryDelay)
		pause = max(wanted, 2*took, time.Second)
	}
	s.busy, s.asked, s.due = false, began, began.Add(min(pause, max(wanted, took+time.Second)))
	for _, index := range s.indexes {
		if failure == nil {
			r.state.FailingFor[index] = 0
		} else {
			r.result(index).set(spec.CheckSourceError, errorLine(failure))
		}
	}
}

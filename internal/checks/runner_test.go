package checks

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

const hold = time.Minute

// A scripted reader is told how far into the step its reading began.
type scripted struct {
	runner *Runner
	start  time.Time
	answer func(began time.Duration, r result) error
}

func (scripted) pause() time.Duration { return 25 * time.Second }

func (s scripted) prepare(now time.Time, _ readyPods) readFunc {
	return func(context.Context) (func() error, error) {
		time.Sleep(9 * time.Second) // so one is in flight as the hold ends
		return func() error { return s.answer(now.Sub(s.start), s.runner.result(0)) }, nil
	}
}

// play runs one check through a step on a simulated clock.
func play(t *testing.T, check Check, goal Goal, answer func(began time.Duration, r result) error) (state State, took time.Duration) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		check.HTTP = &spec.HTTPCheck{}
		plan, start := Plan{Checks: []Check{check}, EvidenceTimeout: spec.Duration(10 * time.Minute)}, time.Now()
		state, goal.Due = NewState(plan), start.Add(hold)
		r := &Runner{env: &env{plan: plan, goal: goal, state: &state}, wake: func() {}, finished: make(chan func(), 1)}
		r.schedules = []*schedule{{indexes: []int{0}, reader: scripted{r, start, answer}}}
		for done := false; !done; time.Sleep(time.Second) {
			done, _ = r.Poll(t.Context(), time.Now(), View{})
			took = time.Since(start)
		}
		time.Sleep(time.Minute) // a reading may be under way
	})
	return state, took
}

func TestOnlyAReadingAfterTheHoldEndsAStep(t *testing.T) {
	state, _ := play(t, Check{}, Goal{}, func(began time.Duration, r result) error {
		r.pass("well")
		if began >= hold {
			r.fail("not well")
		}
		return nil
	})
	require.NotNil(t, state.Verdict)
	assert.Equal(t, spec.Failed, state.Verdict.Outcome)
}

func downUntil(end time.Duration) func(time.Duration, result) error {
	return func(began time.Duration, r result) error {
		if began < end && (began < 30*time.Second || began >= 50*time.Second) {
			return errors.New("503")
		}
		r.pass("well")
		return nil
	}
}

func TestFailingSourceHasABudgetThatEachAnswerRenews(t *testing.T) {
	state, took := play(t, Check{}, Goal{}, downUntil(150*time.Second))
	assert.Nil(t, state.Verdict)
	assert.Greater(t, took, 150*time.Second)

	state, _ = play(t, Check{Check: spec.Check{NoData: spec.NoDataPass}}, Goal{}, downUntil(time.Hour))
	assert.Equal(t, spec.CauseSourceError, state.Verdict.Cause)
}

func TestNoModeEndsAStepOverAFailingSourceOrADoubt(t *testing.T) {
	doubtUntil := func(end time.Duration) func(time.Duration, result) error {
		return func(began time.Duration, r result) error {
			r.set(spec.CheckNoData, "too few")
			if began < end {
				r.doubt("a bad second")
			}
			return nil
		}
	}
	for name, mode := range map[string]struct {
		check Check
		goal  Goal
	}{"--checks health": {check: Check{BestEffort: true}}, "serin promote": {goal: Goal{Skipping: true}}} {
		state, _ := play(t, mode.check, mode.goal, downUntil(time.Hour))
		assert.Equal(t, spec.CauseSourceError, state.Verdict.Cause, name)

		state, _ = play(t, mode.check, mode.goal, doubtUntil(time.Hour))
		assert.Equal(t, spec.Inconclusive, state.Verdict.Outcome, name)
		assert.Equal(t, spec.CauseInDoubt, state.Verdict.Cause, name)

		state, took := play(t, mode.check, mode.goal, doubtUntil(3*hold))
		assert.Nil(t, state.Verdict, name)
		assert.InDelta(t, 3.5, took.Minutes(), 0.5, "%s waits for the doubt, and for no proof", name)
	}
}

func TestAdvisoryCheckHoldsNothingBack(t *testing.T) {
	state, took := play(t, Check{Check: spec.Check{Advisory: true}}, Goal{}, downUntil(time.Hour))
	assert.Nil(t, state.Verdict)
	assert.Equal(t, hold, took)
}

func TestNoDataEndsAsTheCheckSays(t *testing.T) {
	for meaning, want := range map[spec.NoData]spec.Outcome{spec.NoDataInconclusive: spec.Inconclusive, spec.NoDataFail: spec.Failed} {
		state, took := play(t, Check{Check: spec.Check{NoData: meaning}}, Goal{}, func(_ time.Duration, r result) error {
			r.set(spec.CheckNoData, "too few")
			return nil
		})
		assert.Equal(t, want, state.Verdict.Outcome)
		assert.Equal(t, spec.CauseNoData, state.Verdict.Cause)
		assert.InDelta(t, 11, took.Minutes(), 0.1)
	}
}

func TestShareFollowsThePodsOrTheRoute(t *testing.T) {
	route := Plan{Weights: []int32{10, 50}}
	assert.InDelta(t, 0.25, splitOf(Plan{ByPods: true}, Goal{Step: 1}, 1, 3).Share, 0)
	assert.InDelta(t, 0.5, splitOf(route, Goal{Step: 2}, 1, 3).Share, 0)
	assert.Zero(t, splitOf(route, Goal{Step: 1, Round: -1}, 1, 3).Share, "the route has no weight for it yet")
	assert.Zero(t, splitOf(route, Goal{Step: 2, Promoting: true}, 1, 3))
	assert.Zero(t, splitOf(Plan{}, Goal{Step: 1}, 1, 3), "a mirror has no share")
}

func TestFailuresAreMaskedAndJoined(t *testing.T) {
	failures := commonest([]spec.FailedRequests{
		{Status: "500", Route: "/users/17", Count: 2}, {Status: "500", Route: "/users/ann@example.com", Count: 3},
		{Status: "404", Route: "/cart?token=abc", Count: 4},
	}, strings.Clone)
	want := []spec.FailedRequests{{Status: "500", Route: "/users/<*>", Count: 5}, {Status: "404", Route: "/cart", Count: 4}}
	assert.Equal(t, want, failures)
}

// rarely is read every five minutes, until it has nothing to read.
type rarely struct {
	runner *Runner
	fails  *int
	idleAt time.Time
}

func (rarely) pause() time.Duration { return 5 * time.Minute }

func (r rarely) prepare(now time.Time, _ readyPods) readFunc {
	if now.After(r.idleAt) {
		return nil
	}
	return func(context.Context) (func() error, error) {
		*r.fails--
		if *r.fails >= 0 {
			return nil, errors.New("a bad moment")
		}
		return func() error {
			r.runner.result(0).pass("fine")
			return nil
		}, nil
	}
}

func playRarely(t *testing.T, fails int, idleAfter time.Duration) (state State) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		plan, start := Plan{Checks: []Check{{Check: spec.Check{HTTP: &spec.HTTPCheck{}}}}, EvidenceTimeout: spec.Duration(time.Hour)}, time.Now()
		state = NewState(plan)
		r := &Runner{env: &env{plan: plan, goal: Goal{Due: start.Add(4 * hold)}, state: &state}}
		r.wake, r.finished = func() {}, make(chan func(), 1)
		r.schedules = []*schedule{{indexes: []int{0}, reader: rarely{r, &fails, start.Add(idleAfter)}}}
		for done := false; !done; time.Sleep(time.Second) {
			done, _ = r.Poll(t.Context(), time.Now(), View{})
			require.Less(t, time.Since(start), 2*time.Hour, "it never ends")
		}
	})
	return state
}

func TestOneErrorOfASourceThatIsSeldomReadEndsNothing(t *testing.T) {
	assert.Nil(t, playRarely(t, 1, time.Hour).Verdict)
}

func TestCheckThatHasPassedAndLostItsPodsTimesOut(t *testing.T) {
	ending := playRarely(t, 0, hold).Verdict

	require.NotNil(t, ending)
	assert.Equal(t, spec.CauseNoData, ending.Cause)
}

func TestQueryWhoseWarmUpOutlastsTheFirstStepIsRefused(t *testing.T) {
	for warmup, refused := range map[time.Duration]bool{10 * time.Minute: false, 11 * time.Minute: true} {
		planner := Planner{Request: spec.Request{}.WithDefaults()}
		planner.Request.Warmup = new(spec.Duration(warmup))

		checkWarmup(&planner, Check{})

		assert.Equal(t, refused, len(planner.Problems) > 0, warmup)
	}
}

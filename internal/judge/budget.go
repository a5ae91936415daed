package judge

// A strictness says how strict one comparison is.
type strictness struct {
	// tolerated is θ₀: the canary's odds of a bad request may be so many times stable's.
	tolerated float64
	// budget is the test's α, as a part of falseAlarm.
	budget float64
	// mustLast keeps each second's evidence capped, so that harm has to go on for several seconds.
	mustLast bool
}

// Errors have half of the false-alarm budget, since they must be caught soonest. All other tests share the other half.
var (
	errorsTest       = strictness{tolerated: tolerated, budget: 1}
	slowTest         = strictness{tolerated: tolerated, budget: 0.2}
	meanTest         = strictness{tolerated: tolerated, budget: 0.1}
	clientErrorsTest = strictness{tolerated: 2, budget: 0.1} // 4xx vary more between clients than errors do between pods
	tracesTest       = strictness{tolerated: tolerated, budget: 0.1}
)

// secondaryBudget scales the budgets of a secondary witness, since it counts the same requests as the primary one.
const secondaryBudget = 0.1

func (r Rules) scale(t strictness) strictness {
	if r.Secondary {
		t.budget *= secondaryBudget
	}
	if r.againstPast {
		t = t.againstPast()
	}
	return t
}

// stakes spreads a test's stake over the steps, so that it reacts afresh in each.
type stakes struct {
	Steps int `json:"steps"`
	// Stake is what the next poll with canary requests lays on the alarm.
	Stake float64 `json:"stake,omitempty"`
}

// nextStep adds the new step's part of the stake.
func (s *stakes) nextStep() {
	s.Steps++
	s.Stake += stakeAtStep(s.Steps)
}

func stakeAtStep(number int) float64 {
	if number == 1 {
		return firstStake
	}
	return stepsStake / float64((number-1)*number)
}

// take returns the stake for the next poll, scaled to the test's budget: any that a new step has added, and that for the time.
func (s *stakes) take(t strictness, ofTime float64) float64 {
	stake := t.budget * (s.Stake + ofTime)
	s.Stake = 0
	return stake
}

package judge

// A test is how strict one comparison is.
type test struct {
	// tolerated is θ₀: the canary's odds of a bad request may be so many times stable's.
	tolerated float64
	// budget is the test's α, as a part of falseAlarm.
	budget float64
}

// Errors have half of the false-alarm budget, since they must be caught soonest. All other tests share the other half.
var (
	errorsTest       = test{tolerated, 1}
	slowTest         = test{tolerated, 0.2}
	meanTest         = test{tolerated, 0.1}
	clientErrorsTest = test{2, 0.1} // clients differ more in their mistakes than pods do in theirs
	tracesTest       = test{tolerated, 0.1}
)

// secondBudget scales the budgets of a witness that counts the same requests as the one that gives the proof.
const secondBudget = 0.1

func (r Rules) scale(t test) test {
	if r.Second {
		t.budget *= secondBudget
	}
	return t
}

// stakes lays a test's stake over the steps.
type stakes struct {
	Steps int `json:"steps"`
	// Stake is what the next poll with canary requests lays on the alarm.
	Stake float64 `json:"stake,omitempty"`
}

// nextStep starts further alarm tests.
func (s *stakes) nextStep() {
	s.Steps++
	s.Stake += stakeAtStep(s.Steps)
}

// take returns the steps' stake with that of the time, scaled to the test's budget.
func (s *stakes) take(t test, ofTime float64) float64 {
	stake := t.budget * (s.Stake + ofTime)
	s.Stake = 0
	return stake
}

func stakeAtStep(number int) float64 {
	if number == 1 {
		return firstStake
	}
	return stepsStake / float64((number-1)*number)
}

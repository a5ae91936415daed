package judge

import "math"

const (
	// A block lasts at least a second, and has at least blockRequests on each side.
	blockRequests = 10
	// noticeable is how much higher, in seconds, the canary's mean must at least be. Nodes differ by less than that.
	noticeable = 0.005
	// recentKeeps is the part of the recent requests that each block carries over to the next.
	recentKeeps = 0.85
)

// The alternatives are chances that a block is slow. Within tolerance that is a half at most.
var slowChances, slowWeights = []float64{0.97, 0.75}, []float64{0.7, 0.3}

// Timing is how many requests took how many seconds in all.
type Timing struct {
	Requests float64 `json:"requests"`
	Seconds  float64 `json:"seconds"`
}

// Mean is in seconds, and 0 without requests.
func (t Timing) Mean() float64 { return t.Seconds / max(t.Requests, 1) }

func (t Timing) plus(other Timing) Timing {
	return Timing{t.Requests + other.Requests, t.Seconds + other.Seconds}
}

func (t Timing) scaled(by float64) Timing { return Timing{by * t.Requests, by * t.Seconds} }

// Timings is both sides over the same seconds.
type Timings struct {
	Canary Timing `json:"canary"`
	Stable Timing `json:"stable"`
}

func (t Timings) plus(other Timings) Timings {
	return Timings{t.Canary.plus(other.Canary), t.Stable.plus(other.Stable)}
}

func (m *Mean) isSlow(t Timings) bool {
	canary, stable := t.Canary.Mean(), t.Stable.Mean()
	return t.Stable.Requests > 0 && canary > max(m.Tolerated, meanTest.tolerated)*stable && canary-stable > noticeable
}

// Mean compares mean latency, which shows a slowdown that crosses no bucket bound. A sum says nothing of the spread of
// its durations, so this is a sign test: it bets on whether each block of requests was slow.
type Mean struct {
	Total Timings `json:"total"`
	// Recent is the last few blocks, and Block the one that is being filled.
	Recent       Timings `json:"recent"`
	Block        Timings `json:"block"`
	BlockSeconds float64 `json:"blockSeconds"`
	// Baseline is what stable did while it had requests.
	Baseline Timing `json:"remembered"`
	// StepRequests are the canary's in the present step.
	StepRequests float64 `json:"stepRequests"`

	// Tolerated is set where the mean may be more times stable's than usual.
	Tolerated float64 `json:"tolerated,omitempty"`

	stakes
	Seconds float64 `json:"seconds"`
	Bet     bet     `json:"bet,omitempty"`
	// Harmful is final.
	Harmful bool `json:"harmful,omitempty"`
}

// Latest is the last few seconds.
func (m *Mean) Latest() Timings { return m.Recent.plus(m.Block) }

// Doubtful reports that the canary has lately been slow, and the next blocks will tell whether it stays so.
func (m *Mean) Doubtful() bool { return m.isSlow(m.Latest()) }

// Satisfied reports whether a step may end.
func (m *Mean) Satisfied() bool { return m.StepRequests >= blockRequests && !m.Doubtful() }

// add takes one poll. If stable is idle, the canary is compared with stable's baseline.
func (m *Mean) add(t strictness, poll Timings, seconds float64, stableIsIdle bool) {
	if m.Harmful {
		return
	}
	m.remember(poll.Stable)
	if stableIsIdle && m.Baseline.Requests > 0 {
		poll.Stable = m.Baseline.scaled(poll.Canary.Requests / m.Baseline.Requests)
	}
	m.Total, m.Block = m.Total.plus(poll), m.Block.plus(poll)
	m.BlockSeconds, m.StepRequests = m.BlockSeconds+seconds, m.StepRequests+poll.Canary.Requests
	if m.BlockSeconds >= aboutOneSecond && min(m.Block.Canary.Requests, m.Block.Stable.Requests) >= blockRequests {
		m.closeBlock(t)
	}
}

func (m *Mean) remember(stable Timing) {
	m.Baseline = m.Baseline.plus(stable)
	if m.Baseline.Requests > baselineRequests {
		m.Baseline = m.Baseline.scaled(baselineRequests / (2 * m.Baseline.Requests))
	}
}

func (m *Mean) closeBlock(t strictness) {
	ratios := signRatios(m.isSlow(m.Block))
	m.Bet.play(m.take(t, timeStake*spread(m.Seconds, m.Seconds+m.BlockSeconds, hour)), slowWeights, ratios)
	m.Recent = Timings{m.Recent.Canary.scaled(recentKeeps), m.Recent.Stable.scaled(recentKeeps)}.plus(m.Block)
	m.Seconds, m.Block, m.BlockSeconds = m.Seconds+m.BlockSeconds, Timings{}, 0
	// If a few requests take most of the time, the side with less traffic misses them in most blocks. So the sums must agree too.
	m.Harmful = m.Bet.wealth() >= 1/falseAlarm && m.isSlow(m.Recent)
	m.Bet.limit(1 / falseAlarm)
}

// signRatios are the log-likelihood ratios of one block in a sign test.
func signRatios(isBad bool) []float64 {
	ratios := make([]float64, len(slowChances))
	for i, chance := range slowChances {
		if !isBad {
			chance = 1 - chance
		}
		ratios[i] = math.Log(2 * chance)
	}
	return ratios
}

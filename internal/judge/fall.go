package judge

import "math"

// longestFall is how many seconds a canary may keep all of the traffic while it finishes far fewer requests than before.
const longestFall = 30.0

// judgeFall is for a canary that has all of the traffic. A sound one finishes at least the fraction least of what was finished before,
// unless traffic has fallen. It looks at the last few seconds, so that a proof from earlier in the step hides nothing.
func (m *Missing) judgeFall(least, seconds float64) {
	needed := surelyChanged
	if m.Fell() {
		needed = changed
	}
	isSteady := !m.knowsSound() || !m.Latest.stableIsIdle() || m.standardErrorsBelowSound(least) < needed
	m.FallSeconds = lasted(!isSteady, m.FallSeconds, seconds)
}

// trackSound adds a poll to LastSound if the canary is known to finish its requests. With no stable, the total must not have fallen.
func (m *Missing) trackSound(poll Window) {
	if !m.Complete || m.IsShort() {
		return
	}
	if !m.Latest.stableIsIdle() || m.knowsSound() && m.standardErrorsBelowSound(1) < changed {
		m.addSound(poll)
	}
}

func (m *Missing) addSound(poll Window) {
	m.LastSound = m.LastSound.atMost(earlierSeconds).plus(poll)
	m.LastSound.NoneLost = true
}

func (m *Missing) knowsSound() bool { return m.LastSound.requests() >= minEarlier }

// standardErrorsBelowSound takes its variance from the expected requests, so that it also holds when none at all are finished.
func (m *Missing) standardErrorsBelowSound(least float64) float64 {
	before := m.LastSound
	expected := before.total().times(least)
	// Where only some pods are read, each counted request stands for several.
	standsFor := max(before.All.Variance/before.All.Mean, m.Latest.All.Variance/max(m.Latest.All.Mean, 1))
	chance := expected.Variance + standsFor*expected.Mean/m.Latest.Seconds
	drift := m.driftSince(before) * expected.Mean
	return (expected.Mean - m.Latest.total().Mean) / math.Sqrt(max(m.Unevenness, 1)*chance+drift*drift)
}

// Fell reports that a canary with all of the traffic has lately finished far fewer requests than before.
func (m *Missing) Fell() bool { return m.FallSeconds > 0 }

// FellForLong reports that it is no longer safe to leave the traffic there, whatever the cause.
func (m *Missing) FellForLong() bool { return max(m.FallSeconds, m.Slump.StuckSeconds) >= longestFall }

// RatesOfFall is what was finished in a second, before the fall and lately.
func (m *Missing) RatesOfFall() (before, lately float64) {
	return m.LastSound.total().Mean, m.Latest.total().Mean
}

package judge

// pastStuckSeconds is how long requests must pile up to count as stuck, when there is only stable's past to compare with.
const pastStuckSeconds = 15.0

// usualInFlight is how many unfinished requests one of stable's pods has while stable gets all of the traffic.
type usualInFlight struct {
	// InFlight is the sum of each pod's unfinished requests, times the seconds.
	InFlight float64 `json:"inFlight,omitempty"`
	// LoadedSeconds are those seconds, times stable's share in each. So a step that takes requests from stable does not lower the result.
	LoadedSeconds float64 `json:"loadedSeconds,omitempty"`
}

func (u *usualInFlight) add(increases []increase, split Split) {
	if !split.known() || split.leavesStableIdle() {
		return
	}
	if u.LoadedSeconds > podSecondsKept {
		u.InFlight, u.LoadedSeconds = u.InFlight/2, u.LoadedSeconds/2
	}
	for _, gain := range increases {
		if !gain.Canary {
			u.InFlight += float64(gain.InFlight) * gain.seconds
			u.LoadedSeconds += (1 - split.Share) * gain.seconds
		}
	}
}

// addPileUp is for a canary that has all of the traffic, and for a bake. Fewer finished requests may then as well be less traffic,
// so it looks only for those that pile up in flight.
func (m *Missing) addPileUp(usual usualInFlight, increases []increase, seconds float64) {
	m.PiledUpSeconds += seconds
	now := inFlightOf(increases).Canary.Rate()
	if usual.LoadedSeconds == 0 || now < pastLeeway*(pastLeeway*stuckTimes*usual.InFlight/usual.LoadedSeconds+stuckMore) {
		m.PiledUpSeconds = 0
	}
	m.Lost = m.Lost || m.PiledUp()
}

// PiledUp reports that the canary has had far more requests in flight than stable used to, for too long.
func (m *Missing) PiledUp() bool { return m.PiledUpSeconds >= pastStuckSeconds }

// stuck compares the canary with stable as it is now.
func stuck(increases []increase) bool {
	inFlight := inFlightOf(increases)
	return inFlight.Canary.Rate() >= stuckTimes*inFlight.Stable.Rate()+stuckMore
}

// inFlightOf has each side's pods as Requests, and what they have in flight as Bad.
func inFlightOf(increases []increase) (inFlight Sides) {
	for _, r := range increases {
		inFlight.add(r.Canary, Tally{1, r.InFlight})
	}
	return inFlight
}

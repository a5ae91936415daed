package judge

import (
	"math"
	"slices"
	"time"
)

// MostMissing is the default of Rules.MostMissing: what a minute of modest traffic can rule out.
const MostMissing = 0.3

const (
	// settleTime is how long proxies may take to learn of a pod or a weight.
	settleTime = 3 * time.Second
	// A shortfall is clear at so many nats, over at least so many seconds.
	clearShortfall, shortfallSeconds = 9.0, 5.0
	// wrongShareProof is the chance that a canary which loses as many requests as may be missing still shows its share.
	wrongShareProof = 0.001
	// These are in standard errors: a rate has changed, has surely changed, is as it was predicted, or is not steady.
	changed, surelyChanged, asPredicted, unsteady = 2.0, 3.7, 2.0, 2.7
	// Stable has gained the canary's requests from so many on. That lets a canary pass, and one short stretch before it may be unlucky.
	gained = 4.7
	// The traffic's own drift is allowed for, as a standard error that grows with the time between two stretches.
	leastDrift, driftInTenMinutes = 0.01, 0.04
	// A fall in traffic is only laid at the canary's door so soon after it began: a slow decline matches any prediction once.
	matchSeconds, latelySeconds = 90.0, 8.0
	// An earlier stretch needs so many requests. The latest few are kept, each of about a minute at most.
	fewestEarlier, earlierKept, earlierSeconds = 20, 3, 60.0
	// A canary pod's requests are stuck if it has so many times as many in flight as one of stable's, and so many more.
	stuckTimes, stuckMore = 4, 5
)

var shareRatios, shareWeights = []float64{1, 0.87}, []float64{0.8, 0.2}

// Missing looks for requests that the canary never finishes, which no counter shows. It finishes fewer than its share
// also when clients keep their connections or bypass the route. But then stable answers the rest, and the total stays.
type Missing struct {
	// Total is the whole rollout's, for people.
	Total Stretch `json:"total"`
	// Recent is the stretch since the shortfall began, or else since the step did. Earlier ones tell how much traffic there was.
	Recent  Stretch   `json:"recent"`
	Earlier []Stretch `json:"earlier,omitempty"`
	// Lately is the last few seconds.
	Lately Stretch `json:"lately,omitzero"`
	// Shortfall is a cumulative sum of the evidence, in nats, that the canary is short of its share.
	Shortfall    float64 `json:"shortfall,omitempty"`
	StuckSeconds float64 `json:"stuckSeconds,omitempty"`
	// MatchedSeconds is for how long the total has been down by just that shortfall.
	MatchedSeconds float64 `json:"matchedSeconds,omitempty"`
	// Unevenness is how much more the traffic varies from poll to poll than independent requests would. LastPoll is for that.
	Unevenness float64 `json:"unevenness,omitempty"`
	LastPoll   rate    `json:"lastPoll,omitzero"`

	StepSeconds float64 `json:"stepSeconds,omitempty"`
	Proof       bet     `json:"proof,omitempty"`
	// Complete is set once the step has shown that the canary finishes its requests, and Elsewhere if stable got some of them.
	Complete  bool `json:"complete,omitempty"`
	Elsewhere bool `json:"elsewhere,omitempty"`
	// Unsteady is set once stable's own traffic has changed within a step. A fall of the total is then laid at nobody's door.
	Unsteady bool `json:"unsteady,omitempty"`
	// Lost is final.
	Lost bool `json:"lost,omitempty"`
}

func (m *Missing) restartStep() {
	m.keep(m.Recent)
	m.Recent, m.Lately, m.Shortfall, m.StuckSeconds, m.LastPoll = Stretch{}, Stretch{}, 0, 0, rate{}
	m.StepSeconds, m.MatchedSeconds, m.Proof, m.Complete, m.Elsewhere = 0, 0, nil, false, false
}

// keep adds a stretch to the earlier ones. The first stays, as it is the only one without a canary.
func (m *Missing) keep(s Stretch) {
	last := len(m.Earlier) - 1
	switch {
	case s.Seconds == 0:
	case last >= 0 && m.Earlier[last].Whole && s.Whole:
		m.Earlier[last] = m.Earlier[last].atMost(earlierSeconds).plus(s)
	case len(m.Earlier) == earlierKept:
		m.Earlier = append(slices.Delete(m.Earlier, 1, 2), s)
	default:
		m.Earlier = append(m.Earlier, s)
	}
}

// add takes one poll. Settled says that the split had been in force for a while when it began.
func (m *Missing) add(rules Rules, rises []rise, reading Reading, seconds float64, settled bool) {
	poll := stretchOf(rises, reading, seconds)
	switch {
	case m.Lost, !slices.ContainsFunc(rises, func(r rise) bool { return !r.Canary }):
		return
	case reading.Split.Share == 0 && poll.Canary.Requests == 0:
		poll.Whole = true
		m.measureUnevenness(poll)
		m.keep(poll)
		return
	case !settled, poll.Canary.Due == 0:
		return
	}
	m.measureUnevenness(poll)
	m.Total, m.Recent, m.Lately = m.Total.plus(poll), m.Recent.plus(poll), m.Lately.atMost(latelySeconds).plus(poll)
	m.weighShare(1-rules.MostMissing, poll)
	m.StuckSeconds += seconds
	if !stuck(rises) {
		m.StuckSeconds = 0
	}
	m.weighTotal(1-rules.MostMissing, seconds)
	if m.Complete && m.Shortfall == 0 && m.compare().total > -changed {
		m.Recent.Whole = true
		m.keep(m.Recent)
		m.Recent = Stretch{}
	}
}

func (m *Missing) measureUnevenness(poll Stretch) {
	const pollsAveraged, mostPerPoll = 30, 100
	now, before := poll.total(), m.LastPoll
	if now.Mean > 0 && before.Mean > 0 {
		change := (now.Mean - before.Mean) * (now.Mean - before.Mean) / (now.Variance + before.Variance)
		m.Unevenness += (min(change, mostPerPoll) - m.Unevenness) / pollsAveraged
	}
	m.LastPoll = now
}

// weighShare tests the canary's part of the finished requests. Least is the part of its own that it must finish.
func (m *Missing) weighShare(least float64, poll Stretch) {
	if poll.Stable.Due == 0 {
		return
	}
	finished := divided(int64(poll.Canary.Requests), int64(poll.Stable.Requests), poll.Canary.Due/(poll.Canary.Due+poll.Stable.Due))
	m.Shortfall = min(max(m.Shortfall+finished(least)-finished(1), 0), 2*clearShortfall)
	stake := (1 - proofStake) * spread(m.StepSeconds, m.StepSeconds+poll.Seconds, proofHalfTime)
	if m.Proof == nil {
		stake += proofStake
	}
	m.StepSeconds += poll.Seconds
	if !m.Complete {
		alternatives := []float64{shareRatios[0], max(shareRatios[1], (1+least)/2)}
		m.Proof.play(stake, shareWeights, finished.against(least, alternatives))
		m.Complete = m.Proof.wealth() >= 1/wrongShareProof
	}
}

// weighTotal looks for the cause of a shortfall in what both sides finish together.
func (m *Missing) weighTotal(least, seconds float64) {
	found := m.compare()
	m.Unsteady = m.Unsteady || math.Abs(m.standardErrors(m.Recent.byStable(), m.Lately.byStable(), m.Lately)) > unsteady
	switch {
	case m.Short() && m.StuckSeconds >= shortfallSeconds:
		m.Lost = true
	case m.Elsewhere, found.earlier.Seconds == 0:
	case found.byStable >= gained && found.total > -changed:
		m.Complete, m.Elsewhere = true, true
	case m.Short():
		// A fall that has other causes passes through the match, and does not stay there.
		// A canary that has finished nothing may have been sent nothing, while one of stable's few clients has left.
		matches := m.Recent.Canary.Requests > 0 && found.total <= -surelyChanged && m.Recent.Seconds <= matchSeconds && m.stableIsSteady()
		if m.MatchedSeconds += seconds; !matches {
			m.MatchedSeconds = 0
		}
		m.Lost = m.MatchedSeconds >= 2*latelySeconds
	case m.Recent.Stable.Due < thinShare*m.Recent.Canary.Due: // stable has too few requests for a share to be seen
		m.Complete = m.Complete || m.standardErrors(m.Recent.total().times(1/least), found.earlier.total(), found.earlier) >= surelyChanged
	}
}

// stableIsSteady reports that stable has had just its share of the same traffic all along. Then only the canary's requests have gone.
func (m *Missing) stableIsSteady() bool {
	for _, other := range append(slices.Clone(m.Earlier), m.Lately) {
		if math.Abs(m.standardErrors(m.Recent.byStable(), other.byStable(), other)) > asPredicted {
			return false
		}
	}
	isSound := func(s Stretch) bool { return s.Whole && s.Canary.Requests+s.Stable.Requests >= 2*fewestEarlier }
	return !m.Unsteady && slices.ContainsFunc(m.Earlier, isSound)
}

// A finding says by how many standard errors the traffic has changed since an earlier stretch, reckoned in two ways.
type finding struct {
	earlier Stretch
	// total takes it that no request is lost, and byStable that stable gets exactly its share.
	total, byStable float64
}

// compare uses the earlier stretch with which the two ways differ most, and so tells best which of them is right.
func (m *Missing) compare() (best finding) {
	for _, earlier := range m.Earlier {
		if earlier.Canary.Requests+earlier.Stable.Requests < fewestEarlier {
			continue
		}
		found := finding{
			earlier: earlier, total: m.standardErrors(m.Recent.total(), earlier.total(), earlier),
			byStable: m.standardErrors(m.Recent.byStable(), earlier.byStable(), earlier),
		}
		if best.earlier.Seconds == 0 || found.byStable-found.total > best.byStable-best.total {
			best = found
		}
	}
	return best
}

func (m *Missing) standardErrors(now, before rate, earlier Stretch) float64 {
	if now.Mean == 0 || before.Mean == 0 {
		return 0
	}
	drift := leastDrift + driftInTenMinutes*math.Sqrt(max(m.Recent.End.Sub(earlier.End).Minutes(), 0)/10)
	chance := now.Variance/(now.Mean*now.Mean) + before.Variance/(before.Mean*before.Mean)
	return math.Log(now.Mean/before.Mean) / math.Sqrt(max(m.Unevenness, 1)*chance+drift*drift)
}

func stuck(rises []rise) bool {
	var inFlight Sides // Requests counts the pods, and Bad what they have in flight
	for _, r := range rises {
		inFlight.add(r.Canary, Tally{1, r.InFlight})
	}
	return inFlight.Canary.Rate() >= stuckTimes*inFlight.Stable.Rate()+stuckMore
}

// Short reports that the canary clearly finishes fewer requests than its share, whatever the cause.
func (m *Missing) Short() bool {
	return m.Shortfall >= clearShortfall && m.Recent.Seconds >= shortfallSeconds
}

// Doubtful reports a fall in both sides' total that the canary may have caused.
func (m *Missing) Doubtful() bool {
	alone := m.Recent.Stable.Due < thinShare*m.Recent.Canary.Due
	return !m.Elsewhere && (m.Short() || alone && !m.Complete) && m.compare().total <= -changed
}

// Proven reports that the step has shown that the canary finishes the requests that it gets.
func (m *Missing) Proven() bool { return m.Elsewhere || m.Complete && !m.Short() }

// Blind reports that no proof can come: stable gets no requests, and too few were seen before the canary took them over.
func (m *Missing) Blind() bool {
	const enoughAlone = 200
	earlier := m.compare().earlier
	return m.Recent.Stable.Due < thinShare*m.Recent.Canary.Due && earlier.Canary.Requests+earlier.Stable.Requests < enoughAlone
}

// Unexplained reports a shortfall whose cause more requests will not tell, as the earlier stretches are too short.
func (m *Missing) Unexplained() bool {
	const longEnough = 20.0
	return m.Short() && !m.Elsewhere && m.MatchedSeconds == 0 &&
		m.Recent.Seconds >= min(max(longEnough, 5*m.compare().earlier.Seconds), matchSeconds)
}

// Rates is what both sides finish in a second, now and before. Before is 0 if it is not known.
func (m *Missing) Rates() (now, before float64) {
	return m.Recent.total().Mean, m.compare().earlier.total().Mean
}

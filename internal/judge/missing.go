package judge

import (
	"math"
	"slices"
	"time"
)

// MaxMissing is the default of Rules.MaxMissing: what a minute of modest traffic can rule out.
const MaxMissing = 0.3

const (
	// settleTime is how long proxies may take to learn of a pod or a weight.
	settleTime = 3 * time.Second
	// A shortfall is clear once it has this much evidence, in nats, over at least this many seconds.
	clearShortfall, shortfallSeconds = 9.0, 5.0
	// wrongShareProof is the chance that a canary which loses as many requests as may be missing still shows its share.
	wrongShareProof = 0.001
	// These thresholds are in standard errors: a rate has changed, has surely changed, is as predicted, or is not steady.
	changed, surelyChanged, asPredicted, unsteady = 2.0, 3.7, 2.0, 2.7
	// gained is the standard errors that show that stable got the canary's requests. It is high, since that lets a canary pass.
	gained = 4.7
	// The traffic's own drift is allowed for, as a standard error that grows with the time between two windows.
	minDrift, driftInTenMinutes = 0.01, 0.04
	// A fall in traffic is blamed on the canary only within matchSeconds, since a slow decline matches any prediction at some point.
	matchSeconds, latestSeconds = 90.0, 8.0
	// An earlier window needs minEarlier requests to count. A few are kept, each of about a minute at most.
	minEarlier, earlierKept, earlierSeconds = 20, 3, 60.0
	// enoughAlone is how many requests an earlier window needs to prove a canary that has all of the traffic.
	enoughAlone = 200
	// A canary pod's requests are stuck if it has stuckTimes as many in flight as a stable pod, plus stuckMore.
	stuckTimes, stuckMore = 4, 5
)

var shareRatios, shareWeights = []float64{1, 0.87}, []float64{0.8, 0.2}

// Missing looks for requests that the canary never finishes, which no counter shows. A canary also finishes fewer than its share when
// clients keep their connections or bypass the route. But then stable answers the rest, and the total does not fall.
type Missing struct {
	// Total is the whole rollout's. It is only shown.
	Total Window `json:"total"`
	// Recent is the window since the shortfall began, or else since the step did. Earlier ones tell how much traffic there was.
	Recent  Window   `json:"recent"`
	Earlier []Window `json:"earlier,omitempty"`
	// Latest is the last few seconds.
	Latest Window `json:"lately,omitzero"`
	// Shortfall is a cumulative sum of the evidence, in nats, that the canary is short of its share.
	Shortfall    float64 `json:"shortfall,omitempty"`
	StuckSeconds float64 `json:"stuckSeconds,omitempty"`
	// These are for a canary that has all of the traffic. LastSound is the latest minute in which no request was lost, and FallSeconds is
	// how long the canary has finished far fewer than then.
	LastSound   Window  `json:"lastSound,omitzero"`
	PileUp      PileUp  `json:"pileUp,omitzero"`
	Slump       Slump   `json:"slump,omitzero"`
	FallSeconds float64 `json:"fallSeconds,omitempty"`
	// MatchedSeconds is how long the total has been down by exactly that shortfall.
	MatchedSeconds float64 `json:"matchedSeconds,omitempty"`
	// Unevenness is how much more the traffic varies from poll to poll than independent requests would. LastPoll is for that.
	Unevenness float64 `json:"unevenness,omitempty"`
	LastPoll   rate    `json:"lastPoll,omitzero"`

	StepSeconds float64 `json:"stepSeconds,omitempty"`
	Proof       bet     `json:"proof,omitempty"`
	// Complete is set once the step has shown that the canary finishes its requests, and Elsewhere if stable got some of them.
	Complete     bool `json:"complete,omitempty"`
	WentToStable bool `json:"elsewhere,omitempty"`
	// Unsteady is set once stable's own traffic has changed within a step. A fall of the total is then not blamed on the canary.
	Unsteady bool `json:"unsteady,omitempty"`
	// Lost is final.
	Lost bool `json:"lost,omitempty"`
}

func (m *Missing) restartStep() {
	m.keep(m.Recent)
	m.Recent, m.Latest, m.Shortfall, m.StuckSeconds, m.LastPoll = Window{}, Window{}, 0, 0, rate{}
	m.StepSeconds, m.MatchedSeconds, m.Proof, m.Complete, m.WentToStable = 0, 0, nil, false, false
	m.FallSeconds, m.PileUp.Seconds, m.Slump.DeepSeconds, m.Slump.StuckSeconds = 0, 0, 0, 0
}

// keep adds a window to the earlier ones. The first stays, as it is the only one without a canary.
func (m *Missing) keep(s Window) {
	last := len(m.Earlier) - 1
	switch {
	case s.Seconds == 0:
	case last >= 0 && m.Earlier[last].NoneLost && s.NoneLost:
		m.Earlier[last] = m.Earlier[last].atMost(earlierSeconds).plus(s)
	case len(m.Earlier) == earlierKept:
		m.Earlier = append(slices.Delete(m.Earlier, 1, 2), s)
	default:
		m.Earlier = append(m.Earlier, s)
	}
}

// add takes one poll. It is settled if the split had been in force for settleTime when the poll began.
func (m *Missing) add(rules Rules, increases []increase, reading Reading, seconds float64, settled bool) {
	poll := windowOf(increases, reading, seconds)
	switch {
	case m.Lost, !slices.ContainsFunc(increases, func(r increase) bool { return !r.Canary }):
		return
	case reading.Split.Share == 0 && poll.Canary.Requests == 0:
		poll.NoneLost = true
		m.measureUnevenness(poll)
		m.keep(poll)
		m.addSound(poll)
		return
	case !settled, poll.Canary.ShareSeconds == 0:
		return
	}
	m.measureUnevenness(poll)
	m.Total, m.Recent, m.Latest = m.Total.plus(poll), m.Recent.plus(poll), m.Latest.atMost(latestSeconds).plus(poll)
	m.judgeShare(1-rules.MaxMissing, poll)
	m.StuckSeconds = lasted(stuck(increases), m.StuckSeconds, seconds)
	m.judgeTotal(1-rules.MaxMissing, seconds)
	m.judgeFall(1-rules.MaxMissing, seconds)
	m.trackSound(poll)
	if m.Complete && m.Shortfall == 0 && !m.Fell() && m.compare().total > -changed {
		m.Recent.NoneLost = true
		m.keep(m.Recent)
		m.Recent = Window{}
	}
}

func (m *Missing) measureUnevenness(poll Window) {
	const pollsAveraged, maxPerPoll = 30, 100
	now, before := poll.total(), m.LastPoll
	if now.Mean > 0 && before.Mean > 0 {
		change := (now.Mean - before.Mean) * (now.Mean - before.Mean) / (now.Variance + before.Variance)
		m.Unevenness += (min(change, maxPerPoll) - m.Unevenness) / pollsAveraged
	}
	m.LastPoll = now
}

// judgeShare tests the canary's part of the finished requests. It must finish at least the fraction least of its share.
func (m *Missing) judgeShare(least float64, poll Window) {
	if poll.Stable.ShareSeconds == 0 {
		return
	}
	share := poll.Canary.ShareSeconds / (poll.Canary.ShareSeconds + poll.Stable.ShareSeconds)
	finished := sharedOut(int64(poll.Canary.Requests), int64(poll.Stable.Requests), share)
	m.Shortfall = min(max(m.Shortfall+finished(least)-finished(1), 0), 2*clearShortfall)
	stake := m.Proof.proofStakeOver(m.StepSeconds, poll.Seconds)
	m.StepSeconds += poll.Seconds
	if !m.Complete {
		alternatives := []float64{shareRatios[0], max(shareRatios[1], (1+least)/2)}
		m.Proof.play(stake, shareWeights, finished.against(least, alternatives))
		m.Complete = m.Proof.wealth() >= 1/wrongShareProof
	}
}

// judgeTotal looks for the cause of a shortfall in what both sides finish together.
func (m *Missing) judgeTotal(least, seconds float64) {
	found := m.compare()
	m.Unsteady = m.Unsteady || math.Abs(m.standardErrors(m.Recent.byStable(), m.Latest.byStable(), m.Latest)) > unsteady
	switch {
	case m.IsShort() && m.StuckSeconds >= shortfallSeconds:
		m.Lost = true
	case m.WentToStable, found.earlier.Seconds == 0:
	case found.byStable >= gained && found.total > -changed:
		m.Complete, m.WentToStable = true, true
	case m.IsShort():
		// A fall with another cause may match the shortfall for a moment, but not for long. A canary that has finished nothing may have been sent
		// nothing, while one of stable's few clients has left.
		matches := m.Recent.Canary.Requests > 0 && found.total <= -surelyChanged && m.Recent.Seconds <= matchSeconds && m.stableIsSteady()
		m.MatchedSeconds = lasted(matches, m.MatchedSeconds, seconds)
		m.Lost = m.MatchedSeconds >= 2*latestSeconds
	case m.Recent.stableIsIdle(): // so no share can be seen
		m.Complete = m.Complete || m.standardErrors(m.Recent.total().times(1/least), found.earlier.total(), found.earlier) >= surelyChanged
	}
}

// stableIsSteady reports that stable has had just its share of the same traffic all along. Then only the canary's requests have gone.
func (m *Missing) stableIsSteady() bool {
	for _, other := range append(slices.Clone(m.Earlier), m.Latest) {
		if math.Abs(m.standardErrors(m.Recent.byStable(), other.byStable(), other)) > asPredicted {
			return false
		}
	}
	isSound := func(s Window) bool { return s.NoneLost && s.requests() >= 2*minEarlier }
	return !m.Unsteady && slices.ContainsFunc(m.Earlier, isSound)
}

// A trafficChange is by how many standard errors the traffic differs from an earlier window, computed in two ways.
type trafficChange struct {
	earlier Window
	// total assumes that no request is lost, and byStable that stable gets exactly its share.
	total, byStable float64
}

// compare uses the earlier window with which the two ways differ most, and so tells best which of them is right.
func (m *Missing) compare() (best trafficChange) {
	windows := m.Earlier
	if m.Recent.stableIsIdle() && m.LastSound.requests() >= enoughAlone { // only the total is left, and the latest is its best guide
		windows = []Window{m.LastSound}
	}
	for _, earlier := range windows {
		if earlier.requests() < minEarlier {
			continue
		}
		found := trafficChange{
			earlier: earlier, total: m.standardErrors(m.Recent.total(), earlier.total(), earlier),
			byStable: m.standardErrors(m.Recent.byStable(), earlier.byStable(), earlier),
		}
		if best.earlier.Seconds == 0 || found.byStable-found.total > best.byStable-best.total {
			best = found
		}
	}
	return best
}

func (m *Missing) standardErrors(now, before rate, earlier Window) float64 {
	if now.Mean == 0 || before.Mean == 0 {
		return 0
	}
	drift := m.driftSince(earlier)
	chance := now.Variance/(now.Mean*now.Mean) + before.Variance/(before.Mean*before.Mean)
	return math.Log(now.Mean/before.Mean) / math.Sqrt(max(m.Unevenness, 1)*chance+drift*drift)
}

func (m *Missing) driftSince(earlier Window) float64 {
	return minDrift + driftInTenMinutes*math.Sqrt(max(m.Recent.End.Sub(earlier.End).Minutes(), 0)/10)
}

// IsShort reports that the canary clearly finishes fewer requests than its share, whatever the cause.
func (m *Missing) IsShort() bool {
	return m.Shortfall >= clearShortfall && m.Recent.Seconds >= shortfallSeconds
}

// Doubtful reports a fall in both sides' total that the canary may have caused.
func (m *Missing) Doubtful() bool {
	return !m.WentToStable && (m.IsShort() || m.Recent.stableIsIdle() && !m.Complete) && m.compare().total <= -changed
}

// Proven reports that the step has shown that the canary finishes the requests that it gets.
func (m *Missing) Proven() bool { return m.WentToStable || m.Complete && !m.IsShort() }

// Unprovable reports whether stable gets no requests, and too few were seen before the canary took them over.
func (m *Missing) Unprovable() bool {
	earlier := m.compare().earlier
	return m.Recent.stableIsIdle() && earlier.requests() < enoughAlone
}

// Unexplained reports a shortfall whose cause more requests will not tell, as the earlier windows are too short.
func (m *Missing) Unexplained() bool {
	const longEnough = 20.0
	return m.IsShort() && !m.WentToStable && m.MatchedSeconds == 0 &&
		m.Recent.Seconds >= min(max(longEnough, 5*m.compare().earlier.Seconds), matchSeconds)
}

// Rates is what both sides finish in a second, now and before. Before is 0 if it is not known.
func (m *Missing) Rates() (now, before float64) {
	return m.Recent.total().Mean, m.compare().earlier.total().Mean
}

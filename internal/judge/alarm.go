package judge

import (
	"math"
	"slices"
)

const (
	// falseAlarm is α for errors. All other tests share as much again, which makes 1 %.
	falseAlarm = 0.005

	// maxEvidenceOfOneSecond is the most, in nats, that one second may count by itself: about two errors at a 20 % share.
	maxEvidenceOfOneSecond = 3.0
	// Harm counts as lasting once there is this much evidence both before and after a gap of a second. In the canary's first seconds less is
	// needed: a rollout has only one such start, so that adds few false alarms.
	lastingEvidence, openingEvidence, openingSeconds = 5.0, 0.5, 2.0
	// A trickle takes longer to bring its first requests, so the opening lasts until there are so many, for so long at most.
	openingRequests, longestOpening = 20, 6.0
	// recentSeconds is how long the rest of a bad second's evidence is kept, in case the harm lasts.
	recentSeconds = 2.0
	// Evidence fades by one nat in this many seconds, or requests on a busy service, so that bursts far apart do not add up.
	slowFade, quickFade, fadeRequests = 120.0, 15.0, 300.0
	// aboutOneSecond stands for one second, since polls may come a little early.
	aboutOneSecond     = 0.9
	negligibleEvidence = 1e-6
	// longPoll is the length, in seconds, from which two separate bursts may well fall into two polls in a row.
	longPoll = 4.0
)

// The alternatives, as multiples of the tolerated odds, from slightly worse to plainly broken.
var (
	harms       = []float64{1.4, 2, 4, 10, 100}
	harmWeights = []float64{0.1, 0.2, 0.3, 0.2, 0.2}
)

// alarm is the test that fails a canary.
//
// Real errors come in bursts, which the models would take for overwhelming evidence. So one second counts only a little, and counts in full
// once the harm has lasted. That only ever lowers the bet, so the bound on false alarms still holds.
type alarm struct {
	Bet bet `json:"bet,omitempty"`
	// Uncapped is what Bet would be if the recent polls counted in full.
	Uncapped bet `json:"unguarded,omitempty"`
	// Recent has the latest poll last.
	Recent  []recentPoll `json:"recent,omitempty"`
	Seconds float64      `json:"seconds,omitempty"`
	// Requests stops at openingRequests.
	Requests int64 `json:"requests,omitempty"`
}

type recentPoll struct {
	Seconds  float64 `json:"s"`
	Evidence float64 `json:"e,omitempty"`
	Counted  float64 `json:"c,omitempty"`
	// Brief is set for a long poll whose bad requests could all have come in one second.
	Brief bool `json:"b,omitempty"`
}

// A pollSize is how much of the canary's traffic a poll covers.
type pollSize struct {
	seconds  float64
	requests int64
	// excess is the share of them that were bad, beyond what is usual.
	excess float64
	// mustLast is as in strictness.
	mustLast bool
}

// burstSeconds is how many seconds of bad requests a long poll may have by bursts alone. Among a bake's many polls, some have two.
func (p pollSize) burstSeconds() float64 {
	if p.mustLast {
		return 2
	}
	return 1
}

func (a *alarm) fired() bool { return a.Bet.wealth() >= 1/falseAlarm }

func (a *alarm) opening() bool {
	return a.Seconds < openingSeconds || a.Requests < openingRequests && a.Seconds < longestOpening
}

// stakeOver is the part of timeStake that falls on the next seconds.
func (a *alarm) stakeOver(seconds float64) float64 {
	return timeStake * spread(a.Seconds, a.Seconds+seconds, hour)
}

// doubtful reports whether a recent poll looked worse than it was allowed to count.
func (a *alarm) doubtful() bool {
	return slices.ContainsFunc(a.Recent, func(poll recentPoll) bool { return poll.Evidence > poll.Counted })
}

func (a *alarm) add(poll model, stake float64, covered pollSize) {
	seconds := covered.seconds
	if !a.doubtful() {
		a.Uncapped = slices.Clone(a.Bet)
	}
	ratios, allowed := poll.against(1, harms), a.allowance()
	evidence := logMean(ratios, harmWeights)
	if math.Abs(evidence) < negligibleEvidence {
		evidence = 0
	}
	fade := max(seconds/slowFade, min(seconds/quickFade, float64(covered.requests)/fadeRequests))
	capped := make([]float64, len(ratios))
	for i, ratio := range ratios {
		ratios[i], capped[i] = ratio-fade, min(ratio, allowed)-fade
	}
	a.Uncapped.play(stake, harmWeights, ratios)
	a.Bet.play(stake, harmWeights, capped)
	brief := seconds >= longPoll && covered.excess*seconds <= covered.burstSeconds()
	a.Recent = append(a.Recent, recentPoll{seconds, evidence, min(max(evidence, 0), allowed), brief})
	if a.lasting() && (!covered.mustLast || seconds >= longPoll) {
		a.Bet = slices.Clone(a.Uncapped)
	}
	a.Seconds, a.Requests = a.Seconds+seconds, min(a.Requests+covered.requests, openingRequests)
	for older := a.Recent[1:]; span(older) >= recentSeconds && !a.opening(); older = older[1:] {
		a.Recent = older
	}
}

// allowance is how much evidence the next poll may add.
func (a *alarm) allowance() float64 {
	allowed, seconds := maxEvidenceOfOneSecond, 0.0
	for _, poll := range slices.Backward(a.Recent) {
		if seconds >= aboutOneSecond {
			break
		}
		allowed, seconds = allowed-poll.Counted, seconds+poll.Seconds
	}
	return max(0, allowed)
}

// lasting reports whether the harm spans polls that no single second covers. With long polls, two in a row that are not brief will do.
func (a *alarm) lasting() bool {
	needed, floor := lastingEvidence, 0.0
	if a.opening() { // at the start, good polls count against the harm too
		needed, floor = openingEvidence, math.Inf(-1)
	}
	var before, between, after float64
	for _, poll := range a.Recent {
		switch {
		case poll.Brief:
		case before < needed:
			before = max(before, floor) + poll.Evidence
		case between < 1 && poll.Seconds < 2*aboutOneSecond:
			between += poll.Seconds
		default:
			after = max(after, floor) + poll.Evidence
		}
	}
	return after >= needed
}

func span(traces []recentPoll) (seconds float64) {
	for _, t := range traces {
		seconds += t.Seconds
	}
	return seconds
}

func logMean(logs, weights []float64) float64 {
	top, sum := slices.Max(logs), 0.0
	for i, weight := range weights {
		sum += weight * math.Exp(logs[i]-top)
	}
	return top + math.Log(sum)
}

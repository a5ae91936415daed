package judge

import (
	"math"
	"slices"
)

const (
	// falseAlarm is α for errors. All other tests share as much again, which makes 1 %.
	falseAlarm = 0.005

	// loneEvidence is the most, in nats, that one second proves by itself: about two errors at a 20 % share.
	loneEvidence = 3.0
	// Harm has lasted once it shows this much evidence on both sides of a whole second. A canary that is bad from its
	// first requests needs less: it has only one opening, and so few chances to be unlucky in it.
	lastingEvidence, openingEvidence, openingSeconds = 5.0, 0.5, 2.0
	// recentSeconds is how long the rest of a bad second's evidence is kept, in case the harm lasts.
	recentSeconds = 2.0
	// The bet fades by one nat in so many seconds or, on a busy service, requests, so that bursts far apart do not add up.
	slowFade, quickFade, fadeRequests = 120.0, 15.0, 300.0
	// nearlyOne is a second, for polls that come a little early.
	nearlyOne          = 0.9
	negligibleEvidence = 1e-6
	// longPoll is from how many seconds on two bursts may well fall into two polls in a row.
	longPoll = 4.0
)

// The alternatives, as multiples of the tolerated odds, from slightly worse to plainly broken.
var (
	harms       = []float64{1.4, 2, 4, 10, 100}
	harmWeights = []float64{0.1, 0.2, 0.3, 0.2, 0.2}
)

// alarm is the test that fails a canary.
//
// Real errors come in bursts, which the models take for overwhelming evidence. So one second counts only for a little,
// and for the rest once the harm has outlasted it. That only ever lowers the bet, so its guarantee stands.
type alarm struct {
	Bet bet `json:"bet,omitempty"`
	// Unguarded is what Bet would be if the recent polls counted in full.
	Unguarded bet `json:"unguarded,omitempty"`
	// Recent has the latest poll last.
	Recent  []trace `json:"recent,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
}

type trace struct {
	Seconds  float64 `json:"s"`
	Evidence float64 `json:"e,omitempty"`
	Counted  float64 `json:"c,omitempty"`
	// Brief is set for a long poll whose bad requests could all have come in one second.
	Brief bool `json:"b,omitempty"`
}

// An extent is how much of the canary a poll covers.
type extent struct {
	seconds  float64
	requests int64
	// excess is the share of them that were bad, beyond what is usual.
	excess float64
}

func (a *alarm) rung() bool { return a.Bet.wealth() >= 1/falseAlarm }

func (a *alarm) opening() bool { return a.Seconds < openingSeconds }

// stakeOver is the part of the time's stake that falls on the next seconds.
func (a *alarm) stakeOver(seconds float64) float64 {
	return timeStake * spread(a.Seconds, a.Seconds+seconds, hour)
}

// doubtful reports whether a recent poll looked worse than it was allowed to count.
func (a *alarm) doubtful() bool {
	return slices.ContainsFunc(a.Recent, func(poll trace) bool { return poll.Evidence > poll.Counted })
}

func (a *alarm) add(poll model, stake float64, covered extent) {
	seconds := covered.seconds
	if !a.doubtful() {
		a.Unguarded = slices.Clone(a.Bet)
	}
	ratios, allowed := poll.against(1, harms), a.allowance()
	evidence := logMean(ratios, harmWeights)
	if math.Abs(evidence) < negligibleEvidence {
		evidence = 0
	}
	fade := max(seconds/slowFade, min(seconds/quickFade, float64(covered.requests)/fadeRequests))
	guarded := make([]float64, len(ratios))
	for i, ratio := range ratios {
		ratios[i], guarded[i] = ratio-fade, min(ratio, allowed)-fade
	}
	a.Unguarded.play(stake, harmWeights, ratios)
	a.Bet.play(stake, harmWeights, guarded)
	brief := seconds >= longPoll && covered.excess*seconds <= 1
	a.Recent = append(a.Recent, trace{seconds, evidence, min(max(evidence, 0), allowed), brief})
	if a.lasting() {
		a.Bet = slices.Clone(a.Unguarded)
	}
	a.Seconds += seconds
	for older := a.Recent[1:]; span(older) >= recentSeconds; older = older[1:] {
		a.Recent = older
	}
}

// allowance is how much evidence the next poll may add.
func (a *alarm) allowance() float64 {
	allowed, seconds := loneEvidence, 0.0
	for _, poll := range slices.Backward(a.Recent) {
		if seconds >= nearlyOne {
			break
		}
		allowed, seconds = allowed-poll.Counted, seconds+poll.Seconds
	}
	return max(0, allowed)
}

// lasting reports harm in polls that no single second can cover. Where polls are seconds apart, two in a row must do,
// if neither is brief.
func (a *alarm) lasting() bool {
	needed, floor := lastingEvidence, 0.0
	if a.opening() { // no calm poll is passed over
		needed, floor = openingEvidence, math.Inf(-1)
	}
	var before, between, after float64
	for _, poll := range a.Recent {
		switch {
		case poll.Brief:
		case before < needed:
			before = max(before, floor) + poll.Evidence
		case between < 1 && poll.Seconds < 2*nearlyOne:
			between += poll.Seconds
		default:
			after = max(after, floor) + poll.Evidence
		}
	}
	return after >= needed
}

func span(traces []trace) (seconds float64) {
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

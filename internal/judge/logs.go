package judge

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// maxKinds are remembered, which bounds the size of a heartbeat.
	maxKinds = 40
	// startTime is how long a new pod may print what stable printed at its own start.
	startTime = time.Minute
	// The canary is in doubt once its recent evidence, in nats, reaches doubtEvidence. That is capped, and fades by recentFade a second.
	doubtEvidence, maxRecentEvidence, recentFade = 1.2, 2.0, 0.1
	// minNewErrors of a kind that stable never printed are worth a warning.
	minNewErrors = 3
)

// LogKind is the entries of a log that read the same once their numbers, ids and quoted parts are masked.
type LogKind struct {
	ID   string `json:"id"`
	Text string `json:"text,omitempty"`
	// Trace is set for a panic or a stack trace, and not for a plain error line.
	Trace  bool  `json:"trace,omitempty"`
	Canary int64 `json:"canary,omitempty"`
	Stable int64 `json:"stable,omitempty"`
}

// LogRules are what the plan has learnt from stable's logs.
type LogRules struct {
	// AtStart has the IDs of the kinds that stable printed when it started. StartIsKnown is not set if that part of its log is gone.
	AtStart      []string `json:"atStart,omitempty"`
	StartIsKnown bool     `json:"startIsKnown,omitempty"`
	// Usual has those that it has printed lately.
	Usual  []string      `json:"usual,omitempty"`
	Warmup time.Duration `json:"warmup,omitempty"`
}

// PodLog is what one pod has printed since the last poll.
type PodLog struct {
	Canary bool
	// Age is how long the pod has been ready, and Seconds for how many of the poll's its log was followed.
	Age     time.Duration
	Seconds float64
	// Load is its requests a second, if a witness counts them.
	Load float64
	// Entries has each kind with its count on the pod's side.
	Entries []LogKind
}

// Logs compares how many panics and stack traces the sides print. Its state can be stored as JSON.
type Logs struct {
	Kinds []LogKind `json:"kinds,omitempty"`
	// All counts every trace. New counts the kinds that only one side has printed, so that a noisy stable hides no new kind.
	All traces `json:"all"`
	New traces `json:"new"`
	// Unjudged counts down the seconds of doubt after a new pod has printed a trace that may be normal at a start.
	Unjudged float64 `json:"unjudged,omitempty"`
	// AgainstPast is set for a bake.
	AgainstPast bool `json:"againstPast,omitempty"`
}

// NextStep must also be called before the first step.
func (l *Logs) NextStep() {
	l.All.nextStep()
	l.New.nextStep()
}

// Harmful reports that the canary prints more traces than tolerated. It is final.
func (l *Logs) Harmful() bool { return l.All.Alarm.fired() || l.New.Alarm.fired() }

// Doubtful reports traces of the canary that may turn out to be too many.
func (l *Logs) Doubtful() bool { return l.All.doubtful() || l.New.doubtful() || l.Unjudged > 0 }

// Traces counts them for the whole rollout.
func (l *Logs) Traces() (canary, stable int64) { return l.All.Canary, l.All.Stable }

// Observe takes the logs of both sides over the same seconds.
func (l *Logs) Observe(rules LogRules, pods []PodLog, split Split, seconds float64) {
	const unjudgedFor = 5
	if l.Harmful() {
		return
	}
	l.Unjudged = max(l.Unjudged-seconds, 0)
	var counted []LogKind
	for _, pod := range pods {
		for _, kind := range pod.Entries {
			switch {
			case pod.Age < max(startTime, rules.Warmup) && slices.Contains(rules.AtStart, kind.ID):
			case pod.Age >= rules.Warmup || rules.StartIsKnown:
				counted = append(counted, kind)
			case kind.Trace && pod.Canary:
				l.Unjudged = unjudgedFor
			}
		}
	}
	// Decide which kinds are new before adding this poll, or the data would choose its own test.
	var all, unshared LogKind
	for _, kind := range counted {
		if kind.Trace {
			all.add(kind)
		}
		if kind.Trace && l.isUnshared(kind.ID) {
			unshared.add(kind)
		}
	}
	for _, kind := range counted {
		l.remember(kind)
	}
	followed, half := exposureOf(pods, split), strictness{tolerated: tracesTest.tolerated, budget: tracesTest.budget / 2}
	if l.AgainstPast { // a trace is not counted for each request, so the traffic's own growth must be tolerated too
		half = half.againstPast().againstPast()
	}
	l.All.add(half, all, followed, seconds)
	if !followed.stableIsIdle() {
		l.New.add(half, unshared, followed, seconds)
	}
}

func (k *LogKind) add(other LogKind) {
	k.Canary, k.Stable = k.Canary+other.Canary, k.Stable+other.Stable
}

func (l *Logs) find(id string) int {
	return slices.IndexFunc(l.Kinds, func(kind LogKind) bool { return kind.ID == id })
}

func (l *Logs) isUnshared(id string) bool {
	i := l.find(id)
	return i < 0 || l.Kinds[i].Canary == 0 || l.Kinds[i].Stable == 0
}

// remember makes room for a new kind by dropping the rarest.
func (l *Logs) remember(kind LogKind) {
	if i := l.find(kind.ID); i >= 0 {
		l.Kinds[i].add(kind)
		l.Kinds[i].Text = cmp.Or(l.Kinds[i].Text, kind.Text)
		return
	}
	if len(l.Kinds) == maxKinds {
		slices.SortStableFunc(l.Kinds, func(a, b LogKind) int { return cmp.Compare(b.Canary+b.Stable, a.Canary+a.Stable) })
		l.Kinds = l.Kinds[:maxKinds-1]
	}
	l.Kinds = append(l.Kinds, kind)
}

// Notable lists the kinds worth showing, traces first: those that only the canary prints, and once it has failed, all of its traces.
func (l *Logs) Notable(rules LogRules) []LogKind {
	news := slices.DeleteFunc(slices.Clone(l.Kinds), func(kind LogKind) bool {
		isNew := kind.Stable == 0 && !slices.Contains(rules.Usual, kind.ID) && (kind.Trace || kind.Canary >= minNewErrors)
		return kind.Canary == 0 || !isNew && (!kind.Trace || !l.Harmful())
	})
	rank := func(kind LogKind) float64 {
		if kind.Trace {
			return math.MaxInt32 + float64(kind.Canary)/float64(kind.Stable+1)
		}
		return float64(kind.Canary)
	}
	slices.SortStableFunc(news, func(a, b LogKind) int { return cmp.Compare(rank(b), rank(a)) })
	return news
}

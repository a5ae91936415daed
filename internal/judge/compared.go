package judge

import "math"

const (
	// A block of a gauge is long, since its value changes slowly and readings close together say the same.
	gaugeSeconds = 5.0
	// minBlocks must have been seen before a counter's spread is trusted, or a mean may pass.
	minBlocks = 4
	// spreadKeeps is the part of a counter's measured spread that each block carries over to the next.
	spreadKeeps = 0.98
	// To be promoted, a counter must be shown to be within this factor beyond its tolerance.
	beyondTolerance = 0.8
	// A counter of which more is worse also passes once it has stayed below rare for this many requests.
	requestsForRare = 300
	// A business metric changes with the hour, so against the past this much more is tolerated.
	pastTolerance = 0.75
)

// The alternatives for a counter, as factors beyond its tolerance.
var counterHarms, counterWeights = []float64{0.87, 0.72, 0.4, 0.05}, []float64{0.2, 0.3, 0.3, 0.2}

// MetricKind says how a metric's values add up.
type MetricKind string

// The kinds. A summary counts as a histogram.
const (
	CounterKind   MetricKind = "counter"
	GaugeKind     MetricKind = "gauge"
	HistogramKind MetricKind = "histogram"
)

// CompareRule is what the plan has settled about one compared metric.
type CompareRule struct {
	Kind         MetricKind `json:"kind"`
	LowerIsWorse bool       `json:"lowerIsWorse,omitempty"`
	// Tolerance is a fraction of stable's value.
	Tolerance float64 `json:"tolerance"`
}

// worseBy turns a factor below 1 into the ratio to stable that is so much worse than tolerated.
func (r CompareRule) worseBy(factor float64) float64 {
	if r.LowerIsWorse {
		return (1 - r.Tolerance) * factor
	}
	return (1 + r.Tolerance) / factor
}

// isWorse allows for gauges below zero.
func (r CompareRule) isWorse(a Amounts, leeway float64) bool {
	canary, stable := a.Canary.Mean(), a.Stable.Mean()
	margin := (r.worseBy(leeway) - 1) * math.Abs(stable)
	return a.Canary.Count > 0 && a.Stable.Count > 0 && (r.LowerIsWorse && canary < stable+margin || !r.LowerIsWorse && canary > stable+margin)
}

// Measure is one pod's value of a compared metric. Count is for a histogram.
type Measure struct {
	Sum   float64 `json:"sum,omitempty"`
	Count float64 `json:"count,omitempty"`
	// Present is set if the pod has any series of it. IsLevel is set for a gauge, of which no increase is taken.
	Present bool `json:"present,omitempty"`
	IsLevel bool `json:"isLevel,omitempty"`
}

func measuresSince(now, before []Measure) (gains []Measure) {
	for i, measure := range now {
		if !measure.IsLevel && i < len(before) {
			measure.Sum, measure.Count = max(measure.Sum-before[i].Sum, 0), max(measure.Count-before[i].Count, 0)
		}
		gains = append(gains, measure)
	}
	return gains
}

// Amount is a sum, over so many requests, readings or observations.
type Amount struct {
	Sum   float64 `json:"sum"`
	Count float64 `json:"count"`
}

// Mean is 0 for none.
func (a Amount) Mean() float64 {
	if a.Count == 0 {
		return 0
	}
	return a.Sum / a.Count
}

func (a Amount) plus(other Amount) Amount { return Amount{a.Sum + other.Sum, a.Count + other.Count} }

func (a Amount) scaled(by float64) Amount { return Amount{by * a.Sum, by * a.Count} }

// Amounts is both sides over the same seconds.
type Amounts struct {
	Canary Amount `json:"canary"`
	Stable Amount `json:"stable"`
}

func (a Amounts) plus(other Amounts) Amounts {
	return Amounts{a.Canary.plus(other.Canary), a.Stable.plus(other.Stable)}
}

// Compared judges one of the pods' own metrics, block by block. Its state can be stored as JSON.
type Compared struct {
	// Total is of the closed blocks, and Recent of the last few. Where stable was idle, they have its past in its place.
	Total        Amounts `json:"total"`
	Recent       Amounts `json:"recent"`
	Block        Amounts `json:"block"`
	BlockSeconds float64 `json:"blockSeconds,omitempty"`
	Blocks       int     `json:"blocks,omitempty"`
	// Past is what stable did while it had requests.
	Past Amount `json:"past"`
	// OnCanary is set once a canary pod has had a series of the metric.
	OnCanary bool          `json:"onCanary,omitempty"`
	Spread   counterSpread `json:"spread,omitzero"`

	stakes
	Seconds float64 `json:"seconds,omitempty"`
	Harm    bet     `json:"harm,omitempty"`
	Proof   bet     `json:"proof,omitempty"`
	// These two are final.
	Harmful bool `json:"harmful,omitempty"`
	Proven  bool `json:"proven,omitempty"`
}

// counterSpread measures how much a counter adds at a time. Orders come one by one, but revenue comes in lumps.
type counterSpread struct {
	Squares  float64 `json:"squares"`
	Expected float64 `json:"expected"`
	// Fractional is set once it has risen by other than a whole number.
	Fractional bool `json:"fractional,omitempty"`
}

func (s *counterSpread) add(block, total Amount) {
	expected := total.Mean() * block.Count
	s.Squares, s.Expected = spreadKeeps*s.Squares+(block.Sum-expected)*(block.Sum-expected), spreadKeeps*s.Expected+expected
	s.Fractional = s.Fractional || block.Sum != math.Trunc(block.Sum)
}

// unit is how much of the counter is worth one independent event. It errs high while there are few blocks.
func (s *counterSpread) unit(blocks int) float64 {
	const smallest, caution = 1e-12, 6
	unit := s.Squares / max(s.Expected, smallest) * (1 + caution/float64(blocks))
	if s.Fractional {
		return max(unit, smallest)
	}
	return max(unit, 1)
}

// Doubtful reports that the canary has lately been worse than tolerated.
func (c *Compared) Doubtful(rule CompareRule) bool {
	if rule.Kind == CounterKind {
		return c.Harm.wealth() >= 1
	}
	return rule.isWorse(c.Recent, 1)
}

// Satisfied reports whether it has shown enough to promote.
func (c *Compared) Satisfied(rule CompareRule) bool {
	const threeForNone = 3 // the most events that are likely where none has been seen
	canary := c.Total.Canary
	isRare := !rule.LowerIsWorse && !c.Spread.Fractional && canary.Count >= requestsForRare && canary.Sum+threeForNone <= rare*canary.Count
	switch {
	case !c.OnCanary, c.Doubtful(rule):
		return false
	case rule.Kind == CounterKind:
		return c.Proven || isRare
	default:
		return c.Blocks >= minBlocks
	}
}

// addCompared leaves out pods that are still warming up, whose caches and queues are not yet what they will be.
func (t *Traffic) addCompared(rules Rules, increases []increase, seconds float64) {
	for len(t.Compared) < len(rules.Compared) {
		t.Compared = append(t.Compared, Compared{})
	}
	for i, rule := range rules.Compared {
		c := &t.Compared[i]
		var poll Amounts
		for _, r := range increases {
			if i >= len(r.Compared) || r.mixed || r.beganBeforeReadyFor(rules.Warmup) {
				continue
			}
			if r.Canary {
				poll.Canary, c.OnCanary = poll.Canary.plus(amountOf(r, i, rule.Kind)), c.OnCanary || r.Compared[i].Present
			} else {
				poll.Stable = poll.Stable.plus(amountOf(r, i, rule.Kind))
			}
		}
		for c.Steps < max(t.Errors.Steps, 1) {
			c.nextStep()
		}
		c.add(rule, poll, seconds, t.Errors.StableIsIdle())
	}
}

func amountOf(r increase, index int, kind MetricKind) Amount {
	switch measure := r.Compared[index]; {
	case kind == CounterKind:
		return Amount{measure.Sum, float64(r.Errors.Requests)}
	case kind == GaugeKind && measure.Present:
		return Amount{measure.Sum, 1}
	default:
		return Amount{measure.Sum, measure.Count}
	}
}

func (c *Compared) add(rule CompareRule, poll Amounts, seconds float64, stableIsIdle bool) {
	if !stableIsIdle {
		c.Past = c.Past.plus(poll.Stable)
	}
	if c.Harmful || c.Block.Canary.Count+poll.Canary.Count == 0 {
		return
	}
	if stableIsIdle {
		poll.Stable = c.Past.scaled(poll.Canary.Count / max(c.Past.Count, 1))
	}
	c.Block, c.BlockSeconds = c.Block.plus(poll), c.BlockSeconds+seconds
	shortest, fewest := aboutOneSecond, 1.0
	switch rule.Kind {
	case GaugeKind:
		shortest = gaugeSeconds
	case HistogramKind:
		fewest = blockRequests
	case CounterKind:
	}
	if c.BlockSeconds >= shortest && min(c.Block.Canary.Count, c.Block.Stable.Count) >= fewest {
		c.closeBlock(rule, stableIsIdle)
	}
}

func (c *Compared) closeBlock(rule CompareRule, againstPast bool) {
	c.Total, c.Blocks = c.Total.plus(c.Block), c.Blocks+1
	c.Recent = Amounts{c.Recent.Canary.scaled(recentKeeps), c.Recent.Stable.scaled(recentKeeps)}.plus(c.Block)
	leeway := 1.0
	if againstPast {
		leeway = pastTolerance
	}
	if rule.Kind == CounterKind {
		c.betOnCounter(rule, leeway)
	} else {
		c.Harm.play(c.stake(), slowWeights, signRatios(rule.isWorse(c.Block, leeway)))
	}
	c.Harmful = c.Harm.wealth() >= 1/falseAlarm && rule.isWorse(c.Recent, leeway)
	c.Harm.limit(1 / falseAlarm)
	c.Seconds, c.Block, c.BlockSeconds = c.Seconds+c.BlockSeconds, Amounts{}, 0
}

func (c *Compared) stake() float64 {
	return c.take(strictness{budget: 1}, timeStake*spread(c.Seconds, c.Seconds+c.BlockSeconds, hour))
}

// betOnCounter tests how the counter's increase divides between the sides, given how their requests do.
func (c *Compared) betOnCounter(rule CompareRule, leeway float64) {
	againstPast := leeway < 1
	c.Spread.add(c.Block.Canary, c.Total.Canary)
	if !againstPast {
		c.Spread.add(c.Block.Stable, c.Total.Stable)
	}
	if c.Blocks < minBlocks {
		return
	}
	unit := c.Spread.unit(c.Blocks)
	canary, stable := c.Block.Canary.Sum/unit, c.Block.Stable.Sum/unit
	share := c.Block.Canary.Count / (c.Block.Canary.Count + c.Block.Stable.Count)
	block := model(func(ratio float64) float64 {
		return canary*math.Log(ratio) - (canary+stable)*math.Log(ratio*share+1-share)
	})
	if againstPast { // which is itself known only to within three standard errors
		block = func(ratio float64) float64 { return canary*math.Log(ratio) - ratio*stable }
		leeway /= 1 + 3*math.Sqrt(unit/max(c.Past.Sum, unit))
	}
	var alternatives []float64
	for _, factor := range counterHarms {
		alternatives = append(alternatives, rule.worseBy(leeway*factor))
	}
	c.Harm.play(c.stake(), counterWeights, capped(block.against(rule.worseBy(leeway), alternatives)))
	if !c.Proven {
		alike := capped(block.against(rule.worseBy(beyondTolerance), []float64{1}))
		c.Proof.play(c.Proof.proofStakeOver(c.Seconds, c.BlockSeconds), []float64{1}, alike)
		c.Proven = c.Proof.wealth() >= 1/wrongProof
	}
}

// capped keeps one block from deciding by itself.
func capped(ratios []float64) []float64 {
	for i, ratio := range ratios {
		ratios[i] = min(ratio, maxEvidenceOfOneSecond)
	}
	return ratios
}

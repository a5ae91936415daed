package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/serin-rollouts/serin/internal/judge"
	"github.com/serin-rollouts/serin/spec"
)

// Row is a case, and the share of its rollouts that may fail.
type Row struct {
	Name string
	Case
	AtLeast, AtMost float64
	// Broken is set if none may be promoted.
	Broken bool
}

// Rates are the requests a second at which identical versions are tried.
var Rates = []float64{5, 20, 100, 500, 2000}

// Identical has, for each kind of service, one row for each of the Rates.
func Identical() (kinds [][]Row) {
	add := func(name string, kind Case, atMost float64) {
		var rows []Row
		for _, kind.PerSecond = range Rates {
			rows = append(rows, Row{Name: name, Case: kind, AtMost: atMost})
		}
		kinds = append(kinds, rows)
	}
	for _, base := range []float64{0, 0.001, 0.01, 0.05} {
		add(fmt.Sprintf("%g %% errors", 100*base), Case{BaseRate: base}, 0.01)
	}
	add("Bursts, and no other errors", Case{Bursts: 0.005}, 0.02)
	add("Bursts, and 1 % errors", Case{BaseRate: 0.01, Bursts: 0.005}, 0.02)
	add("Outages on both sides", Case{BaseRate: 0.001, Outages: 0.01}, 0.02)
	add("Canary five times slower for 20 s", Case{BaseRate: 0.001, ColdFor: 20 * time.Second}, 0.02)
	add("20 clients that keep a connection for 30 s", Case{BaseRate: 0.001, Clients: 20, Keep: 30 * time.Second}, 0.01)
	add("200 sticky sessions of 5 minutes", Case{BaseRate: 0.001, Clients: 200, Keep: 5 * time.Minute}, 0.01)
	add("Half of the callers bypass the route", Case{BaseRate: 0.001, Bypass: 0.5}, 0.01)
	add("Traffic halves during a step", Case{BaseRate: 0.001, Halves: true}, 0.01)
	add("Traffic halves, and half bypass the route", Case{BaseRate: 0.001, Halves: true, Bypass: 0.5}, 0.01)
	add("Both sides log traces all the time", Case{BaseRate: 0.01, Traces: 0.05}, 0.01)
	add("Bursts, with a trace for each error", Case{BaseRate: 0.01, Traces: 0.001, Bursts: 0.005}, 0.02)
	add("New pods log traces for 20 s", Case{BaseRate: 0.001, NoisyStart: true}, 0.01)
	return kinds
}

// Faulty has the releases that must be caught, at 100 requests a second.
func Faulty() []Row {
	row := func(name string, c Case) Row {
		c.PerSecond, c.BaseRate = 100, 0.005
		return Row{Name: name, Case: c, AtLeast: 0.99, AtMost: 1}
	}
	hanging := func(name string, c Case) Row {
		c.BaseRate, c.Hangs = 0.005, 1.0/3
		return Row{Name: "A third of requests hanging, " + name, Case: c, AtMost: 1, Broken: true}
	}
	brief := []Step{{0.5, 10 * time.Second}}
	all := []Step{{1, time.Minute}}
	long := []Step{{0.25, 2 * time.Hour}}
	return []Row{
		row("5 % errors", Case{CanaryRate: 0.05}),
		row("5 % errors, in a single 100 % step", Case{CanaryRate: 0.05, Steps: all}),
		row("Doubled latency", Case{Slowdown: 2}),
		row("Doubled latency, in a single 100 % step", Case{Slowdown: 2, Steps: all}),
		row("Doubled latency within one bucket", Case{Slowdown: 2.2, Steady: true}),
		row("30 % answered with a 4xx", Case{Refuses: 0.3}),
		row("5 % panics that no metric counts", Case{Panics: 0.05}),
		row("5 % panics, where both sides log other traces", Case{Panics: 0.05, Traces: 0.05}),
		hanging("at 100 a second", Case{PerSecond: 100}),
		hanging("at 10 a second", Case{PerSecond: 10}),
		hanging("at 60 a second, in one step of 10 s", Case{PerSecond: 60, Steps: brief, EvidenceTimeout: 30 * time.Second, NoWarmup: true}),
		hanging("at 100 a second, from the last step on", Case{PerSecond: 100, Onset: 2 * time.Minute}),
		row("5 % errors at a 25 % share, from the start", Case{CanaryRate: 0.05, Steps: long}),
		row("5 % errors at a 25 % share, after an hour of health", Case{CanaryRate: 0.05, Steps: long, Onset: time.Hour}),
		row("50 % errors at a 25 % share, from the start", Case{CanaryRate: 0.5, Steps: long}),
		row("50 % errors at a 25 % share, after an hour of health", Case{CanaryRate: 0.5, Steps: long, Onset: time.Hour}),
	}
}

// Guards has the cases of compare and of a bake. A row with a bake counts only the failures in that.
func Guards() []Row {
	const halfAnHour = 30 * time.Minute
	orders := Business{CompareRule: judge.CompareRule{Kind: judge.CounterKind, LowerIsWorse: true, Tolerance: 0.1}, OrderRate: 0.3}
	few, revenue, basket := orders, orders, orders
	few.OrderRate, revenue.Lumps, basket.Lumps, basket.Kind, basket.Tolerance = 0.03, true, true, judge.HistogramKind, 0.25
	queue := Business{CompareRule: judge.CompareRule{Kind: judge.GaugeKind, Tolerance: 0.5}}
	compare := func(name string, business Business, factor, atLeast, atMost float64) Row {
		business.Factor = factor
		return Row{Name: name, Case: Case{PerSecond: 100, BaseRate: 0.005, Business: business}, AtLeast: atLeast, AtMost: atMost}
	}
	bake := func(name string, c Case, atLeast, atMost float64) Row {
		c.PerSecond, c.BaseRate, c.Bake, c.Drifts = cmp.Or(c.PerSecond, 100), 0.005, halfAnHour, true
		return Row{Name: name, Case: c, AtLeast: atLeast, AtMost: atMost}
	}
	fewerOrders := orders
	fewerOrders.Factor = 1.0 / 3
	return []Row{
		compare("The same orders, in 30 % of requests", orders, 1, 0, 0.01),
		compare("The same orders, in 3 % of requests", few, 1, 0, 0.01),
		compare("The same revenue, a counter that rises in lumps", revenue, 1, 0, 0.01),
		compare("The same basket, a histogram", basket, 1, 0, 0.01),
		compare("The same queue, a gauge", queue, 1, 0, 0.01),
		compare("A third fewer orders, from 30 %", orders, 2.0/3, 0.99, 1),
		compare("A third fewer orders, from 3 %", few, 2.0/3, 0, 1),
		compare("A third less revenue", revenue, 2.0/3, 0, 1),
		compare("Half the basket", basket, 0.5, 0, 1),
		compare("Three times the queue", queue, 3, 0.99, 1),
		bake("Bake: the same version, with orders and traces", Case{Business: orders, Traces: 0.01}, 0, 0.01),
		bake("Bake: the same version, with bursts", Case{Bursts: 0.005}, 0, 0.01),
		bake("Bake: the same version, at 2,000 a second", Case{PerSecond: 2000}, 0, 0.01),
		bake("Bake: 50 % errors after 10 minutes", Case{CanaryRate: 0.5, Onset: 10 * time.Minute}, 0.99, 1),
		bake("Bake: 10 % errors after 10 minutes", Case{CanaryRate: 0.1, Onset: 10 * time.Minute}, 0.99, 1),
		bake("Bake: four times slower after 10 minutes", Case{Slowdown: 4, Onset: 10 * time.Minute}, 0.99, 1),
		bake("Bake: a third of the orders after 10 minutes", Case{Business: fewerOrders, Onset: 10 * time.Minute}, 0.99, 1),
	}
}

// HarmRates are the requests a second at which the harm of a bad release is measured.
var HarmRates = []float64{100, 500, 10_000}

// HalfFailing is a release that fails half of its requests, on a service that has no other errors.
func HalfFailing(perSecond float64) Case {
	return Case{PerSecond: perSecond, CanaryRate: 0.5, Steps: []Step{{0.2, 10 * time.Second}, {0.5, 10 * time.Second}}}
}

// Summary is many rollouts of one case. Its first four fields are shares of them.
type Summary struct {
	Failed, Inconclusive, Promoted, ThresholdFailed float64
	MedianCaught                                    time.Duration
	// MedianHarm and MeanHarm are of those that were caught.
	MedianHarm int64
	MeanHarm   float64
}

// Repeat plays the seeds from 0 up.
func (c Case) Repeat(rollouts int) (summary Summary) {
	results := make([]Result, rollouts)
	var running sync.WaitGroup
	for seed := range results {
		running.Go(func() { results[seed] = c.Run(uint64(seed)) })
	}
	running.Wait()
	var caught []time.Duration
	var harms []int64
	var inconclusive, promoted, thresholdFailed int
	for _, result := range results {
		switch {
		case result.Outcome == spec.Failed && result.Caught >= 0 && result.FailedInBake == (c.Bake > 0):
			caught, harms = append(caught, result.Caught), append(harms, result.Harm)
			summary.MeanHarm += float64(result.Harm)
		case result.Outcome == spec.Inconclusive:
			inconclusive++
		case result.Outcome == spec.Promoted:
			promoted++
		}
		if result.ThresholdFailed {
			thresholdFailed++
		}
	}
	share := func(count int) float64 { return float64(count) / float64(rollouts) }
	summary.Failed, summary.Inconclusive = share(len(caught)), share(inconclusive)
	summary.Promoted, summary.ThresholdFailed = share(promoted), share(thresholdFailed)
	if len(caught) > 0 {
		slices.Sort(caught)
		slices.Sort(harms)
		summary.MedianCaught, summary.MedianHarm = caught[len(caught)/2], harms[len(harms)/2]
		summary.MeanHarm /= float64(len(harms))
	}
	return summary
}

package judge

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A fleet plays seconds of traffic on several pods a side.
type fleet struct {
	Traffic
	random  *rand.Rand
	rules   Rules
	samples []Sample
	split   Split
	second  float64
}

func newFleet(seed uint64, canaryPods, stablePods int) *fleet {
	f := &fleet{random: rand.New(rand.NewPCG(seed, 1))}
	f.split = Split{Share: float64(canaryPods) / float64(canaryPods+stablePods), CanaryPods: canaryPods, StablePods: stablePods}
	for i := range canaryPods + stablePods {
		f.samples = append(f.samples, Sample{Pod: fmt.Sprint(i), Canary: i < canaryPods, ReadySince: start})
	}
	f.NextStep()
	return f
}

// play gives each pod about 20 requests a second, and lets answer count each of them.
func (f *fleet) play(seconds int, answer func(pod int, sample *Sample)) {
	for range seconds {
		f.second++
		for range 20 * len(f.samples) {
			pod := f.random.IntN(len(f.samples))
			f.samples[pod].Errors.Requests++
			answer(pod, &f.samples[pod])
		}
		for i := range f.samples {
			f.samples[i].At = at(f.second)
		}
		f.Observe(f.rules, Reading{At: at(f.second), Samples: f.samples, Split: f.split})
	}
}

func TestScannerThatSticksToOnePodFailsNoRelease(t *testing.T) {
	for _, canaryPods := range []int{1, 3} {
		for seed := range uint64(20) {
			f := newFleet(seed, canaryPods, 3)
			f.play(60, func(pod int, sample *Sample) {
				if pod == 0 && f.random.Float64() < 0.8 { // on top of the pod's ordinary requests
					sample.Errors.Requests++
					sample.ClientErrors++
				}
			})
			assert.False(t, f.Harmful(), "%d canary pods, seed %d", canaryPods, seed)
			assert.False(t, f.ClientErrors.Doubtful(), "%d canary pods, seed %d", canaryPods, seed)
		}
	}
}

func TestCanaryThatRefusesOrdinaryRequestsFailsAlsoWithOnePod(t *testing.T) {
	for _, canaryPods := range []int{1, 3} {
		f := newFleet(1, canaryPods, 3)
		f.play(30, func(_ int, sample *Sample) {
			if sample.Canary && f.random.Float64() < 0.5 {
				sample.ClientErrors++
			}
		})
		assert.True(t, f.ClientErrors.Harmful, "%d canary pods", canaryPods)
	}
}

func TestRequestsThatPileUpInFlightAreAHang(t *testing.T) {
	f := newFleet(1, 2, 2)
	f.rules.MaxMissing = MaxMissing
	f.play(20, func(_ int, sample *Sample) {
		if sample.Canary && f.random.Float64() < 0.4 {
			sample.Errors.Requests--
			sample.InFlight++
		}
	})
	assert.True(t, f.Missing.Lost, "with no earlier traffic to compare the total with")
}

func TestSlackForProbesDoesNotLeaveNewPodsWithOnlyTheirErrors(t *testing.T) {
	for seed := range uint64(20) {
		f := newFleet(seed, 0, 10)
		f.rules.Probes = 0.1
		failsAFifth := func(_ int, sample *Sample) {
			if f.random.Float64() < 0.2 {
				sample.Errors.Bad++
			}
		}
		f.play(10, failsAFifth)
		for i := range 10 {
			f.samples = append(f.samples, Sample{Pod: fmt.Sprint("new", i), Canary: true, ReadySince: at(f.second)})
		}
		f.play(2, failsAFifth)
		seen := f.Errors.BadWindow.Canary
		assert.InDelta(t, 0.2, seen.Rate(), 0.1, "seed %d", seed)
	}
}

func TestProcessesThatThePageTellsApartAreEachCountedOnce(t *testing.T) {
	of := func(started float64, sample Sample) Sample {
		sample.Process.Started = started
		return sample
	}
	traffic := newTraffic()
	for second, canary := range []Sample{
		of(100, canaryAt(1, 10, 0)), of(200, canaryAt(2, 500, 400)), of(100, canaryAt(3, 30, 1)), of(200, canaryAt(4, 510, 400)),
	} {
		traffic.read(float64(second+1), canary, stableAt(float64(second+1), 0, 0))
	}
	assert.Equal(t, Tally{40, 1}, traffic.Errors.Total.Canary)
	assert.True(t, traffic.Counters.SeveralProcesses)
}

func TestCountersThatDipGiveNoProof(t *testing.T) {
	traffic := newTraffic()
	for second := int64(1); second <= 200; second++ {
		requests := 10*second + 100*(second%2) // two processes, which answer in turn
		traffic.read(float64(second), canaryAt(float64(second), requests, 0), stableAt(float64(second), 20*second, 0))
	}
	assert.False(t, traffic.Errors.Satisfied(true))
	assert.Equal(t, "canary", traffic.MixedPod())
	assert.LessOrEqual(t, traffic.Errors.Total.Canary.Requests, int64(2100))
}

func TestTwoBurstsInSuccessiveScrapesFailNoCanary(t *testing.T) {
	harmfulAt := func(badInEach int64) bool {
		traffic := newTraffic()
		for scrape := int64(1); scrape <= 6; scrape++ { // 1,000 requests a second on each side
			seconds, bad := float64(15*scrape), badInEach*min(max(scrape-2, 0), 2)
			traffic.read(seconds, canaryAt(seconds, 15_000*scrape, bad), stableAt(seconds, 15_000*scrape, 0))
		}
		return traffic.Errors.Harmful()
	}
	assert.False(t, harmfulAt(900))
	assert.True(t, harmfulAt(3000), "no single second has as many")
}

func TestGaugeFailsAtThreeHighMeasurementsAndCountsEachOnce(t *testing.T) {
	var gauge Gauge
	for range 5 {
		gauge.Observe(start, 200, 100, 150)
	}
	assert.True(t, gauge.Doubtful())
	assert.False(t, gauge.Harmful())
	gauge.Observe(start.Add(time.Minute), 200, 100, 150)
	gauge.Observe(start.Add(2*time.Minute), 200, 100, 150)
	assert.True(t, gauge.Harmful())
}

func TestScannerDoesNotHideACanaryThatLacksOrdinaryAnswers(t *testing.T) {
	f := newFleet(1, 1, 2)
	f.play(30, func(_ int, sample *Sample) {
		if sample.Canary {
			sample.Errors.Requests++ // the scanner's
			sample.ClientErrors++
		}
		if sample.Canary && f.random.Float64() < 0.33 {
			sample.ClientErrors++
		}
	})
	assert.False(t, f.ClientErrors.OfOneClient())
	assert.True(t, f.ClientErrors.Harmful || f.ClientErrors.Doubtful())
}

func TestCanaryThatWasSentNothingIsNotFailedWhenAClientOfStableLeaves(t *testing.T) {
	traffic, rules := newTraffic(), Rules{MaxMissing: MaxMissing}
	var served int64
	for second := 1.0; second <= 60; second++ {
		reading := Reading{At: at(second), Split: Split{StablePods: 1}}
		served += 60
		if second > 10 {
			served -= 30
			reading.Samples, reading.Split = []Sample{canaryAt(second, 0, 0)}, Split{Share: 0.5, CanaryPods: 1, StablePods: 1}
		}
		reading.Samples = append(reading.Samples, stableAt(second, served, 0))
		traffic.Observe(rules, reading)
	}
	assert.False(t, traffic.Missing.Lost)
	assert.True(t, traffic.Missing.Doubtful())
}

package judge

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var start = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return start.Add(time.Duration(seconds * float64(time.Second))) }

func canaryAt(seconds float64, requests, bad int64) Sample {
	return Sample{Pod: "canary", Canary: true, ReadySince: start, At: at(seconds), Errors: Tally{requests, bad}}
}

func stableAt(seconds float64, requests, bad int64) Sample {
	return Sample{Pod: "stable", ReadySince: start.Add(-time.Hour), At: at(seconds), Errors: Tally{requests, bad}}
}

func newTraffic() *Traffic {
	var traffic Traffic
	traffic.NextStep()
	traffic.read(0, stableAt(0, 0, 0))
	return &traffic
}

func (t *Traffic) read(seconds float64, samples ...Sample) {
	t.Observe(Rules{}, Reading{At: at(seconds), Samples: samples})
}

// The guarantee rests on this: under the null, a poll's likelihood ratio is 1 on average.
func TestLikelihoodRatiosAreFairBets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	choose := func(n, k int64) float64 {
		ways, _ := new(big.Int).Binomial(n, k).Float64()
		return ways
	}
	for range 200 {
		canary, stable := 1+random.Int64N(60), 1+random.Int64N(60)
		bad := random.Int64N(canary + stable + 1)
		var mean, total float64
		for k := max(0, bad-stable); k <= min(bad, canary); k++ {
			chance := choose(canary, k) * choose(stable, bad-k) * math.Pow(tolerated, float64(k))
			ratio := hypergeometric(Sides{Tally{canary, k}, Tally{stable, bad - k}}).against(tolerated, []float64{15})[0]
			mean, total = mean+chance*math.Exp(ratio), total+chance
		}
		assert.InDelta(t, 1, mean/total, 1e-9, "%d and %d requests, %d bad", canary, stable, bad)
	}
}

func TestStakesNeverExceedOne(t *testing.T) {
	total := timeStake * spread(0, 1e12, hour)
	for step := 1; step <= 1000; step++ {
		total += stakeAtStep(step)
	}
	assert.LessOrEqual(t, total, 1.0)
	assert.Greater(t, total, 0.99)
}

func TestAbout300CleanRequestsOfTheLastStepAreProof(t *testing.T) {
	traffic := newTraffic()
	traffic.read(1, canaryAt(1, 5000, 0), stableAt(1, 5000, 0))
	require.True(t, traffic.Errors.proven())

	traffic.NextStep()
	traffic.read(2, canaryAt(2, 9000, 0), stableAt(2, 9000, 0))
	assert.False(t, traffic.Errors.Satisfied(false), "those may have been made before the step")
	traffic.read(3, canaryAt(3, 9295, 0), stableAt(3, 9300, 0))
	assert.True(t, traffic.Errors.Satisfied(false))
	assert.False(t, traffic.Errors.Satisfied(true))
	assert.InDelta(t, 25, traffic.Errors.RequestsNeeded(), 10)
	traffic.read(4, canaryAt(4, 9325, 0), stableAt(4, 9330, 0))
	assert.True(t, traffic.Errors.Satisfied(true))
}

func TestOneErrorInThreeRequestsIsNeitherVerdict(t *testing.T) {
	traffic := newTraffic()
	traffic.read(10, canaryAt(10, 0, 0), stableAt(10, 12, 0))
	traffic.read(20, canaryAt(20, 3, 1), stableAt(20, 24, 0))
	assert.False(t, traffic.Errors.Harmful())
	assert.False(t, traffic.Errors.proven())
}

func TestOneTerribleSecondIsDoubtedAndThreeFail(t *testing.T) {
	for badSeconds, harmful := range map[int64]bool{1: false, 3: true} {
		traffic := newTraffic()
		for second := int64(1); second <= 20; second++ {
			bad := 1e6 * min(max(second-10, 0), badSeconds)
			traffic.read(float64(second), canaryAt(float64(second), 2e6*second, bad), stableAt(float64(second), 2e6*second, 0))
			if second == 11 {
				assert.False(t, traffic.Errors.Satisfied(false), "no step ends on a bad second")
			}
			_, err := json.Marshal(traffic)
			require.NoError(t, err, "the state stays finite")
		}
		assert.Equal(t, harmful, traffic.Errors.Harmful())
	}
}

func TestCanaryThatIsBadFromTheStartIsFailedOnceThatOutlastsASecond(t *testing.T) {
	failedAfter := func(badTenths int64) (tenths int64) {
		traffic := newTraffic()
		for tenths = 1; tenths <= 100; tenths++ { // 100 requests a second, a fifth of them to a canary that fails half
			seconds := float64(tenths) / 10
			traffic.read(seconds, canaryAt(seconds, 2*tenths, min(tenths, badTenths)), stableAt(seconds, 8*tenths, 0))
			if traffic.Errors.Harmful() {
				return tenths
			}
		}
		return 0
	}
	assert.Zero(t, failedAfter(10), "a cold start")
	assert.InDelta(t, 12, failedAfter(100), 1)
}

func TestEachRequestCountsOnce(t *testing.T) {
	restarted := func(sample Sample) Sample {
		sample.Restarts = 1
		return sample
	}
	traffic := newTraffic()
	for _, reading := range [][]Sample{
		{canaryAt(1, 100, 50), stableAt(1, 400, 0)}, // a new pod's first values are all news
		{canaryAt(1, 100, 50), stableAt(1, 400, 0)},
		{canaryAt(2, 110, 50), restarted(stableAt(2, 7, 1))},
		{restarted(stableAt(3, 17, 1))},
		{canaryAt(4, 130, 51), restarted(stableAt(4, 27, 3))},
	} {
		traffic.read(reading[0].At.Sub(start).Seconds(), reading...)
	}
	assert.Equal(t, Sides{Canary: Tally{130, 51}, Stable: Tally{420, 2}}, traffic.Errors.Total)
}

func TestScrapesAtDifferentMomentsAreComparedTogether(t *testing.T) {
	traffic := newTraffic()
	traffic.read(5, canaryAt(5, 10, 0), stableAt(0, 0, 0))
	assert.Zero(t, traffic.Errors.Total, "stable has no news yet")
	traffic.read(30, canaryAt(5, 10, 0), stableAt(30, 40, 0))
	assert.Equal(t, Sides{Canary: Tally{10, 0}, Stable: Tally{40, 0}}, traffic.Errors.Total)

	traffic.read(35, canaryAt(35, 20, 0), stableAt(30, 40, 0))
	traffic.read(65, canaryAt(65, 30, 0), stableAt(30, 40, 0))
	assert.EqualValues(t, 30, traffic.Errors.Total.Canary.Requests, "a pod that is no longer scraped holds up no other")
}

func TestLatencyCountsAfterWarmUpAndBeyondStablesBound(t *testing.T) {
	timed := func(sample Sample, within ...int64) Sample {
		sample.Durations = Histogram{Bounds: []float64{0.05, 0.1, 0.25}, Within: within, Count: sample.Errors.Requests}
		return sample
	}
	var traffic Traffic
	traffic.NextStep()
	read := func(seconds float64, samples ...Sample) {
		traffic.Observe(Rules{Warmup: 10 * time.Second}, Reading{At: at(seconds), Samples: samples})
	}
	read(0, timed(stableAt(0, 100, 0), 60, 96, 100))
	read(10, timed(canaryAt(10, 50, 2), 0, 0, 0), timed(stableAt(10, 200, 0), 120, 192, 200))
	read(11, timed(canaryAt(11, 60, 2), 5, 7, 10), timed(stableAt(11, 210, 0), 125, 201, 210))

	assert.InDelta(t, 0.1, traffic.SlowBound, 0)
	assert.Equal(t, Sides{Canary: Tally{10, 3}, Stable: Tally{10, 1}}, traffic.Latency.Total)
	assert.Equal(t, Tally{60, 2}, traffic.Errors.Total.Canary, "errors count at once")
}

func TestStoredStateJudgesAsTheLiveOneDoes(t *testing.T) {
	live, stored := newTraffic(), newTraffic()
	for second := int64(1); second <= 30; second++ {
		for _, traffic := range []*Traffic{live, stored} {
			traffic.read(float64(second), canaryAt(float64(second), 20*second, second/2), stableAt(float64(second), 80*second, second/9))
		}
		data, err := json.Marshal(stored)
		require.NoError(t, err)
		stored = &Traffic{}
		require.NoError(t, json.Unmarshal(data, stored))
	}
	require.True(t, live.Errors.Harmful())
	assert.Equal(t, live.Errors, stored.Errors)
}

func TestBrokenCanaryOfAQuietServiceIsFailed(t *testing.T) {
	traffic := newTraffic()
	for second := int64(1); second <= 300; second++ { // a request every 5 s, to each side in turn
		traffic.read(float64(second), canaryAt(float64(second), second/10, second/10), stableAt(float64(second), (second+5)/10, 0))
	}
	assert.True(t, traffic.Errors.Harmful())
}

func TestProbesAndScrapesAreNeitherProofNorHarm(t *testing.T) {
	var traffic Traffic
	traffic.NextStep()
	for second := int64(1); second <= 600; second++ {
		canary := canaryAt(float64(second), 20+2*second, 20)
		traffic.Observe(Rules{Overhead: 1.1}, Reading{At: canary.At, Samples: []Sample{canary}})
	}
	assert.Zero(t, traffic.Errors.Total.Canary)

	starting := newTraffic()
	canary := canaryAt(1, 30, 25)
	canary.EarlyProbes = 20
	starting.read(1, canary, stableAt(1, 40, 0))
	assert.Equal(t, Tally{10, 5}, starting.Errors.Total.Canary)
}

func TestPodThatIsNoLongerScrapedIsOverdue(t *testing.T) {
	traffic := newTraffic()
	traffic.read(15, canaryAt(15, 1, 0), stableAt(15, 1, 0))
	frozenAt := func(seconds float64) Reading {
		return Reading{At: at(seconds), Samples: []Sample{canaryAt(15, 1, 0), stableAt(seconds, 1, 0)}}
	}

	assert.False(t, traffic.Overdue("canary", start, frozenAt(45)))
	assert.True(t, traffic.Overdue("canary", start, frozenAt(60)))
	assert.False(t, traffic.Overdue("canary", start, Reading{At: at(60)}), "a store may answer as of half a minute ago")
	assert.True(t, traffic.Overdue("canary", start, Reading{At: at(105)}))
	assert.False(t, traffic.Overdue("new", start, frozenAt(60)))
	assert.True(t, traffic.Overdue("new", start, frozenAt(120)))
}

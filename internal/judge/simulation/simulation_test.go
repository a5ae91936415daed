package simulation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/judge/simulation"
)

// A sample of what `make simulate` runs in full.
const rollouts = 50

func TestIdenticalVersionsAreRarelyFailed(t *testing.T) {
	for _, rows := range simulation.Identical() {
		var failed float64
		for _, row := range rows {
			failed += row.Repeat(rollouts/2).Failed / float64(len(rows))
		}
		assert.LessOrEqual(t, failed, rows[0].AtMost, rows[0].Name)
	}
}

func TestFaultyReleasesAreCaughtAndLateOnesNearlyAsSoon(t *testing.T) {
	var fromTheStart time.Duration
	for _, row := range simulation.Faulty() {
		summary := row.Repeat(rollouts)
		assert.GreaterOrEqual(t, summary.Failed, row.AtLeast, row.Name)
		if row.Broken {
			assert.Zero(t, summary.Promoted, row.Name)
		}
		if row.Onset >= time.Hour {
			assert.LessOrEqual(t, summary.MedianCaught, 2*fromTheStart, row.Name)
		}
		fromTheStart = summary.MedianCaught
	}
}

func TestTheTrickleKeepsTheHarmFromGrowingWithTheTraffic(t *testing.T) {
	quiet, busy := simulation.HalfFailing(100).Repeat(rollouts), simulation.HalfFailing(10_000).Repeat(rollouts)
	assert.InDelta(t, 1, busy.Failed, 0)
	assert.LessOrEqual(t, quiet.MedianHarm, int64(5))
	assert.LessOrEqual(t, busy.MedianHarm, 2*quiet.MedianHarm)
}

func TestCompareAndTheBakeKeepToTheirLimits(t *testing.T) {
	for _, row := range simulation.Guards() {
		summary := row.Repeat(rollouts / 2)
		assert.GreaterOrEqual(t, summary.Failed, row.AtLeast, row.Name)
		assert.LessOrEqual(t, summary.Failed, row.AtMost, row.Name)
	}
}

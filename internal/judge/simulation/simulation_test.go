package simulation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/judge/simulation"
)

// A sample of what `make simulate` runs in full.
const rollouts = 100

func TestIdenticalVersionsAreRarelyFailed(t *testing.T) {
	for _, rows := range simulation.Identical() {
		var failed float64
		for _, row := range rows {
			failed += row.Repeat(rollouts).Failed / float64(len(rows))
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

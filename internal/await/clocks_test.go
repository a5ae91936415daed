package await

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func second(n int) time.Time { return noon.Add(time.Duration(n) * time.Second) }

func TestOutageEndsAWaitAtItsLimitOrItsDeadline(t *testing.T) {
	for name, test := range map[string]struct {
		failedAt []int
		deadline time.Time
		ends     bool
	}{
		"within the limit":                {failedAt: []int{0, 10, 20, 30}},
		"past the limit":                  {failedAt: []int{0, 10, 20, 30, 31}, ends: true},
		"hours in which no worker ran":    {failedAt: []int{0, 5, 7200}},
		"past the deadline":               {failedAt: []int{0, 10, 15}, deadline: second(12), ends: true},
		"a first list after the deadline": {failedAt: []int{20, 21}, deadline: second(12)},
	} {
		t.Run(name, func(t *testing.T) {
			var failing outage
			for _, at := range test.failedAt {
				failing.extend(second(at), nil)
			}
			assert.Equal(t, test.ends, failing.endsWait(test.deadline, 30*time.Second))
		})
	}
}

func TestHoldCountsOnlyWatchedTimeInWhichPodsWereReady(t *testing.T) {
	var progress HoldProgress
	for _, poll := range []struct {
		at      int
		ready   bool
		counted time.Duration
	}{{0, true, 0}, {3, false, 3}, {5, true, 3}, {7, true, 5}, {3600, true, 11}} {
		assert.Equal(t, poll.counted*time.Second, progress.Count(second(poll.at), poll.ready), "at %d s", poll.at)
	}
	assert.Equal(t, 2*time.Second, progress.Unready)
}

func TestSinceStartsAgainAfterABreak(t *testing.T) {
	var began time.Time
	assert.Zero(t, Since(&began, true, second(0)))
	assert.Equal(t, 5*time.Second, Since(&began, true, second(5)))
	assert.Zero(t, Since(&began, false, second(6)))
	assert.Zero(t, Since(&began, true, second(9)))
}

func TestOutageKeepsItsCauseForTheNextAttempt(t *testing.T) {
	var failing outage
	failing.extend(second(0), errors.New("watch pods: 500"))
	failing.extend(second(1), nil)
	assert.Equal(t, "watch pods: 500", failing.Cause)
}

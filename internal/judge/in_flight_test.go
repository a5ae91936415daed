package judge

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A switchover is a service of two pods a side whose route sends 100 requests a second to one side or the other.
type switchover struct {
	*fleet
	// usual is how many requests a pod has in flight when its side gets them all.
	usual int64
}

func newSwitchover(usual int64) switchover {
	s := switchover{newFleet(1, 2, 2), usual}
	s.rules.MaxMissing = MaxMissing
	s.serve(20, 0, 0)
	s.NextStep()
	return s
}

// serve plays seconds in which the canary gets the share, and each of its pods leaves so many requests a second hanging.
func (s switchover) serve(seconds int, share float64, hanging int64) {
	s.split.Share = share
	for second := range int64(seconds) {
		s.second++
		for i := range s.samples {
			pod := &s.samples[i]
			load := 2 * s.split.OfPod(pod.Canary)
			pod.At, pod.InFlight = at(s.second), int64(load*float64(s.usual))
			pod.Errors.Requests += int64(load * 50)
			if pod.Canary {
				pod.Errors.Requests, pod.InFlight = pod.Errors.Requests-hanging, pod.InFlight+second*hanging
			}
		}
		s.Observe(s.rules, Reading{At: at(s.second), Samples: s.samples, Split: s.split})
	}
}

func TestHangFailsACanaryThatHasAllOfTheTraffic(t *testing.T) {
	for name, soundSeconds := range map[string]int{"from the start": 0, "after the step's proof": 300} {
		s := newSwitchover(2)
		s.serve(soundSeconds, 1, 0)
		s.serve(20, 1, 25)
		assert.True(t, s.Missing.Lost, name)
	}
}

func TestLongRequestsAreNoHangOnceStableHasFewOrNone(t *testing.T) {
	for _, share := range []float64{0.5, 0.96, 1} {
		s := newSwitchover(100)
		s.serve(600, share, 0)
		assert.False(t, s.Missing.Lost, "at %g", share)

		s.Traffic, s.samples = s.AsPast(), s.samples[:2]
		s.serve(60, 1, 0)
		assert.False(t, s.Missing.Lost, "in a bake after %g", share)
		s.serve(120, 1, 25)
		assert.True(t, s.Missing.Lost, "a hang in a bake after %g", share)
	}
}

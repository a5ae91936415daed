package judge

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A workload is the requests that come to a service, and what its pods do with them.
type workload struct {
	perSecond int
	// seconds is how long a request takes. The share hangs of the canary's take until the client leaves, and are never counted.
	seconds, hangs, clientTimeout float64
	// connections stay open, each in flight.
	connections int64
}

// A switchover is a routed service of three pods a side, played request by request.
type switchover struct {
	*fleet
	inFlight []openRequest
	noGauge  bool
}

type openRequest struct {
	pod         int
	began, ends float64
	counted     bool
}

func newSwitchover(seed uint64, usual workload) *switchover {
	s := &switchover{fleet: newFleet(seed, 3, 3)}
	s.rules.MaxMissing = MaxMissing
	s.serve(60+int(4*usual.seconds), 0, usual)
	s.NextStep()
	return s
}

// serve plays seconds in which the canary gets the share, and reports whether anything was found or doubted in them.
func (s *switchover) serve(seconds int, share float64, load workload) (doubted bool) {
	s.split.Share = share
	for range seconds {
		for range load.perSecond {
			s.inFlight = append(s.inFlight, load.request(s.random, s.second, share))
		}
		s.second++
		for i := range s.samples {
			s.samples[i].At, s.samples[i].InFlight = at(s.second), int64(float64(load.connections)*s.split.OfPod(s.samples[i].Canary))
		}
		s.inFlight = slices.DeleteFunc(s.inFlight, s.finish)
		s.Observe(s.rules, Reading{At: at(s.second), Samples: s.samples, Split: s.split})
		doubted = doubted || s.Missing.PileUp.Doubtful() || s.Missing.Fell()
	}
	return doubted
}

func (w workload) request(random *rand.Rand, second, share float64) openRequest {
	began, pod := second+random.Float64(), random.IntN(3)
	switch {
	case random.Float64() >= share:
		pod += 3
	case random.Float64() < w.hangs:
		return openRequest{pod, began, began + w.clientTimeout, false}
	}
	return openRequest{pod, began, began + w.seconds, true}
}

func (s *switchover) finish(r openRequest) (finished bool) {
	switch {
	case r.pod >= len(s.samples):
		return true
	case r.ends > s.second && !s.noGauge:
		s.samples[r.pod].InFlight++
	case r.ends <= s.second && r.counted:
		s.samples[r.pod].Errors.Requests++
		s.samples[r.pod].Durations.Count++
		s.samples[r.pod].Durations.Sum += r.ends - r.began
	}
	return r.ends <= s.second
}

func (s *switchover) bake() { s.Traffic, s.samples = s.AsPast(), s.samples[:3] }

var quick, slow = workload{perSecond: 100, seconds: 0.005}, workload{perSecond: 100, seconds: 2}

func (w workload) hanging(share, clientTimeout float64) workload {
	w.hangs, w.clientTimeout = share, clientTimeout
	return w
}

func (w workload) at(perSecond int) workload {
	w.perSecond = perSecond
	return w
}

func TestHangIsDoubtedAtOnceAndFailsACanaryThatHasAllOfTheTraffic(t *testing.T) {
	hangs := []workload{quick.hanging(0.1, 3), quick.hanging(0.5, 3), quick.hanging(1, 600), slow.hanging(1, 3), slow.hanging(0.5, 30)}
	for _, bad := range hangs {
		for _, when := range []string{"from the start", "after the step's proof", "in the bake"} {
			s := newSwitchover(1, bad.hanging(0, 0))
			if when != "from the start" {
				s.serve(300, 1, bad.hanging(0, 0))
			}
			if when == "in the bake" {
				s.bake()
			}
			assert.True(t, s.serve(8, 1, bad), "%+v %s", bad, when)
			s.serve(25, 1, bad)
			assert.True(t, s.Missing.PileUp.Lasted, "%+v %s", bad, when)
		}
	}
}

func TestSoundPodsHaveNoPileUpAtAnyLoad(t *testing.T) {
	longPolls, sockets := workload{perSecond: 20, seconds: 30}, workload{perSecond: 100, seconds: 0.005, connections: 3000}
	for _, usual := range []workload{quick, slow, longPolls, sockets} {
		for seed, share := range []float64{0.5, 0.96, 1} {
			name, s := fmt.Sprintf("%+v at %g", usual, share), newSwitchover(uint64(seed), usual)
			s.serve(300, share, usual)
			assert.False(t, s.Missing.PileUp.Lasted, name)

			s.bake()
			for _, perSecond := range []int{usual.perSecond, 4 * usual.perSecond, usual.perSecond / 10, 0, usual.perSecond} {
				s.serve(120, 1, usual.at(perSecond))
				assert.False(t, s.Missing.PileUp.Lasted, "%s, in a bake with %d a second", name, perSecond)
			}
		}
	}
}

func TestSlowPodsHaveNoPileUpWhileTheyWarmUp(t *testing.T) {
	usual := workload{perSecond: 100, seconds: 0.2}
	for warmup, pilesUp := range map[time.Duration]bool{0: true, time.Hour: false} {
		s := newSwitchover(1, usual)
		s.rules.Warmup = warmup
		s.serve(30, 1, workload{perSecond: 100, seconds: 1})
		assert.Equal(t, pilesUp, s.Missing.PileUp.Lasted, "with a warm-up of %s", warmup)
	}
}

func TestWithNoGaugeAFallInFinishedRequestsIsDoubtedEvenAfterTheProof(t *testing.T) {
	for _, bad := range []workload{quick.hanging(1, 3), quick.hanging(0.5, 3), quick.at(10).hanging(1, 3)} {
		for _, soundSeconds := range []int{0, 300} {
			s := newSwitchover(1, bad.hanging(0, 0))
			s.noGauge = true
			assert.False(t, s.serve(soundSeconds, 1, bad.hanging(0, 0)), "%+v", bad)
			assert.True(t, s.serve(20, 1, bad), "%+v after %d s", bad, soundSeconds)
			s.serve(30, 1, bad)
			assert.True(t, s.Missing.FellForLong(), "%+v after %d s", bad, soundSeconds)
		}
	}
}

func TestTrafficThatFellEarlierOrFallsSlowlyIsNotBlamedOnTheCanary(t *testing.T) {
	s := newSwitchover(1, quick.at(400))
	s.serve(600, 0.5, quick)
	s.NextStep()
	for perSecond := 100; perSecond > 30; perSecond-- {
		assert.False(t, s.serve(30, 1, quick.at(perSecond)), "at %d a second", perSecond)
		assert.False(t, s.Missing.Doubtful(), "at %d a second", perSecond)
	}
	assert.True(t, s.Missing.Proven())
}

func TestBriefOrSlightFallInTrafficEndsNothing(t *testing.T) {
	s := newSwitchover(1, quick)
	s.serve(60, 1, quick)
	assert.True(t, s.serve(12, 1, quick.at(0)))
	assert.False(t, s.Missing.FellForLong())
	s.serve(18, 1, quick)
	assert.False(t, s.Missing.Fell())
	assert.False(t, s.serve(300, 1, quick.at(75)))
}

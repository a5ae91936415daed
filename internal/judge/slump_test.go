package judge

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func newBake(seed uint64, usual workload, hasGauge bool) *switchover {
	s := newSwitchover(seed, usual)
	s.noGauge = !hasGauge
	s.serve(60, 0.5, usual)
	s.bake()
	s.NextStep()
	return s
}

func TestHangOfASlowServiceWhoseClientsSoonGiveUpStaysInDoubt(t *testing.T) {
	usual := workload{perSecond: 60, seconds: 1.5}
	for seed := range uint64(10) {
		for _, bad := range []workload{usual.hanging(0.3, 3), usual.hanging(0.5, 2), usual.hanging(1, 1.5)} {
			atFullShare := newSwitchover(seed, usual)
			for _, s := range []*switchover{atFullShare, newBake(seed, usual, true)} {
				s.serve(4, 1, usual)
				s.serve(12, 1, bad)
				assert.True(t, s.Missing.Slump.Stuck(), "%+v, seed %d", bad, seed)
				s.serve(30, 1, bad)
				assert.True(t, s.Missing.FellForLong(), "%+v, seed %d", bad, seed)
			}
		}
	}
}

func TestBakeDoubtsAHangThatBeganJustBeforeThePromotion(t *testing.T) {
	usual := workload{perSecond: 60, seconds: 1.5}
	for seed := range uint64(10) {
		s := newSwitchover(seed, usual)
		s.serve(20, 1, usual)
		s.serve(15, 1, usual.hanging(0.3, 3))
		s.bake()
		s.NextStep()
		s.serve(15, 1, usual.hanging(0.3, 3))
		assert.True(t, s.Missing.Slump.Stuck(), "seed %d", seed)
	}
}

func TestSteadyTrafficIsNoSlump(t *testing.T) {
	for _, usual := range []workload{quick, slow, slow.at(20), quick.at(5), {perSecond: 60, seconds: 1.5}} {
		s := newBake(1, usual, true)
		for second := range 1800 {
			s.serve(1, 1, usual)
			assert.Less(t, max(s.Missing.Slump.StuckSeconds, s.Missing.Slump.DeepSeconds), waveSeconds, "%+v after %d s", usual, second)
		}
	}
}

func TestWithNoGaugeABakeDoubtsAHangOfMostRequests(t *testing.T) {
	for _, bad := range []workload{quick.hanging(1, 3), quick.hanging(0.7, 3), quick.at(5).hanging(1, 3)} {
		for _, soundSeconds := range []int{0, 300} {
			s := newBake(1, bad.hanging(0, 0), false)
			s.serve(soundSeconds, 1, bad.hanging(0, 0))
			s.serve(20, 1, bad)
			assert.True(t, s.Missing.Slump.Deep(), "%+v after %d s", bad, soundSeconds)
			s.serve(1800, 1, bad)
			assert.True(t, s.Missing.Slump.Deep(), "%+v after %d s, half an hour later", bad, soundSeconds)
		}
	}
}

func TestTrafficThatDriftsIsNoSlump(t *testing.T) {
	sockets := workload{perSecond: 100, seconds: 0.005, connections: 3000}
	for _, usual := range []workload{quick, slow, sockets} {
		s := newBake(1, usual, true)
		for perSecond := 100; perSecond > 20; perSecond -= 1 + perSecond/50 {
			s.serve(30, 1, usual.at(perSecond))
			assert.False(t, s.Missing.Slump.Deep(), "%+v at %d a second", usual, perSecond)
			assert.Less(t, s.Missing.Slump.StuckSeconds, longestFall, "%+v at %d a second", usual, perSecond)
		}
	}
}

func TestGaugeTellsLessTrafficAndSlowerAnswersFromAHang(t *testing.T) {
	sameClientsWaitLonger := workload{perSecond: 65, seconds: 3}
	for _, later := range []workload{slow.at(70), slow.at(10), slow.at(0), sameClientsWaitLonger} {
		s := newBake(1, slow, true)
		s.serve(60, 1, slow)
		s.serve(30, 1, later)
		assert.False(t, s.Missing.Slump.Stuck(), "%+v", later)
	}
}

func TestTrafficThatComesInWavesIsDoubtedOnlyOnce(t *testing.T) {
	s := newBake(1, quick, false)
	s.serve(60, 1, quick.at(0))
	assert.True(t, s.Missing.Slump.Deep())
	s.serve(60, 1, quick)
	s.serve(60, 1, quick.at(0))
	assert.False(t, s.Missing.Slump.Deep())
}

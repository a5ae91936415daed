package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/spec"
)

func holding(hold time.Duration) spec.Rollout {
	return spec.Rollout{Image: "shop:v2", Steps: []spec.Step{{Weight: 10}, {Weight: 50}}, Hold: new(spec.Duration(hold / 2))}
}

func TestRolloutMustEndBeforeItsCredentialsDo(t *testing.T) {
	now := time.Now()
	inAnHour := now.Add(time.Hour)
	scheduled, forced := holding(10*time.Minute), holding(2*time.Hour)
	scheduled.At, forced.Force = inAnHour, true
	for name, test := range map[string]struct {
		request spec.Request
		expiry  time.Time
		refused bool
	}{
		"short holds":          {spec.Request{Rollout: holding(time.Hour - connect.TimeToRollBack)}, inAnHour, false},
		"no time to roll back": {spec.Request{Rollout: holding(time.Hour - time.Minute)}, inAnHour, true},
		"a late start":         {spec.Request{Rollout: scheduled}, inAnHour, true},
		"forced":               {spec.Request{Rollout: forced}, inAnHour, false},
		"an undo":              {spec.Request{Undo: true}, now.Add(time.Minute), false},
		"no known expiry":      {spec.Request{Rollout: holding(2 * time.Hour)}, time.Time{}, false},
		"expired already":      {spec.Request{Rollout: holding(2 * time.Hour)}, now.Add(-time.Hour), false},
	} {
		assert.Equal(t, test.refused, checkExpiry(test.request, now, test.expiry) != nil, name)
	}
}

func TestWavesAddUpAndTheTargetsOfOneDoNot(t *testing.T) {
	shop, cart := spec.WaveTarget{Deployment: "shop"}, spec.WaveTarget{Deployment: "cart", Context: "expiring"}
	wave := func(hold time.Duration, targets ...spec.WaveTarget) spec.Wave {
		return spec.Wave{Hold: spec.Duration(hold), Targets: targets}
	}
	expiries := map[string]time.Time{"expiring": time.Now().Add(time.Hour)}
	for name, test := range map[string]struct {
		waves   []spec.Wave
		refused bool
	}{
		"side by side":           {[]spec.Wave{wave(0, shop, cart)}, false},
		"after another wave":     {[]spec.Wave{wave(0, shop), wave(0, cart)}, true},
		"before another wave":    {[]spec.Wave{wave(0, cart), wave(0, shop)}, false},
		"after only a long hold": {[]spec.Wave{wave(30 * time.Minute), wave(0, cart)}, true},
	} {
		release := spec.Release{Rollout: holding(40 * time.Minute), Waves: test.waves}

		err := checkReleaseExpiry(release, func(name string) time.Time { return expiries[name] })

		assert.Equal(t, test.refused, err != nil, name)
	}
}

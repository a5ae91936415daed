package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/spec"
)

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
		rollout := spec.Rollout{Image: "shop:v2", Steps: []spec.Step{{Weight: 50}}, Hold: new(spec.Duration(40 * time.Minute))}
		release := spec.Release{Rollout: rollout, Waves: test.waves}

		err := checkReleaseExpiry(release, func(target spec.WaveTarget) (settings.Sources, time.Time) {
			return settings.Sources{}, expiries[target.Context]
		})

		assert.Equal(t, test.refused, err != nil, name)
	}
}

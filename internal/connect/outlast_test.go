package connect

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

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
		"short holds":          {spec.Request{Rollout: holding(time.Hour - TimeToRollBack)}, inAnHour, false},
		"no time to roll back": {spec.Request{Rollout: holding(time.Hour - time.Minute)}, inAnHour, true},
		"a late start":         {spec.Request{Rollout: scheduled}, inAnHour, true},
		"forced":               {spec.Request{Rollout: forced}, inAnHour, false},
		"an undo":              {spec.Request{Undo: true}, now.Add(time.Minute), false},
		"no known expiry":      {spec.Request{Rollout: holding(2 * time.Hour)}, time.Time{}, false},
		"expired already":      {spec.Request{Rollout: holding(2 * time.Hour)}, now.Add(-time.Hour), false},
	} {
		assert.Equal(t, test.refused, CheckExpiry(test.request, HoldsEnd(test.request, now), test.expiry) != nil, name)
	}
}

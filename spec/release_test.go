package spec_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestTargetsFieldsReplaceTheReleases(t *testing.T) {
	var release spec.ReleaseRequest
	require.NoError(t, json.Unmarshal([]byte(`{"name": "friday",
		"rollout": {"image": "shop:v2", "force": true, "env": {"A": "1"}, "steps": [{"weight": 5, "hold": "1h"}]},
		"waves": [{"targets": [{"deployment": "shop", "force": false, "env": {"B": "2"}, "steps": [{"weight": 9}]},
		{"deployment": "cart"}]}]}`), &release))

	own, err := release.Request(release.Waves[0].Targets[0])
	require.NoError(t, err)
	plain, err := release.Request(release.Waves[0].Targets[1])
	require.NoError(t, err)

	assert.Equal(t, spec.Rollout{Image: "shop:v2", Env: map[string]string{"B": "2"}, Steps: []spec.Step{{Weight: 9}}}, own.Rollout)
	assert.Equal(t, release.Rollout, plain.Rollout)
	assert.Empty(t, release.Problems())
	assert.Len(t, spec.ReleaseRequest{Release: spec.Release{OnFailure: "retry", Waves: []spec.Wave{{Hold: -1}}}}.Problems(), 4)
}

func TestReleaseRefusesExternalPromotionHoweverItIsSpelt(t *testing.T) {
	release := spec.ReleaseRequest{
		Name: "friday", Release: spec.Release{Waves: []spec.Wave{{Targets: []spec.WaveTarget{{Deployment: "shop"}}}}},
	}
	assert.Empty(t, release.Problems())
	release.Rollout.Promote = "External"
	assert.Len(t, release.Problems(), 1)
}

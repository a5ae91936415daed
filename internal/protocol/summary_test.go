package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func TestDigestTellsRequestsApartButNotSpellings(t *testing.T) {
	digest := func(body, key string) string {
		written := spec.Request{Deployment: "shop", Rollout: fixture.Parse[spec.Rollout](t, "{"+body+"}")}
		sum, err := digestOf(Request{Request: written, Connection: Connection{Key: key}})
		require.NoError(t, err)
		return sum
	}
	short := digest("image: shop:v2", "one")
	assert.Equal(t, short, digest("image: shop:v2, promote: Auto, hold: 60s, steps: [{weight: 10}, {weight: 25}, {weight: 50%}]", "other"))
	assert.NotEqual(t, short, digest("image: shop:v3", "one"))
	assert.NotEqual(t, short, digest("image: shop:v2, hold: 2m", "one"))
}

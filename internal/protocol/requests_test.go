package protocol

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestRouteOfAnUnknownKindIsAProblem(t *testing.T) {
	for name, problems := range map[string]int{"shop": 0,
		"edge/shop": 0, "grpcroute/edge/shop": 0, "a/b/c": 1, "a/b/c/d": 1, "Edge!/shop": 1} {
		request := Request{Request: spec.Request{Deployment: "shop", Rollout: spec.Rollout{Image: "a", Traffic: spec.Traffic{Route: name}}}}

		found := request.WithDefaults().Problems()

		require.Len(t, found, problems, name)
		for _, problem := range found {
			assert.Contains(t, problem, "is not a route's name")
		}
	}
}

package canary_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestCanaryStandsInWhereARollingUpdateMayStopEveryPod(t *testing.T) {
	for _, c := range []struct {
		replicas int32
		update   string
		standsIn bool
	}{
		{1, "{maxSurge: 0, maxUnavailable: 1}", true},
		{1, "{maxSurge: 1, maxUnavailable: 1}", true},
		{1, "{maxSurge: 0, maxUnavailable: 25%}", true},
		{4, "{maxSurge: 25%, maxUnavailable: 100%}", true},
		{4, "{maxSurge: 0, maxUnavailable: 5}", true},
		{1, "{maxSurge: 25%, maxUnavailable: 25%}", false},
		{2, "{maxSurge: 0, maxUnavailable: 25%}", false},
		{4, "{maxSurge: 0, maxUnavailable: 99%}", false},
	} {
		around := shop(t, "{app: shop}")
		around.Stable.Spec.Replicas = &c.replicas
		around.Stable.Spec.Strategy.RollingUpdate = fixture.Parse[*appsv1.RollingUpdateDeployment](t, c.update)

		planned := plan(t, around, "")

		assert.Equal(t, c.standsIn, planned.Stable.Recreates, c)
		assert.Empty(t, planned.Problems, c)
	}
}

package editing

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestNewPodsAreWithdrawnOnlyIfTheOldOnesCanTakeOver(t *testing.T) {
	stable := fixture.Parse[*appsv1.Deployment](t, "{metadata: {uid: d}, spec: {replicas: 4, template: {spec: {hostname: new}}}}")
	const set = `{metadata: {name: %[1]s, ownerReferences: [{uid: d, controller: true}]},
		spec: {replicas: %[2]d, template: {spec: {hostname: %[1]s}}}, status: {readyReplicas: %[3]d}}`
	for _, c := range []struct {
		old, newReady int
		withdrawn     bool
	}{{3, 0, true}, {3, 1, true}, {1, 0, true}, {2, 2, false}, {0, 0, false}} {
		sets := fixture.Parse[[]appsv1.ReplicaSet](t, "["+fmt.Sprintf(set, "old", c.old, c.old)+", "+fmt.Sprintf(set, "new", 2, c.newReady)+"]")

		chosen, err := setToWithdraw(stable, sets)

		assert.Equal(t, c.withdrawn, chosen == &sets[1], c)
		assert.Equal(t, c.withdrawn, err == nil, c)
	}
}

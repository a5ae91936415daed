package lock

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/golden"
)

// savedLease is one that a real rollout wrote. Never edit or remove one: a cluster may hold its like for years.
func savedLease(t *testing.T, path string) *coordinationv1.Lease {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return fixture.Parse[*coordinationv1.Lease](t, string(data))
}

// The keys are spelt out, so that a change to one of the constants fails.
func TestSavedLeasesAreReadWhole(t *testing.T) {
	paths, err := filepath.Glob("testdata/format-*/*.json")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(strings.TrimPrefix(path, "testdata/"), func(t *testing.T) {
			lease := savedLease(t, path)

			record, err := Read(lease)

			require.NoError(t, err)
			assert.True(t, IsSerins(lease))
			assert.Equal(t, canary.Target{
				Namespace: lease.Namespace, Deployment: "shop", ID: lease.Labels["serin.dev/rollout"], Canary: record.Inventory.Canary,
			}, record.Target)
			assert.Equal(t, lease.UID, record.UID)
			assert.Equal(t, lease.CreationTimestamp.Time, record.Taken)
			assert.Equal(t, lease.Annotations["serin.dev/abort"] != "", record.AbortAsked)
			assertHolds(t, lease, "serin.dev/inventory", record.Inventory)
			assertHolds(t, lease, "serin.dev/template-edit", record.Template)
			assertHolds(t, lease, "serin.dev/floor-edit", record.MinReplicas)
			assertHolds(t, lease, "serin.dev/route-edits", record.Routes)
			assertHolds(t, lease, "serin.dev/config-edits", record.Configs)
		})
	}
}

func assertHolds[Part any](t *testing.T, lease *coordinationv1.Lease, key string, read Part) {
	t.Helper()
	written, has := lease.Annotations[key]
	if !has {
		assert.Zero(t, read, key)
		return
	}
	again, err := json.Marshal(read)
	require.NoError(t, err)
	assert.Empty(t, golden.Losses([]byte(written), again), key)
}

func TestLeaseThatCannotBeReadWholeIsRefused(t *testing.T) {
	for _, c := range []struct{ key, value, want string }{
		{"serin.dev/format", "99", "a newer Serin wrote"},
		{"serin.dev/inventory", "", "serin.dev/inventory of Lease shop-serin is damaged"},
		{"serin.dev/floor-edit", `{"held": "six"}`, "serin.dev/floor-edit of Lease shop-serin is damaged"},
		{"serin.dev/route-edits", `[{"backends": {"namespace": "other"}}]`, "the Services of another namespace"},
	} {
		lease := savedLease(t, "testdata/format-1/route-with-floor.json")
		lease.Annotations[c.key] = c.value

		_, err := Read(lease)

		assert.ErrorContains(t, err, c.want)
	}
}

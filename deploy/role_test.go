package deploy_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

func TestRoleLetsAPromotionReadTheArchitecturesOfNodes(t *testing.T) {
	manifest, err := os.ReadFile("base/role.yaml")
	require.NoError(t, err)

	assert.Contains(t, fixture.Parse[rbacv1.Role](t, string(manifest)).Rules,
		rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"list"}})
}

package e2e

import (
	"fmt"
	"sync"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
)

func (c *command) adjusted(outcome spec.Outcome) spec.Adjustment {
	c.shop.Helper()
	report := output[spec.Adjustment](c)
	require.Equal(c.shop, outcome, report.Outcome, report.Reason)
	c.exits(exitCodes[outcome])
	return report
}

// A pool has a scale subresource at paths of its own, and no controller.
var (
	poolKind    = workload.Kind{Group: "e2e.test", Version: "v1", Kind: "Pool", Resource: "pools"}
	definePools sync.Once
)

func createPool(s *shop, name string, size int32) {
	s.Helper()
	definePools.Do(func() {
		s.put(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: pools.e2e.test}, spec: {
			group: e2e.test, scope: Namespaced, names: {kind: Pool, plural: pools, shortNames: [pl]},
			versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}},
				subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size, labelSelectorPath: .status.pods}}}]}}`)
		s.put(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: e2e-pools},
			rules: [{apiGroups: [e2e.test], resources: [pools], verbs: [get, list, watch]},
			{apiGroups: [e2e.test], resources: [pools/scale], verbs: [get, patch]}]}`)
		s.put(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: e2e-pools},
			roleRef: {kind: ClusterRole, name: e2e-pools}, subjects: [{kind: ServiceAccount, namespace: serin, name: serin}]}`)
		s.eventually("pools are served", func() bool {
			entry, _ := cluster.Catalog().Find("", "pools")
			_, err := deployed.Any(poolKind, s.namespace).List(s.Context(), metav1.ListOptions{})
			return entry.Scalable && err == nil
		})
	})
	_, err := cluster.Any(poolKind, s.namespace).Patch(s.Context(), name, types.ApplyPatchType, fmt.Appendf(nil,
		`{apiVersion: e2e.test/v1, kind: Pool, metadata: {name: %s}, spec: {size: %d},
			status: {size: %[2]d, pods: app=%[1]s}}`, name, size), metav1.PatchOptions{FieldManager: team})
	require.NoError(s, err)
}

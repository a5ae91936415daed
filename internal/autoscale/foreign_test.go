package autoscale_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
)

func TestPodsThatAreNotTheTargetsAreFlagged(t *testing.T) {
	explain := func(target string, owners ...string) autoscale.Explanation {
		in := input(t, at100m+", scaleTargetRef: "+target, "", "100m 100m")
		for i, owner := range owners {
			in.Pods[i].Labels = map[string]string{"pod-template-hash": "abc"}
			in.Pods[i].OwnerReferences = []metav1.OwnerReference{{Kind: "ReplicaSet", Name: owner, Controller: new(true)}}
		}
		return autoscale.Explain(in)
	}
	const deployment = "{apiVersion: apps/v1, kind: Deployment, name: shop}"

	flagged := explain(deployment, "shop-abc", "shop-canary-abc")

	require.Len(t, flagged.Obstacles, 1)
	assert.Equal(t, autoscale.ForeignPods, flagged.Obstacles[0].Cause)
	assert.Contains(t, flagged.Obstacles[0].Text, "1 pod that Deployment/shop does not own, such as pod-1")
	assert.Len(t, explain(deployment, "shop-abc").Obstacles, 1, "a pod with no owner")
	assert.Empty(t, explain(deployment, "shop-abc", "shop-abc").Obstacles)
	assert.Empty(t, explain("{apiVersion: e2e.test/v1, kind: Pool, name: shop}").Obstacles)
}

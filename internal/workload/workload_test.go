package workload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	autoscalingv1 "k8s.io/api/autoscaling/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/workload"
)

func TestStepsEndAtTheWantedSize(t *testing.T) {
	assert.Equal(t, []int32{7, 10, 11}, workload.Steps(4, 11, 3, false))
	assert.Equal(t, []int32{15, 10, 5, 2}, workload.Steps(20, 2, 25, true))
	assert.Equal(t, []int32{4, 5}, workload.Steps(3, 5, 1, true), "a step is at least one pod")
	assert.Equal(t, []int32{5, 10}, workload.Steps(0, 10, 50, true))
	assert.Empty(t, workload.Steps(4, 4, 1, false))
	assert.Len(t, workload.Steps(0, 1<<30, 1, false), workload.MostSteps+1)
}

func TestKindsGoByKubectlsNames(t *testing.T) {
	for _, word := range []string{"deploy", "Deployment", "deployments.apps", "deployment.v1.apps"} {
		kind, _ := workload.BuiltIn("", word)
		assert.Equal(t, workload.Deployment, kind, word)
	}
	_, known := workload.BuiltIn("apps.kruise.io/v1beta1", "StatefulSet")
	assert.False(t, known)
}

func TestAbsentCountsAreZero(t *testing.T) {
	reached := func(object string) bool {
		return workload.SizeOf(workload.Deployment, fixture.Parse[*workload.Object](t, object), nil).Reached()
	}
	assert.True(t, reached(`{metadata: {generation: 2}, spec: {replicas: 0}, status: {observedGeneration: 2}}`))
	assert.False(t, reached(`{metadata: {generation: 2}, spec: {replicas: 0}, status: {observedGeneration: 1}}`))
	assert.False(t, reached(`{metadata: {generation: 2}, spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 2}}`))
	assert.False(t,
		reached(`{metadata: {generation: 2}, spec: {replicas: 2}, status: {observedGeneration: 2, replicas: 3, availableReplicas: 3}}`))
}

func TestCustomResourceMayHaveAnyShape(t *testing.T) {
	object := fixture.Parse[*workload.Object](t,
		`{spec: {replicas: {a: 1}, template: small}, status: {observedGeneration: "7f3a", readyReplicas: 2}}`)
	scale := fixture.Parse[*autoscalingv1.Scale](t, `{spec: {replicas: 3}, status: {replicas: 3}}`)

	size := workload.SizeOf(workload.Kind{Group: "example.com", Version: "v1", Kind: "Pool"}, object, scale)

	assert.Equal(t, workload.Size{Desired: 3, Current: 3, Ready: 2, Observed: true}, size)
}

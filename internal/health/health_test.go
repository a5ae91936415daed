package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

func podWith(t *testing.T, status string) []*corev1.Pod {
	return fixture.Parse[[]*corev1.Pod](t, `[{metadata: {name: p},
		spec: {nodeName: node, initContainers: [{name: sidecar, restartPolicy: Always}]}, status: {`+status+`}}]`)
}

func TestFirstFault(t *testing.T) {
	const crashed = `containerStatuses: [{name: c, state: {terminated: {exitCode: 137}}}]`
	for status, want := range map[string]spec.Cause{
		crashed: spec.CauseCrash,
		`containerStatuses: [{name: c, state: {terminated: {exitCode: 0}}}]`:                                     spec.CauseCrash,
		`containerStatuses: [{name: c, ready: true, lastState: {terminated: {exitCode: 2}}}]`:                    spec.CauseCrash,
		`containerStatuses: [{name: c, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]`:            spec.CauseOutOfMemory,
		`containerStatuses: [{name: c, state: {waiting: {reason: ErrImagePull, message: "shop:x: not found"}}}]`: spec.CauseImagePull,
		`initContainerStatuses: [{name: migrate, state: {terminated: {exitCode: 1}}}]`:                           spec.CauseCrash,
		`initContainerStatuses: [{name: sidecar, state: {terminated: {exitCode: 0}}}]`:                           spec.CauseCrash,

		`initContainerStatuses: [{name: migrate, state: {terminated: {exitCode: 0}}}]`:                     "",
		`containerStatuses: [{name: c, state: {waiting: {reason: ErrImagePull, message: "i/o timeout"}}}]`: "",
		`containerStatuses: [{name: c, lastState: {terminated: {exitCode: 255, reason: Unknown}}}]`:        "",
		`phase: Failed, reason: Evicted, ` + crashed:                                                       "",
		`conditions: [{type: DisruptionTarget, status: "True"}], ` + crashed:                               "",
	} {
		var cause spec.Cause
		if fault := health.FirstFault(podWith(t, status)); fault != nil {
			cause = fault.Cause
		}
		assert.Equal(t, want, cause, status)
	}
}

func TestWhyNotReadyBlamesTheReleaseBeforeTheCluster(t *testing.T) {
	lostNode := podWith(t, `containerStatuses: [{name: c, ready: true}], conditions: [{type: Ready, status: "False"}]`)
	misconfigured := podWith(t, `containerStatuses: [{name: c, state: {waiting: {reason: CreateContainerConfigError, message: no such key}}}]`)
	why := func(pods []*corev1.Pod) *health.Fault {
		return health.WhyNotReady(&appsv1.Deployment{}, pods, spec.Duration(time.Minute))
	}

	assert.Equal(t, spec.CauseDisrupted, why(lostNode).Cause)
	both := why(append(lostNode, misconfigured...))
	assert.Equal(t, spec.Failed, both.Outcome)
	assert.Contains(t, both.Reason, "no such key")
}

func TestRolledOut(t *testing.T) {
	for deployment, want := range map[string]bool{
		`{spec: {replicas: 4}, status: {observedGeneration: 2, replicas: 4, updatedReplicas: 4, availableReplicas: 4}}`:        true,
		`{spec: {replicas: 100}, status: {observedGeneration: 2, replicas: 100, updatedReplicas: 100, availableReplicas: 99}}`: true,
		`{spec: {replicas: 100}, status: {observedGeneration: 2, replicas: 100, updatedReplicas: 100, availableReplicas: 94}}`: false,
		`{spec: {replicas: 4}, status: {observedGeneration: 1, replicas: 4, updatedReplicas: 4, availableReplicas: 4}}`:        false,
		`{spec: {replicas: 4}, status: {observedGeneration: 2, replicas: 5, updatedReplicas: 1, availableReplicas: 4}}`:        false,
		`{spec: {replicas: 0}, status: {observedGeneration: 2}}`:                                                               false,
	} {
		assert.Equal(t, want, health.RolledOut(fixture.Parse[*appsv1.Deployment](t, deployment), 2), deployment)
	}
}

func TestCrashFromBeforeAMomentIsOverlooked(t *testing.T) {
	crashedAt := func(hour string) []*corev1.Pod {
		return []*corev1.Pod{fixture.Parse[*corev1.Pod](t, `{status: {containerStatuses: [{name: shop,
			lastState: {terminated: {exitCode: 1, finishedAt: "2026-01-01T`+hour+`:00:00Z"}}}]}}`)}
	}
	before := health.LastExit(crashedAt("10"))

	assert.Nil(t, health.FirstFaultAfter(crashedAt("10"), before))
	assert.NotNil(t, health.FirstFaultAfter(crashedAt("11"), before))
}

package health

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/fixture"
)

// restarted began at second 0, and its container last exited at second 5.
func restarted(t *testing.T, ready string, readyChanged, restarts int, state, reason string) []*corev1.Pod {
	return fixture.Parse[[]*corev1.Pod](t, fmt.Sprintf(`[{status: {startTime: "2026-01-01T00:00:00Z",
		conditions: [{type: Ready, status: %q, lastTransitionTime: "2026-01-01T00:00:%02dZ"}],
		containerStatuses: [{name: shop, restartCount: %d, state: {%s: {}},
			lastState: {terminated: {exitCode: 1, reason: %s, finishedAt: "2026-01-01T00:00:05Z"}}}]}}]`,
		ready, readyChanged, restarts, state, reason))
}

func TestExitBeforeReadinessIsAllowedOnlyAsStableHasDone(t *testing.T) {
	recovered := restarted(t, "True", 8, 1, "running", "Error")
	allowed := ExitsAtStartOf(recovered)
	assert.Equal(t, ExitsAtStart{"shop": 2}, allowed)
	assert.NotNil(t, FirstFault(recovered), "where stable has not")

	for name, c := range map[string]struct {
		pods  []*corev1.Pod
		fails bool
	}{
		"it has recovered":        {recovered, false},
		"it is starting again":    {restarted(t, "False", 0, 1, "running", "Error"), false},
		"it has exited twice":     {restarted(t, "False", 0, 1, "waiting", "Error"), false},
		"it keeps exiting":        {restarted(t, "False", 0, 2, "waiting", "Error"), true},
		"it had been ready":       {restarted(t, "False", 5, 1, "running", "Error"), true},
		"it was ready throughout": {restarted(t, "True", 2, 1, "running", "Error"), true},
		"it ran out of memory":    {restarted(t, "False", 0, 1, "running", "OOMKilled"), true},
	} {
		assert.Equal(t, c.fails, allowed.FirstFault(c.pods) != nil, name)
	}
}

func TestJobHasFailedThoughItsSidecarRunsOn(t *testing.T) {
	pods := fixture.Parse[[]*corev1.Pod](t, `[{status: {phase: Running, containerStatuses: [
		{name: test, state: {terminated: {exitCode: 7}}}, {name: istio-proxy, state: {running: {}}}]}}]`)

	assert.True(t, HasFailed(pods, []corev1.Container{{Name: "test"}}))
	assert.False(t, HasFailed(pods, []corev1.Container{{Name: "other"}}))
	pods[0].Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}}
	assert.False(t, HasFailed(pods, []corev1.Container{{Name: "test"}}), "it was evicted")
}

func TestContainerThatLacksConfigurationIsNotBlamedOnItsProbe(t *testing.T) {
	pods := fixture.Parse[[]*corev1.Pod](t, `[{spec: {nodeName: a}, status: {containerStatuses: [
		{name: shop, state: {waiting: {reason: CreateContainerConfigError, message: secret "till" not found}}}]}}]`)

	assert.Contains(t, WhyPodsNotReady(pods, 0).Advice, "Add the Secret")
}

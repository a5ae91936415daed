package health_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

func evictedFor(message string) string {
	return `phase: Failed, reason: Evicted, message: '` + message + `',
		containerStatuses: [{name: c, state: {terminated: {exitCode: 137, finishedAt: "2026-01-01T10:00:00Z"}}}]`
}

const overEmptyDir = `Usage of EmptyDir volume "scratch" exceeds the limit "64Mi".`

func TestPodEvictedForItsOwnDiskLimitFailsTheRelease(t *testing.T) {
	for _, message := range []string{
		overEmptyDir,
		`Pod ephemeral local storage usage exceeds the total limit of containers 1Gi.`,
		`Container c exceeded its local ephemeral storage limit "1Gi".`,
	} {
		fault := health.FirstFault(podWith(t, evictedFor(message)))
		require.NotNil(t, fault, message)
		assert.Equal(t, spec.Failed, fault.Outcome)
		assert.Equal(t, spec.CauseOutOfDisk, fault.Cause)
		assert.Contains(t, fault.Reason, message)
	}
}

func TestPodEvictedForItsNodesSakeIsExcused(t *testing.T) {
	for _, status := range []string{
		evictedFor(`The node was low on resource: ephemeral-storage. Container c was using 2Gi, which exceeds its request of 0.`),
		evictedFor(overEmptyDir) + `, conditions: [{type: DisruptionTarget, status: "True"}]`,
	} {
		assert.Nil(t, health.FirstFault(podWith(t, status)), status)
	}
}

func TestEvictionFromBeforeAMomentIsOverlooked(t *testing.T) {
	pods := podWith(t, evictedFor(overEmptyDir))
	assert.Nil(t, health.FirstFaultAfter(pods, health.LastExit(pods)))
	assert.NotNil(t, health.FirstFaultAfter(pods, health.LastExit(pods).Add(-time.Second)))
}

package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

func TestTemplateThatIsCrashingIsNotUnchanged(t *testing.T) {
	s := openShop(t)
	s.setImage("crash")
	tap := s.proxyAPI()

	status := s.rollout("crash").ends(spec.Failed, spec.CauseCrash)

	assert.Contains(t, status.Reason, "already had this template")
	assert.Empty(t, tap.seen(isWrite))
}

func TestTemplateThatIsHalfRolledOutIsWaitedFor(t *testing.T) {
	s := openShop(t)
	s.setEnv("WARMUP_MS", "4000")
	assert.NoError(t, s.apply())

	s.rollout("v1").ends(spec.Unchanged, spec.CauseNoChange)

	assert.True(t, health.RolledOut(s.stable(), 0))
}

func TestTagThatIsAlwaysPulledIsNotTakenForUnchanged(t *testing.T) {
	s := newShop(t)
	onlyOnSandbox(t, "it can pull")
	s.pod().Containers[0].ImagePullPolicy = corev1.PullAlways
	s.open()

	s.rollout("v1").isRefused(spec.CauseUnsafe, "by digest", "--force")
	s.rollout("v1", "--force").ends(spec.Unchanged, spec.CauseNoChange)
}

func TestTagThatMovesAfterTheCanaryIsRolledBack(t *testing.T) {
	s := openConfiguredShop(t)
	onlyOnSandbox(t, "its tags can move")
	rollout := s.rolloutAtGate("v2")
	s.put("%s", settings("settings", `BUILD: "second"`))

	s.steer("approve").exits(0)

	rollout.ends(spec.Inconclusive, spec.CauseImageChanged)
	s.assertRuns("v1")
}

package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

func TestReleaseThatGoesBadInItsBakeIsUndoneWithItsConfiguration(t *testing.T) {
	s := newShop(t)
	create(s, cluster.CoreV1().ConfigMaps(s.namespace), &corev1.ConfigMap{ObjectMeta: named("settings"), Data: map[string]string{"A": "old"}})
	s.useConfig("settings")
	stop := s.open().sendTraffic(usualLoad)
	withConfig := s.withSpec("configMaps: [{name: settings, data: {A: new}}]")

	// The canary is gone long before its errors would begin.
	rollout := s.rollout("bad", withConfig, "--env", "ERRORS_AFTER_MS=30000", "--bake", "10m").awaitOutput("baking for")
	assert.Equal(t, spec.PhaseBaking, s.steer("status").status().Phase)
	assert.Equal(t, spec.PhaseBaking, s.listed()[0].Phase)
	s.assertNothingLeft()
	s.patch(strings.Replace(restart, "now", time.Now().Add(time.Second).Format(time.RFC3339), 1)) // what people try first
	status := rollout.ends(spec.Failed, "errors")

	assert.True(t, status.Bake.Undone)
	assert.Contains(t, status.Reason, "before the release")
	assert.Contains(t, lines(status.Details), "an outage that began elsewhere looks the same")
	assert.Equal(t, map[string]string{"A": "old"}, s.liveSettings())
	s.assertRuns("v1")
	s.assertNoneDropped(stop(), "v1", "bad")
	assert.Equal(t, status.Reason, s.steer("watch").ends(spec.Failed, "errors").Reason)
	assert.Contains(t, s.serin("report", "shop", "--format", "markdown").exits(0).stdout.String(), "Bake, against the past")
}

func TestBakeNeverBlocksTheNextRolloutAndOutlivesItsCommand(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)

	s.rollout("v2", "--bake", "1h").awaitOutput("baking for").signal(os.Interrupt).exits(7)
	s.assertRuns("v2")
	retried := s.rollout("v2", "--bake", "1h").awaitOutput("Attached")
	assert.Equal(t, spec.PhaseBaking, s.onRunner().steer("status").status().Phase, "as a colleague sees it")
	next := s.rollout("v3", "--bake", "3s").isPromoted()

	retried.ends(spec.Promoted, spec.CauseBakeCutShort)
	assert.Contains(t, next.Reason, "nothing was worse than before")
	assert.NotEmpty(t, next.Bake.Checks)

	aborted := s.rollout("v2", "--bake", "1h").awaitOutput("baking for")
	s.steer("abort").exits(0)
	assert.True(t, aborted.ends(spec.Aborted, spec.CauseRequested).Bake.Undone)
	s.assertRuns("v3")
}

func TestTemplateThatFailsItsBakeStaysOffThePodsUnderASelfHealingTool(t *testing.T) {
	takesLong(t)
	forEachPolicy(t, func(t *testing.T, h *heldShop) {
		h.manifest.Annotations[specAnnotation] = "{steps: [{weight: 20}], hold: 2s, checkMode: health, bake: 10m}"
		h.startWatcher()
		stop := h.sendTraffic(usualLoad)
		h.setEnv("ERRORS_AFTER_MS", "30000")
		h.merge("bad")
		defer h.selfHeal()()

		h.eventually("the bake has failed", func() bool { return len(h.told("CanaryFailed")) > 0 })

		h.awaitState(gitops.Failed)
		assert.Equal(t, image("v1"), h.running())
		assert.Len(t, h.told("CanaryStarted"), 1, "it is not tried again")
		h.assertNoneDropped(stop(), "v1", "bad")
	})
}

func TestReleaseStopsAtAWaveThatFailsItsBake(t *testing.T) {
	takesLong(t)
	f := newFleet(t).open("shop", "mail")

	status := f.start(`waves: [{targets: [{context: eu, deployment: shop, env: {CRASH_AFTER_MS: "30000"}}, {context: eu, deployment: mail}]},
		{targets: [{context: us, deployment: shop}]}]`, "--bake", "10m").ends(spec.Failed, spec.CauseCrash)

	assert.Equal(t, []string{"failed/crash", "aborted/requested", "planned/passed"}, outcomes(status))
	assert.Equal(t, map[string]string{"eu shop": undone, "eu mail": undone, "us shop": untouched, "us mail": untouched}, f.state())
}

func TestFailedBakeEndsAnyRolloutThatIsInTheWayOfItsUndo(t *testing.T) {
	takesLong(t)
	for name, start := range map[string]func(s *shop) *command{
		"scheduled":     func(s *shop) *command { return s.rollout("v2", "--at", time.Now().Add(time.Hour).Format(time.RFC3339)) },
		"at its gate":   func(s *shop) *command { return s.rolloutAtGate("v2") },
		"a colleague's": func(s *shop) *command { return newColleague(s).rollout("v2", "--hold", "1h") },
	} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t)
			s.sendTraffic(usualLoad)
			baking := s.rollout("bad", "--env", "ERRORS_AFTER_MS=30000", "--bake", "10m").awaitOutput("baking for")

			other := start(s)

			assert.True(t, baking.ends(spec.Failed, "errors").Bake.Undone)
			assert.Contains(t, other.ends(spec.Aborted, spec.CauseRequested).Reason, "the undo of a release that failed its bake")
			s.assertRuns("v1")
			s.steer("watch").ends(spec.Failed, "errors")
		})
	}
}

func TestBakeGoesOnIfThePromotionThatWouldEndItIsRolledBack(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	s.admitOnlyPods(`"serin.dev/track" in object.metadata.labels ||
		!object.spec.containers[0].image.endsWith("v3") && object.metadata.labels.app == "shop"`)
	baking := s.rollout("bad", "--env", "ERRORS_AFTER_MS=40000", "--bake", "10m").awaitOutput("baking for")
	next := s.rollout("v3")
	s.eventually("v3 is a revision", func() bool { return template.RevisionOf(s.stable()) == 3 })

	s.steer("abort").exits(0)

	next.ends(spec.Aborted, spec.CauseRequested)
	assert.True(t, baking.ends(spec.Failed, "errors").Bake.Undone)
	assert.Contains(t, newColleague(s).steer("status").status().Reason, "the release was undone")
	s.assertRuns("v1")
}

func TestFailedBakeDoesNotWaitOutADeadWorkersLease(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.sendTraffic(usualLoad)
	baking := s.rollout("bad", "--env", "ERRORS_AFTER_MS=30000", "--bake", "10m").awaitOutput("baking for")
	colleague := newColleague(s)
	colleague.rollout("v2", "--promote", "manual", "--detach").exits(0)
	awaitGate(colleague, "the promotion")
	colleague.killServer()
	killedAt := time.Now()

	status := baking.ends(spec.Failed, "errors")

	assert.True(t, status.Bake.Undone)
	assert.Less(t, status.EndedAt.Sub(killedAt), lock.StaleAfter-lock.RenewEvery) // the soonest that its Lease would count as abandoned
	s.assertRuns("v1")
}

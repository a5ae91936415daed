package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestApprovalCoversOneGateOfOneRun(t *testing.T) {
	s := openShop(t)
	file := s.file("rollout.yaml", `
apiVersion: serin.dev/v1
kind: Rollout
metadata: {name: shop}
spec:
  images: {shop: "`+image("v2")+`"}
  hold: 0s
  checkMode: health
  steps:
    - {weight: 20, approval: {}}
    - {weight: 50, approval: {timeout: 3s}}
`)
	first := s.steer("rollout", "-f", file).awaitOutput("Step 1 of 2: waiting up to 24h")
	s.steer("approve").exits(0)
	timedOut := first.ends(spec.Aborted, spec.CauseTimedOut)
	s.steer("approve").isRefused(spec.CauseNotFound, "no rollout is running")
	s.steer("abort").isRefused(spec.CauseNotFound, "the latest ended as aborted")
	s.assertUntouched()

	s.steer("rollout", "-f", file).awaitOutput("Step 1 of 2: waiting up to 24h")
	assert.NotEqual(t, timedOut.ID, s.steer("abort").exits(0).status().ID)
}

func TestCommandsThatCannotApplyChangeNothing(t *testing.T) {
	s := openShop(t)
	s.steer("status").isRefused(spec.CauseNotFound, "no rollout of shop")
	rollout := s.rollout("v2", "--steps", "20,50", "--hold", "1h").awaitOutput("holding for 1h")

	s.steer("approve").isRefused(spec.CauseInvalid, "not waiting for an approval")
	s.steer("resume").isRefused(spec.CauseInvalid, "not paused")
	assert.True(t, s.steer("pause").exits(0).status().Paused)
	s.steer("pause").isRefused(spec.CauseInvalid, "already paused")
	assert.False(t, s.steer("resume").exits(0).status().Paused)
	s.steer("promote").exits(0)

	assert.Equal(t, spec.StepSkipped, rollout.ends(spec.Promoted, spec.CauseStepsSkipped).Steps[1].State)
	s.assertRuns("v2")
}

func TestPromoteNeverSkipsReadiness(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("unready", "--ready-timeout", "15s").awaitOutput("waiting for 1 canary pod")

	s.steer("promote").exits(0)

	rollout.ends(spec.Failed, spec.CauseNotReady)
	s.assertUntouched()
}

func TestAbortDuringPromotionRestoresStable(t *testing.T) {
	s := openShop(t)
	traffic := s.sendTraffic(usualLoad)
	rollout := s.rollout("v2", "--env", "WARMUP_MS=5000").awaitOutput("Updating the pods")
	s.eventually("stable has the new template", func() bool { return s.stable().Generation > s.before.Generation })

	s.steer("abort").exits(0)

	rollout.ends(spec.Aborted, spec.CauseRequested)
	s.assertNoneDropped(traffic(), "v1", "v2")
	assert.Equal(t, s.before.Spec, s.stable().Spec)
	s.assertNothingLeft()
}

func TestSignalAbortsARolloutButOnlyEndsAWatch(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("v2", "--hold", "1h").awaitOutput("holding for 1h")

	s.steer("watch").awaitOutput("holding for 1h").signal(os.Interrupt).ends(spec.Running, "")
	assert.Equal(t, spec.PhaseHolding, s.steer("status").exits(0).status().Phase)

	rollout.signal(syscall.SIGTERM).ends(spec.Aborted, spec.CauseRequested)
	s.assertUntouched()
}

func TestSameRequestAttachesAndAnotherIsRefused(t *testing.T) {
	s := openShop(t)
	detached := s.rollout("v2", "--promote", "manual", "--detach").exits(0).status()
	require.Equal(t, spec.Running, detached.Outcome)

	s.rollout("v3").isRefused(spec.CauseBusy, "another rollout of shop is under way")
	s.rollout("v2", "--promote", "manual", "--timeout", "1s").ends(spec.Running, "")
	retry := s.rolloutAtGate("v2")
	s.steer("approve").exits(0)

	assert.Equal(t, detached.ID, retry.isPromoted().ID)
}

func TestRolloutFromAnotherMachineIsRefusedByTheLease(t *testing.T) {
	s := openShop(t)
	s.rolloutAtGate("v2")
	elsewhere := *s
	elsewhere.ownHome()

	elsewhere.rollout("v3").isRefused(spec.CauseBusy, s.steer("status").status().ID, "is under way")

	s.steer("abort").exits(0)
}

func TestEachRunHasItsOwnVerdict(t *testing.T) {
	s := openShop(t)
	first := s.rollout("v2").isPromoted()
	second := s.rollout("crash").ends(spec.Failed, spec.CauseCrash)
	s.rollout("crash", "--detach").status()
	third := s.steer("watch").ends(spec.Failed, spec.CauseCrash)

	var list struct{ Items []spec.Summary }
	var runs []string
	s.eventually("the list has caught up", func() bool {
		require.NoError(t, json.Unmarshal([]byte(s.steer("list").exits(0).stdout.String()), &list))
		return len(list.Items) == 3 && list.Items[0].Outcome != spec.Running
	})
	for _, item := range list.Items {
		runs = append(runs, item.ID+" "+string(item.Outcome))
	}
	assert.Equal(t, []string{third.ID + " failed", second.ID + " failed", first.ID + " promoted"}, runs)
	assert.NotEqual(t, second.ID, third.ID)
}

func TestOldProgressDeadlineIsNotThisRunsVerdict(t *testing.T) {
	s := newShop(t)
	s.manifest.Spec.ProgressDeadlineSeconds = new(int32(1))
	s.open()
	s.pod().Containers[0].Image = image("unready")
	require.NoError(t, s.apply())
	s.eventually("the update has timed out", func() bool { return strings.Contains(s.stable().Status.String(), "ProgressDeadlineExceeded") })

	s.rollout("v2", "--force").isPromoted()

	s.assertRuns("v2")
}

func TestWaitingCommandOutlivesLostConnections(t *testing.T) {
	s := openShop(t)
	s.ownHome()
	tap := s.proxyAPI()
	rollout := s.rolloutAtGate("v2")

	tap.CloseClientConnections()
	pid, err := os.ReadFile(filepath.Join(s.home, "server.pid"))
	require.NoError(t, err)
	id, err := strconv.Atoi(strings.TrimSpace(string(pid)))
	require.NoError(t, err)
	server, err := os.FindProcess(id)
	require.NoError(t, err)
	require.NoError(t, server.Kill())
	s.eventually("the command has started the server again", func() bool {
		now, err := os.ReadFile(filepath.Join(s.home, "server.pid"))
		return err == nil && string(now) != string(pid)
	})
	s.steer("approve").exits(0)

	rollout.isPromoted()
	s.assertRuns("v2")
}

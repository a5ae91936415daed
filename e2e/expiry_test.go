package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

// bringExpiryForward stands for three minutes with no worker.
func bringExpiryForward(s *shop) {
	s.Helper()
	past := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, lock.ExpiresKey, time.Now().Format(time.RFC3339))
	_, err := cluster.CoordinationV1().Leases(s.namespace).Patch(s.Context(), "shop-serin", types.MergePatchType, past, metav1.PatchOptions{})
	require.NoError(s, err)
	due := []byte(`{"spec": {"activeDeadlineSeconds": 1}}`)
	_, err = cluster.BatchV1().Jobs(s.namespace).Patch(s.Context(), s.expiry().Name, types.MergePatchType, due, metav1.PatchOptions{})
	require.NoError(s, err)
}

// loseCanaryUnwatched kills the server in the second step's hold, and has the canary expire. It returns the command's flags.
func loseCanaryUnwatched(s *shop, letTimePass func(), more ...string) []string {
	s.Helper()
	flags := append([]string{"--steps", "20,50", "--hold", "5s", "--warmup", "0s"}, more...)
	s.ownHome()
	s.rollout("v2", append(flags, "--detach")...).exits(0)
	s.eventually("it holds its second step", func() bool {
		status := s.steer("status").exits(0).status()
		return status.Phase == spec.PhaseHolding && status.Steps[1].State == spec.StepRunning
	})
	s.killServer()
	letTimePass()
	s.eventually("the canary's pods are gone", func() bool { return len(s.pods(ofSerin.LabelSelector)) == 0 })
	return flags
}

func assertUnwatchedCanaryGoesAndComesBack(s *shop, letTimePass func()) {
	s.Helper()
	traffic := s.sendTraffic(usualLoad / 2)
	flags := loseCanaryUnwatched(s, letTimePass)

	status := s.rollout("v2", flags...).isPromoted()

	assert.True(s, slices.ContainsFunc(status.Events, func(event spec.Event) bool {
		return event.Text == "The canary expired while no worker watched it: making it again, and repeating step 2"
	}))
	assert.EqualValues(s, 4, status.Steps[1].CanaryPods)
	s.assertNoneDropped(traffic(), "v1", "v2")
	s.assertRuns("v2")
}

func TestUnwatchedCanaryExpiresAndTheSameCommandFinishes(t *testing.T) {
	s := openShop(t)
	assertUnwatchedCanaryGoesAndComesBack(s, func() { bringExpiryForward(s) })
}

// TestChaosOfAnUnwatchedCanary waits for the real deadline, so only `make chaos` runs it.
func TestChaosOfAnUnwatchedCanary(t *testing.T) {
	if *chaosRuns > 0 {
		t.Skip("it takes over three minutes: run it with -chaos 0")
	}
	s := openShop(t)
	assertUnwatchedCanaryGoesAndComesBack(s, func() {
		s.eventually("its deadline is near", func() bool {
			job := s.expiry()
			return time.Until(job.Status.StartTime.Add(time.Duration(*job.Spec.ActiveDeadlineSeconds)*time.Second)) < time.Minute
		})
	})
}

func TestAbortAfterAnExpiryMakesNoNewCanary(t *testing.T) {
	s := openShop(t)
	loseCanaryUnwatched(s, func() { bringExpiryForward(s) })

	assert.Equal(t, spec.CauseRequested, s.steer("abort").exits(0).status().Cause)

	s.assertUntouched()
}

func TestWatchedCanaryIsKeptAliveAndItsDeletionStands(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	rollout := s.rolloutAtGate("v2")
	first := s.expiry()

	s.eventually("its deadline has moved", func() bool { return *s.expiry().Spec.ActiveDeadlineSeconds > *first.Spec.ActiveDeadlineSeconds })
	assert.Empty(t, s.pods("job-name"))
	background := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
	require.NoError(t, cluster.BatchV1().Jobs(s.namespace).Delete(t.Context(), first.Name, background))

	rollout.ends(spec.Aborted, spec.CauseCanaryChanged)
	s.assertUntouched()
}

func TestCanaryThatHasWeightInARouteDoesNotExpire(t *testing.T) {
	r := openRoutedShop(t)
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")

	assert.Equal(t, new(true), r.expiry().Spec.Suspend)

	r.steer("abort").exits(0)
	rollout.ends(spec.Aborted, spec.CauseRequested)
}

func TestPlanSaysWhatIsLostWithoutAJob(t *testing.T) {
	s := openShop(t)
	s.grant("jobless", documentedRulesWithout(t, "jobs")...)

	status := s.rollout("v2", "--as", s.account("jobless")).isPromoted()

	assert.Contains(t, lines(status.Warnings), "serves on unwatched")
}

package e2e

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

// newColleague has the same cluster, and a SERIN_HOME in which nothing has run.
func newColleague(s *shop) *shop {
	other := *s
	other.home = s.TempDir()
	s.Cleanup(func() { assert.NoError(s, stopServer(other.home)) })
	return &other
}

func awaitGate(s *shop, name string) (status spec.Status) {
	s.Helper()
	s.eventually("it waits at "+name, func() bool {
		status = s.steer("status").status()
		return status.Gate.Name == name
	})
	return status
}

func TestColleagueListsWatchesAndApprovesARollout(t *testing.T) {
	s := openShop(t)
	colleague := newColleague(s)
	rollout := s.rolloutAtGate("v2")

	status := awaitGate(colleague, "the promotion")
	assert.Contains(t, status.Reason, "waiting for an approval of the promotion")
	assert.Equal(t, spec.StepPassed, status.Steps[0].State)
	for _, machine := range []*shop{s, colleague} {
		assert.Regexp(t, status.ID+` +awaiting-approval .*`+image("v2"), machine.serin("list").exits(0).stdout.String())
	}
	watch := colleague.steer("watch").awaitOutput("serin approve")
	colleague.steer("resume").isRefused(spec.CauseInvalid, "it is not paused")
	assert.Contains(t, colleague.serin("approve", "shop").exits(0).stdout.String(), "Approved the promotion of rollout "+status.ID)

	own, watched := rollout.isPromoted(), watch.isPromoted()
	assert.Equal(t, own.Reason, watched.Reason)
	assert.Len(t, own.Approvals, 1)
	ended := colleague.steer("status").exits(0).status()
	assert.Equal(t, []string{own.ID, "promoted", own.Reason}, []string{ended.ID, string(ended.Outcome), ended.Reason})
	assert.Equal(t, spec.Promoted, colleague.listed()[0].Outcome)
	colleague.steer("approve").isRefused(spec.CauseNotFound, "ended as promoted")
	s.assertRuns("v2")
}

func TestColleaguePausesResumesAndPromotesARollout(t *testing.T) {
	s := openShop(t)
	colleague := newColleague(s)
	rollout := s.rollout("v2", "--steps", "20,50", "--hold", "1h").awaitOutput("holding for")

	colleague.steer("approve").isRefused(spec.CauseInvalid, "not waiting for an approval")
	assert.True(t, colleague.steer("pause").exits(0).status().Paused)
	assert.True(t, s.steer("status").status().Paused)
	assert.False(t, colleague.steer("resume").exits(0).status().Paused)
	colleague.steer("promote").exits(0)

	rollout.ends(spec.Promoted, spec.CauseStepsSkipped)
}

func TestColleagueWatchesARolloutFail(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("v2", "--hold", "1h").awaitOutput("holding for")
	watch := newColleague(s).steer("watch").awaitOutput("holding for")

	s.steer("abort").exits(0)

	assert.Equal(t, rollout.ends(spec.Aborted, spec.CauseRequested).ID, watch.ends(spec.Aborted, spec.CauseRequested).ID)
}

func TestApprovalThroughTheLeasePassesOnlyTheGateThatItSaw(t *testing.T) {
	s := openShop(t)
	colleague := newColleague(s)
	gates := s.withSpec("steps: [{weight: 20, hold: 1s, approval: {}}, {weight: 25, hold: 1s, approval: {}}]")
	rollout := s.steer("rollout", gates, "--image", image("v2"), "--checks", "health")
	first := awaitGate(colleague, "step 1").Gate
	colleague.steer("approve").exits(0)
	awaitGate(colleague, "step 2")

	late, err := json.Marshal(lock.Control{ID: "late", Name: "approve", Gate: first, Expires: time.Now().Add(time.Hour)})
	require.NoError(t, err)
	leases := cluster.CoordinationV1().Leases(s.namespace)
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, lock.ControlKey, late)
	_, err = leases.Patch(t.Context(), "shop-serin", types.MergePatchType, patch, metav1.PatchOptions{})
	require.NoError(t, err)

	var answer lock.Answer
	s.eventually("it is answered", func() bool {
		lease, err := leases.Get(t.Context(), "shop-serin", metav1.GetOptions{})
		require.NoError(t, err)
		answer = lock.ProgressOf(lease).Answer
		return answer.ID == "late"
	})
	assert.Contains(t, answer.Objection, "another gate, that of step 2")
	assert.Len(t, s.steer("status").status().Approvals, 1)
	s.steer("approve").exits(0)
	rollout.isPromoted()
}

func TestColleaguesAbortDoesNotWaitOutADeadWorkersLease(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.ownHome()
	s.rollout("v2", "--promote", "manual", "--detach").exits(0)
	awaitGate(s, "the promotion")
	s.killServer()

	newColleague(s).steer("abort", "--timeout", "85s").exits(0) // the Lease counts as abandoned 90 s to 120 s from now

	s.assertUntouched()
}

func TestRefusalHidesNoRolloutAndScalingsAreListed(t *testing.T) {
	s := openShop(t)
	failed := s.rollout("crash").ends(spec.Failed, spec.CauseCrash)
	s.steer("rollout", "--image", "typo="+image("v2")).isRefused(spec.CauseInvalid, "typo")
	s.adjusts(spec.Changed, "scale", "deployment/shop", "--replicas", "3")
	s.eventually("the list has caught up", func() bool { return len(s.listed()) == 3 && s.listed()[0].Outcome == spec.Changed })

	for _, verb := range []string{"status", "report"} {
		status := s.steer(verb).exits(0).status()
		assert.Equal(t, failed.ID, status.ID)
		assert.Contains(t, lines(status.Warnings), "was refused")
	}
	s.steer("watch").isRefused(spec.CauseInvalid, "typo")
	assert.Equal(t, "scaling from 4 to 3", s.listed()[0].Change)
}

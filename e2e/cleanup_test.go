package e2e

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// vanish ends a runner's processes, and spares the test the two minutes until its Lease is stale.
func vanish(s *shop, rollout *command) {
	s.Helper()
	rollout.signal(os.Kill)
	s.killServer()
	_, err := cluster.CoordinationV1().Leases(s.namespace).Patch(s.Context(), "shop-serin", types.MergePatchType,
		[]byte(`{"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}`), metav1.PatchOptions{})
	require.NoError(s, err)
}

func TestCleanupRestoresFromTheClusterAlone(t *testing.T) {
	r := openRoutedShop(t)
	r.autoscale(2, 8)
	r.put(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: cart-serin, labels: {serin.dev/rollout: other}}}`)
	traffic := r.sendThroughGateway(usualLoad)
	runner := r.onRunner()
	rollout := runner.rolloutAtGate("v2", "--route", "shop", "--drain", "2s")
	assert.Equal(t, spec.CauseBusy, r.adjusts(spec.Unchanged, "cleanup").Cause)
	assert.InDelta(t, 20, r.steer("status").exits(0).status().Pods.Share, 0)
	vanish(runner, rollout)

	assert.Equal(t, spec.CauseAbandoned, r.steer("status").exits(0).status().Cause)
	assert.Contains(t, r.adjusts(spec.Planned, "cleanup", "--dry-run").Results[0].Diff,
		spec.Change{Field: "minimum of HPA production", From: "4", To: "2"})
	r.assertRunsBeside("v1")
	assert.Len(t, r.adjusts(spec.Changed, "cleanup").Results, 1)

	r.assertNoneDropped(traffic(), "v1")
	assert.EqualValues(t, 2, *r.hpa("production").Spec.MinReplicas)
	require.NoError(t, cluster.CoordinationV1().Leases(r.namespace).Delete(t.Context(), "cart-serin", metav1.DeleteOptions{}),
		"what is not Serin's stays")
	r.assertAsItBegan()
	assert.False(t, r.adjusts(spec.Unchanged, "cleanup").Changed)
}

func TestNewRolloutClearsAnAbandonedOneWhichThenWritesNothing(t *testing.T) {
	s := openShop(t)
	runner := s.onRunner()
	first := runner.rolloutAtGate("v2")
	id := runner.steer("status").status().ID
	vanish(runner, first)
	s.rollout("v3", "--dry-run").isRefused(spec.CauseBusy, "was abandoned")

	rollout := s.rolloutAtGate("v3")
	require.NoError(t, runner.dialTemporal().SignalWorkflow(t.Context(), s.workflowID(), "", "approve", nil))
	runner.steer("watch", "--id", id).exits(5)
	s.steer("approve").exits(0)

	assert.Contains(t, lines(rollout.isPromoted().Warnings), "had been abandoned, and was cleared first")
	assert.Equal(t, s.before.Generation+1, s.stable().Generation)
	s.assertRuns("v3")
}

func TestAbandonedPromotionStandsIfStableCompletesIt(t *testing.T) {
	s := openShop(t)
	runner := s.onRunner()
	rollout := runner.rollout("v2", "--env", "WARMUP_MS=3000")
	s.eventually("stable has the template", func() bool { return s.stable().Generation > s.before.Generation })
	vanish(runner, rollout)

	assert.Contains(t, s.adjusts(spec.Changed, "cleanup", "shop").Reason, "after the canary had passed")

	s.assertRuns("v2")
	assert.EqualValues(t, 4, s.stable().Status.UpdatedReplicas)
}

func TestCleanupKeepsACanaryThatIsAllThatServes(t *testing.T) {
	s := openShop(t)
	runner := s.onRunner()
	vanish(runner, runner.rolloutAtGate("v2", "--ready-timeout", "10s"))
	s.patch(`{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}`)
	s.setImage("unready")
	s.eventually("stable is down", func() bool { return s.stable().Status.ReadyReplicas == 0 })

	s.adjusts(spec.NeedsAttention, "cleanup")
	s.assertRunsBeside("unready")
	s.adjusts(spec.Changed, "cleanup", "--force")

	s.assertRuns("unready")
}

func TestAbortAndForceWorkFromAnotherMachine(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	runner := s.onRunner()

	rollout := runner.rolloutAtGate("v2")
	assert.Equal(t, spec.Aborted, s.steer("abort").exits(0).status().Outcome)
	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseRequested).Reason, "through the Lease")

	rollout = runner.rolloutAtGate("v2")
	s.adjusts(spec.Changed, "cleanup", "--force")
	rollout.exits(5)

	vanish(runner, runner.rolloutAtGate("v2"))
	assert.Equal(t, spec.Aborted, s.steer("abort").exits(0).status().Outcome)
	s.assertUntouched()
}

func TestCleanupTrustsNoTemplateThatStableNeverHad(t *testing.T) {
	s := openShop(t)
	forged := s.before.Spec.Template.DeepCopy()
	forged.Spec.Containers[0].Image = image("bad")
	edit, err := json.Marshal(lock.TemplateEdit{
		UID: s.before.UID, Templates: template.Pair{Old: *forged, New: s.before.Spec.Template}, Undoing: true,
	})
	require.NoError(t, err)
	lease := lock.NewLease(canary.Target{Namespace: s.namespace, Deployment: "shop", ID: "forged"}, nil, lock.Inventory{}, "none", time.Time{})
	lease.Annotations[lock.TemplateKey] = string(edit)
	create(s, cluster.CoordinationV1().Leases(s.namespace), lease)

	s.rollout("v2").isRefused(spec.CauseBusy, "a template that none of its ReplicaSets has")

	assert.Equal(t, s.before.Generation, s.stable().Generation)
}

func TestOwnerWhoReturnsAfterACleanupFindsItsRolloutEnded(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	owner := r.onRunner()
	rollout := owner.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")
	first := owner.steer("status").status()
	vanish(owner, rollout)
	r.adjusts(spec.Changed, "cleanup")
	next := r.rolloutAtGate("v3", "--route", "shop", "--drain", "0s")
	before := r.live().GetResourceVersion()

	owner.steer("approve", "--id", first.ID).exits(2)

	assert.Equal(t, spec.CauseLockLost, owner.steer("status", "--id", first.ID).status().Cause)
	assert.Equal(t, spec.CauseAbandoned, r.steer("status", "--id", first.ID).status().Cause, "as the clean-up said")
	assert.Equal(t, before, r.live().GetResourceVersion(), "the route is the next rollout's")
	r.steer("approve").exits(0)
	next.isPromoted()
}

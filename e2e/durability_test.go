package e2e

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/spec"
)

func TestKilledRolloutResumesAndHoldsTheWholeTime(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.ownHome()
	const hold = 12 * time.Second
	first := s.rollout("v2", "--hold", hold.String()).awaitOutput("holding for")
	began := time.Now()
	first.signal(os.Kill)
	s.killServer()
	watched := time.Since(began)
	s.eventually("the hold would be over", func() bool { return time.Since(began) > hold })
	s.assertRunsBeside("v1")

	resumed := time.Now()
	status := s.rollout("v2", "--hold", hold.String()).awaitOutput("Attached").isPromoted()

	assert.GreaterOrEqual(t, eventTime(t, status, "Step 1 of 1 passed").Sub(resumed), hold-watched-2*time.Second)
	s.assertRuns("v2")
}

func TestTerminatedWorkflowLeavesACleanCluster(t *testing.T) {
	r := openRoutedShop(t)
	r.autoscale(2, 8)
	traffic := r.sendThroughGateway(usualLoad)
	rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "2s")
	require.EqualValues(t, 4, *r.hpa("production").Spec.MinReplicas)

	require.NoError(t, r.dialTemporal().TerminateWorkflow(t.Context(), r.workflowID(), "", "by a test"))

	rollout.ends(spec.Aborted, spec.CauseTerminated)
	r.assertNoneDropped(traffic(), "v1")
	assert.EqualValues(t, 2, *r.hpa("production").Spec.MinReplicas)
	r.assertAsItBegan()
}

func TestResetDoesNoHarm(t *testing.T) {
	takesLong(t)
	t.Parallel()
	for name, tasksKept := range map[string]int{"to its start": 1, "before the lock": 4, "to the canary's creation": 8} {
		t.Run(name, func(t *testing.T) {
			r := openRoutedShop(t)
			temporal := r.dialTemporal()
			rollout := r.rolloutAtGate("v2", "--route", "shop", "--drain", "0s")
			var tasks []int64
			for _, event := range history(t, temporal, r.workflowID(), "").GetEvents() {
				if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
					tasks = append(tasks, event.GetEventId())
				}
			}

			reset, err := temporal.ResetWorkflowExecution(t.Context(), &workflowservice.ResetWorkflowExecutionRequest{
				Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.workflowID()},
				WorkflowTaskFinishEventId: tasks[tasksKept-1], Reason: "by a test",
			})

			require.NoError(t, err)
			var status spec.Status
			require.NoError(t, temporal.GetWorkflow(t.Context(), r.workflowID(), reset.GetRunId()).Get(t.Context(), &status))
			assert.Equal(t, spec.CauseReset, status.Cause, status.Reason)
			rollout.ends(spec.Aborted, spec.CauseTerminated)
			r.assertAsItBegan()
			r.assertUntouched()
		})
	}
}

func TestLongWaitGoesOnInNewRunsAndIsStillJudged(t *testing.T) {
	takesLong(t)
	r := openRoutedShop(t)
	r.autoscale(2, 8)
	temporal := r.dialTemporal()
	rollout := r.rolloutAtGate("flaky", "--route", "shop", "--drain", "0s")
	first := history(t, temporal, r.workflowID(), "").GetEvents()[0].GetWorkflowExecutionStartedEventAttributes().GetOriginalExecutionRunId()

	for range 1300 { // a week of an HPA's resizing, in short
		require.NoError(t, temporal.SignalWorkflow(t.Context(), r.workflowID(), "", "noise", nil))
	}

	r.eventually("it has continued", func() bool {
		first := history(t, temporal, r.workflowID(), "").GetEvents()[0]
		return first.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId() != ""
	})
	assert.Less(t, len(history(t, temporal, r.workflowID(), first).GetEvents()), 2000)
	assert.Equal(t, spec.PhaseAwaitingApproval, r.steer("status").exits(0).status().Phase)
	assert.Len(t, output[items[spec.Summary]](r.serin("list", "-o", "json")).Items, 1)
	r.sendThroughGateway(2 * usualLoad)
	rollout.ends(spec.Failed, "errors")
	assert.EqualValues(t, 2, *r.hpa("production").Spec.MinReplicas)
	r.assertAsItBegan()
}

func TestOthersChangesStandInEveryPhase(t *testing.T) {
	takesLong(t)
	t.Parallel()
	remove := func(s *shop, name string) {
		require.NoError(s, cluster.AppsV1().Deployments(s.namespace).Delete(s.Context(), name, metav1.DeleteOptions{}))
	}
	for _, change := range []struct {
		name, leaves string
		cause        spec.Cause
		make         func(*shop)
	}{
		{"stable changed", "v3", spec.CauseStableChanged, func(s *shop) { s.setImage("v3") }},
		{"stable deleted", "", spec.CauseStableChanged, func(s *shop) { remove(s, "shop") }},
		{"stable recreated", "v1", spec.CauseStableChanged, func(s *shop) {
			remove(s, "shop")
			require.NoError(s, s.apply())
		}},
		{"canary deleted", "v1", spec.CauseCanaryChanged, func(s *shop) { remove(s, "shop-canary") }},
		{"its HPA deleted", "v1", spec.CauseCanaryChanged, func(s *shop) {
			require.NoError(s,
				cluster.AutoscalingV2().HorizontalPodAutoscalers(s.namespace).Delete(s.Context(), "shop-canary", metav1.DeleteOptions{}))
		}},
		{"namespace deleted", "", spec.CauseNamespaceDeleted, func(s *shop) {
			require.NoError(s, cluster.CoreV1().Namespaces().Delete(s.Context(), s.namespace, metav1.DeleteOptions{}))
		}},
	} {
		for _, phase := range []string{"waiting for 1 canary pod", "Updating the pods"} {
			t.Run(fmt.Sprint(change.name, " when ", phase), func(t *testing.T) {
				s := openShop(t)
				// The new pods take long enough for the change to land in that phase.
				hold, warmup := "1h", "3000"
				if phase == "Updating the pods" {
					hold, warmup = "0s", "7000"
				}
				rollout := s.rollout("v2", "--env", "WARMUP_MS="+warmup, "--hold", hold).awaitOutput(phase)
				s.eventually("the phase has begun", func() bool { return hold != "0s" || s.stable().Generation > s.before.Generation })

				change.make(s)

				rollout.ends(spec.Aborted, change.cause)
				if change.leaves != "" {
					s.assertRuns(change.leaves)
				} else if change.cause != spec.CauseNamespaceDeleted {
					assert.Empty(t, s.leftovers())
				}
			})
		}
	}
}

func TestRevertRightAfterThePromotionIsReportedAndStands(t *testing.T) {
	s := openShop(t)
	rollout := s.rollout("v2", "--env", "WARMUP_MS=5000")
	s.eventually("stable has the template", func() bool { return s.stable().Generation > s.before.Generation })

	s.patch(`{"spec": {"template": {"spec": {"containers": [{"name": "shop", "image": "` + image("v1") + `", "env": null}]}}}}`)

	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseStableChanged).Reason, "put the old template of shop back")
	s.assertRuns("v1")
}

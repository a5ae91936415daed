package observe

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

func deployment(t *testing.T, image string) *appsv1.Deployment {
	return new(fixture.Parse[appsv1.Deployment](t, `{metadata: {name: shop, uid: u1, generation: 7}, status: {readyReplicas: 3},
		spec: {replicas: 4, template: {spec: {containers: [{name: shop, image: `+image+`}]}}}}`))
}

func TestStateOfStable(t *testing.T) {
	templates := template.Pair{Old: deployment(t, "v1").Spec.Template, New: deployment(t, "v2").Spec.Template}
	rollout := RolloutRef{Stable: canary.Stable{UID: "u1", Templates: templates}}
	rollout.Deployment = "shop"

	for image, updated := range map[string]bool{"v1": false, "v2": true} {
		state, err := rollout.StateOf(deployment(t, image))
		require.NoError(t, err)
		assert.Equal(t, StableState{Replicas: 4, Ready: 3, Updated: updated, Generation: 7}, state)
	}
	for said, change := range map[string]func(*appsv1.Deployment){
		"someone deleted or replaced shop":         func(stable *appsv1.Deployment) { stable.UID = "u2" },
		"someone changed the pod template of shop": func(stable *appsv1.Deployment) { stable.Spec = deployment(t, "v3").Spec },
		"someone paused shop":                      func(stable *appsv1.Deployment) { stable.Spec.Paused = true },
		"someone scaled shop to zero":              func(stable *appsv1.Deployment) { stable.Spec.Replicas = new(int32(0)) },
	} {
		stable := deployment(t, "v1")
		change(stable)
		_, err := rollout.StateOf(stable)
		require.ErrorContains(t, err, said)
		assert.Equal(t, spec.CauseStableChanged, verdict.In(err).Cause)
	}
}

func TestStableHasCapacityWithThreeQuartersOfItsPods(t *testing.T) {
	for _, test := range []struct {
		desired, ready, atLeast int32
		enough                  bool
	}{{4, 3, 0, true}, {4, 2, 0, false}, {3, 2, 0, false}, {2, 2, 8, false}, {2, 6, 8, true}, {0, 0, 8, true}} {
		stable := deployment(t, "v1")
		stable.Spec.Replicas, stable.Status.ReadyReplicas = &test.desired, test.ready
		assert.Equal(t, test.enough, hasCapacity(stable, test.atLeast), "%+v", test)
	}
	assert.True(t, hasCapacity(nil, 8))
}

func TestFlappingPodDoesNotExtendTheDeadline(t *testing.T) {
	var progress StableProgress
	for i, poll := range []struct {
		serving, old int32
		deadline     int64
	}{{0, 4, 1}, {1, 4, 2}, {0, 4, 2}, {1, 4, 2}, {1, 3, 5}, {1, 4, 5}} {
		progress.advance(poll.serving, poll.old, time.Unix(int64(i+1), 0))
		assert.Equal(t, poll.deadline, progress.Deadline.Unix(), "poll %d", i+1)
	}
}

func TestOnlyAFailureOfTheNewPodsIsAStalledPromotion(t *testing.T) {
	assert.Equal(t, spec.CausePromotionStalled, stalled(verdict.New(spec.Failed, spec.CauseNotReady, "")).Cause)
	assert.Equal(t, spec.CauseNoRoom, stalled(verdict.New(spec.Inconclusive, spec.CauseNoRoom, "")).Cause)
}

func TestPodWithTwoAddressFamiliesIsListedOnce(t *testing.T) {
	listed := fixture.Parse[[]*discoveryv1.EndpointSlice](t, `[
		{endpoints: [{targetRef: {name: a}}, {targetRef: {name: b}, conditions: {ready: false}}]},
		{endpoints: [{targetRef: {name: a}}, {targetRef: {name: c}, conditions: {ready: true}}, {}]}]`)

	assert.Equal(t, 2, countListed(listed))
}

func TestHookResult(t *testing.T) {
	const ran = `[{status: {containerStatuses: [{name: sql, state: {running: {}}}]}}]`
	for name, test := range map[string]struct {
		job, pods      string
		late           bool
		done, neverRan bool
		outcome        spec.Outcome
	}{
		"running":                  {pods: ran},
		"between its own retries":  {job: "failed: 1", pods: "[]"},
		"complete":                 {job: `conditions: [{type: Complete, status: "True"}]`, pods: "[]", done: true},
		"failed":                   {job: `conditions: [{type: Failed, status: "True"}]`, pods: ran, done: true, outcome: spec.Failed},
		"still running, and kept":  {pods: ran, late: true, done: true, outcome: spec.Inconclusive},
		"never started, and going": {pods: "[]", late: true, done: true, neverRan: true, outcome: spec.Inconclusive},
	} {
		hook, now := HookWait{UID: "u1", Deadline: time.Unix(10, 0)}, time.Unix(5, 0)
		if test.late {
			now = time.Unix(11, 0)
		}
		job := fixture.Parse[*batchv1.Job](t, `{metadata: {uid: u1}, status: {`+test.job+`}}`)

		done, result, _ := hookResult(hook, job, fixture.Parse[[]*corev1.Pod](t, test.pods), now)

		assert.Equal(t, test.done, done, name)
		assert.Equal(t, test.neverRan, result.NeverRan, name)
		assert.Equal(t, test.outcome, cmp.Or(result.Failure, &verdict.Verdict{}).Outcome, name)
	}
}

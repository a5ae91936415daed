package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

func TestPlanOfFormat1GetsItsStagesFromTheSteps(t *testing.T) {
	steps := fixture.Parse[[]spec.Step](t, `[{weight: 10, hold: 1m}, {weight: 50, hold: 2m, approval: {timeout: 1h}}]`)
	stored := []Stage{{Step: 1, Split: route.Split{Weight: 5}}}

	assert.Equal(t, []Stage{
		{Step: 1, Split: route.Split{Weight: 10}, Hold: spec.Duration(time.Minute)},
		{Step: 2, Split: route.Split{Weight: 50}, Hold: spec.Duration(2 * time.Minute), ApprovalTimeout: new(spec.Duration(time.Hour))},
	}, Plan{}.StagesFor(steps))
	assert.Equal(t, stored, Plan{Stages: stored}.StagesFor(steps))
}

func TestDryRunsTryTheFirstAndLastWeightAndEachHeader(t *testing.T) {
	splits := []route.Split{{Weight: 1}, {Weight: 10}, {Header: spec.Header{Name: "x-beta"}}, {Weight: 25}, {Weight: 50}}
	var stages []Stage
	for _, split := range splits {
		stages = append(stages, Stage{Split: split})
	}

	assert.Equal(t, []route.Split{splits[0], splits[2], splits[4]}, trialSplits(stages))
}

func TestPermissionsFollowFromThePlan(t *testing.T) {
	policy := canary.Plan{Objects: []canary.Object{{ObjectRef: canary.ObjectRef{Kind: "NetworkPolicy", Name: "open-canary"}}}}
	held := canary.Plan{HoldsMinReplicas: true, Stable: canary.Stable{HPA: "web"}}
	for name, test := range map[string]struct {
		request string
		plan    canary.Plan
		object  string
		verbs   []string
	}{
		"a promotion":     {request: "promote: auto", object: "deployments/shop", verbs: []string{"patch"}},
		"no promotion":    {request: "promote: never", object: "deployments/shop"},
		"a canary":        {object: "deployments/shop-canary", verbs: []string{"create", "patch", "delete"}},
		"an undo":         {request: "undo: true", object: "deployments/shop-canary"},
		"an owned object": {plan: policy, object: "networkpolicies/open-canary", verbs: []string{"get", "create", "delete"}},
		"a held minimum":  {plan: held, object: "horizontalpodautoscalers/web", verbs: []string{"get", "patch"}},
	} {
		t.Run(name, func(t *testing.T) {
			d := draft{target: canary.Target{Deployment: "shop"}, request: fixture.Parse[protocol.Request](t, "{"+test.request+"}")}
			var verbs []string
			for _, need := range d.needs(test.plan) {
				if need.Resource+"/"+need.Name == test.object {
					verbs = append(verbs, need.Verbs...)
				}
			}
			assert.Equal(t, test.verbs, verbs)
		})
	}
}

func TestUndoChoosesItsRevision(t *testing.T) {
	pod := func(version int) string {
		return fmt.Sprintf("{spec: {containers: [{name: shop, image: v%d}]}}", version)
	}
	digest := func(version int) string {
		return template.Digest(fixture.Parse[corev1.PodTemplateSpec](t, pod(version)))
	}
	stable := fixture.Parse[*appsv1.Deployment](t, `{metadata: {name: shop, uid: u1}, spec: {template: `+pod(3)+`}}`)
	var sets []appsv1.ReplicaSet
	for revision := 1; revision <= 3; revision++ {
		sets = append(sets, fixture.Parse[appsv1.ReplicaSet](t, fmt.Sprintf(`{spec: {template: %s}, metadata: {
			annotations: {deployment.kubernetes.io/revision: "%d"}, ownerReferences: [{uid: u1, controller: true}]}}`, pod(revision), revision)))
	}
	for name, test := range map[string]struct {
		toRevision int64
		undoes     spec.Promotion
		chosen     int64
		refusal    spec.Cause
	}{
		"the previous one":             {chosen: 2},
		"a named one":                  {toRevision: 1, chosen: 1},
		"one that is gone":             {toRevision: 9, refusal: spec.CauseNotFound},
		"a release's own":              {undoes: spec.Promotion{From: digest(1), To: digest(3)}, chosen: 1},
		"a release that was overtaken": {undoes: spec.Promotion{From: digest(1), To: digest(2)}, refusal: spec.CauseStableChanged},
	} {
		t.Run(name, func(t *testing.T) {
			request := protocol.Request{Request: spec.Request{ToRevision: test.toRevision}, Member: protocol.Membership{Undoes: test.undoes}}
			chosen, err := chooseRevision(stable, sets, request)
			if test.refusal != "" {
				assert.Equal(t, test.refusal, verdict.In(err).Cause)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, test.chosen, chosen.Number)
		})
	}
}

func TestUndoNamesWhatItLeavesUnused(t *testing.T) {
	now := fixture.Parse[corev1.PodSpec](t, `{serviceAccountName: till, volumes: [{secret: {secretName: kept}}, {secret: {secretName: new}}]}`)
	then := fixture.Parse[corev1.PodSpec](t, `{volumes: [{secret: {secretName: kept}}]}`)

	assert.Equal(t, []string{"Secret new", "ServiceAccount till"}, unusedAfter(now, then))
	assert.Empty(t, unusedAfter(then, now))
}

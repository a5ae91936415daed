package e2e

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/spec"
)

func TestEveryKindIsScaled(t *testing.T) {
	s := openShop(t)
	const workload = `{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {tier: back}}, spec: {selector: %s, template: %s}}`
	s.put(workload, "apps/v1", "ReplicaSet", "a", "{matchLabels: {app: a}}", s.podTemplate("a"))
	s.put(workload, "apps/v1", "StatefulSet", "b", "{matchLabels: {app: b}}", s.podTemplate("b"))
	s.put(workload, "v1", "ReplicationController", "c", "{app: c}", s.podTemplate("c"))
	s.put(`{apiVersion: batch/v1, kind: Job, metadata: {name: d},
		spec: {suspend: true, completions: 9, template: {spec: {restartPolicy: Never, containers: [{name: d, image: %q}]}}}}`, image("v1"))
	createPool(s, "e", 1)

	s.adjusts(spec.Changed, "scale", "job/d", "--replicas", "2")
	s.adjusts(spec.Changed, "scale", "pl/e", "--replicas", "2", "--wait=false")
	assert.Contains(t, s.adjusts(spec.TimedOut, "scale", "pools.e2e.test/e", "--replicas", "2", "--timeout", "1s").Reason, "0 of 2 ready")
	pooled := s.serin("scale", "pool/e", "--replicas", "2", "-o", "json").awaitOutput("waiting")
	s.put(workload, "apps/v1", "ReplicaSet", "e", "{matchLabels: {app: e}}", s.podTemplate("e")+", replicas: 2")
	_, err := cluster.Any(poolKind, s.namespace).Patch(t.Context(), "e", types.MergePatchType,
		[]byte(`{"status": {"size": 2}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	pooled.adjusted(spec.Unchanged)
	s.grant("scaler", documentedRole(t).Rules...)
	s.flags = []string{"--as", s.account("scaler")}
	report := s.adjusts(spec.Changed, "scale", "rs,sts,rc", "-l", "tier=back", "--replicas", "2")

	assert.Len(t, report.Results, 4)
	for kind, name := range map[string]string{"rs": "a", "sts": "b", "rc": "c"} {
		assert.EqualValues(t, 2, s.sizeOf(kind, name).Ready, kind)
	}
	assert.EqualValues(t, 2, s.sizeOf("job", "d").Desired)
	assert.EqualValues(t, 2, s.sizeOf("pool", "e").Desired)
}

func TestScaleSaysTruthfullyWhetherItChanged(t *testing.T) {
	s := newShop(t)
	s.setEnv("PASSWORD", "swordfish")
	tap := s.open().proxyAPI()
	toSix := []spec.Change{{Field: "spec.replicas", From: "4", To: "6"}}

	planned := s.adjusts(spec.Planned, "scale", "deploy/shop", "--replicas", "6", "--dry-run")
	assert.True(t, planned.Changed)
	assert.Equal(t, toSix, planned.Results[0].Diff)
	assert.False(t, s.adjusts(spec.Unchanged, "scale", "shop", "--replicas", "4", "--dry-run").Changed)
	assert.False(t, s.adjusts(spec.Unchanged, "scale", "shop", "--replicas", "4").Changed)
	for _, precondition := range []string{"--current-replicas=3", "--resource-version=1"} {
		left := s.adjusts(spec.Unchanged, "scale", "shop", "--replicas", "6", precondition)
		assert.Equal(t, spec.CausePrecondition, left.Cause)
		assert.Contains(t, lines(left.Warnings), "was left alone")
	}
	require.Empty(t, tap.seen(isWrite))

	lost := false
	tap.injectFault(func(r *http.Request) int {
		if isWrite(r) && !lost {
			lost = true
			return cutAfterWrite
		}
		return 0
	})
	scaled := s.adjusts(spec.Changed, "scale", "shop", "--replicas", "6", "--current-replicas", "4").Results[0]
	assert.Equal(t, toSix, scaled.Diff)
	assert.Positive(t, scaled.Duration)
	assert.EqualValues(t, 6, fixture.Parse[appsv1.Deployment](t, string(scaled.Result)).Status.ReadyReplicas)
	assert.NotContains(t, string(scaled.Result), "swordfish")

	s.adjusts(spec.Changed, "scale", "shop", "--replicas", "0")
	assert.Empty(t, s.pods("app=shop"))
}

func TestPreconditionHoldsAtTheMomentOfTheWrite(t *testing.T) {
	s := openShop(t)
	raced := false
	s.proxyAPI().injectFault(func(r *http.Request) int {
		if isWrite(r) && !raced {
			raced = true
			s.patch(`{"spec": {"replicas": 5}}`)
		}
		return 0
	})

	assert.Equal(t, spec.CausePrecondition, s.adjusts(spec.Unchanged, "scale", "shop", "--replicas", "2", "--current-replicas", "4").Cause)
	assert.EqualValues(t, 5, s.sizeOf("deploy", "shop").Desired)
}

func TestWaitOutlastsSlowPodsAndABrokenWatch(t *testing.T) {
	s := newShop(t)
	s.setEnv("WARMUP_MS", "6000")
	tap := s.open().proxyAPI()
	s.adjusts(spec.Changed, "scale", "shop", "--replicas", "5", "--wait=false")

	scale := s.serin("scale", "shop", "--replicas", "6", "--timeout", "10m", "-o", "json").awaitOutput("waiting up to 10m")
	s.eventually("it watches", func() bool {
		return len(tap.seen(func(r *http.Request) bool { return r.URL.Query().Has("watch") })) > 0
	})
	tap.CloseClientConnections()

	scale.adjusted(spec.Changed)
	assert.EqualValues(t, 6, s.sizeOf("deploy", "shop").Ready)
}

func TestOneBadTargetStopsAllUnlessToldToGoOn(t *testing.T) {
	s := openShop(t)
	file := s.file("app.yaml", `{apiVersion: v1, kind: Service, metadata: {name: shop}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: gone}}
---
{apiVersion: unknown.example/v1, kind: Thing, metadata: {name: shop}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}}`)

	assert.Equal(t, "shop", s.adjusts(spec.Refused, "scale", "-f", file, "--replicas", "2").Skipped[0].Name)
	s.assertUntouched()
	report := s.adjusts(spec.Incomplete, "scale", "-f", file, "--replicas", "2", "--continue-on-error")

	require.Len(t, report.Errors, 1)
	assert.Equal(t, spec.CauseNotFound, report.Errors[0].Cause)
	assert.True(t, report.Results[0].Changed)
	assert.Contains(t, s.adjusts(spec.Refused, "scale", "service/shop", "--replicas", "2").Reason, "a Service cannot be scaled")
	assert.Contains(t, s.adjusts(spec.Refused, "scale", "shop").Reason, "--replicas")
}

func TestScaleWarnsOfAnHPAAndSparesACanary(t *testing.T) {
	s := openShop(t)
	s.autoscale(4, 8)
	warnings := map[string]string{"9": "its range is 4 to 8", "6": "when its metrics ask", "0": "switches HPA production off"}
	for replicas, warning := range warnings {
		assert.Contains(t, lines(s.adjusts(spec.Planned, "scale", "shop", "--replicas", replicas, "--dry-run").Warnings), warning)
	}

	rollout := s.rolloutAtGate("v2")

	assert.Contains(t, s.adjusts(spec.Refused, "scale", "shop-canary", "--replicas", "9").Reason, "belongs to rollout")
	assert.Len(t, s.adjusts(spec.Planned, "scale", "deploy", "-l", "app=shop", "--replicas", "5", "--dry-run").Results, 1)
	rollout.signal(os.Interrupt).exits(5)
}

func TestStepsThatOverloadThePodsGoBack(t *testing.T) {
	s := newShop(t)
	s.setEnv("MAX_RPS", "60")
	s.open().sendTraffic(usualLoad)
	proven := s.adjusts(spec.Changed, "scale", "shop", "--replicas", "5", "--hold", "3s", "--checks", "auto", "--warmup", "0s")
	require.Equal(t, spec.CheckPassing, proven.Results[0].Checks[0].State)
	states := record[*appsv1.Deployment](s, cluster.AppsV1().Deployments(s.namespace))

	report := s.adjusts(spec.Failed, "scale", "shop", "--replicas", "1", "--by", "2", "--hold", "8s")

	assert.Equal(t, spec.Cause("errors"), report.Cause)
	assert.False(t, report.Changed)
	var sizes []int32
	for _, state := range states() {
		sizes = append(sizes, *state.Spec.Replicas)
	}
	assert.Equal(t, []int32{5, 3, 1, 5}, slices.Compact(sizes))
}

func TestStepWhosePodsCannotStartGoesBack(t *testing.T) {
	s := openShop(t)
	s.put(`{apiVersion: v1, kind: ResourceQuota, metadata: {name: room}, spec: {hard: {pods: "5"}}}`)
	s.eventually("the quota has counted", func() bool {
		quota, err := cluster.CoreV1().ResourceQuotas(s.namespace).Get(s.Context(), "room", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})

	report := s.adjusts(spec.Inconclusive, "scale", "shop", "--replicas", "8", "--by", "50%", "--hold", "1s", "--timeout", "8s")

	assert.Equal(t, spec.CauseNoRoom, report.Cause)
	assert.True(t, strings.HasSuffix(report.Reason, "it is back at 4"), report.Reason)
	assert.EqualValues(t, 4, s.sizeOf("deploy", "shop").Current)
}

func TestInterruptedStepsGoBack(t *testing.T) {
	s := openShop(t)

	s.serin("scale", "shop", "--replicas", "8", "--by", "2", "--hold", "1h", "-o", "json").
		awaitOutput("step 1 of 2").signal(os.Interrupt).adjusted(spec.Aborted)

	assert.EqualValues(t, 4, s.sizeOf("deploy", "shop").Desired)
}

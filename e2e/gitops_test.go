package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/spec"
)

const (
	resume  = `{"spec": {"paused": null}}`
	restart = `{"spec": {"template": {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}}}`
)

func TestAppliedTemplatesAreCanariedUnderASelfHealingTool(t *testing.T) {
	forEachPolicy(t, func(t *testing.T, h *heldShop) {
		h.startWatcher()
		traffic := h.sendTraffic(usualLoad)

		h.merge("bad")
		stop := h.selfHeal()
		h.steer("watch").ends(spec.Failed, "errors")
		_ = h.asKubectl(resume) // one policy refuses that, and the other undoes it
		stop()
		assert.Equal(t, gitops.Failed, gitops.StateOf(h.stable()))
		assert.Contains(t, h.stable().Annotations[gitops.MessageKey], "ended failed")
		assert.Equal(t, image("v1"), h.running())
		h.steer("undo").isRefused(spec.CauseUnsafe, "never promoted")

		h.merge("v1")
		h.steer("watch").ends(spec.Unchanged, spec.CauseNoChange)
		h.merge("v2")
		stop = h.selfHeal()
		assert.Contains(t, h.steer("watch").isPromoted().Notes[0], "From the annotation serin.dev/spec: steps")
		stop()
		h.awaitRest("v2")
		h.merge("v1")
		h.steer("watch").isPromoted()
		h.awaitRest("v1")

		assert.Len(t, h.told("CanaryStarted"), 3, "the same template again, and a return to the running one, start nothing")
		h.assertNoneDropped(traffic(), "v1", "bad", "v2")
		h.assertNothingLeft()
		sets, err := gitops.ReplicaSets(t.Context(), cluster.Client, h.stable())
		require.NoError(t, err)
		for _, set := range sets {
			assert.Contains(t, []string{"", string(gitops.Idle)}, set.Annotations[gitops.StatusKey])
		}
	})
}

func TestWithNoWatcherATemplateWaitsAndStableScales(t *testing.T) {
	takesLong(t)
	forEachPolicy(t, func(t *testing.T, h *heldShop) {
		h.startWatcher()
		h.serin("server", "stop").exits(0)

		h.manifest.Spec.Replicas = new(int32(5))
		h.merge("v2")

		h.eventually("stable has grown", func() bool { return h.stable().Status.ReadyReplicas == 5 })
		assert.Equal(t, image("v1"), h.running())
		assert.Contains(t, h.steer("watch", "--timeout", "1s").exits(7).status().Reason, "no rollout has taken")
		h.steer("rollout", "--promote", "never").ends(spec.Verified, spec.CausePassed)
		assert.Equal(t, gitops.Verified, gitops.StateOf(h.stable()))
		h.serin("server", "stop").exits(0)

		h.merge("v3")
		h.startWatcher()
		h.steer("watch").isPromoted()
		h.awaitRest("v3")
		h.steer("undo").ends(spec.Promoted, spec.CauseUndone)
		h.awaitRest("v1")
	})
}

func TestNewerTemplateReplacesARolloutAndNeverGoesOutUntested(t *testing.T) {
	takesLong(t)
	forEachPolicy(t, func(t *testing.T, h *heldShop) {
		h.startWatcher()
		quick := h.manifest.Annotations[specAnnotation]
		h.manifest.Annotations[specAnnotation] = "{checkMode: health, hold: 1h}"
		h.merge("v3")
		first := h.steer("watch").awaitOutput("holding for")

		h.manifest.Annotations[specAnnotation] = quick
		h.setEnv("WARMUP_MS", "2000")
		h.merge("v2")
		first.ends(spec.Aborted, spec.CauseSuperseded)
		h.eventually("v2 is being promoted", func() bool { return h.running() == image("v1")+" "+image("v2") })
		h.merge("crash")

		h.awaitState(gitops.Failed)
		assert.NotContains(t, h.running(), "crash")
		h.merge("v3")
		h.steer("watch").isPromoted()
		h.awaitRest("v3")
	})
}

func TestFailedPromotionGoesBackToTheOldPodsAndKeepsGitsTemplate(t *testing.T) {
	h := openHeldShop(t, gitops.Hold)
	traffic := h.sendTraffic(usualLoad)
	h.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}`)
	h.useConfig("settings")
	h.merge("v2")
	rollout := h.steer("rollout", "--promote", "manual", "--ready-timeout", "15s").awaitOutput("serin approve")
	h.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {WARMUP_MS: "3600000"}}`)

	h.steer("approve").exits(0)

	rollout.ends(spec.Failed, spec.CausePromotionStalled)
	assert.Equal(t, gitops.Failed, gitops.StateOf(h.stable()))
	assert.Equal(t, image("v2"), h.stable().Spec.Template.Spec.Containers[0].Image)
	assert.Equal(t, image("v1"), h.running())
	assert.EqualValues(t, 4, h.stable().Status.AvailableReplicas)
	h.assertNoneDropped(traffic(), "v1", "v2")
}

func TestRestartsPausesAndEmergenciesGetPastSerin(t *testing.T) {
	forEachPolicy(t, func(t *testing.T, h *heldShop) {
		watcher := h.startWatcher()
		before := h.pods("")[0].Labels["pod-template-hash"]
		require.NoError(t, h.asKubectl(restart))
		h.eventually("its pods are replaced", func() bool { return len(h.pods("pod-template-hash="+before)) == 0 })
		h.awaitRest("v1")

		require.NoError(t, h.asKubectl(`{"metadata": {"annotations": {"serin.dev/status": "paused"}}, "spec": {"paused": true}}`))
		h.merge("v2")
		h.steer("rollout").isRefused(spec.CauseUnsafe, "leaves that pause alone")
		assert.Empty(t, h.told("CanaryStarted"))
		h.serin("server", "stop").exits(0)
		watcher.exits(0)
		h.patch(`{"metadata": {"annotations": {"serin.dev/status": "waiting"}}}`)
		h.awaitState(gitops.Waiting)

		emergency := map[gitops.Policy]string{gitops.Hold: "", gitops.Guard: `, "spec": {"paused": false}`}[h.policy]
		h.patch(`{"metadata": {"labels": {"serin.dev/canary": "skip"}}` + emergency + "}")
		h.eventually("v2 is out", func() bool { return h.running() == image("v2") })
	})
}

func TestWrongSettingsAndPrunedConfigAreToldOnTheDeployment(t *testing.T) {
	takesLong(t)
	h := openHeldShop(t, gitops.Hold)
	h.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: old}}`)
	h.useConfig("old")
	h.merge("v1")
	h.steer("rollout").isPromoted()
	h.serin("server", "stop").exits(0)
	h.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: serin-defaults}, data: {spec: "promot: manual"}}`)
	require.NoError(t, cluster.CoreV1().ConfigMaps(h.namespace).Delete(t.Context(), "old", metav1.DeleteOptions{}))
	h.startWatcher()

	h.pod().Containers[0].EnvFrom = nil
	h.merge("v2")

	h.steer("watch").isRefused(spec.CauseUnsafe, "ConfigMap serin-defaults:1: ")
	h.eventually("an Event says so", func() bool { return len(h.told("CanaryRefused")) == 1 })
	h.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: serin-defaults}, data: {spec: "readyTimeout: 1m"}}`)
	h.awaitRest("v2")
	assert.Contains(t, lines(h.told("CanaryWarning")), "ConfigMap old is gone")
}

func TestSettingsHoldForCommandsAndNeverReadTheCallersFiles(t *testing.T) {
	r := openRoutedShop(t)
	defaults := func(text string) {
		r.put(`{apiVersion: v1, kind: ConfigMap, metadata: {name: serin-defaults}, data: {spec: %q}}`, text)
	}

	defaults("{traffic: {route: shop}, promote: never}")
	planned := r.rollout("v2", "--steps", "80", "--dry-run").exits(0).status()
	defaults(`prometheus: {url: "http://127.0.0.1:1", bearerToken: {env: HOME}}`)

	assert.Equal(t, spec.TrafficRoute, planned.Traffic)
	assert.Contains(t, planned.Notes, "From the ConfigMap serin-defaults: traffic.route and promote")
	r.rollout("v2").isRefused(spec.CauseInvalid, "only a shared worker with --secret")
}

func TestTwoWatchersStartOneRolloutAndSayWhereThePolicyIsMissing(t *testing.T) {
	h := openHeldShop(t, gitops.Hold)
	bare := &heldShop{shop: &shop{TB: t, namespace: h.anotherNamespace(), manifest: h.manifest.DeepCopy()}}
	bare.manifest.Namespace, bare.manifest.Spec.Replicas = bare.namespace, new(int32(0))
	useSharedTemporal(h.shop)
	flags := []string{"--watch", "--namespaces", h.namespace + "," + bare.namespace}
	h.startWorker(flags...).awaitOutput("No admission policy holds new templates")
	h.startWorker(flags...).awaitOutput("Watching Deployments")

	require.NoError(t, bare.apply())
	h.merge("v2")

	h.awaitState(gitops.Running)
	h.awaitRest("v2")
	assert.Len(t, h.told("CanaryStarted"), 1)
	assert.Equal(t, string(gitops.Unprotected), bare.stable().Annotations[gitops.StatusKey])
	assert.Len(t, bare.told("CanaryPolicyMissing"), 1)
	h.startProgram("serin", "watch", "shop", "-o", "json", "--kubeconfig", h.kubeconfig, "-n", bare.namespace).
		isRefused(spec.CauseUnsafe, "No admission policy")
}

// TestChaosOfIdleDeployments is slow to set up, so only `make chaos` runs it.
func TestChaosOfIdleDeployments(t *testing.T) {
	if *chaosRuns > 0 {
		t.Skip("it creates 1,000 Deployments: run it with -chaos 0")
	}
	h := openHeldShop(t, gitops.Hold)
	idle := h.manifest.DeepCopy()
	idle.Spec.Replicas = new(int32(0))
	for i := range 1000 {
		idle.Name = fmt.Sprint("idle-", i)
		labels := map[string]string{"app": idle.Name}
		idle.Spec.Selector.MatchLabels, idle.Spec.Template.Labels = labels, labels
		create(h.shop, cluster.AppsV1().Deployments(h.namespace), idle)
	}
	tap := h.proxyAPI()

	h.startWatcher().awaitOutput("An admission policy holds")
	time.Sleep(outage) // two resyncs

	// client-go first asks for the list as a stream, which an API server with an older etcd turns down.
	streams := tap.seen(func(r *http.Request) bool { return r.URL.Query().Has("sendInitialEvents") })
	watches := tap.seen(func(r *http.Request) bool {
		return r.URL.Query().Has("watch") && !r.URL.Query().Has("sendInitialEvents")
	})
	others := tap.seen(func(r *http.Request) bool { return !r.URL.Query().Has("watch") })
	assert.Len(t, streams, 1)
	assert.LessOrEqual(t, len(watches), 1)
	assert.Len(t, others, 2+len(watches), "a list of one, the dry run that finds the policy, and a list for a plain watch: %s", lines(others))
	assert.Empty(t, output[struct{ Items []spec.Status }](h.serin("list", "-o", "json").exits(0)).Items)
}

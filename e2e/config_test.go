package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/spec"
)

func settings(name, data string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}`, name, data)
}

func openConfiguredShop(t *testing.T) *shop {
	s := newShop(t)
	s.put("%s", settings("settings", `DELAY_MS: "0"`))
	s.useConfig("settings")
	return s.open()
}

var original = map[string]string{"DELAY_MS": "0"}

func TestBadConfigurationAloneFailsOnTheCanary(t *testing.T) {
	s := openConfiguredShop(t)
	s.sendTraffic(usualLoad)
	s.grant("releaser", documentedRole(t).Rules...)

	status := s.release(s.asFile(settings("settings", `ERROR_RATE: "0.5"`)), "--hold", "1m", "--as", s.account("releaser")).
		ends(spec.Failed, "errors")

	assert.Contains(t, status.Changes, spec.Change{Field: "configMaps[settings][ERROR_RATE]", To: "(hidden)"})
	assert.Equal(t, original, s.liveSettings())
	s.assertUntouched()
}

func TestGoodConfigurationAloneReachesEveryPod(t *testing.T) {
	s := openConfiguredShop(t)
	next := settings("settings", `DELAY_MS: "1"`)
	_, err := cluster.CoreV1().ConfigMaps(s.namespace).Patch(t.Context(), "settings", types.MergePatchType,
		[]byte(`{"data": {"CA": "injected"}}`), metav1.PatchOptions{FieldManager: "injector"})
	require.NoError(t, err)
	s.release(s.asFile(next), "--promote", "external").isRefused(spec.CauseUnsafe, "would restart no pod")

	s.release(s.asFile(next)).isPromoted()

	assert.Equal(t, map[string]string{"DELAY_MS": "1", "CA": "injected"}, s.liveSettings())
	assert.NotEqual(t, s.before.Spec.Template, s.stable().Spec.Template)
	s.assertNothingLeft()
	s.assertNoPodRestartsAt(func() { require.NoError(t, s.apply()) })
	s.put("%s", settings("settings", `DELAY_MS: "2"`)) // it meets no conflict
}

func TestFailedPromotionRestoresTemplateAndConfiguration(t *testing.T) {
	s := openConfiguredShop(t)
	s.admitOnlyPods(`"serin.dev/track" in object.metadata.labels || object.spec.containers[0].image.endsWith("v1")`)
	s.pod().Containers[0].Image = image("v2")
	s.useConfig("added")

	s.release(s.asFile(settings("settings", `DELAY_MS: "1"`), settings("added", "A: b")), "--ready-timeout", "10s").
		ends(spec.Failed, spec.CausePromotionStalled)

	assert.Equal(t, original, s.liveSettings())
	_, err := cluster.CoreV1().ConfigMaps(s.namespace).Get(t.Context(), "added", metav1.GetOptions{})
	assert.True(t, apierrors.IsNotFound(err), err)
	s.assertRuns("v1")
	s.put("%s", settings("settings", `DELAY_MS: "2"`))
}

func TestToolThatAppliesTheTemplateWithoutItsConfigurationIsWarnedOf(t *testing.T) {
	s := openConfiguredShop(t)
	s.pod().Containers[0].Image = image("v2")
	s.release(s.asFile(settings("settings", `DELAY_MS: "1"`)), "--promote", "external").ends(spec.Verified, spec.CausePassed)

	require.NoError(t, s.apply())

	status := s.steer("watch").ends(spec.Verified, spec.CausePassed)
	assert.Contains(t, lines(status.Warnings), "ConfigMap settings does not have the content that was tested")
	assert.Equal(t, original, s.liveSettings())
	s.assertRuns("v2")
}

func TestSharedConfigurationNeedsForceAndOthersChangesStand(t *testing.T) {
	s := openConfiguredShop(t)
	s.put(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: cart},
		spec: {replicas: 0, selector: {matchLabels: {app: cart}}, template: %s}}`, s.podTemplate("cart"))
	file := s.asFile(settings("settings", `DELAY_MS: "1"`))
	s.release(file).isRefused(spec.CauseUnsafe, "also used by Deployment cart", "--force")

	rollout := s.release(file, "--force", "--promote", "manual").awaitOutput("serin approve")
	s.put("%s", settings("settings", `DELAY_MS: "5"`))
	s.steer("approve").exits(0)

	assert.Contains(t, rollout.ends(spec.Aborted, spec.CauseStableChanged).Reason, "ConfigMap settings")
	assert.Equal(t, map[string]string{"DELAY_MS": "5"}, s.liveSettings())
	s.assertUntouched()
}

func TestRollbackSaysWhenConfigurationEditedInPlaceHasBrokenStable(t *testing.T) {
	s := openConfiguredShop(t)
	rollout := s.rolloutAtGate("v2")
	s.put("%s", settings("settings", `CRASH: "1"`))
	pods := cluster.CoreV1().Pods(s.namespace)
	require.NoError(t,
		pods.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: "!" + ofSerin.LabelSelector}))
	s.eventually("stable is broken", func() bool { return s.stable().Status.ReadyReplicas == 0 })

	require.NoError(t, pods.DeleteCollection(t.Context(), metav1.DeleteOptions{}, ofSerin))

	status := rollout.ends(spec.Failed, spec.CauseCrash)
	assert.Contains(t, status.Reason, "shop has only")
	assert.Contains(t, lines(status.Warnings), "edited in place is neither canaried nor restored")
}

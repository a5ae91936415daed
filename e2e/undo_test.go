package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

func TestUndoGoesBackToThePreviousTemplate(t *testing.T) {
	s := openShop(t)
	s.steer("undo").isRefused(spec.CauseNotFound, "no earlier ReplicaSet")
	s.rollout("v2").isPromoted()

	told := s.serin("undo", "shop").exits(0).stdout.String()

	assert.Regexp(t, `Undone in \S+ shop runs revision 1 again`, told)
	assert.Equal(t, s.before.Spec, s.stable().Spec)
	s.assertNothingLeft()
	s.steer("undo").isRefused(spec.CauseNotFound, "not withdrawn", "--to-revision")
	s.steer("undo", "--to-revision", "9").isRefused(spec.CauseNotFound, "revision 9")
	s.isUndone("--to-revision", "2")
	s.assertRuns("v2")
}

func TestUndoNeverInstallsAReleaseWhosePromotionWasAborted(t *testing.T) {
	s := openShop(t)
	s.rollout("v2").isPromoted()
	s.admitOnlyPods(`"serin.dev/track" in object.metadata.labels ||
		!object.spec.containers[0].image.endsWith("v3") && object.metadata.labels.app == "shop"`)
	stalling := s.rollout("v3").awaitOutput("Updating the pods")
	s.eventually("v3 is a revision", func() bool { return template.RevisionOf(s.stable()) == 3 })
	s.steer("abort").exits(0)
	stalling.ends(spec.Aborted, spec.CauseRequested)

	s.isUndone()

	s.assertRuns("v1")
}

// releaseSetting releases a delay as a chart does, with a checksum of it in the template.
func releaseSetting(s *shop, delay int) {
	s.Helper()
	metav1.SetMetaDataAnnotation(&s.manifest.Spec.Template.ObjectMeta, "checksum/config", fmt.Sprint("of-", delay))
	s.release(s.asFile(settings("settings", fmt.Sprintf(`DELAY_MS: "%d"`, delay)))).isPromoted()
}

func TestUndoRestoresConfigurationOrRefuses(t *testing.T) {
	s := openConfiguredShop(t)
	releaseSetting(s, 1)
	releaseSetting(s, 2)
	s.rollout("v2").isPromoted()

	s.isUndone()
	assert.Equal(t, map[string]string{"DELAY_MS": "2"}, s.liveSettings(), "the last release changed only the image")
	status := s.isUndone()

	assert.Equal(t, map[string]string{"DELAY_MS": "1"}, s.liveSettings())
	assert.Equal(t, "of-1", s.stable().Spec.Template.Annotations["checksum/config"])
	assert.Contains(t, status.Changes, spec.Change{Field: "configMaps[settings][DELAY_MS]", From: "(hidden)", To: "(hidden)"})
	s.assertNothingLeft()
	saved, err := cluster.CoreV1().ConfigMaps(s.namespace).Get(t.Context(), "shop-settings-serin-undo", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, s.before.UID, saved.OwnerReferences[0].UID, "it goes with the Deployment")

	s.steer("undo").isRefused(spec.CauseUnsafe, "revision 1 had other content in ConfigMap settings", "--to-revision=1")
	s.put("%s", settings("settings", `DELAY_MS: "7"`)) // it meets no conflict
	s.steer("undo", "--to-revision", "3").isRefused(spec.CauseUnsafe, "someone has changed ConfigMap settings")
}

func TestUndoRefusesAChecksumWhoseContentAnotherToolReplaced(t *testing.T) {
	s := newShop(t)
	metav1.SetMetaDataAnnotation(&s.manifest.Spec.Template.ObjectMeta, "checksum/config", "first")
	s.open().patch(`{"spec": {"template": {"metadata": {"annotations": {"checksum/config": "second"}}}}}`)
	s.awaitRolledOut()

	s.steer("undo").isRefused(spec.CauseUnsafe, "checksum/config", "--force")
	s.isUndone("--force")
}

func TestUndoRefusesARevisionThatTheServiceNoLongerFits(t *testing.T) {
	s := openShop(t)
	s.manifest.Spec.Template.Labels["tier"], s.pod().Containers[0].Ports[0].Name = "web", "renamed"
	s.pod().Containers[0].ReadinessProbe.HTTPGet.Port = intstr.FromString("renamed")
	require.NoError(t, s.apply())
	s.service.Spec.Selector["tier"], s.service.Spec.Ports[0].TargetPort = "web", intstr.FromString("renamed")
	_, err := cluster.CoreV1().Services(s.namespace).Update(t.Context(), s.service, metav1.UpdateOptions{})
	require.NoError(t, err)
	s.awaitRolledOut()

	s.steer("undo").isRefused(spec.CauseUnsafe, "does not select", "sends to the port renamed", "helm rollback")

	s.assertUntouched()
}

func TestSecondTryOfAnUndoRestoresConfigurationToo(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	s.put("%s", settings("settings", `WARMUP_MS: "8000"`)) // long enough for the abort
	s.useConfig("settings")
	s.open().pod().Containers[0].Image = image("v2")
	s.release(s.asFile(settings("settings", `WARMUP_MS: "0"`))).isPromoted()
	first := s.steer("undo")
	s.eventually("the undo is a revision", func() bool { return template.RevisionOf(s.stable()) == 3 })
	s.steer("abort").exits(0)
	first.ends(spec.Aborted, spec.CauseRequested)
	require.Equal(t, map[string]string{"WARMUP_MS": "0"}, s.liveSettings())

	s.isUndone()

	assert.Equal(t, map[string]string{"WARMUP_MS": "8000"}, s.liveSettings())
	s.assertRuns("v1")
}

func TestUndoRefusesAConfigMapThatAnotherWorkloadHasComeToUse(t *testing.T) {
	s := openConfiguredShop(t)
	releaseSetting(s, 1)
	pod := s.pod().DeepCopy()
	create(s, cluster.CoreV1().Pods(s.namespace), &corev1.Pod{ObjectMeta: named("reader"), Spec: *pod})

	s.steer("undo").isRefused(spec.CauseUnsafe, "also used by pod reader")
}

func TestUndoRestoresConfigurationUnderATemplateThatIsBackAlready(t *testing.T) {
	s := openConfiguredShop(t)
	before := s.liveSettings()
	releaseSetting(s, 1)
	s.patch(`{"spec": {"template": {"metadata": {"annotations": {"checksum/config": null}}}}}`)
	s.awaitRolledOut()

	s.isUndone("--to-revision", "1")

	assert.Equal(t, before, s.liveSettings())
}

func TestUndoGoesBackOverChecksumsOfContentThatStayedTheSame(t *testing.T) {
	takesLong(t)
	s := openConfiguredShop(t)
	releaseSetting(s, 1)
	for _, tag := range []string{"v2", "v3"} {
		s.pod().Containers[0].Image, s.manifest.Spec.Template.Annotations["checksum/config"] = image(tag), "of-1-labelled-"+tag
		s.release(s.asFile(settings("settings", `DELAY_MS: "1"`))).isPromoted()
	}

	s.isUndone("--to-revision", "2")

	s.assertRuns("v1")
	assert.Equal(t, map[string]string{"DELAY_MS": "1"}, s.liveSettings())
}

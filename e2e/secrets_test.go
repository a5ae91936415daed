package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/spec"
)

const secretChecksum = "checksum/secret"

func till(password string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: till}, stringData: {PASSWORD: %s}}`, password)
}

// openShopWithSecret uses till("swordfish"), to which someone else has added a key.
func openShopWithSecret(t *testing.T) *shop {
	s := newShop(t)
	secrets := cluster.CoreV1().Secrets(s.namespace)
	create(s, secrets, &corev1.Secret{ObjectMeta: named("till"), StringData: map[string]string{"PASSWORD": "swordfish"}})
	added := []byte(`{"stringData": {"ADDED": "by another tool"}}`)
	_, err := secrets.Patch(s.Context(), "till", types.MergePatchType, added, metav1.PatchOptions{FieldManager: "injector"})
	require.NoError(t, err)
	source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "till"}}
	s.pod().Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
	s.manifest.Spec.Template.Annotations = map[string]string{secretChecksum: "first"}
	return s.open()
}

func TestChangedSecretIsRefusedOrKeptWithItsChecksum(t *testing.T) {
	s := openShopWithSecret(t)
	s.kubeconfig = cluster.kubeconfig
	s.pod().Containers[0].Image = image("v2")

	same := s.release(s.asFile(till("swordfish")), "--dry-run").ends(spec.Planned, spec.CausePassed)
	assert.NotContains(t, lines(same.Warnings), "Secret")
	s.release(s.asFile(till("hunter2")), "--dry-run").isRefused(spec.CauseUnsafe, "Secret till", "--secrets keep")
	s.manifest.Spec.Template.Annotations[secretChecksum] = "second"
	changed := s.asFile(till("hunter2"))
	s.release(changed).isRefused(spec.CauseUnsafe, "Secret till", "--secrets keep")
	s.assertUntouched()

	kept := s.release(changed, "--secrets", "keep")

	assert.Contains(t, lines(kept.isPromoted().Warnings), secretChecksum)
	assert.NotRegexp(t, "hunter2|swordfish", kept.stdout.String()+kept.stderr.String())
	s.assertRuns("v2")
	assert.Equal(t, "first", s.stable().Spec.Template.Annotations[secretChecksum])
	require.NoError(t, s.apply())
	assert.Equal(t, "second", s.stable().Spec.Template.Annotations[secretChecksum], "the team's apply restarts the pods")
}

func TestSecretThatMayNotBeReadIsRefusedIfAnnotationsChange(t *testing.T) {
	s := openShopWithSecret(t)
	s.patch(`{"spec": {"template": {"metadata": {"annotations": {"restarted": "today"}}}}}`)
	s.awaitRolledOut()
	s.pod().Containers[0].Image = image("v2")

	planned := s.release(s.asFile(till("swordfish")), "--dry-run").ends(spec.Planned, spec.CausePassed)
	assert.Contains(t, lines(planned.Warnings), "no right to read it")

	s.manifest.Spec.Template.Annotations[secretChecksum] = "second"
	s.release(s.asFile(till("hunter2"))).isRefused(spec.CauseUnsafe, "no right to read it", secretChecksum, "--secrets keep")
	s.assertUntouched()
}

func TestPreUpgradeHookIsRefusedUnlessSkipped(t *testing.T) {
	s := openShop(t)
	s.pod().Containers[0].Image = image("v2")
	file := s.asFile(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}}`)

	s.release(file, "--dry-run").isRefused(spec.CauseUnsafe, "Job migrate", "--hooks skip")
	s.release(file).isRefused(spec.CauseUnsafe, "Job migrate", "--hooks skip")

	assert.Contains(t, lines(s.release(file, "--dry-run", "--hooks", "skip").ends(spec.Planned, spec.CausePassed).Warnings), "Job migrate")
	s.assertUntouched()
}

func TestArgumentsAreInNoPlanAndNoListOfDifferences(t *testing.T) {
	s := openShop(t)
	s.addSmallShop(cluster.Client, "cart")
	s.pod().Containers[0].Args = []string{"--password=hunter2"}
	cart := s.deployment("cart")
	cart.TypeMeta, cart.Spec.Template.Spec.Containers[0].Args = s.manifest.TypeMeta, s.pod().Containers[0].Args
	other, err := json.Marshal(cart)
	require.NoError(t, err)

	plan := s.release(s.asFile(string(other)), "shop", "--dry-run")

	status := plan.ends(spec.Planned, spec.CausePassed)
	assert.Contains(t, status.Changes, spec.Change{Field: "containers[shop].args", To: `["--password=(hidden)"]`})
	assert.Contains(t, fmt.Sprint(status.NotApplied), "cart")
	assert.NotContains(t, plan.stdout.String()+plan.stderr.String(), "hunter2")
}

package e2e

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/spec"
)

var addedByTheChart = []string{"Secret till", "ServiceAccount shop", "Role shop", "RoleBinding shop"}

func TestHelmAdoptsWhatAVersionAdds(t *testing.T) {
	t.Parallel()
	for name, flag := range map[string]string{"server-side": "--server-side=true", "client-side": "--server-side=false"} {
		t.Run(name, func(t *testing.T) {
			if name == "client-side" {
				takesLong(t)
			}
			if help, _ := exec.Command("helm", "install", "--help").Output(); !strings.Contains(string(help), "--server-side") {
				flag = "--wait=false" // Helm 3 has only the one way
			}
			h := installChart(t, flag).set("image="+image("v2"), "password=first-pa55word", "verbs={get}")

			fates := map[spec.Fate][]string{}
			for _, object := range h.canary("--dry-run").ends(spec.Planned, spec.CausePassed).Objects {
				fates[object.Fate] = append(fates[object.Fate], object.Kind+" "+object.Name)
			}
			assert.ElementsMatch(t, addedByTheChart, fates[spec.FateCreated])
			assert.Equal(t, []string{"Deployment shop"}, fates[spec.FateTested])
			assert.Equal(t, []string{"Service shop"}, fates[spec.FateUnchanged])
			assert.Empty(t, h.brought())

			assert.Empty(t, h.canary().isPromoted().NotApplied)
			assert.Equal(t, addedByTheChart, h.brought())
			h.assertNothingLeft()
			h.assertNoPodRestartsAt(h.upgrade)

			h.set("password=second-pa55word", "verbs={get,list}")
			h.canary().isRefused(spec.CauseUnsafe, "--secrets release", "--secrets keep")
			h.canary("--secrets", "release").isPromoted()
			assert.Equal(t, "second-pa55word", h.password())
			h.assertNoPodRestartsAt(h.upgrade)

			h.set("password=third-pa55word", "verbs={watch}").upgrade()
			assert.Equal(t, "third-pa55word", h.password())
			h.helm("rollback", "shop", "2")
			assert.Equal(t, "first-pa55word", h.password())
			h.awaitRolledOut()
		})
	}
}

func TestBadSecretFailsAndReachesNeitherStableNorAnyRecord(t *testing.T) {
	h := installChart(t, "--set", "password=g00d-password").set("password=w0rse-password", "errorRate=1")
	h.ownHome()
	secrets := record[*corev1.Secret](h.shop, cluster.CoreV1().Secrets(h.namespace))
	leases := record[*coordinationv1.Lease](h.shop, cluster.CoordinationV1().Leases(h.namespace))
	before := h.stable().Spec.Template
	defer h.sendTraffic(50)()

	bad := h.canary("--secrets", "release", "--hold", "1m")

	assert.Contains(t, bad.ends(spec.Failed, spec.Cause(spec.CheckErrors)).Changes,
		spec.Change{Field: "secrets[till][PASSWORD]", From: "(hidden)", To: "(hidden)"})
	for _, secret := range secrets() {
		assert.False(t, secret.Name == "till" && string(secret.Data["PASSWORD"]) != "g00d-password")
	}
	assert.Equal(t, before, h.stable().Spec.Template)
	assert.Equal(t, []string{"Secret till"}, h.brought())
	h.assertNothingLeft()
	h.assertHidden("w0rse-password", bad.stdout.String(), bad.stderr.String(), fmt.Sprint(leases()))
}

func TestFailedVersionTakesItsNewObjectsAlongButNotItsClaim(t *testing.T) {
	h := installChart(t).set("image="+image("crash"), "password=first-pa55word", "verbs={get}", "claim=true")
	onlyOnSandbox(t, "its pods need no volume to start")

	status := h.canary().ends(spec.Failed, spec.CauseCrash)

	assert.Empty(t, h.brought())
	h.assertNothingLeft()
	assert.Contains(t, lines(status.Warnings), "PersistentVolumeClaim files is kept")
	h.set("image=" + image("v2")).canary().isPromoted()
	h.assertNoPodRestartsAt(h.upgrade)
}

func TestUndoRestoresASecret(t *testing.T) {
	h := installChart(t, "--set", "password=g00d-password").set("password=later-password")
	h.ownHome()
	before := h.stable().Spec.Template
	h.canary("--secrets", "release").isPromoted()

	administrator := h.kubeconfig
	h.kubeconfig = deployed.kubeconfig
	h.serin("undo", "shop", "-o", "json").isRefused(spec.CauseUnsafe, "without the right to get its ConfigMaps or Secrets")
	h.kubeconfig = administrator

	assert.Contains(t, h.isUndone().Reason, "with its content of Secret till")
	assert.Equal(t, "g00d-password", h.password())
	assert.Equal(t, before, h.stable().Spec.Template)
	h.assertNothingLeft()
	h.assertHidden("g00d-password")
	h.assertHidden("later-password")
}

func TestRetriedCommandAttachesOnlyWithTheSameSecrets(t *testing.T) {
	s := openShopWithSecret(t)
	s.kubeconfig = cluster.kubeconfig
	flags := []string{"--secrets", "release", "--promote", "manual"}
	first := s.release(s.asFile(till("hunter2")), flags...).awaitOutput("serin approve")

	s.release(s.asFile(till("hunter3")), flags...).isRefused(spec.CauseBusy, "other content in Secret till")
	second := s.release(s.asFile(till("hunter2")), flags...).awaitOutput("Attached")
	s.steer("approve").exits(0)

	assert.Equal(t, first.isPromoted().ID, second.isPromoted().ID)
	secret, err := cluster.CoreV1().Secrets(s.namespace).Get(t.Context(), "till", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, map[string][]byte{"PASSWORD": []byte("hunter2"), "ADDED": []byte("by another tool")}, secret.Data)
}

const migrationImage = "example.test/migrate:1"

func countJobs(jobs []*batchv1.Job) int {
	uids := map[types.UID]bool{}
	for _, job := range jobs {
		if job.Labels[canary.HooksLabel] != "" {
			uids[job.UID] = true
		}
	}
	return len(uids)
}

func TestMigrationRunsOnceAcrossAKilledWorkerAndRetries(t *testing.T) {
	takesLong(t)
	h := installChart(t).set("image="+image("v2"), "migration="+migrationImage)
	onlyOnSandbox(t, "it runs any image")
	h.ownHome()
	jobs := record[*batchv1.Job](h.shop, cluster.BatchV1().Jobs(h.namespace))
	h.canary().isRefused(spec.CauseUnsafe, "--hooks run", "--hooks skip")

	first := h.canary("--hooks", "run", "--promote", "manual")
	h.eventually("the hook's Job exists", func() bool { return countJobs(jobs()) > 0 })
	h.killServer()
	first.awaitOutput("serin approve")
	h.steer("abort").exits(0)
	first.ends(spec.Aborted, spec.CauseRequested)
	second := h.canary("--hooks", "run")

	assert.Contains(t, lines(second.isPromoted().Next), "--no-hooks")
	assert.Contains(t, second.stderr.String(), "is not run again")
	assert.Equal(t, 1, countJobs(jobs()))
	h.eventually("the hook's Secret is gone", func() bool { return len(h.brought()) == 0 })
	h.assertHidden("0wner-of-tables")

	h.set("image="+image("v3")).canary("--hooks", "run").isPromoted()
	assert.Equal(t, 2, countJobs(jobs()), "the next version has its own")
	left, err := cluster.BatchV1().Jobs(h.namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Len(t, left.Items, 1)
}

func TestFailedMigrationStopsTheReleaseBeforeAnyPod(t *testing.T) {
	h := installChart(t).set("image="+image("v2"), "migration="+image("crash"), "password=first-pa55word")
	deployments := record[*appsv1.Deployment](h.shop, cluster.AppsV1().Deployments(h.namespace))
	jobs := record[*batchv1.Job](h.shop, cluster.BatchV1().Jobs(h.namespace))

	for attempt := 1; attempt <= 2; attempt++ {
		assert.NotEmpty(t, h.canary("--hooks", "run").ends(spec.Failed, spec.CauseHook).Details, "its log")
		assert.Equal(t, attempt, countJobs(jobs()), "a new command tries a failed hook again")
	}

	assert.False(t, slices.ContainsFunc(deployments(), func(d *appsv1.Deployment) bool { return d.Name != "shop" }))
	h.eventually("nothing is left", func() bool { return len(h.brought()) == 0 })
	h.assertNothingLeft()
}

func TestAllDeploymentsOfAChartAreOneRelease(t *testing.T) {
	takesLong(t)
	both := []string{"deployments={shop,cart}", "password=g00d-password"}
	h := installChart(t, "--set", both[0], "--set", both[1], "--wait").set(both...)
	onlyOnSandbox(t, "it runs any image")
	jobs := record[*batchv1.Job](h.shop, cluster.BatchV1().Jobs(h.namespace))
	h.set("password=later-password", "verbs={get}", "migration="+migrationImage)
	flags := []string{"--all", "--secrets", "release", "--hooks", "run"}

	assert.Equal(t, spec.Failed, h.set("image="+image("crash")).canary(flags...).exits(3).status().Outcome)
	h.eventually("the new objects are gone", func() bool { return slices.Equal(h.brought(), []string{"Secret till"}) })
	status := h.set("image=" + image("v2")).canary(flags...).isPromoted()

	assert.Len(t, status.Targets, 2)
	assert.Equal(t, 2, countJobs(jobs()), "one for each version")
	assert.Equal(t, "later-password", h.password())
	assert.Subset(t, h.brought(), addedByTheChart)
	cart := h.deployment("cart").Spec.Template
	assert.Equal(t, image("v2"), cart.Spec.Containers[0].Image)
	h.assertNoPodRestartsAt(h.upgrade)
	assert.Equal(t, cart, h.deployment("cart").Spec.Template)
	h.canary(flags...).ends(spec.Unchanged, spec.CauseNoChange)
}

func TestColleagueClearsWhatADeadRolloutBrought(t *testing.T) {
	h := installChart(t).set("image="+image("v2"), "password=first-pa55word", "verbs={get}")
	h.ownHome()
	h.canary("--promote", "manual", "--detach").exits(0)
	h.eventually("the canary exists", func() bool { return slices.Contains(h.leftovers(), h.canaryName()) })
	h.killServer()

	// The colleague has only Serin's Role, with no right to Secrets, ServiceAccounts or Roles.
	h.home, h.kubeconfig = sharedHome(), deployed.kubeconfig
	h.adjusts(spec.Changed, "cleanup", "shop", "--force")

	assert.Empty(t, h.brought())
	h.assertNothingLeft()
}

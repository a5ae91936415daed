package e2e

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/spec"
)

var manyTargets = flag.Int("targets", 6, "how many targets the largest release has")

const (
	twoWaves = `waves: [{targets: [{deployment: shop}]},
		{approval: {}, targets: [{context: eu, deployment: cart}, {context: us, deployment: cart, %s}]}]`
	wentOut     = "promoted/passed"
	notStarted  = "planned/passed"
	takenBack   = "aborted/undone"
	withTheWave = "aborted/requested"
)

func TestReleaseGoesInWavesAndOutlivesItsWorker(t *testing.T) {
	f := newFleet(t).open("shop", "cart")
	f.ownHome()
	waves := fmt.Sprintf(twoWaves, "steps: [{weight: 50, approval: {}}]")
	assert.Len(t, f.start(waves, "--dry-run").ends(spec.Planned, spec.CausePassed).Targets, 3)
	first := f.start(waves).awaitOutput("serin approve release/")
	assert.Equal(t, map[string]string{"eu shop": released, "eu cart": untouched, "us shop": untouched, "us cart": untouched}, f.state())
	f.start(waves, "--hold", "2s").isRefused(spec.CauseBusy, "serin abort release/")
	f.steer("approve").exits(0)
	f.eventually("one canary waits for the other, which waits for a person", func() bool {
		targets := f.steer("status").exits(0).status().Targets
		return len(targets) == 3 && targets[1].Phase == spec.PhaseAwaitingWave && targets[2].Phase == spec.PhaseAwaitingApproval
	})
	assert.EqualValues(t, 1, f.deployment("cart").Generation)
	first.awaitOutput("serin approve cart -n " + f.namespace + " --context us")
	f.start(waves, "--context", "us").isRefused(spec.CauseBusy)

	first.signal(os.Kill)
	f.killServer()
	again := f.start(waves).awaitOutput("Attached")
	f.serin("approve", "cart", "--context", "us").exits(0)

	status := again.isPromoted()
	assert.Equal(t, map[string]string{"eu shop": released, "eu cart": released, "us shop": untouched, "us cart": released}, f.state())
	saved, err := filepath.Glob(filepath.Join(f.home, "connections", "*"))
	require.NoError(t, err)
	assert.Empty(t, saved)
	f.start(waves).ends(spec.Unchanged, spec.CauseNoChange)
	assert.Contains(t, f.serin("report", "release/"+f.namespace, "--id", status.ID).exits(0).stdout.String(), status.Targets[2].ID)
}

func TestFailureInTheLastWaveStopsAndARerunSkipsWhatIsOut(t *testing.T) {
	takesLong(t)
	f := newFleet(t).open("shop", "cart")
	release := f.start(fmt.Sprintf(twoWaves, "hold: 1h, image: '"+image("crash")+"'")).awaitOutput("serin approve release/")
	f.steer("approve").exits(0)

	status := release.ends(spec.Failed, spec.CauseCrash)

	assert.Equal(t, []string{wentOut, withTheWave, "failed/crash"}, outcomes(status))
	assert.Contains(t, status.Reason, "cart on us: container shop")
	assert.Equal(t, map[string]string{"eu shop": released, "eu cart": untouched, "us shop": untouched, "us cart": untouched}, f.state())
	release = f.start(fmt.Sprintf(twoWaves, "")).awaitOutput("serin approve release/")
	f.steer("approve").exits(0)
	assert.Equal(t, []string{"unchanged/no-change", wentOut, wentOut}, outcomes(release.isPromoted()))
}

func TestFailureInTheLastWaveUndoesAllButOthersChanges(t *testing.T) {
	takesLong(t)
	f := newFleet(t).open("shop", "cart")
	release := f.start(fmt.Sprintf(`onFailure: undo, waves: [{targets: [{deployment: shop}, {context: us, deployment: shop}]},
		{approval: {}, maxParallel: 1, targets: [{deployment: cart},
		{context: us, deployment: cart, hold: 1h, image: %q}]}]`, image("crash"))).awaitOutput("serin approve release/")
	f.setImage("v3")
	f.steer("approve").exits(0)

	status := release.ends(spec.Failed, spec.CauseCrash)

	assert.Equal(t, []string{"aborted/stable-changed", takenBack, takenBack, "failed/crash"}, outcomes(status))
	assert.Equal(t, map[string]string{"eu shop": "v3 in generation 3", "eu cart": undone, "us shop": undone, "us cart": untouched}, f.state())
	assert.True(t, eventTime(t, status, "Wave 2: undoing").Before(eventTime(t, status, "Wave 1: undoing")))
}

func TestReleaseChangesNothingUnlessEveryTargetCanBePlanned(t *testing.T) {
	f := newFleet(t).open("shop", "cart")
	f.start(fmt.Sprintf(twoWaves, "stepz: []")).isRefused(spec.CauseInvalid, "release.yaml:3", "did you mean steps?")
	f.start(`waves: [{targets: [{namespace: prod, deployment: shop}]}]`).isRefused(spec.CauseInvalid, "--namespace says")
	f.start(`waves: [{targets: [{deployment: shop, promote: external}]}]`).isRefused(spec.CauseInvalid, "another tool")
	f.start(`waves: [{targets: [{context: asia, deployment: shop}]}]`).isRefused(spec.CauseInvalid, `context "asia" does not exist`)
	assert.Equal(t, []string{notStarted, "refused/invalid", "refused/not-found"},
		outcomes(f.start(`waves: [{targets: [{deployment: shop}]}, {targets: [{context: eu, deployment: shop}, {deployment: none}]}]`).
			ends(spec.Refused, spec.CauseInvalid)))
	f.toUS.cut(true)

	status := f.start(fmt.Sprintf(twoWaves, "")).ends("", spec.CauseUnreachable)

	assert.Equal(t, []string{notStarted, notStarted, "/unreachable"}, outcomes(status))
	assert.Equal(t, map[string]string{"eu shop": untouched, "eu cart": untouched, "us shop": untouched, "us cart": untouched}, f.state())
}

func TestClusterThatGoesAwayRollsItsWaveBack(t *testing.T) {
	takesLong(t)
	f := newFleet(t).open("cart")
	release := f.start(`waves: [{targets: [{context: eu, deployment: cart}, {context: us, deployment: cart, hold: 1h}]}]`).
		awaitOutput("starting 2 rollouts")
	f.eventually("both canaries serve", func() bool {
		targets := f.steer("status").exits(0).status().Targets
		return len(targets) == 2 && targets[0].Phase == spec.PhaseAwaitingWave && targets[1].Phase == spec.PhaseHolding
	})

	f.toUS.cut(true)
	release.awaitOutput("cart on eu: aborted")
	f.toUS.cut(false)

	assert.Equal(t, []string{withTheWave, "inconclusive/cluster-error"}, outcomes(release.ends(spec.Inconclusive, spec.CauseClusterError)))
	assert.Equal(t, map[string]string{"eu cart": untouched, "us cart": untouched}, f.state())
}

func TestReleaseIsAbortedOnSharedWorkers(t *testing.T) {
	takesLong(t)
	f := newFleet(t).open("cart")
	f.env = f.onRunner().temporalEnv()
	waves := `waves: [{targets: [{cluster: eu, deployment: cart, hold: 1h}, {cluster: us, deployment: cart}]}]`
	f.startWorker()
	assert.Contains(t, f.start(waves).exits(1).stdout.String(), "no worker polls task queue serin-us")
	f.startProgram("worker", "--cluster", "us", "--context", "us").awaitOutput("Serving a cluster")
	f.kubeconfig = filepath.Join(t.TempDir(), "none")
	release := f.start(waves).awaitOutput("starting 2 rollouts")

	f.steer("abort").exits(0)

	assert.Equal(t, []string{withTheWave, withTheWave}, outcomes(release.ends(spec.Aborted, spec.CauseRequested)))
	assert.Equal(t, map[string]string{"eu cart": untouched, "us cart": untouched}, f.state())
}

func TestReleaseOfManyTargets(t *testing.T) {
	takesLong(t)
	var names, targets []string
	for i := range *manyTargets / 2 {
		names = append(names, fmt.Sprint("shop", i))
		targets = append(targets, fmt.Sprintf("{deployment: shop%d}, {context: us, deployment: shop%[1]d}", i))
	}
	f := newFleet(t).open(names...)

	status := f.start(`maxParallel: 25, waves: [{targets: [` + strings.Join(targets, ",") + `]}]`).isPromoted()

	assert.Equal(t, slices.Repeat([]string{wentOut}, *manyTargets), outcomes(status))
	for name, state := range f.state() {
		assert.Equal(t, released, state, name)
	}
	t.Log(status.Reason, "in", status.EndedAt.Sub(status.StartedAt), "with",
		len(history(t, f.dialTemporal(), "release/"+f.namespace, "").GetEvents()), "events")
}

func TestRolloutRunsAsAChildOfATeamsWorkflow(t *testing.T) {
	takesLong(t)
	s := openShop(t)
	s.ownHome()
	s.env = s.temporalEnv()
	s.sendTraffic(2 * usualLoad)

	assert.Contains(t, s.startProgram("child", s.namespace, "shop", image("bad")).exits(1).stderr.String(), "failed: ")

	s.assertUntouched()
}

func TestWaveWhoseRequestsPassTemporalsLimitForOneTaskGoesOut(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	var targets []string
	for i := range 5 {
		name := fmt.Sprint("shop", i)
		s.addSmallShop(cluster.Client, name)
		targets = append(targets, "{deployment: "+name+"}")
		s.eventually(name+" serves", func() bool { return s.deployment(name).Status.AvailableReplicas == 1 })
		mount := `{"spec": {"template": {"spec": {"volumes": [{"name": "large", "configMap": {"name": "large", "optional": true}}]}}}}`
		_, err := cluster.AppsV1().Deployments(s.namespace).Patch(t.Context(), name, types.MergePatchType, []byte(mount), metav1.PatchOptions{})
		require.NoError(t, err)
		s.eventually(name+" has it", func() bool { return health.RolledOut(s.deployment(name), 2) })
	}
	file := s.file("release.yaml",
		fmt.Sprintf(`{apiVersion: serin.dev/v1, kind: Release, metadata: {name: %s}, spec: {waves: [{targets: [%s]}],
		rollout: {steps: [{weight: 50}], hold: 1s, checkMode: health, promote: never, configMaps: [{name: large, data: {BLOB: x%s}}]}}}`,
			s.namespace, strings.Join(targets, ", "), noise(900<<10)))

	status := s.serin("rollout", "-o", "json", "-f", file).ends(spec.Verified, spec.CausePassed)

	assert.Len(t, status.Targets, 5)
}

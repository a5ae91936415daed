package workflows_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/golden"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

const savedLeases = "../internal/lock/testdata"

func savedLease(t *testing.T, name string) *coordinationv1.Lease {
	data, err := os.ReadFile(filepath.Join(savedLeases, name+".json"))
	require.NoError(t, err)
	return fixture.Parse[*coordinationv1.Lease](t, string(data))
}

// clearsLease finds stable at that generation with the tested template, or with 0 without it.
func (w *world) clearsLease(lease *coordinationv1.Lease, promoted int64) (lock.Record, spec.Status) {
	record, err := lock.Read(lease)
	require.NoError(w, err)
	w.on("TakeOver", answer{result: &lock.Recovered{Record: record, Promoted: promoted}})
	w.on("AwaitCapacity", answer{result: true})
	w.on("RestoreConfig", answer{result: true})
	w.on("MarkHeld", answer{result: true})
	return record, w.clears(workflows.ClearRequest{Target: lock.TargetOf(lease)})
}

// deleted names the objects beside the canary itself.
func (w *world) deleted() (names []string) {
	for _, activity := range []string{"DeleteJob", "DeleteService", "DeleteGrant", "DeletePolicy", "DeleteConfigCopy", "DeleteSecretCopy"} {
		names = append(names, given[string](w, activity, 2)...)
	}
	for _, object := range given[canary.ObjectRef](w, "DeleteObject", 2) {
		names = append(names, object.Name)
	}
	return names
}

func TestClearUndoesWhatEachSavedLeaseRecords(t *testing.T) {
	const (
		leaveRoute   = "AwaitCapacity RestoreRoute HandBackRoute AwaitRoutes "
		removeCanary = "StopCanary AwaitPodsGone ClearHPA DeleteCanary "
		restore      = "RestoreTemplate HandBackTemplate AwaitRestored "
	)
	cases := map[string]struct {
		promoted int64
		outcome  spec.Outcome
		calls    string
		deleted  []string
	}{
		"format-1/abort-taken-over": {outcome: spec.Aborted, calls: "AwaitCapacity " + removeCanary},
		"format-1/creating":         {outcome: spec.Aborted, calls: "HandBackTemplate"},
		"format-1/undo":             {outcome: spec.Aborted, calls: restore},
		"format-1/job": {
			outcome: spec.Aborted, calls: "AwaitCapacity " + removeCanary + "DeleteJob DeleteService",
			deleted: []string{"shop-smoke-rgldahk3", "shop-canary"},
		},
		"format-1/policy": {
			outcome: spec.Aborted, calls: removeCanary + "DeleteService DeletePolicy", deleted: []string{"shop-canary", "shop-open-canary"},
		},
		"format-1/mirror": {
			outcome: spec.Aborted, calls: "RestoreRoute HandBackRoute AwaitRoutes StopCanary AwaitPodsGone DeleteCanary DeleteService",
			deleted: []string{"shop-kanary-k"},
		},
		"format-1/route-with-grant": {
			outcome: spec.Aborted, calls: "AwaitCapacity " + leaveRoute + removeCanary + "DeleteService DeleteGrant",
			deleted: []string{"shop-canary", "shop-1-canary"},
		},
		"format-1/route-with-floor": {
			outcome: spec.Aborted,
			calls:   "AwaitCapacity HoldFloor " + leaveRoute + removeCanary + "DeleteService AwaitHPASync ReleaseFloor HandBackFloor",
			deleted: []string{"shop-canary"},
		},
		"format-1/promoting-recreate": {outcome: spec.Aborted, calls: restore + removeCanary},
		"format-1/promoting-given-up": {
			promoted: 2, outcome: spec.Promoted, calls: "AwaitPromoted HandBackTemplate StopCanary ClearHPA DeleteCanary AwaitPodsGone",
		},
		"format-2/promoting-with-expiry": {
			outcome: spec.Aborted, calls: restore + removeCanary + "DeleteJob", deleted: []string{"shop-expiry-r32ilx3y"},
		},
		"format-2/held-behind-three-routers": {
			outcome: spec.Aborted,
			calls: "AwaitCapacity AwaitCapacity HandBackRoute HandBackRoute RestoreRoute RestoreRoute RestoreRoute AwaitRoutes " +
				removeCanary + "DeleteJob DeleteObject DeleteObject DeleteObject MarkHeld",
			deleted: []string{"shop-expiry-r33hu52c", "shop-canary", "shop-edge-canary", "shop-canary"},
		},
		"format-2/secret-and-new-objects": {
			outcome: spec.Aborted, calls: "AwaitCapacity StopCanary AwaitPodsGone DeleteCanary DeleteJob DeleteSecretCopy SettleNewObjects",
			deleted: []string{"shop-expiry-rf77anyu", "till-rf77anyu"},
		},
		"format-1/configs-copied": {
			outcome: spec.Aborted, calls: "AwaitCapacity " + removeCanary + "DeleteConfigCopy DeleteConfigCopy",
			deleted: []string{"settings-rqcrxrae", "added-rqcrxrae"},
		},
		"format-1/configs-being-undone": {
			promoted: 2, outcome: spec.Aborted,
			calls: "RestoreConfig " + restore + "RestoreConfig HandBackConfig HandBackConfig " + removeCanary +
				"DeleteConfigCopy DeleteConfigCopy DeleteConfigCopy",
			deleted: []string{"settings-rqcrxrae", "settings-rqcrxrae-old", "added-rqcrxrae"},
		},
	}
	paths, err := filepath.Glob(savedLeases + "/format-*/*.json")
	require.NoError(t, err)
	require.Len(t, cases, len(paths), "each saved Lease needs a case")
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			w, lease := newWorld(t, ""), savedLease(t, name)

			record, status := w.clearsLease(lease, c.promoted)

			assert.Equal(t, c.outcome, status.Outcome, status.Reason)
			assert.Empty(t, slices.Concat(status.Warnings, status.Leftovers))
			calls := w.callsAfter("TakeOver")
			if len(record.Routes) > 1 { // they are restored side by side, in no fixed order
				slices.Sort(calls[slices.Index(calls, "RestoreRoute"):slices.Index(calls, "AwaitRoutes")])
			}
			assert.Equal(t, strings.Fields(c.calls+" Unlock"), calls)
			assert.Equal(t, c.deleted, w.deleted())
			for _, target := range given[canary.Target](w, "DeleteCanary", 1) {
				assert.Equal(t, record.Target, target)
			}
			assert.Equal(t, lease.UID, given[lock.Lock](w, "Unlock", 1)[0].UID)
			assert.ElementsMatch(t, record.Routes, given[lock.RouteEdit](w, "RestoreRoute", 2))
			assertUndone(t, lease, lock.RoutesKey, record.Routes)
			assertUndone(t, lease, lock.ConfigsKey, given[lock.ConfigEdit](w, "RestoreConfig", 2))
			for _, edit := range given[lock.MinReplicasEdit](w, "ReleaseFloor", 2) {
				assertUndone(t, lease, lock.MinReplicasKey, edit)
			}
			for _, edit := range given[lock.TemplateEdit](w, "RestoreTemplate", 2) {
				assertUndone(t, lease, lock.TemplateKey, edit)
			}
			for _, templates := range given[template.Pair](w, "RestoreConfig", 3) {
				assert.Equal(t, record.Template.Templates, templates)
			}
		})
	}
}

// assertUndone checks that all that an annotation records has reached the activities that undo it.
func assertUndone[Edit any](t *testing.T, lease *coordinationv1.Lease, key string, undone Edit) {
	t.Helper()
	written, has := lease.Annotations[key]
	if !has {
		assert.Empty(t, undone, key)
		return
	}
	passed, err := json.Marshal(undone)
	require.NoError(t, err)
	assert.Empty(t, golden.Losses([]byte(written), passed), key)
}

// Serin itself asks for the annotation to be taken off, when it does not trust the template in it.
func TestClearLeavesConfigMapsAloneOnceTheTemplateEditIsTakenOff(t *testing.T) {
	w, lease := newWorld(t, ""), savedLease(t, "format-1/configs-being-undone")
	delete(lease.Annotations, lock.TemplateKey)

	record, status := w.clearsLease(lease, 0)

	assert.Equal(t, spec.Aborted, status.Outcome)
	assert.NotContains(t, w.calls(), "RestoreConfig", "the template that was chosen may need the tested content")
	require.Len(t, status.Warnings, 2)
	assert.Contains(t, status.Warnings[0], "ConfigMap settings was not restored")
	assert.Equal(t, record.Configs, given[lock.ConfigEdit](w, "HandBackConfig", 2))
	assert.Equal(t, []ownership.Owners{nil, nil}, given[ownership.Owners](w, "HandBackConfig", 3))
	assert.Equal(t, []string{"settings-rqcrxrae", "settings-rqcrxrae-old", "added-rqcrxrae"}, w.deleted())
	assert.Contains(t, w.calls(), "Unlock")
}

func TestClearSettlesNoPromotionThatTheLeaseDoesNotRecord(t *testing.T) {
	w := newWorld(t, "")

	_, status := w.clearsLease(savedLease(t, "format-1/abort-taken-over"), 2)

	assert.Equal(t, spec.Aborted, status.Outcome)
	assert.Equal(t, removal, w.callsAfter("AwaitCapacity"))
}

package commands

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/spec"
)

func TestRouteIsRefusedOnlyWhereItsWorkerWillVanish(t *testing.T) {
	with := func(traffic spec.Traffic) spec.Request { return spec.Request{Rollout: spec.Rollout{Traffic: traffic}} }
	routed, detach := with(spec.Traffic{Route: "shop"}), runFlags{detach: true}
	forced, undo, external := routed, routed, routed
	forced.Force, undo.Undo, external.Promote = true, true, spec.PromoteExternal
	for name, test := range map[string]struct {
		ci                string
		embedded, refused bool
		request           spec.Request
		how               runFlags
	}{
		"detached":       {"true", true, true, routed, detach},
		"with a timeout": {"true", true, true, routed, runFlags{timeout: time.Hour}},
		"mirrored":       {"true", true, true, with(spec.Traffic{Mode: spec.TrafficMirror}), detach},
		"external":       {"true", true, true, external, runFlags{}},
		"staying":        {"true", true, false, routed, runFlags{}},
		"dry run":        {"true", true, false, routed, runFlags{detach: true, dryRun: true}},
		"no route":       {"true", true, false, spec.Request{}, detach},
		"forced":         {"true", true, false, forced, detach},
		"undo":           {"true", true, false, undo, detach},
		"shared workers": {"true", false, false, routed, detach},
		"not in CI":      {"", true, false, routed, detach},
	} {
		t.Setenv("CI", test.ci)
		assert.Equal(t, test.refused, refuseStrandedRoute(test.embedded, test.request, test.how) != nil, name)
	}
}

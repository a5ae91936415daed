package workflows

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/spec"
)

func TestWindDownChoices(t *testing.T) {
	canaryOnly := lock.Record{Inventory: lock.Inventory{Canary: "shop-canary"}}
	promoting, recreating, protected := canaryOnly, canaryOnly, canaryOnly
	promoting.Template, recreating.Template = &lock.TemplateEdit{}, &lock.TemplateEdit{}
	recreating.Inventory.Recreates, protected.Inventory.Policies = true, []string{"open-canary"}

	for name, test := range map[string]struct {
		situation
		choices
	}{
		"a promotion stands": {
			situation{outcome: spec.Promoted, record: promoting, canaryHasLoad: true},
			choices{canaryGoesLast: true, awaitCapacity: true},
		},
		"promoted pods need their NetworkPolicy until they exit": {
			situation{outcome: spec.Promoted, record: protected},
			choices{canaryGoesLast: true, awaitExit: true},
		},
		"a failed canary loses its traffic at once": {
			situation{outcome: spec.Failed, record: canaryOnly, interrupted: true, canaryHasLoad: true},
			choices{rollBack: true, awaitExit: true},
		},
		"an aborted canary serves until stable can": {
			situation{outcome: spec.Aborted, cause: spec.CauseRequested, record: canaryOnly, interrupted: true, canaryHasLoad: true},
			choices{rollBack: true, awaitCapacity: true, awaitExit: true},
		},
		"a deleted canary cannot, and the namespace may be going": {
			situation{outcome: spec.Aborted, cause: spec.CauseCanaryChanged, record: canaryOnly, interrupted: true, canaryHasLoad: true},
			choices{rollBack: true, awaitExit: true, checkNamespace: true},
		},
		"a stalled promotion keeps the canary until stable is back": {
			situation{outcome: spec.Failed, record: promoting},
			choices{rollBack: true, restoreStable: true, canaryGoesLast: true, awaitExit: true},
		},
		"unless the canary has already made room": {
			situation{outcome: spec.Failed, record: promoting, madeRoom: true},
			choices{rollBack: true, restoreStable: true, awaitExit: true},
		},
		"a canary that fails in the promotion goes first": {
			situation{outcome: spec.Failed, record: promoting, interrupted: true},
			choices{rollBack: true, restoreStable: true, awaitExit: true},
		},
		"unless stable has stopped all of its pods": {
			situation{outcome: spec.Failed, record: recreating, interrupted: true},
			choices{rollBack: true, restoreStable: true, canaryGoesLast: true, awaitExit: true},
		},
		"a refusal has nothing to roll back": {situation{outcome: spec.Refused}, choices{awaitExit: true}},
	} {
		assert.Equal(t, test.choices, choose(test.situation), name)
	}
}

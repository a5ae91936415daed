package workflows_test

import (
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// newExpiringWorld has a canary that goes in its first hold.
func newExpiringWorld(t *testing.T, expired bool) *world {
	w := newWorld(t, "")
	w.plan.Expiry = "shop-expiry-r1"
	w.on("Watch", answer{after: time.Second, err: verdict.New(spec.Aborted, spec.CauseCanaryChanged, "someone deleted it")})
	w.on("HasExpired", answer{after: time.Second, result: expired})
	return w
}

func TestCanaryThatSomeoneDeletedIsNotMadeAgain(t *testing.T) {
	w := newExpiringWorld(t, false)

	w.ends(spec.Aborted, spec.CauseCanaryChanged)

	assert.Contains(t, w.callsAfter("DeleteCanary"), "DeleteJob")
}

func TestAbortWinsOverAnExpiry(t *testing.T) {
	w := newExpiringWorld(t, true)
	w.signal(1500*time.Millisecond, "abort")

	w.ends(spec.Aborted, spec.CauseRequested)
}

func TestThirdExpiryEndsInconclusive(t *testing.T) {
	var carried json.RawMessage
	run := func() *world {
		w := newExpiringWorld(t, true)
		if w.request.Continued = carried; carried != nil {
			w.env.SetContinuedExecutionRunID("earlier")
		}
		return w
	}
	for range 2 {
		w := run()
		w.execute()
		next, continues := errors.AsType[*workflow.ContinueAsNewError](w.env.GetWorkflowError())
		require.True(t, continues, w.env.GetWorkflowError())
		var request protocol.Request
		require.NoError(t, converter.GetDefaultDataConverter().FromPayloads(next.Input, &request))
		carried = request.Continued
	}
	last := run()

	last.ends(spec.Inconclusive, spec.CauseExpired)

	assert.Equal(t, []string{"CreateExpiry", "CreateCanary", "CreateHPA"}, last.calls()[:3])
}

func TestCanaryStopsExpiringBeforeThePromotion(t *testing.T) {
	w := newWorld(t, "")
	w.plan.Expiry = "shop-expiry-r1"

	w.ends(spec.Promoted, spec.CausePassed)

	assert.Equal(t, []string{"SuspendExpiry", "RecordPromotion"}, w.callsAfter("ConfirmCanary")[:2])
}

package lock

import (
	"cmp"
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

var (
	noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	shop = canary.Target{Namespace: "prod", Deployment: "shop", ID: "r1"}
)

func leaseWith(annotations map[string]string) *coordinationv1.Lease {
	lease := NewLease(shop, nil, Inventory{Canary: "shop-canary"}, "workflow", noon)
	maps.Copy(lease.Annotations, annotations)
	return lease
}

func TestReasonToRollBack(t *testing.T) {
	soon, late := noon.Add(connect.TimeToRollBack), noon.Add(connect.TimeToRollBack+time.Second)
	for name, test := range map[string]struct {
		annotations    map[string]string
		credentialsEnd time.Time
		cause          spec.Cause
	}{
		"credentials that never expire": {},
		"credentials that last":         {credentialsEnd: late},
		"credentials that expire":       {credentialsEnd: soon, cause: spec.CauseCredentialsExpiring},
		"a promotion goes on":           {credentialsEnd: soon, annotations: map[string]string{TemplateKey: `{"uid":"1"}`}},
		"an undo goes on":               {credentialsEnd: soon, annotations: map[string]string{inventoryKey: `{}`}},
		"an abort":                      {annotations: map[string]string{AbortKey: "ci"}, cause: spec.CauseRequested},
	} {
		t.Run(name, func(t *testing.T) {
			reason := reasonToRollBack(leaseWith(test.annotations), test.credentialsEnd, noon)
			assert.Equal(t, test.cause, cmp.Or(reason, &verdict.Verdict{}).Cause)
		})
	}
}

func TestRenewalsGoOnUntilOthersWouldTakeTheLeaseForAbandoned(t *testing.T) {
	down := errors.New("connection refused")
	attempts := renewals{succeeded: noon}

	require.NoError(t, attempts.note(down, noon.Add(StaleAfter)))
	assert.Equal(t, spec.CauseClusterError, verdict.In(attempts.note(down, noon.Add(StaleAfter+time.Second))).Cause)
	require.NoError(t, attempts.note(nil, noon.Add(time.Hour)))
	require.NoError(t, attempts.note(down, noon.Add(time.Hour+time.Minute)))
	assert.Equal(t, spec.CauseLockLost, verdict.In(attempts.note(lockLost(Lock{Target: shop}), noon.Add(time.Hour))).Cause)
}

func TestRenewalWaitsForTheCacheAndIsPaced(t *testing.T) {
	attempts := renewals{succeeded: noon}
	assert.False(t, attempts.mayTry(noon))
	assert.True(t, attempts.mayTry(noon.Add(time.Second)))

	attempts.tried = noon.Add(time.Second)
	assert.False(t, attempts.mayTry(noon.Add(2*time.Second)))
	assert.True(t, attempts.mayTry(attempts.tried.Add(await.PollEvery)))
}

func TestControlIsTakenOnceAndOnlyUntilItExpires(t *testing.T) {
	lease := leaseWith(map[string]string{ControlKey: `{"id":"c1","name":"approve","expires":"2026-01-01T12:01:00Z"}`})
	waiting := WaitingControl(lease, noon)

	assert.True(t, Listening{ToControls: true}.takes(waiting))
	assert.False(t, Listening{ToControls: true, Answered: "c1"}.takes(waiting))
	assert.False(t, Listening{}.takes(waiting))
	assert.False(t, Listening{ToControls: true}.takes(WaitingControl(lease, noon.Add(time.Minute))))
}

func TestLeaseIsAbandonedOnceStaleOrGivenUp(t *testing.T) {
	lease := leaseWith(nil)
	assert.False(t, Abandoned(lease, noon.Add(StaleAfter-time.Second)))
	assert.True(t, Abandoned(lease, noon.Add(StaleAfter)))

	lease.Spec.HolderIdentity = new("")
	assert.True(t, Abandoned(lease, noon))
}

func TestLeaseThatReachesTooFarIsRefused(t *testing.T) {
	for said, annotations := range map[string]map[string]string{
		"names a Secret":    {inventoryKey: `{"objects":[{"kind":"Secret","name":"tls"}]}`},
		"names a Mapping":   {RoutesKey: `[{"kind":"Mapping","backends":{"namespace":"prod"}}]`},
		"another namespace": {RoutesKey: `[{"kind":"HTTPRoute","backends":{"namespace":"other"}}]`},
		"names a Node":      {ConfigsKey: `[{"kind":"Node","name":"a","uid":"1"}]`},
		"is damaged":        {inventoryKey: ""},
		"has format 3":      {FormatKey: "3"},
	} {
		_, err := Read(leaseWith(annotations))
		assert.ErrorContains(t, err, said)
	}
}

func TestBothFormatsListTheSameOwnedObjects(t *testing.T) {
	first := fixture.Parse[Inventory](t, `{services: [shop-canary], policies: [open-canary], grants: [shop-1-canary]}`)
	second := fixture.Parse[Inventory](t, `{objects: [
		{kind: Service, name: shop-canary}, {kind: ReferenceGrant, name: shop-1-canary}, {kind: NetworkPolicy, name: open-canary}]}`)

	assert.Equal(t, second.Objects, first.Owned())
	for _, inventory := range []Inventory{first, second} {
		assert.Equal(t, []string{"shop-canary"}, inventory.ServiceNames())
		assert.True(t, inventory.ProtectsPods())
	}
	assert.False(t, Inventory{Services: []string{"shop-canary"}}.ProtectsPods())
}

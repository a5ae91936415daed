package session

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

var usualID = protocol.WorkflowID("eu", "prod", "shop")

func TestFindPrefersTheRunningRolloutAndThenTheLatest(t *testing.T) {
	ended := execution{id: usualID, runID: "1", status: completed, memo: shop("ended", spec.Promoted), closedAfter: time.Hour}
	older := execution{id: usualID, runID: "0", status: completed, memo: shop("older", spec.Failed)}
	newer := execution{id: "own-id", runID: "2", status: completed, memo: shop("newer", spec.Failed), closedAfter: 2 * time.Hour}
	open := execution{id: "own-id", runID: "3", status: running, memo: shop("open", spec.Running)}
	for name, test := range map[string]struct {
		known    []execution
		id, want string
	}{
		"by the usual workflow ID": {[]execution{ended, older}, "", "ended"},
		"running under another ID": {[]execution{open, ended}, "", "open"},
		"ended under another ID":   {[]execution{newer, ended}, "", "newer"},
		"by the rollout's ID":      {[]execution{open, ended, older}, "older", "older"},
		"an ID that is not known":  {[]execution{ended}, "typo", ""},
		"none":                     {nil, "", ""},
	} {
		s, _ := sessionWith(test.known...)

		run, err := s.Find(t.Context(), "shop", test.id)

		assert.Equal(t, test.want, run.Memo.ID, name)
		if test.want == "" {
			assert.ErrorContains(t, err, "is known here", name)
		} else {
			assert.NoError(t, err, name)
		}
	}
}

func TestRefusalsDoNotHideTheRolloutBeforeThem(t *testing.T) {
	latest := execution{id: usualID, runID: "3", status: completed, memo: shop("c", spec.Refused)}
	s, _ := sessionWith(latest,
		execution{id: usualID, runID: "2", status: completed, memo: shop("b", spec.Refused)},
		execution{id: usualID, runID: "1", status: completed, memo: shop("a", spec.Failed)})

	run, found := s.BeforeRefusals(t.Context(), runOf(latest.info()))

	assert.True(t, found)
	assert.Equal(t, "a", run.Memo.ID)
}

func TestOnlyTheSameRequestAttaches(t *testing.T) {
	request := protocol.Request{Request: spec.Request{Namespace: "prod", Deployment: "shop", Rollout: spec.Rollout{Image: "shop:v2"}}}
	memo, err := protocol.NewMemo(request)
	require.NoError(t, err)
	s, _ := sessionWith(execution{id: usualID, runID: "1", status: running, memo: memo})

	handle, err := s.Start(t.Context(), request)
	require.NoError(t, err)
	assert.True(t, handle.Attached)
	assert.Equal(t, "1", handle.RunID)

	request.Image = "shop:v3"
	_, err = s.Start(t.Context(), request)
	var refusal *verdict.Verdict
	require.ErrorAs(t, err, &refusal)
	assert.Equal(t, spec.CauseBusy, refusal.Cause)
}

func TestAbortReachesOnlyARunThatIsOpen(t *testing.T) {
	first := execution{id: usualID, runID: "1"}
	for status, want := range map[enumspb.WorkflowExecutionStatus][]string{running: {"1"}, continued: {"2"}, completed: nil} {
		first.status = status
		s, fake := sessionWith(execution{id: usualID, runID: "2", status: running}, first)

		require.NoError(t, s.Handle(Run{WorkflowID: usualID, RunID: "1"}).Abort(t.Context(), "a test"))

		assert.Equal(t, want, fake.signalled, status)
	}
}

func TestFilterMatchesOnlyWhatItNames(t *testing.T) {
	for filter, want := range map[Filter]bool{
		{}: true, {"eu", "prod", "shop", "a"}: true,
		{Cluster: "us"}: false, {Namespace: "test"}: false, {Deployment: "cart"}: false, {ID: "b"}: false,
	} {
		assert.Equal(t, want, filter.matches(shop("a", spec.Running)), filter)
	}
	assert.False(t, Filter{}.matches(protocol.Memo{}), "a workflow with no memo")
	assert.Equal(t, ` AND SerinNamespace = "a\"b"`, Filter{Namespace: `a"b`, ID: "a"}.conditions())
}

package session

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/serviceerror"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/sdk/converter"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

func TestRunIsReadFromItsMemo(t *testing.T) {
	begunEarlier := shop("a", spec.Running)
	begunEarlier.Started = noon.Add(-time.Hour)
	for name, test := range map[string]struct {
		execution
		outcome        spec.Outcome
		started, ended time.Time
	}{
		"running":          {execution{status: running, memo: shop("a", spec.Running)}, spec.Running, noon, time.Time{}},
		"continued as new": {execution{status: running, memo: begunEarlier}, spec.Running, begunEarlier.Started, time.Time{}},
		"completed":        {execution{status: completed, memo: shop("a", spec.Failed)}, spec.Failed, noon, noon},
		"terminated":       {execution{status: terminated, memo: shop("a", spec.Running)}, spec.Aborted, noon, noon},
	} {
		status := runOf(test.info()).memoStatus()

		assert.Equal(t, test.outcome, status.Outcome, name)
		assert.Equal(t, test.started, status.StartedAt, name)
		assert.Equal(t, test.ended, status.EndedAt, name)
	}
	assert.Zero(t, runOf(&workflowpb.WorkflowExecutionInfo{}).Memo)
}

func TestHeartbeatsUpdateTheStatus(t *testing.T) {
	known := spec.Pods{Canary: spec.PodCount{Ready: 1}, Share: 10}
	live := spec.Pods{Canary: spec.PodCount{Ready: 2}, Share: 33}
	for name, test := range map[string]struct {
		activity   string
		traffic    spec.TrafficMode
		sent, want spec.Pods
	}{
		"pods set the share":     {protocol.WatchActivity, spec.TrafficPods, live, live},
		"a route sets the share": {protocol.WatchActivity, spec.TrafficRoute, live, spec.Pods{Canary: live.Canary, Share: known.Share}},
		"no pods are reported":   {protocol.JudgeActivity, spec.TrafficRoute, spec.Pods{}, known},
		"another activity":       {"KeepLock", spec.TrafficPods, live, known},
	} {
		details, err := converter.GetDefaultDataConverter().ToPayloads(protocol.Heartbeat{Pods: test.sent})
		require.NoError(t, err)
		status := spec.Status{Traffic: test.traffic, Pods: known}
		pending := &workflowpb.PendingActivityInfo{ActivityType: &commonpb.ActivityType{Name: test.activity}, HeartbeatDetails: details}

		addHeartbeats(&status, []*workflowpb.PendingActivityInfo{pending})

		assert.Equal(t, test.want, status.Pods, name)
	}
}

func TestOnlySilenceMeansThatThereIsNoWorker(t *testing.T) {
	external := &Temporal{taskQueue: "serin-eu"}
	for err, noWorker := range map[error]bool{
		context.DeadlineExceeded: true, serviceerror.NewDeadlineExceeded(""): true, serviceerror.NewFailedPrecondition(""): true,
		serviceerror.NewUnavailable(""): false, context.Canceled: false,
	} {
		assert.Equal(t, noWorker, errors.Is(external.workerError(Run{}, err), ErrNoWorker), "%T", err)
	}
	assert.ErrorContains(t, external.workerError(Run{taskQueue: "serin-us"}, context.DeadlineExceeded), "task queue serin-us")
}

type errorLog []error

func (*errorLog) Show(spec.Status) {}

func (l *errorLog) ShowError(err error) { *l = append(*l, err) }

func TestPollReportsEachOutageOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := errors.New("first"), errors.New("second")
		answers := []error{first, first, nil, second, second, nil}
		var shown errorLog

		err := new(Temporal).poll(t.Context(), nil, &shown, func() (bool, time.Duration, error) {
			answer := answers[0]
			answers = answers[1:]
			return len(answers) == 0, time.Second, answer
		})

		require.NoError(t, err)
		assert.Equal(t, errorLog{first, second}, shown)
	})
}

func TestPollGivesUpOnTemporalButWaitsForASharedWorker(t *testing.T) {
	for failure, givesUp := range map[error]bool{errors.New("connection refused"): true, ErrNoWorker: false} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*maxOutage)
			defer cancel()

			err := new(Temporal).poll(ctx, nil, &errorLog{}, func() (bool, time.Duration, error) { return false, 0, failure })

			assert.Equal(t, givesUp, err != nil, failure)
			assert.Equal(t, givesUp, ctx.Err() == nil, failure)
		})
	}
}

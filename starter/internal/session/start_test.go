package session

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/mocks"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

func TestRolloutStartsWhileTemporalCannotList(t *testing.T) {
	temporal, run, anything := &mocks.Client{}, &mocks.WorkflowRun{}, mock.Anything
	temporal.On("DescribeWorkflowExecution", anything, anything, anything).Return(nil, serviceerror.NewNotFound("none"))
	temporal.On("ListWorkflow", anything, anything).Return(nil, serviceerror.NewUnavailable("the visibility store is down"))
	temporal.On("DescribeTaskQueue", anything, anything, anything).Return(nil, serviceerror.NewPermissionDenied("", ""))
	temporal.On("ExecuteWorkflow", anything, anything, anything, anything).Return(run, nil)
	run.On("GetRunID").Return("first")
	s := &Session{Namespace: "prod", Temporal: &Temporal{client: temporal}}

	started, err := s.Start(t.Context(), protocol.Request{Request: spec.Request{Namespace: "prod", Deployment: "shop"}})

	require.NoError(t, err)
	assert.Equal(t, "first", started.RunID)
	_, err = s.Find(t.Context(), "shop", "")
	assert.ErrorContains(t, err, "the visibility store is down")
}

package workflows_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/workflows"
)

// release runs with stand-ins for its rollouts, which act as their Deployment's name says. It returns when each undo began.
func release(t *testing.T, fields string) (status spec.Status, undone []time.Duration) {
	w := newWorld(t, "")
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	w.env.SetStartTime(began)
	w.env.SetDetachedChildWait(false)
	w.env.RegisterActivity(&activities.Activities{})
	w.env.RegisterWorkflowWithOptions(func(workflow.Context, protocol.Request) (spec.Status, error) {
		return spec.Status{Outcome: spec.Planned, Warnings: []string{"mind the gap"}}, nil
	}, workflow.RegisterOptions{Name: "Plan"})
	w.env.RegisterWorkflowWithOptions(func(ctx workflow.Context, request protocol.Request) (spec.Status, error) {
		switch {
		case request.Undo:
			undone = append(undone, workflow.Now(ctx).Sub(began))
			if request.Deployment == "stuck" {
				return spec.Status{}, workflow.Sleep(ctx, forEver)
			}
		case !request.At.IsZero() && request.At.Before(workflow.Now(ctx)):
			return spec.Status{Outcome: spec.Refused}, nil
		case request.Deployment == "bad":
			return spec.Status{Outcome: spec.Failed}, nil
		case request.Deployment == "lost":
			return spec.Status{}, workflow.Sleep(ctx, forEver)
		}
		return spec.Status{Outcome: spec.Promoted}, nil
	}, workflow.RegisterOptions{Name: "Rollout"})
	var request protocol.ReleaseRequest
	require.NoError(t, json.Unmarshal([]byte(`{"name": "friday", `+fields+`}`), &request))
	w.env.ExecuteWorkflow(workflows.Release, request)
	require.NoError(t, w.env.GetWorkflowResult(&status))
	return status, undone
}

func TestStartTimeDoesNotRefuseLaterWaves(t *testing.T) {
	status, _ := release(t, `"rollout": {"at": "2026-01-01T00:10:00Z"}, "waves": [
		{"hold": "1h", "targets": [{"cluster": "eu", "deployment": "shop"}]}, {"targets": [{"cluster": "us", "deployment": "shop"}]}]`)

	assert.Equal(t, spec.Promoted, status.Outcome, status.Reason)
	assert.Equal(t, []string{"several targets: mind the gap"}, status.Warnings)
}

func TestTargetWhoseWorkersAreGoneHoldsUpNeitherTheUndoNorTheEnd(t *testing.T) {
	status, undone := release(t, `"onFailure": "undo", "waves": [{"targets": [{"cluster": "eu", "deployment": "shop"}]},
		{"targets": [{"cluster": "eu", "deployment": "bad"}, {"cluster": "us", "deployment": "lost"}]}]`)

	assert.Equal(t, spec.NeedsAttention, status.Outcome)
	assert.Equal(t, []time.Duration{2 * time.Minute}, undone)
	assert.Equal(t, 32*time.Minute, took(status))
	assert.Equal(t, []string{"default/lost on us: Follow it: serin watch lost -n default --cluster us"}, status.Next)
}

func TestUndoThatHangsHoldsUpEarlierWavesOnlyForTheReadyTimeout(t *testing.T) {
	status, undone := release(t, `"onFailure": "undo", "waves": [{"targets": [{"cluster": "eu", "deployment": "shop"}]},
		{"targets": [{"cluster": "us", "deployment": "stuck"}]}, {"targets": [{"cluster": "eu", "deployment": "bad"}]}]`)

	assert.Equal(t, []time.Duration{0, 5 * time.Minute}, undone)
	assert.Equal(t, spec.NeedsAttention, status.Outcome)
	assert.Equal(t, 30*time.Minute, took(status))
}

func TestReleaseThatWouldOutgrowItsHistoryIsRefused(t *testing.T) {
	targets := strings.Repeat(`{"cluster": "eu", "deployment": "shop"}, `, 99) + `{"cluster": "eu", "deployment": "mail"}`

	status, _ := release(t, `"rollout": {"env": {"BLOB": "`+strings.Repeat("x", 200<<10)+`"}}, "waves": [{"targets": [`+targets+`]}]`)

	assert.Equal(t, spec.Refused, status.Outcome)
	assert.Contains(t, status.Reason, "split it")
}

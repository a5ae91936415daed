package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
)

// listTimeout ends the retries that the SDK makes while the visibility store is down.
const listTimeout = 5 * time.Second

// latestListed reaches a rollout whose bake has ended after both the next rollout and its own undo.
const latestListed = 3

// errCannotList means that the list failed, so a rollout that was started from Temporal under another ID may have been missed.
var errCannotList = errors.New("no rollout has the usual workflow ID")

func (s *Session) workflowID(namespace, deployment string) string {
	return protocol.WorkflowID(s.Cluster, namespace, deployment)
}

// Find returns the Deployment's rollout with that ID. With no ID it is the running one, or else the latest.
func (s *Session) Find(ctx context.Context, deployment, id string) (Run, error) {
	run, found, err := s.latest(ctx, s.Namespace, deployment)
	if err != nil || found && cmp.Or(id, run.Memo.ID) == run.Memo.ID {
		return run, err
	}
	if id != "" {
		runs, err := s.Temporal.listRollouts(ctx, Filter{s.Cluster, s.Namespace, deployment, id}, 1)
		if err != nil {
			return Run{}, err
		}
		if len(runs) > 0 {
			return runs[0], nil
		}
	}
	return Run{}, verdict.New(spec.Refused, spec.CauseNotFound, "no %s of %s in namespace %s is known here: "+
		"`serin list -A` shows those that are", strings.TrimSpace("rollout "+id), deployment, s.Namespace)
}

// FindRelease returns the release with that ID. With no ID it is the latest.
func (s *Session) FindRelease(ctx context.Context, name, id string) (Run, error) {
	workflowID := protocol.ReleaseID(name)
	run, err := s.Temporal.describe(ctx, workflowID, "")
	if !is[*serviceerror.NotFound](err) && (err != nil || cmp.Or(id, run.Memo.ID) == run.Memo.ID) {
		return run, err
	}
	runs, err := s.Temporal.list(ctx, fmt.Sprintf("WorkflowId = %q", workflowID), Filter{ID: id}, 1)
	if len(runs) > 0 {
		return runs[0], nil
	}
	return Run{}, cmp.Or(err, verdict.New(spec.Refused, spec.CauseNotFound,
		"no %s is known here: check its name, and which Temporal this is", strings.TrimSpace(workflowID+" "+id)).Err())
}

// latest asks by workflow ID first, as the list lags. It lists too, as a rollout that was started from Temporal may have any ID.
func (s *Session) latest(ctx context.Context, namespace, deployment string) (_ Run, found bool, _ error) {
	if s.Temporal.neverStarted() {
		return Run{}, false, nil
	}
	var closed []Run
	switch run, err := s.Temporal.describe(ctx, s.workflowID(namespace, deployment), ""); {
	case is[*serviceerror.NotFound](err):
	case err == nil && run.Open && s.wasCleared(ctx, run):
		return s.awaitClosed(ctx, run)
	case err != nil, run.Open:
		return run, run.Open, err
	default:
		closed = append(closed, run)
	}
	listCtx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	listed, err := s.Temporal.listRollouts(listCtx, Filter{Cluster: s.Cluster, Namespace: namespace, Deployment: deployment}, latestListed)
	if err != nil && len(closed) == 0 {
		return Run{}, false, fmt.Errorf("%w, and Temporal cannot %w", errCannotList, err)
	}
	for _, stale := range listed {
		run, err := s.Temporal.describe(ctx, stale.WorkflowID, stale.RunID)
		if err != nil || run.Open {
			return run, run.Open, err
		}
		closed = append(closed, run)
	}
	if len(closed) == 0 {
		return Run{}, false, nil
	}
	return slices.MaxFunc(closed, func(a, b Run) int { return a.EndedAt.Compare(b.EndedAt) }), true, nil
}

// wasCleared is for the embedded server, which may have been down while someone cleared its rollout from another machine.
func (s *Session) wasCleared(ctx context.Context, run Run) bool {
	if !s.Temporal.Embedded() || run.Memo.ID == "" || run.Memo.IsBake {
		return false
	}
	reader, rollout := s.Reader(), remote.Filter{Namespace: run.Memo.Namespace, Deployment: run.Memo.Deployment, ID: run.Memo.ID}
	return reader != nil && remote.WasCleared(ctx, reader, rollout)
}

// awaitClosed gives a workflow that is bound to end the time to do so, so that no command attaches to it, or approves it.
func (s *Session) awaitClosed(ctx context.Context, run Run) (_ Run, found bool, _ error) {
	if err := s.Temporal.dial(ctx); err != nil {
		return run, true, err
	}
	waitCtx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_ = s.Temporal.client.GetWorkflow(waitCtx, run.WorkflowID, run.RunID).Get(waitCtx, nil) // it only matters whether it has closed
	run, err := s.Temporal.describe(ctx, run.WorkflowID, run.RunID)
	return run, true, err
}

// BeforeRefusals returns the Deployment's latest rollout that was not refused, if there is one.
func (s *Session) BeforeRefusals(ctx context.Context, refused Run) (_ Run, found bool) {
	const maxRefusals = 50
	filter := Filter{Cluster: s.Cluster, Namespace: refused.Memo.Namespace, Deployment: refused.Memo.Deployment}
	runs, _ := s.Temporal.listRollouts(ctx, filter, maxRefusals) // without a list, the refusal is all that is known
	for _, run := range runs {
		if run.RunID != refused.RunID && !run.Open && run.Memo.Outcome != spec.Refused {
			return run, true
		}
	}
	return Run{}, false
}

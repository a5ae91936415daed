package session

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/errgroup"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const (
	pageSize = 200
	// maxScanned bounds a search on a Temporal that lacks Serin's search attributes.
	maxScanned = 5000
	// These bound the queries that only add detail to a table, so that a slow worker cannot hold the table up.
	maxQueries, detailTimeout = 20, 2 * time.Second
)

// Filter chooses rollouts. An empty field matches all.
type Filter struct{ Cluster, Namespace, Deployment, ID string }

func (f Filter) matches(memo protocol.Memo) bool {
	fits := func(wanted, value string) bool { return wanted == "" || wanted == value }
	return memo.Deployment != "" && fits(f.Cluster, memo.Cluster) && fits(f.Namespace, memo.Namespace) &&
		fits(f.Deployment, memo.Deployment) && fits(f.ID, memo.ID)
}

func (f Filter) conditions() string {
	equals := func(attribute, value string) string {
		if value == "" {
			return ""
		}
		return fmt.Sprintf(" AND %s = %q", attribute, value)
	}
	return equals(protocol.ClusterAttribute.GetName(), f.Cluster) + equals(protocol.NamespaceAttribute.GetName(), f.Namespace) +
		equals(protocol.DeploymentAttribute.GetName(), f.Deployment)
}

// listRollouts returns the running ones first, and then the others from the latest on.
func (t *Temporal) listRollouts(ctx context.Context, filter Filter, limit int) ([]Run, error) {
	query := fmt.Sprintf("WorkflowType = %q AND ExecutionStatus != 'ContinuedAsNew'", protocol.RolloutWorkflow)
	runs, err := t.list(ctx, query+filter.conditions(), filter, limit)
	if is[*serviceerror.InvalidArgument](err) { // the search attributes are not registered
		return t.list(ctx, query, filter, limit)
	}
	return runs, err
}

func (t *Temporal) list(ctx context.Context, query string, filter Filter, limit int) (runs []Run, _ error) {
	if t.neverStarted() {
		return nil, nil
	}
	if err := t.dial(ctx); err != nil {
		return nil, err
	}
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: pageSize}
	for scanned := 0; len(runs) < limit && scanned < max(maxScanned, limit); scanned += pageSize {
		page, err := t.client.ListWorkflow(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list rollouts: %w", err)
		}
		for _, info := range page.GetExecutions() {
			if run := runOf(info); filter.matches(run.Memo) {
				runs = append(runs, run)
			}
		}
		request.NextPageToken = page.GetNextPageToken()
		if len(request.NextPageToken) == 0 {
			break
		}
	}
	return runs[:min(len(runs), limit)], nil
}

// Summaries has up to limit rollouts, and as many scalings.
func (t *Temporal) Summaries(ctx context.Context, filter Filter, limit int) ([]spec.Summary, error) {
	rollouts, err := t.listRollouts(ctx, filter, limit)
	if err != nil {
		return nil, err
	}
	scalings, err := t.list(ctx, fmt.Sprintf("WorkflowType = %q", protocol.ScaleWorkflow), filter, limit)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, detailTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(maxQueries)
	summaries := make([]spec.Summary, len(rollouts)+len(scalings))
	for i, run := range slices.Concat(rollouts, scalings) {
		summaries[i] = run.memoStatus().Summary()
		if i < len(rollouts) {
			group.Go(func() error {
				t.completeSummary(ctx, run, &summaries[i])
				return nil
			})
		}
	}
	return summaries, group.Wait()
}

// completeSummary adds what the memo lacks. If no answer comes in time, the summary stays as it is.
func (t *Temporal) completeSummary(ctx context.Context, run Run, summary *spec.Summary) {
	if bake, err := t.bakeOf(ctx, run); err == nil {
		run, *summary = bake, bake.memoStatus().Summary()
	}
	if run.Open {
		var status spec.Status
		_ = t.query(ctx, run, &status)
		summary.Phase = status.Phase
	} else if run.Memo.Cause == spec.CauseTerminated { // its guard decides the outcome, and may keep a promotion
		if guard, _ := t.describe(ctx, protocol.GuardID(run.Memo.ID), ""); guard.Open {
			summary.Outcome, summary.Cause, summary.Phase, summary.EndedAt = spec.Running, "", spec.PhaseCleaningUp, time.Time{}
		} else if status, err := t.finalStatus(ctx, run); err == nil {
			summary.Outcome, summary.Cause = status.Outcome, status.Cause
		}
	}
}

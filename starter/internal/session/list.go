package session

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

// Summaries has up to limit rollouts, and as many scalings.
func (s *Session) Summaries(ctx context.Context, filter Filter, limit int) ([]spec.Summary, error) {
	if s.Embedded() && !s.home.Used() {
		return nil, nil
	}
	runs, err := s.List(ctx, filter, limit)
	if err != nil {
		return nil, err
	}
	scalings, err := s.scan(ctx, fmt.Sprintf("WorkflowType = %q", protocol.ScaleWorkflow), filter, limit)
	if err != nil {
		return nil, err
	}
	runs = append(runs, scalings...)
	// A memo has no phase, so the running ones are asked. One that is slow to say shows none.
	const atOnce, patience = 20, 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking errgroup.Group
	asking.SetLimit(atOnce)
	summaries := make([]spec.Summary, len(runs))
	for i, run := range runs {
		summaries[i] = run.outline().Summary()
		if isScaling := i >= len(runs)-len(scalings); run.Open && !isScaling {
			asking.Go(func() error {
				var status spec.Status
				if s.query(ctx, run, &status) == nil {
					summaries[i].Phase = status.Phase
				}
				return nil
			})
		}
	}
	return summaries, asking.Wait()
}

// BeforeRefusals returns the Deployment's latest rollout that was not refused, if there is one.
func (s *Session) BeforeRefusals(ctx context.Context, refused Run) (_ Run, found bool) {
	const mostRefusals = 50
	// Without a list, the refusal is all that is known.
	runs, _ := s.List(ctx, Filter{Cluster: s.Cluster, Namespace: refused.Memo.Namespace, Deployment: refused.Memo.Deployment}, mostRefusals)
	for _, run := range runs {
		if run.RunID != refused.RunID && !run.Open && run.Memo.Outcome != spec.Refused {
			return run, true
		}
	}
	return Run{}, false
}

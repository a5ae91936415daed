package activities

import (
	"context"
	"time"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/calendar"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/editing"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

func (a *Activities) AwaitCalm(ctx context.Context, connection string, plan checks.Plan, deadline time.Time) (bool, error) {
	return fetch(a.client(connection), func(c *kube.Client) (bool, error) {
		return observe.AwaitCalm(ctx, a.access(c, connection, template.Pair{}), plan, deadline)
	})
}

func (a *Activities) AwaitCalendar(ctx context.Context, rollout observe.RolloutRef, wait observe.CalendarWait) (calendar.Closure, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (calendar.Closure, error) {
		return observe.AwaitCalendar(ctx, c, rollout, wait)
	})
}

func (a *Activities) WatchBake(ctx context.Context, bake observe.Baking) (observe.BakeProgress, error) {
	return fetch(a.client(bake.Rollout.Connection), func(c *kube.Client) (observe.BakeProgress, error) {
		return observe.WatchBake(ctx, a.access(c, bake.Rollout.Connection, bake.Rollout.Stable.Templates), bake)
	})
}

func (a *Activities) RejectTemplate(ctx context.Context, rollout observe.RolloutRef, digest string) (ownership.Owners, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (ownership.Owners, error) {
		return editing.RejectTemplate(ctx, c, rollout, digest)
	})
}

func (a *Activities) MakeWay(ctx context.Context, target canary.Target, by string, deadline time.Time) (string, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (string, error) { return lock.MakeWay(ctx, c, target, by, deadline) })
}

func (a *Activities) UndoHeld(ctx context.Context, rollout observe.RolloutRef, deadline time.Time) error {
	return a.client(rollout.Connection).run(func(c *kube.Client) error { return editing.UndoHeld(ctx, c, rollout, deadline) })
}

func (a *Activities) AwaitBake(ctx context.Context, workflowID string) (spec.Status, error) {
	return await.BakeResult(ctx, workflowID)
}

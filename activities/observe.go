package activities

import (
	"context"
	"time"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

func (a *Activities) AwaitEndpoints(ctx context.Context, target canary.Target, services []string, pods int32, deadline time.Time) error {
	return a.client(target.Connection).run(func(c *kube.Client) error {
		return observe.AwaitEndpoints(ctx, c, target, services, pods, deadline)
	})
}

func (a *Activities) AwaitTargetGroups(ctx context.Context, target canary.Target, services []string, deadline time.Time) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return observe.AwaitTargetGroups(ctx, c, target, services, deadline) })
}

func (a *Activities) AwaitRoutes(
	ctx context.Context, rollout observe.RolloutRef, shifted observe.ShiftedRoutes, deadline time.Time,
) (observe.RouteRejection, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.RouteRejection, error) {
		return observe.AwaitRoutes(ctx, c, rollout, shifted, deadline)
	})
}

func (a *Activities) WatchRoutes(
	ctx context.Context, rollout observe.RolloutRef, shifted observe.ShiftedRoutes, pods int32,
) (observe.RouteTrouble, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.RouteTrouble, error) {
		return observe.WatchRoutes(ctx, c, rollout, shifted, pods)
	})
}

func (a *Activities) AwaitPromoted(ctx context.Context, rollout observe.RolloutRef, generation int64) (observe.RolledOut, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.RolledOut, error) {
		return observe.AwaitPromoted(ctx, c, rollout, generation)
	})
}

func (a *Activities) AwaitRestored(ctx context.Context, rollout observe.RolloutRef, generation int64) (observe.RolledOut, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.RolledOut, error) {
		return observe.AwaitRestored(ctx, c, rollout, generation)
	})
}

func (a *Activities) AwaitCapacity(ctx context.Context, rollout observe.RolloutRef, atLeast int32, deadline time.Time) (bool, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (bool, error) {
		return observe.AwaitCapacity(ctx, c, rollout, atLeast, deadline)
	})
}

func (a *Activities) AwaitHPASync(ctx context.Context, rollout observe.RolloutRef, trafficLeft, trafficReturned time.Time) error {
	return a.client(rollout.Connection).run(func(c *kube.Client) error {
		return observe.AwaitHPASync(ctx, c, rollout, trafficLeft, trafficReturned)
	})
}

func (a *Activities) ConfirmImages(ctx context.Context, rollout observe.RolloutRef, tested []string) error {
	return a.client(rollout.Connection).run(func(c *kube.Client) error { return observe.ConfirmImages(ctx, c, rollout, tested) })
}

func (a *Activities) AwaitJob(ctx context.Context, rollout observe.RolloutRef, check string, deadline time.Time) (*verdict.Verdict, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (*verdict.Verdict, error) {
		return observe.AwaitJob(ctx, c, rollout, check, deadline)
	})
}

func (a *Activities) Judge(
	ctx context.Context, rollout observe.RolloutRef, plan checks.Plan, goal checks.Goal, state checks.State,
) (checks.State, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (checks.State, error) {
		return observe.Judge(ctx, a.access(c, rollout.Connection, rollout.Stable.Templates), rollout, plan, goal, state)
	})
}

func (a *Activities) ConfirmCanary(ctx context.Context, rollout observe.RolloutRef) ([]string, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) ([]string, error) { return observe.ConfirmCanary(ctx, c, rollout) })
}

func (a *Activities) CheckStable(ctx context.Context, rollout observe.RolloutRef) (string, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (string, error) { return observe.CheckStable(ctx, c, rollout) })
}

func (a *Activities) AwaitReady(
	ctx context.Context, rollout observe.RolloutRef, scaled observe.CanarySize, deadline time.Time,
) (spec.Pods, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (spec.Pods, error) {
		return observe.AwaitReady(ctx, c, rollout, scaled, deadline)
	})
}

func (a *Activities) Hold(
	ctx context.Context, rollout observe.RolloutRef, size canary.Size, duration spec.Duration,
) (observe.HoldResult, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.HoldResult, error) {
		return observe.Hold(ctx, c, rollout, size, duration)
	})
}

func (a *Activities) AwaitPodsGone(ctx context.Context, target canary.Target, untilExit bool, deadline time.Time) (int, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (int, error) {
		return observe.AwaitPodsGone(ctx, c, target, untilExit, deadline)
	})
}

func (a *Activities) AwaitRolledOut(ctx context.Context, rollout observe.RolloutRef) error {
	return a.client(rollout.Connection).run(func(c *kube.Client) error { return observe.AwaitRolledOut(ctx, c, rollout) })
}

func (a *Activities) Watch(
	ctx context.Context, rollout observe.RolloutRef, last observe.StableState, settle time.Duration,
) (observe.StableState, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (observe.StableState, error) {
		return observe.Watch(ctx, c, rollout, last, settle)
	})
}

func (a *Activities) AwaitHook(ctx context.Context, hook observe.HookWait) (observe.HookResult, error) {
	return fetch(a.client(hook.Rollout.Connection), func(c *kube.Client) (observe.HookResult, error) {
		return observe.AwaitHook(ctx, c, hook)
	})
}

func (a *Activities) AwaitWithdrawn(ctx context.Context, rollout observe.RolloutRef) error {
	return a.client(rollout.Connection).run(func(c *kube.Client) error { return observe.AwaitWithdrawn(ctx, c, rollout) })
}

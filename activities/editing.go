package activities

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/editing"
	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

func (a *Activities) CreateConfigCopy(
	ctx context.Context, held lock.Lock, stableLabels map[string]string, planned canary.Config, wanted spec.ConfigMap,
) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error {
		return editing.CreateConfigCopy(ctx, c, held, stableLabels, planned, wanted)
	})
}

func (a *Activities) BackUpConfig(
	ctx context.Context, held lock.Lock, stableLabels map[string]string, planned canary.Config,
) (*lock.ConfigEdit, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (*lock.ConfigEdit, error) {
		return editing.BackUpConfig(ctx, c, held, stableLabels, planned)
	})
}

func (a *Activities) RecordConfigs(ctx context.Context, held lock.Lock, edits []lock.ConfigEdit) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return editing.RecordConfigs(ctx, c, held, edits) })
}

func (a *Activities) PromoteConfig(ctx context.Context, held lock.Lock, planned canary.Config, wanted spec.ConfigMap) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return editing.PromoteConfig(ctx, c, held, planned, wanted) })
}

func (a *Activities) RestoreConfig(ctx context.Context, held lock.Lock, edit lock.ConfigEdit, templates template.Pair) (bool, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) (bool, error) { return editing.RestoreConfig(ctx, c, held, edit, templates) })
}

func (a *Activities) HandBackConfig(
	ctx context.Context, target canary.Target, edit lock.ConfigEdit, templateOwners ownership.Owners,
) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.HandBackConfig(ctx, c, target, edit, templateOwners) })
}

func (a *Activities) ConfirmConfigs(ctx context.Context, target canary.Target, planned []canary.Config) ([]string, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) ([]string, error) {
		return editing.ConfirmConfigs(ctx, c, target, planned)
	})
}

func (a *Activities) CreateStable(ctx context.Context, held lock.Lock, wanted *appsv1.Deployment) (canary.Stable, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (canary.Stable, error) { return editing.CreateStable(ctx, c, held, wanted) })
}

func (a *Activities) DeleteStable(ctx context.Context, held lock.Lock) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return editing.DeleteStable(ctx, c, held) })
}

func (a *Activities) RecordFloor(ctx context.Context, held lock.Lock, name string, pods int32) (*lock.MinReplicasEdit, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) (*lock.MinReplicasEdit, error) {
		return editing.RecordMinReplicas(ctx, c, held, name, pods)
	})
}

func (a *Activities) RecordFloorAgain(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return editing.RecordHigherMinReplicas(ctx, c, held, edit) })
}

func (a *Activities) HoldFloor(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return editing.HoldMinReplicas(ctx, c, held, edit) })
}

func (a *Activities) ReleaseFloor(ctx context.Context, held lock.Lock, edit lock.MinReplicasEdit) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return editing.RestoreMinReplicas(ctx, c, held, edit) })
}

func (a *Activities) HandBackFloor(ctx context.Context, target canary.Target, edit lock.MinReplicasEdit) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.HandBackMinReplicas(ctx, c, target, edit) })
}

func (a *Activities) HandBackTemplate(ctx context.Context, target canary.Target, uid types.UID, owners ownership.Owners) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.HandBackTemplate(ctx, c, target, uid, owners) })
}

func (a *Activities) RecordPromotion(ctx context.Context, rollout observe.RolloutRef) (*lock.TemplateEdit, error) {
	return fetch(a.client(rollout.Connection), func(c *kube.Client) (*lock.TemplateEdit, error) {
		return editing.RecordPromotion(ctx, c, rollout)
	})
}

func (a *Activities) RecordUndoing(ctx context.Context, held lock.Lock, edit lock.TemplateEdit) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return editing.RecordUndoing(ctx, c, held, edit) })
}

func (a *Activities) Promote(ctx context.Context, rollout observe.RolloutRef) (int64, error) {
	return fetch(a.lockedClient(ctx, rollout.Lock), func(c *kube.Client) (int64, error) { return editing.Promote(ctx, c, rollout) })
}

func (a *Activities) RestoreTemplate(ctx context.Context, held lock.Lock, edit lock.TemplateEdit) (int64, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) (int64, error) { return editing.RestoreTemplate(ctx, c, held, edit) })
}

func (a *Activities) RecordRoutes(ctx context.Context, held lock.Lock, routed []canary.Routed) ([]lock.RouteEdit, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) ([]lock.RouteEdit, error) {
		return editing.RecordRoutes(ctx, c, held, routed)
	})
}

func (a *Activities) ShiftRoute(ctx context.Context, held lock.Lock, edit lock.RouteEdit, split route.Split) (int64, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (int64, error) { return editing.ShiftRoute(ctx, c, held, edit, split) })
}

func (a *Activities) TakeWeightOff(ctx context.Context, target canary.Target, edit lock.RouteEdit) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.TakeWeightOff(ctx, c, edit) })
}

func (a *Activities) RestoreRoute(ctx context.Context, held lock.Lock, edit lock.RouteEdit) (int64, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) (int64, error) { return editing.RestoreRoute(ctx, c, held, edit) })
}

func (a *Activities) HandBackRoute(ctx context.Context, target canary.Target, edit lock.RouteEdit) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.HandBackRoute(ctx, c, edit) })
}

func (a *Activities) SaveConfig(ctx context.Context, saving editing.SaveRequest) error {
	return a.client(saving.Lock.Connection).run(func(c *kube.Client) error { return editing.SaveConfig(ctx, c, saving) })
}

func (a *Activities) UndoConfig(ctx context.Context, held lock.Lock, planned canary.Config) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return editing.UndoConfig(ctx, c, held, planned) })
}

func (a *Activities) SaveChecksums(ctx context.Context, target canary.Target, same []canary.SameChecksum) error {
	return a.client(target.Connection).run(func(c *kube.Client) error { return editing.SaveChecksums(ctx, c, target, same) })
}

func (a *Activities) PromoteSecret(ctx context.Context, held lock.Lock, planned canary.Config) error {
	return a.lockedClient(ctx, held).run(func(c *kube.Client) error { return editing.PromoteSecret(ctx, c, held, planned) })
}

func (a *Activities) MarkHeld(ctx context.Context, target canary.Target, mark gitops.Mark) (bool, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (bool, error) {
		return gitops.Tell(ctx, c, target.Namespace, target.Deployment, mark)
	})
}

func (a *Activities) Withdraw(ctx context.Context, rollout observe.RolloutRef, why string) error {
	return a.lockedClient(ctx, rollout.Lock).run(func(c *kube.Client) error { return editing.Withdraw(ctx, c, rollout, why) })
}

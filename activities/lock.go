package activities

import (
	"context"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/protocol"
)

func (a *Activities) SuspendExpiry(ctx context.Context, held lock.Lock) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return lock.SuspendExpiry(ctx, c, held) })
}

func (a *Activities) HasExpired(ctx context.Context, held lock.Lock) (bool, error) {
	return fetch(a.lockedClient(ctx, held), func(c *kube.Client) (bool, error) { return lock.HasExpired(ctx, c, held) })
}

func (a *Activities) Lock(
	ctx context.Context, target canary.Target, labels map[string]string, inventory lock.Inventory,
) (lock.Lock, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (lock.Lock, error) { return lock.Take(ctx, c, target, labels, inventory) })
}

func (a *Activities) KeepLock(ctx context.Context, held lock.Lock, heedAbort bool, listening lock.Listening) (lock.Control, error) {
	return lock.Keep(ctx, a.client(held.Connection), held, heedAbort, listening)
}

func (a *Activities) ShareProgress(ctx context.Context, held lock.Lock, progress lock.Progress) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return lock.ShareProgress(ctx, c, held, progress) })
}

func (a *Activities) Unlock(ctx context.Context, held lock.Lock) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return lock.Release(ctx, c, held) })
}

func (a *Activities) GiveUpLock(ctx context.Context, held lock.Lock) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return lock.GiveUp(ctx, c, held) })
}

func (a *Activities) CheckLock(ctx context.Context, held lock.Lock) error {
	return a.client(held.Connection).run(func(c *kube.Client) error { return lock.Check(ctx, c, held) })
}

func (a *Activities) TakenOver(ctx context.Context, held lock.Lock) (bool, error) {
	return fetch(a.client(held.Connection), func(c *kube.Client) (bool, error) { return lock.TakenOver(ctx, c, held), nil })
}

func (a *Activities) FindLocks(ctx context.Context, connection string, request protocol.CleanupRequest) ([]lock.Found, error) {
	return fetch(a.client(connection), func(c *kube.Client) ([]lock.Found, error) {
		return lock.Find(ctx, c, connection, request, a.Namespaces)
	})
}

func (a *Activities) TakeOver(ctx context.Context, target canary.Target, force bool) (*lock.Recovered, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (*lock.Recovered, error) { return lock.TakeOver(ctx, c, target, force) })
}

func (a *Activities) NamespaceIsGone(ctx context.Context, target canary.Target) (bool, error) {
	return fetch(a.client(target.Connection), func(c *kube.Client) (bool, error) { return lock.NamespaceIsGone(ctx, c, target) })
}

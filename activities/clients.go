package activities

import (
	"context"
	"net/http"
	"net/url"

	"github.com/serin-rollouts/serin/internal/checks"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/lock"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

// A connector returns the client that an activity acts with.
type connector func() (*kube.Client, error)

func (a *Activities) client(connection string) connector {
	return func() (*kube.Client, error) { return a.Connections.Client(connection) }
}

// lockedClient fails if the rollout has lost its Lease, so that it writes nothing more.
func (a *Activities) lockedClient(ctx context.Context, held lock.Lock) connector {
	return func() (*kube.Client, error) {
		return fetch(a.client(held.Connection), func(c *kube.Client) (*kube.Client, error) { return c, lock.Check(ctx, c, held) })
	}
}

// run is for an activity with no result.
func (connect connector) run(act func(*kube.Client) error) error {
	client, err := connect()
	if err != nil {
		return err
	}
	return act(client)
}

// fetch is for an activity with a result.
func fetch[Result any](connect connector, act func(*kube.Client) (Result, error)) (none Result, _ error) {
	client, err := connect()
	if err != nil {
		return none, err
	}
	return act(client)
}

// access is what checks may reach. The env values of the templates are hidden wherever a pod's text shows them.
func (a *Activities) access(client *kube.Client, connection string, templates template.Pair) checks.Access {
	secret := func(secret spec.Secret, sentTo string) (string, error) {
		return a.Connections.Secret(connection, secret, sentTo)
	}
	proxy := func(request *http.Request) (*url.URL, error) { return a.Connections.Proxy(connection, request) }
	return checks.Access{Client: client, Proxy: proxy, Permit: a.Connections.Permit, Secret: secret, Redact: templates.Redact}
}

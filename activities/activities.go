// Package activities has Serin's Temporal activities. Each gets a Kubernetes client and calls one function under internal/,
// whose comment says what it does. Any of them may run twice.
//
// Histories store the activities' names and the order of their arguments, so neither may change.
// They are exported for the workflows and the worker. Other programs start workflows instead.
package activities

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"

	"github.com/serin-rollouts/serin/internal/await"
	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/plan"
	"github.com/serin-rollouts/serin/internal/template"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// Connections gives each rollout the credentials to act with.
type Connections interface {
	// Pin returns the key that a rollout keeps, given the connection that it came with, which may be empty.
	Pin(wanted protocol.Connection) (string, error)
	Client(key string) (*kube.Client, error)
	// Secret reads a file or a variable that the rollout names, to be sent to a URL, or with none to be used as one.
	Secret(key string, secret spec.Secret, sentTo string) (string, error)
	// Permit fails for a URL that rollouts may not have the worker call.
	Permit(address string) error
	// Proxy is the one for a request that goes to neither the cluster nor Temporal. It is nil for none.
	Proxy(key string, request *http.Request) (*url.URL, error)
	Forget(key string) error
}

// Activities holds what the activities of one worker share.
type Activities struct {
	Connections Connections
	// Cluster is the name that a shared worker was given. An embedded one goes by each server's address.
	Cluster string
	// Namespaces limits the worker to these. If it is empty, the worker serves all.
	Namespaces []string
	// OnEnd is called for each rollout that ends on this worker. It may be nil.
	OnEnd func(Ended)
	// Searchable is set when Temporal knows Serin's search attributes.
	Searchable bool
}

// Beginning is what a workflow cannot find out by itself.
type Beginning struct {
	ID         string `json:"id"`
	Connection string `json:"connection,omitempty"`
	Cluster    string `json:"cluster"`
	Searchable bool   `json:"searchable,omitempty"`
}

// Begin gives the rollout its ID, and settles which cluster it is for.
func (a *Activities) Begin(_ context.Context, wanted protocol.Connection) (Beginning, error) {
	key, err := a.Connections.Pin(wanted)
	if err != nil {
		return Beginning{}, err
	}
	return fetch(a.client(key), func(c *kube.Client) (Beginning, error) {
		cluster := cmp.Or(a.Cluster, kube.Address(c.Config))
		return Beginning{ID: newID(), Connection: key, Cluster: cluster, Searchable: a.Searchable}, checkSameCluster(wanted, c)
	})
}

func checkSameCluster(wanted protocol.Connection, client *kube.Client) error {
	address := kube.Address(client.Config)
	authority, err := kube.Authority(client.Config)
	if err != nil || wanted.Server == "" || wanted.Server == address || authority != "" && wanted.Authority == authority {
		return err
	}
	return verdict.New(spec.Refused, spec.CauseUnsafe,
		"the command names the cluster at %s, but this worker serves %s: choose the worker with --cluster NAME", wanted.Server, address)
}

// newID starts with a letter, so that YAML never takes it for a number.
func newID() string { return "r" + strings.ToLower(rand.Text()[:7]) }

// ForgetConnection removes the credentials that were saved for a rollout.
func (a *Activities) ForgetConnection(_ context.Context, key string) error {
	return kube.FailedTo("remove the saved connection", a.Connections.Forget(key))
}

func (a *Activities) Plan(ctx context.Context, target canary.Target, request protocol.Request) (plan.Plan, error) {
	defer await.KeepAlive(ctx)()
	return fetch(a.client(target.Connection), func(c *kube.Client) (plan.Plan, error) {
		return plan.Make(ctx, a.access(c, target.Connection, template.Pair{}), target, request)
	})
}

func (a *Activities) AwaitEnd(ctx context.Context, workflowID, runID string) (bool, error) {
	return await.WorkflowEnd(ctx, workflowID, runID)
}

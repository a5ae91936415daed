// Package activities has the steps of Serin's workflows that touch the world: one Kubernetes write,
// wait or measurement each. Every one of them may run twice.
//
// Its names are exported for the workflows and the worker. Other programs start workflows instead.
package activities

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"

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
	// Namespaces are all that it serves, if that is not every one.
	Namespaces []string
	// OnEnd hears of each rollout that ends here. It may be nil.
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

// Begin names the rollout, and settles which cluster it is for.
func (a *Activities) Begin(_ context.Context, wanted protocol.Connection) (Beginning, error) {
	key, err := a.Connections.Pin(wanted)
	if err != nil {
		return Beginning{}, err
	}
	client, err := a.Connections.Client(key)
	if err != nil {
		return Beginning{}, err
	}
	address := kube.Address(client.Config)
	authority, err := kube.Authority(client.Config)
	if err != nil {
		return Beginning{}, err
	}
	if wanted.Server != "" && wanted.Server != address && (authority == "" || wanted.Authority != authority) {
		return Beginning{}, verdict.New(spec.Refused, spec.CauseUnsafe,
			"the command names the cluster at %s, but this worker serves %s: choose the worker with --cluster NAME", wanted.Server, address)
	}
	beginning := Beginning{ID: newID(), Connection: key, Cluster: a.Cluster, Searchable: a.Searchable}
	if beginning.Cluster == "" {
		beginning.Cluster = address
	}
	return beginning, nil
}

// newID starts with a letter, so that YAML never takes it for a number.
func newID() string { return "r" + strings.ToLower(rand.Text()[:7]) }

// ForgetConnection removes the credentials that were saved for a rollout.
func (a *Activities) ForgetConnection(_ context.Context, key string) error {
	return failedTo("remove the saved connection", a.Connections.Forget(key))
}

// failedTo says what an error interrupted. It keeps nil.
func failedTo(action string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", action, err)
}

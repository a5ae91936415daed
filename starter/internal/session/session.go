// Package session is a command's connection to Temporal, embedded or external.
// A Session starts and finds workflows, and a Handle follows and controls one of them.
package session

import (
	"cmp"
	"context"
	"fmt"

	"go.temporal.io/sdk/client"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

var identityFlags = []string{"token", "as", "as-uid", "as-group", "as-user-extra", "user", "client-certificate", "client-key"}

// Session knows which Temporal and which cluster a command means.
type Session struct {
	// Cluster is the cluster's name in workflow IDs.
	Cluster string
	// Namespace comes from the flag or the kubeconfig.
	Namespace string
	Temporal  *Temporal

	current kubeContext
	// contexts are those that a release's targets name. The current one has the empty name.
	contexts map[string]kubeContext
}

// kubeContext is the caller's own access to one cluster.
type kubeContext struct {
	namespace string
	// config is nil if shared workers serve a cluster that the caller has not named.
	config *rest.Config
	// reload reads the kubeconfig again, since a command may run for longer than its token lasts.
	reload func() (*rest.Config, error)
	// expected lets a shared worker check that it serves the cluster that the caller means.
	expected protocol.Connection
}

// Open only reads settings. Without canEmbed, Temporal is always an external one.
func Open(kubernetes *connect.Kubernetes, temporal *connect.Temporal, canEmbed bool) (*Session, error) {
	options, err := temporal.Options()
	if err != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	s := &Session{}
	if canEmbed && (options.HostPort == "" || isEmbeddedServer(options.HostPort)) {
		err = s.useEmbedded(kubernetes)
	} else {
		err = s.useExternal(kubernetes, options)
	}
	if err != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	s.Namespace, _, err = kubernetes.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		s.Namespace = cmp.Or(*kubernetes.Namespace, "default") // with shared workers a caller needs no kubeconfig
	}
	s.current.namespace = s.Namespace
	s.contexts = map[string]kubeContext{"": s.current}
	return s, nil
}

// isEmbeddedServer is needed after `eval "$(serin server env)"`, where commands must still use their caller's credentials.
func isEmbeddedServer(address string) bool {
	h, err := home.Find()
	return err == nil && h.LastServer().Temporal == address
}

func (s *Session) useEmbedded(kubernetes *connect.Kubernetes) error {
	config, err := kubernetes.Config()
	if err != nil {
		return err
	}
	h, err := home.Find()
	s.Cluster, s.current = kube.Address(config), kubeContext{config: config, reload: kubernetes.Config}
	s.Temporal = &Temporal{options: client.Options{Namespace: home.TemporalNamespace}, taskQueue: protocol.TaskQueue(""), home: h}
	return err
}

func (s *Session) useExternal(kubernetes *connect.Kubernetes, options client.Options) (err error) {
	s.Cluster = cmp.Or(kubernetes.TakeCluster(), protocol.DefaultCluster)
	s.Temporal = &Temporal{options: options, taskQueue: protocol.TaskQueue(s.Cluster)}
	if given := kubernetes.Given(identityFlags...); len(given) > 0 {
		return fmt.Errorf("%s would have no effect, because workers of the Temporal at %s act with their own credentials: "+
			"leave it out, or use the embedded server", words.List(given), cmp.Or(options.HostPort, client.DefaultHostPort))
	}
	if len(kubernetes.Given("context", "server", "kubeconfig")) > 0 {
		s.current, err = loadContext(kubernetes)
	}
	return err
}

func loadContext(kubernetes *connect.Kubernetes) (kubeContext, error) {
	config, err := kubernetes.Config()
	if err != nil {
		return kubeContext{}, err
	}
	authority, err := kube.Authority(config)
	expected := protocol.Connection{Server: kube.Address(config), Authority: authority}
	return kubeContext{config: config, reload: kubernetes.Config, expected: expected}, err
}

// Reader is a client with the caller's own credentials. It is nil if the caller is not known to have any.
func (s *Session) Reader() *kube.Client {
	if s.current.config == nil {
		return nil
	}
	reader, _ := kube.NewClient(s.current.config) // a bad connection is reported when a workflow gets it
	return reader
}

func (c kubeContext) user(ctx context.Context) (string, error) {
	cluster, err := kube.NewClient(c.config)
	if err != nil {
		return "", err
	}
	return cluster.User(ctx)
}

// connection is what a request carries in place of credentials. It saves those for the embedded worker.
func (c kubeContext) connection(ctx context.Context, t *Temporal, secrets []spec.Secret) (none protocol.Connection, _ error) {
	if !t.Embedded() {
		c.expected.Caller = Caller()
		return c.expected, nil
	}
	if err := t.home.CheckDiskSpace(); err != nil {
		return none, err
	}
	kubeconfig, err := connect.Portable(c.config)
	if err != nil {
		return none, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	if c.config.ExecProvider != nil { // a plugin can prompt for a login only here, on the terminal
		if _, err := c.user(ctx); err != nil && !kube.Answered(err) {
			return none, verdict.New("", spec.CauseUnreachable, "cannot reach the cluster at %s: %v", c.config.Host, err)
		}
	}
	key := home.NewKey()
	return protocol.Connection{Key: key, Caller: Caller()}, t.home.Connections().SaveWithVariables(key, kubeconfig, secrets)
}

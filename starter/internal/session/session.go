// Package session is a command's connection to Temporal, embedded or external, and what it does with rollouts there.
package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"k8s.io/client-go/rest"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

const callTimeout = 10 * time.Second

var identityFlags = []string{"token", "as", "as-uid", "as-group", "as-user-extra", "user", "client-certificate", "client-key"}

// Session knows which Temporal and which cluster a command means. It connects when it is first used.
type Session struct {
	// Cluster is the name that workflow IDs have.
	Cluster string
	// Namespace is the one of the flag or the kubeconfig.
	Namespace string

	options client.Options
	// home is set with the embedded server, which acts as the caller.
	home home.Home
	// presence is taken when the session first reaches the embedded server.
	presence home.Presence
	// config is nil if shared workers serve a cluster that the caller has not named.
	config *rest.Config
	// readConfig gives what the kubeconfig says now. It is set with the embedded server.
	readConfig func() (*rest.Config, error)
	// meant is the cluster that the caller named to a shared worker.
	meant protocol.Connection

	// contexts are those that a release's targets name.
	contexts map[string]*Session

	temporal client.Client
	// aborted is set once the session has asked for a rollback.
	aborted bool
}

// Open reads settings only. Without canEmbed, Temporal is always an external one.
func Open(kubernetes *connect.Kubernetes, temporal *connect.Temporal, canEmbed bool) (*Session, error) {
	options, err := temporal.Options()
	if err != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	s := &Session{options: options}
	if canEmbed && (options.HostPort == "" || isHomeServer(options.HostPort)) {
		err = s.embed(kubernetes)
	} else {
		err = s.share(kubernetes)
	}
	if err != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	if s.Namespace, _, err = kubernetes.ToRawKubeConfigLoader().Namespace(); err != nil {
		s.Namespace = cmp.Or(*kubernetes.Namespace, "default") // with shared workers a caller needs no kubeconfig
	}
	return s, nil
}

// isHomeServer keeps commands acting as their caller in a shell that has taken on `serin server env`.
func isHomeServer(address string) bool {
	h, err := home.Find()
	return err == nil && h.LastServer().Temporal == address
}

func (s *Session) embed(kubernetes *connect.Kubernetes) (err error) {
	if s.config, err = kubernetes.Config(); err != nil {
		return err
	}
	s.Cluster, s.options = kube.Address(s.config), client.Options{Namespace: home.TemporalNamespace}
	s.readConfig = kubernetes.Config
	s.home, err = home.Find()
	return err
}

func (s *Session) share(kubernetes *connect.Kubernetes) error {
	s.Cluster = cmp.Or(kubernetes.TakeCluster(), protocol.DefaultCluster)
	if given := kubernetes.Given(identityFlags...); len(given) > 0 {
		return fmt.Errorf("%s would have no effect, because workers of the Temporal at %s act with their own credentials: leave it out, or use the embedded server",
			words.List(given), cmp.Or(s.options.HostPort, client.DefaultHostPort))
	}
	if len(kubernetes.Given("context", "server", "kubeconfig")) == 0 {
		return nil
	}
	config, err := kubernetes.Config()
	if err != nil {
		return err
	}
	s.config, s.meant.Server = config, kube.Address(config)
	s.meant.Authority, err = kube.Authority(config)
	return err
}

// Reader is the caller's own way to the cluster. It is nil if the caller is not known to have one.
func (s *Session) Reader() *kube.Client {
	if s.config == nil {
		return nil
	}
	reader, _ := kube.NewClient(s.config) // what is wrong with a connection is reported when a workflow gets it
	return reader
}

// Embedded reports whether the session uses the home's own server.
func (s *Session) Embedded() bool { return s.home != "" }

// Close ends the connection. The session connects again if it is used again.
func (s *Session) Close() {
	if s.temporal != nil {
		s.temporal.Close()
		s.temporal = nil
	}
}

// client starts the embedded server if it does not run.
func (s *Session) client(ctx context.Context) (_ client.Client, err error) {
	if s.presence.Gone() { // a new server would know nothing of the workflow
		return nil, s.homeGone()
	}
	if s.temporal != nil {
		return s.temporal, nil
	}
	if s.Embedded() {
		server, err := s.home.Ensure(ctx)
		if err != nil {
			return nil, err
		}
		if s.presence, err = s.home.Presence(); err != nil {
			return nil, err
		}
		s.options.HostPort = server.Temporal
		if s.options.DataConverter, err = s.home.Converter(); err != nil {
			return nil, err
		}
		if s.options.ConnectionOptions.TLS, err = s.home.TLS(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if s.temporal, err = connect.Dial(ctx, s.options, zap.NewNop()); err != nil {
		return nil, verdict.New("", spec.CauseUnreachable, "%v", err)
	}
	return s.temporal, nil
}

func (s *Session) homeGone() error {
	return verdict.New("", spec.CauseUnreachable,
		"%s was removed, and the workflow with it: run `serin cleanup -A` to clear what it has left in the cluster", s.home.Database())
}

func (s *Session) taskQueue() string {
	if s.Embedded() {
		return protocol.TaskQueue("")
	}
	return protocol.TaskQueue(s.Cluster)
}

// lend saves the caller's connection for the embedded worker, and returns what the request carries in its place.
func (s *Session) lend(ctx context.Context, secrets []spec.Secret) (protocol.Connection, error) {
	if !s.Embedded() {
		return s.meant, nil
	}
	if err := s.home.CheckRoom(); err != nil {
		return protocol.Connection{}, err
	}
	kubeconfig, err := connect.Portable(s.config)
	if err != nil {
		return protocol.Connection{}, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	if s.config.ExecProvider != nil { // a plugin can ask its questions only here, on the terminal
		if _, err := s.user(ctx); err != nil && !kube.Answered(err) {
			return protocol.Connection{}, verdict.New("", spec.CauseUnreachable, "cannot reach the cluster at %s: %v", s.config.Host, err)
		}
	}
	key, connections := home.NewKey(), s.home.Connections()
	return protocol.Connection{Key: key}, errors.Join(connections.Save(key, kubeconfig), connections.SaveVariables(key, secrets))
}

func (s *Session) user(ctx context.Context) (string, error) {
	cluster, err := kube.NewClient(s.config)
	if err != nil {
		return "", err
	}
	return cluster.User(ctx)
}

package session

import (
	"cmp"
	"context"
	"errors"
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

// ResolveTarget loads the target's kubeconfig context, and fills in its namespace and cluster.
func (s *Session) ResolveTarget(kubernetes *connect.Kubernetes, target *spec.WaveTarget) error {
	if s.Temporal.Embedded() && target.Cluster != "" {
		return errors.New("cluster names shared workers, and no Temporal is set: give --temporal-address, or name a kubeconfig context")
	}
	if given := *kubernetes.Namespace; given != "" && cmp.Or(target.Namespace, given) != given {
		return fmt.Errorf("it is in namespace %s, and --namespace says %s: leave one of them out", target.Namespace, given)
	}
	if _, loaded := s.contexts[target.Context]; !loaded {
		named, err := loadNamedContext(kubernetes, target.Context)
		if err != nil {
			return err
		}
		s.contexts[target.Context] = named
	}
	target.Namespace = cmp.Or(target.Namespace, s.contexts[target.Context].namespace)
	if !s.Temporal.Embedded() {
		target.Cluster = cmp.Or(target.Cluster, s.Cluster)
	}
	return nil
}

func loadNamedContext(kubernetes *connect.Kubernetes, name string) (kubeContext, error) {
	if given := kubernetes.Given("server", "token", "user"); len(given) > 0 || *kubernetes.ClusterName != "" {
		return kubeContext{}, fmt.Errorf("%s would also apply to context %s: leave it out", cmp.Or(words.List(given), "--cluster"), name)
	}
	// ConfigFlags holds locks and cannot be copied, so its context is switched for each read.
	switchContext := func() (restore func()) {
		current := kubernetes.Context
		kubernetes.Context = &name
		return func() { kubernetes.Context = current }
	}
	defer switchContext()()
	named, err := loadContext(kubernetes)
	if err != nil {
		return named, err
	}
	named.reload = func() (*rest.Config, error) {
		defer switchContext()()
		return kubernetes.Config()
	}
	named.namespace, _, err = kubernetes.ToRawKubeConfigLoader().Namespace()
	return named, err
}

// StartRelease starts it, or attaches to it if the same request is already running. Every target must have been resolved.
func (s *Session) StartRelease(ctx context.Context, request protocol.ReleaseRequest) (_ *Handle, err error) {
	id := protocol.ReleaseID(request.Name)
	if err := s.Temporal.dial(ctx); err != nil {
		return nil, err
	}
	if refusal := s.checkExpiry(ctx, request.Release); refusal != nil {
		// A running release is only attached to, and some of its holds are over.
		if run, err := s.Temporal.describe(ctx, id, ""); err != nil || request.DryRun || !run.Open {
			return nil, refusal
		}
	}
	request.Connections, err = s.releaseConnections(ctx, request)
	memo, memoErr := protocol.NewReleaseMemo(request)
	if err := cmp.Or(err, memoErr); err != nil {
		return nil, errors.Join(err, s.forgetConnections(request))
	}
	if request.DryRun {
		id = fmt.Sprintf("plan/%s/%.8s", id, home.NewKey())
	}
	lastWave := request.Waves[len(request.Waves)-1] // its cluster is most likely production
	options := client.StartWorkflowOptions{ID: id, TaskQueue: protocol.TaskQueue(lastWave.Targets[0].Cluster)}
	handle, err := s.execute(ctx, options, Workflow{Type: protocol.ReleaseWorkflow, Input: request}, &memo)
	if err != nil || !handle.Attached {
		return handle, err
	}
	handle.Run, err = s.Temporal.describe(context.WithoutCancel(ctx), id, handle.RunID)
	err = errors.Join(err, s.forgetConnections(request))
	if err == nil && handle.Memo.Digest != memo.Digest {
		err = verdict.New(spec.Refused, spec.CauseBusy,
			"another %s is under way: follow it with `serin watch %[1]s`, or end it with `serin abort %[1]s`", id)
	}
	return handle, err
}

// releaseConnections has one for each context. It first checks that every cluster has a worker.
func (s *Session) releaseConnections(ctx context.Context, request protocol.ReleaseRequest) (map[string]protocol.Connection, error) {
	secrets, hasWorker := map[string][]spec.Secret{}, map[string]bool{}
	for _, wave := range request.Waves {
		for _, target := range wave.Targets {
			secrets[target.Context] = append(secrets[target.Context], target.Secrets()...)
			if !hasWorker[target.Cluster] {
				if err := s.Temporal.awaitWorker(ctx, protocol.TaskQueue(target.Cluster)); err != nil {
					return nil, err
				}
				hasWorker[target.Cluster] = true
			}
		}
	}
	connections := map[string]protocol.Connection{}
	for name := range secrets {
		connection, err := s.contexts[name].connection(ctx, s.Temporal, secrets[name])
		if s.Temporal.Embedded() { // so that the same file for another cluster is another request
			connection.Server = kube.Address(s.contexts[name].config)
		}
		connections[name] = connection
		if err != nil {
			return connections, err
		}
	}
	return connections, nil
}

func (s *Session) forgetConnections(request protocol.ReleaseRequest) (err error) {
	for _, connection := range request.Connections {
		if connection.Key != "" {
			err = errors.Join(err, s.Temporal.home.Connections().Forget(connection.Key))
		}
	}
	return err
}

package session

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const (
	// savedPatience is short, since an abort waits for it.
	savedPatience = 3 * time.Second
	// rescueEvery is needed because an API server accepts a revoked token for some seconds more.
	rescueEvery = 3 * time.Second
)

// rollbackNeeds are what every rollback does.
var rollbackNeeds = []kube.Need{
	{Group: "apps", Resource: "deployments", Verbs: []string{"get", "delete"}},
	{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get", "delete"}},
}

// Renew gives a running rollout the caller's credentials, if the caller is who started it: a token may have expired since.
func (s *Session) Renew(ctx context.Context, run Run, startedBy string) error {
	if !s.Embedded() || run.Memo.Connection == "" || startedBy == "" {
		return nil
	}
	connections := s.home.Connections()
	saved, err := connections.Read(run.Memo.Connection)
	if errors.Is(err, os.ErrNotExist) {
		return nil // it has just ended
	}
	fresh, freshErr := connect.Portable(s.config)
	if err = errors.Join(err, freshErr); err != nil || bytes.Equal(saved, fresh) {
		return err
	}
	if config, err := clientcmd.RESTConfigFromKubeConfig(saved); err == nil && !kube.SameCluster(config, s.config) {
		return fmt.Errorf("the cluster at %s has another CA than when the rollout began", s.config.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if user, err := s.user(ctx); err != nil || user != startedBy {
		return err
	}
	return connections.Save(run.Memo.Connection, fresh)
}

// rescue gives the caller's credentials to a rollout, or to each running one of a release, whose own can no longer roll it back.
func (s *Session) rescue(ctx context.Context, run Run) error {
	if !s.Embedded() {
		return nil
	}
	if run.Memo.Release == "" {
		return s.rescueRollout(ctx, run.WorkflowID, run.RunID)
	}
	var status spec.Status
	if _, err := s.client(ctx); err != nil {
		return err
	}
	failure := s.query(ctx, run, &status)
	for _, target := range status.Targets {
		if target.Outcome == spec.Running {
			id := protocol.WorkflowID(target.Cluster, target.Namespace, target.Deployment)
			failure = errors.Join(failure, s.rescueRollout(ctx, id, ""))
		}
	}
	return failure
}

func (s *Session) rescueRollout(ctx context.Context, workflowID, runID string) error {
	description, err := s.describe(ctx, workflowID, runID)
	run := runOf(description.GetWorkflowExecutionInfo())
	if err != nil || !run.Open || run.Memo.Connection == "" {
		return nil // whoever follows it hears of trouble with Temporal
	}
	connections := s.home.Connections()
	kubeconfig, err := connections.Read(run.Memo.Connection)
	if errors.Is(err, os.ErrNotExist) {
		return nil // it has just ended
	} else if err != nil {
		return err
	}
	saved, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return fmt.Errorf("read the saved connection: %w", err)
	}
	rejection := mayRollBack(ctx, saved, run.Memo.Namespace, savedPatience)
	if rejection == nil {
		return nil
	}
	own, err := s.configFor(saved)
	if err == nil {
		err = mayRollBack(ctx, own, run.Memo.Namespace, callTimeout)
	}
	if err != nil {
		return fmt.Errorf("%s cannot roll back with its saved credentials (%w), nor with yours (%w): "+
			"check that %s is up, log in to it, and run `serin abort %[1]s -n %[5]s`",
			run.Memo.Deployment, rejection, err, saved.Host, run.Memo.Namespace)
	}
	if kubeconfig, err = connect.Portable(own); err != nil {
		return err
	}
	return connections.Save(run.Memo.Connection, kubeconfig)
}

// configFor is the caller's way to the same cluster. It reads the kubeconfig anew, as a command may have run for longer than its token.
func (s *Session) configFor(saved *rest.Config) (_ *rest.Config, failure error) {
	for _, there := range slices.AppendSeq([]*Session{s}, maps.Values(s.contexts)) {
		config, err := there.readConfig()
		if err == nil && kube.SameCluster(config, saved) {
			return config, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, errors.New("they are for another cluster"))
}

func mayRollBack(ctx context.Context, config *rest.Config, namespace string, patience time.Duration) error {
	cluster, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	answer := make(chan error, 1)
	go func() { // a credential plugin heeds no context
		lacking, err := cluster.Lacking(ctx, namespace, rollbackNeeds)
		if len(lacking) > 0 {
			err = fmt.Errorf("they lack %s", strings.Join(lacking, "; "))
		}
		answer <- err
	}()
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return fmt.Errorf("no answer within %s", patience)
	}
}

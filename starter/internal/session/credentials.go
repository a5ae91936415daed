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
	// savedCheckTimeout is short, since an abort waits for that check.
	savedCheckTimeout = 3 * time.Second
	// The check is repeated because an API server accepts a revoked token for some seconds more.
	rollbackCheckInterval = 3 * time.Second
)

// rollbackNeeds are the permissions that every rollback uses.
var rollbackNeeds = []kube.Need{
	{Group: "apps", Resource: "deployments", Verbs: []string{"get", "delete"}},
	{Group: "coordination.k8s.io", Resource: "leases", Verbs: []string{"get", "delete"}},
}

// Renew gives a running rollout the caller's credentials, if the caller is who started it: a token may have expired since.
func (h *Handle) Renew(ctx context.Context, startedBy string) error {
	t, current := h.session.Temporal, h.session.current
	if !t.Embedded() || h.Memo.Connection == "" || startedBy == "" {
		return nil
	}
	saved, err := t.home.Connections().Read(h.Memo.Connection)
	if errors.Is(err, os.ErrNotExist) {
		return nil // it has just ended
	}
	fresh, freshErr := connect.Portable(current.config)
	if err := errors.Join(err, freshErr); err != nil || bytes.Equal(saved, fresh) {
		return err
	}
	if config, err := clientcmd.RESTConfigFromKubeConfig(saved); err == nil && !kube.SameCluster(config, current.config) {
		return fmt.Errorf("the cluster at %s has another CA than when the rollout began", current.config.Host)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if user, err := current.user(ctx); err != nil || user != startedBy {
		return err
	}
	return t.home.Connections().Save(h.Memo.Connection, fresh)
}

// enableRollback gives the caller's credentials to the rollout, or to each running one of a release, if its own cannot roll it back.
func (h *Handle) enableRollback(ctx context.Context) error {
	t := h.session.Temporal
	if !t.Embedded() {
		return nil
	}
	if h.Memo.Release == "" {
		return h.replaceRejectedCredentials(ctx, h.WorkflowID, h.RunID)
	}
	if err := t.dial(ctx); err != nil {
		return err
	}
	var status spec.Status
	err := t.query(ctx, h.Run, &status)
	for _, target := range status.Targets {
		if target.Outcome == spec.Running {
			err = errors.Join(err, h.replaceRejectedCredentials(ctx, protocol.WorkflowID(target.Cluster, target.Namespace, target.Deployment), ""))
		}
	}
	return err
}

func (h *Handle) replaceRejectedCredentials(ctx context.Context, workflowID, runID string) error {
	run, err := h.session.Temporal.describe(ctx, workflowID, runID)
	if err != nil || !run.Open || run.Memo.Connection == "" {
		return nil // Follow reports errors of Temporal
	}
	connections := h.session.Temporal.home.Connections()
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
	rejection := mayRollBack(ctx, saved, run.Memo.Namespace, savedCheckTimeout)
	if rejection == nil {
		return nil
	}
	own, err := configFor(saved, h.session.contexts)
	if err == nil {
		err = mayRollBack(ctx, own, run.Memo.Namespace, callTimeout)
	}
	if err != nil {
		return fmt.Errorf("%s cannot roll back with its saved credentials (%w), nor with yours (%w): "+
			"check that %s is up, log in to it, and run `serin abort %[1]s -n %[5]s`",
			run.Memo.Deployment, rejection, err, saved.Host, run.Memo.Namespace)
	}
	kubeconfig, err = connect.Portable(own)
	if err != nil {
		return err
	}
	return connections.Save(run.Memo.Connection, kubeconfig)
}

// configFor finds the caller's present credentials for the same cluster. The current context sorts first.
func configFor(saved *rest.Config, contexts map[string]kubeContext) (_ *rest.Config, failure error) {
	for _, name := range slices.Sorted(maps.Keys(contexts)) {
		config, err := contexts[name].reload()
		if err == nil && kube.SameCluster(config, saved) {
			return config, nil
		}
		failure = cmp.Or(failure, err)
	}
	return nil, cmp.Or(failure, errors.New("they are for another cluster"))
}

func mayRollBack(ctx context.Context, config *rest.Config, namespace string, timeout time.Duration) error {
	cluster, err := kube.NewClient(config)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer := make(chan error, 1)
	go func() { // a credential plugin ignores the context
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
		return fmt.Errorf("no answer within %s", timeout)
	}
}

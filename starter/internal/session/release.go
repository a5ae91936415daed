package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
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

// Aim settles where a target is, and fills in its namespace and cluster.
func (s *Session) Aim(kubernetes *connect.Kubernetes, target *spec.WaveTarget) (err error) {
	if s.contexts == nil {
		s.contexts = map[string]*Session{"": s}
	}
	if s.Embedded() && target.Cluster != "" {
		return errors.New("cluster names shared workers, and no Temporal is set: give --temporal-address, or name a kubeconfig context")
	}
	if given := *kubernetes.Namespace; given != "" && cmp.Or(target.Namespace, given) != given {
		return fmt.Errorf("it is in namespace %s, and --namespace says %s: leave one of them out", target.Namespace, given)
	}
	there := s.contexts[target.Context]
	if there == nil {
		if there, err = s.inContext(kubernetes, target.Context); err != nil {
			return err
		}
		s.contexts[target.Context] = there
	}
	if target.Namespace = cmp.Or(target.Namespace, there.Namespace); !s.Embedded() {
		target.Cluster = cmp.Or(target.Cluster, s.Cluster)
	}
	return nil
}

func (s *Session) inContext(kubernetes *connect.Kubernetes, name string) (_ *Session, err error) {
	if given := kubernetes.Given("server", "token", "user"); len(given) > 0 || *kubernetes.ClusterName != "" {
		return nil, fmt.Errorf("%s would also apply to context %s: leave it out", cmp.Or(words.List(given), "--cluster"), name)
	}
	enter := func() (leave func()) {
		own := kubernetes.Context
		kubernetes.Context = &name
		return func() { kubernetes.Context = own }
	}
	defer enter()()
	there := &Session{home: s.home, readConfig: func() (*rest.Config, error) {
		defer enter()()
		return kubernetes.Config()
	}}
	if there.config, err = kubernetes.Config(); err != nil {
		return nil, err
	}
	there.meant.Server = kube.Address(there.config)
	if there.meant.Authority, err = kube.Authority(there.config); err != nil {
		return nil, err
	}
	there.Namespace, _, err = kubernetes.ToRawKubeConfigLoader().Namespace()
	return there, err
}

// StartRelease starts it, or attaches to it if the same request is already running. Every target must have been aimed.
func (s *Session) StartRelease(ctx context.Context, request protocol.ReleaseRequest) (_ Run, attached bool, _ error) {
	temporal, err := s.client(ctx)
	if err != nil {
		return Run{}, false, err
	}
	if outlasting := s.refuseIfAnyOutlasting(request.Release); outlasting != nil {
		// One that runs is only attached to, and has less left than all of its holds.
		running, err := s.describe(ctx, protocol.ReleaseID(request.Name), "")
		if err != nil || request.DryRun || !runOf(running.GetWorkflowExecutionInfo()).Open {
			return Run{}, false, outlasting
		}
	}
	if request.Connections, err = s.lendAll(ctx, request); err != nil {
		return Run{}, false, errors.Join(err, s.forgetAll(request))
	}
	memo, err := protocol.NewReleaseMemo(request)
	if err != nil {
		return Run{}, false, errors.Join(err, s.forgetAll(request))
	}
	options := client.StartWorkflowOptions{
		ID: protocol.ReleaseID(request.Name), TaskQueue: protocol.TaskQueue(request.Waves[len(request.Waves)-1].Targets[0].Cluster), // most likely production's
		Memo: map[string]any{protocol.MemoKey: memo}, WorkflowExecutionErrorWhenAlreadyStarted: true,
	}
	if request.DryRun {
		options.ID = fmt.Sprintf("plan/%s/%.8s", options.ID, home.NewKey())
	}
	// An interrupted start might still happen, and nobody would then abort it.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
	defer cancel()
	started, err := temporal.ExecuteWorkflow(ctx, options, protocol.ReleaseWorkflow, request)
	if err == nil {
		return Run{WorkflowID: options.ID, RunID: started.GetRunID(), Memo: memo, Open: true}, false, nil
	}
	running, taken := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err)
	if !taken {
		return Run{}, false, fmt.Errorf("start the workflow: %w", err)
	}
	description, err := s.describe(ctx, options.ID, running.RunId)
	run := runOf(description.GetWorkflowExecutionInfo())
	if err = errors.Join(err, s.forgetAll(request)); err == nil && run.Memo.Digest != memo.Digest {
		err = verdict.New(spec.Refused, spec.CauseBusy, "another %s is under way: follow it with `serin watch %[1]s`, or end it with `serin abort %[1]s`", options.ID)
	}
	return run, true, err
}

// lendAll also sees that every cluster has a worker.
func (s *Session) lendAll(ctx context.Context, request protocol.ReleaseRequest) (map[string]protocol.Connection, error) {
	secrets, polled := map[string][]spec.Secret{}, map[string]bool{}
	for _, wave := range request.Waves {
		for _, target := range wave.Targets {
			secrets[target.Context] = append(secrets[target.Context], target.Secrets()...)
			if !polled[target.Cluster] {
				if err := s.awaitWorker(ctx, protocol.TaskQueue(target.Cluster)); err != nil {
					return nil, err
				}
				polled[target.Cluster] = true
			}
		}
	}
	lent := map[string]protocol.Connection{}
	for name, named := range secrets {
		there := s.contexts[name]
		connection, err := there.lend(ctx, named)
		if s.Embedded() { // so that the same file for another cluster is another request
			connection.Server = kube.Address(there.config)
		}
		if lent[name] = connection; err != nil {
			return lent, err
		}
	}
	return lent, nil
}

func (s *Session) forgetAll(request protocol.ReleaseRequest) (err error) {
	for _, connection := range request.Connections {
		if connection.Key != "" {
			err = errors.Join(err, s.home.Connections().Forget(connection.Key))
		}
	}
	return err
}

// FindRelease returns the one with that ID. With none it is the latest.
func (s *Session) FindRelease(ctx context.Context, name, id string) (Run, error) {
	workflowID := protocol.ReleaseID(name)
	description, err := s.describe(ctx, workflowID, "")
	if _, missing := errors.AsType[*serviceerror.NotFound](err); err != nil && !missing {
		return Run{}, err
	}
	if run := runOf(description.GetWorkflowExecutionInfo()); err == nil && cmp.Or(id, run.Memo.ID) == run.Memo.ID {
		return run, nil
	}
	runs, err := s.scan(ctx, fmt.Sprintf("WorkflowId = %q", workflowID), Filter{ID: id}, 1)
	if err != nil || len(runs) == 0 {
		return Run{}, cmp.Or(err, verdict.New(spec.Refused, spec.CauseNotFound, "no %s is known here: check its name, and which Temporal this is", strings.TrimSpace(workflowID+" "+id)).Err())
	}
	return runs[0], nil
}

// addTargets asks the first running rollouts how they stand, which costs the release's history nothing. One that is slow to say shows no phase.
func (s *Session) addTargets(ctx context.Context, targets []spec.TargetStatus) {
	const mostAsked, patience = 20, 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var asking sync.WaitGroup
	for i, asked := 0, 0; i < len(targets) && asked < mostAsked; i++ {
		if target := &targets[i]; target.Outcome == spec.Running {
			asked++
			asking.Go(func() {
				var status spec.Status
				if s.query(ctx, Run{WorkflowID: protocol.WorkflowID(target.Cluster, target.Namespace, target.Deployment)}, &status) == nil && status.Phase != spec.PhaseEnded && len(status.Events) > 0 {
					target.ID, target.Phase, target.Share, target.Reason = status.ID, status.Phase, status.Pods.Share, status.Events[len(status.Events)-1].Text
				}
			})
		}
	}
	asking.Wait()
}

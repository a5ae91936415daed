// Package embedded runs the real Temporal server, its web UI and a worker in one process, on loopback.
// Its names are exported for Serin's own programs.
package embedded

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/worker/host"
	"github.com/serin-rollouts/serin/worker/watcher"
)

// stopTimeout bounds Temporal's own shutdown, which waits for long polls. Its database needs no clean end.
const stopTimeout = 2 * time.Second

// Serve runs the home's server until ctx ends, its home is gone or, if options say so, it has been idle for long enough.
func Serve(ctx context.Context, options home.ServeOptions) (err error) {
	if options.OnlyTidy {
		return tidy(ctx, options.Home)
	}
	h, logger, build := options.Home, options.Logger, home.ThisBuild()
	release, previous, err := h.Claim(ctx)
	if err != nil {
		return err
	}
	var presence home.Presence
	defer func() {
		if !presence.Gone() { // else the folder may be another server's by now
			err = errors.Join(err, release())
		}
	}()
	database, err := openDatabase(h.Database())
	if err != nil {
		return err
	}
	presence, err = h.Presence()
	if err != nil {
		return err
	}
	at, err := freeAddresses(previous)
	if err != nil {
		return err
	}
	tlsConfig, err := h.TLS()
	if err != nil {
		return err
	}
	tracker := newIdleTracker()
	server, err := newTemporal(database, at, tlsConfig, tracker.intercept, logger.Named("temporal"))
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		return fmt.Errorf("start Temporal on %s: %w", h.Database(), err)
	}
	defer stopInTime(server.Stop, logger)

	dataConverter, err := h.Converter()
	if err != nil {
		return err
	}
	temporal, err := connect.Dial(ctx, client.Options{
		HostPort: at.frontend.String(), Namespace: home.TemporalNamespace, DataConverter: dataConverter,
		ConnectionOptions: client.ConnectionOptions{TLS: tlsConfig},
	}, logger)
	if err != nil {
		return err
	}
	defer temporal.Close()
	connections := h.Connections()
	worker := host.New(temporal, &activities.Activities{Connections: connections, Searchable: true})
	if err := worker.Start(); err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	defer worker.Stop()
	link, err := serveUI(h, at)
	if err != nil {
		return err
	}

	info := home.Server{PID: os.Getpid(), Temporal: at.frontend.String(), UI: link, Build: build, Background: options.IdleFor > 0, Ready: true}
	if err := h.Announce(info); err != nil {
		return err
	}
	logger.Info("Serving", zap.String("temporal", info.Temporal), zap.String("ui", info.UI), zap.String("home", string(h)))
	serving, stop := whilePresent(ctx, presence)
	defer stop()
	var watching errgroup.Group
	if options.Watch {
		watching.Go(func() error {
			defer stop()
			return watch(serving, temporal, connections, options)
		})
	}
	tracker.runUntilIdle(serving, temporal, connections, options.IdleFor, logger)
	stop()
	watchErr := watching.Wait()
	if presence.Gone() {
		return fmt.Errorf("%s was removed, so the server has ended: run `serin cleanup -A` for any rollout that was under way", h.Database())
	}
	info.Ready = false
	return errors.Join(watchErr, h.Announce(info), connections.Forget(home.DefaultKey), connections.Forget(home.WatcherKey))
}

func watch(ctx context.Context, temporal client.Client, connections *home.Connections, options home.ServeOptions) error {
	cluster, err := connections.Client(home.WatcherKey)
	if err != nil {
		return err
	}
	return (&watcher.Watcher{
		Client: cluster, Temporal: temporal, Cluster: kube.Address(cluster.Config), TaskQueue: protocol.TaskQueue(""),
		Connection: protocol.Connection{Key: home.WatcherKey, Lent: true}, Namespaces: options.Namespaces, Logger: options.Logger,
	}).Run(ctx)
}

// whilePresent ends a context when the home is gone: no command could then find the server, or stop it.
func whilePresent(ctx context.Context, presence home.Presence) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go wait.Until(func() {
		if presence.Gone() {
			cancel()
		}
	}, time.Second, ctx.Done())
	return ctx, cancel
}

func stopInTime(stop func() error, logger *zap.Logger) {
	stopped := make(chan error, 1)
	go func() { stopped <- stop() }()
	select {
	case err := <-stopped:
		if err != nil {
			logger.Warn("Temporal did not stop cleanly", zap.Error(err))
		}
	case <-time.After(stopTimeout):
	}
}

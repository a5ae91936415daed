package host

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sync/errgroup"

	"github.com/serin-rollouts/serin/activities"
	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/seal"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/worker/watcher"
)

type settings struct {
	kubernetes                        *connect.Kubernetes
	temporal                          *connect.Temporal
	namespaces, except, urls, secrets []string
	listen, probe                     string
	logFormat, logLevel               string
	watch                             bool
}

// Command is `serin worker`. The caller adds the connection flags.
func Command(kubernetes *connect.Kubernetes, temporal *connect.Temporal) *cobra.Command {
	s := &settings{kubernetes: kubernetes, temporal: temporal}
	command := &cobra.Command{
		Use:   "worker",
		Short: "Run rollouts for an external Temporal, with this process's cluster credentials",
		Long: `Run rollouts for an external Temporal, with this process's cluster credentials. Run as many as you like.

It polls the task queue serin, or serin-NAME with --cluster NAME, at ` + client.DefaultHostPort + ` unless told otherwise.`,
		Example: "  serin worker --temporal-address temporal.internal:7233 --cluster eu --namespaces shop,cart --listen :9090",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s.probe != "" {
				return probe(cmd.Context(), s.probe)
			}
			logger, err := s.logger(cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return s.run(ctx, logger)
		},
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&s.watch, "watch", false, "Start a rollout for each new template of a Deployment labelled serin.dev/canary=auto")
	flags.StringSliceVar(&s.namespaces, "namespaces", nil, "Touch only these `NAMESPACES`; by default, all but kube-*")
	flags.StringSliceVar(&s.except, "except-namespaces", nil, "Never touch these `NAMESPACES`, such as the one that has the worker's secrets")
	flags.StringArrayVar(&s.urls, "allow-url", nil, "Let checks and notifications call addresses that start with this `URL`; by default, none")
	flags.StringArrayVar(&s.secrets, "secret", nil,
		"Let a variable or file be sent to a Prometheus, as `NAME=URL`; a NAME alone holds an address to notify")
	flags.StringVar(&s.listen, "listen", "", "Serve /metrics, /healthz and /readyz at this `HOST:PORT`")
	flags.StringVar(&s.probe, "probe", "", "Only ask the worker at this `HOST:PORT` whether it is ready")
	flags.StringVar(&s.logFormat, "log-format", "json", "`FORMAT` json or text")
	flags.StringVar(&s.logLevel, "log-level", "info", "`LEVEL` debug, info, warn or error")
	return command
}

func (s *settings) logger(out io.Writer) (*zap.Logger, error) {
	switch level, err := zapcore.ParseLevel(s.logLevel); {
	case err != nil:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "--log-level %q is not known: use debug, info, warn or error", s.logLevel)
	case s.logFormat == "json":
		return logs.NewJSON(out, level), nil
	case s.logFormat == "text":
		return logs.New(out, level), nil
	default:
		return nil, verdict.New(spec.Refused, spec.CauseInvalid, "--log-format %q is not known: use json or text", s.logFormat)
	}
}

func (s *settings) run(ctx context.Context, logger *zap.Logger) error {
	if os.Getenv("GOGC") == "" { // a worker mostly waits, so memory matters more to it than CPU
		debug.SetGCPercent(50)
	}
	options, err := s.temporalOptions()
	if err != nil {
		return err
	}
	name := cmp.Or(s.kubernetes.TakeCluster(), protocol.DefaultCluster)
	own, err := s.credentials()
	if err != nil {
		return err
	}
	user, err := own.client.User(ctx)
	if err != nil {
		return fmt.Errorf("cannot use the cluster at %s: %w", own.client.Config.Host, err)
	}
	connection, err := connect.Dial(ctx, options, logger)
	if err != nil {
		return err
	}
	defer connection.Close()
	monitor := newMonitor()
	w := New(connection, &activities.Activities{
		Connections: own, Cluster: name, Namespaces: s.namespaces, OnEnd: monitor.count,
		Searchable: makeSearchable(ctx, connection, options.Namespace, logger),
	})
	if s.listen != "" {
		server, err := monitor.serve(s.listen, connection)
		if err != nil {
			return err
		}
		defer func() { _ = server.Close() }() // the process is ending
		logger.Info("Listening", zap.String("address", server.Addr))
	}
	logger.Info("Serving a cluster", zap.String("server", own.client.Config.Host), zap.String("user", user),
		zap.String("taskQueue", protocol.TaskQueue(name)))
	running, ctx := errgroup.WithContext(ctx)
	stopped := make(chan any)
	defer context.AfterFunc(ctx, func() { close(stopped) })()
	running.Go(func() error { return w.Run(stopped) })
	if s.watch {
		watching := &watcher.Watcher{
			Client: own.client, Temporal: connection, Cluster: name, TaskQueue: protocol.TaskQueue(name), Logger: logger,
			Namespaces: s.namespaces, Serves: namespaceFilter{only: s.namespaces, except: s.except}.serves,
		}
		running.Go(func() error { return watching.Run(ctx) })
	}
	return running.Wait()
}

func (s *settings) temporalOptions() (client.Options, error) {
	options, err := s.temporal.Options()
	if err != nil {
		return options, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	codec, err := s.temporal.Codec(options.HostPort)
	if err == nil && len(codec.Keys) == 0 && !codec.AllowClear {
		err = verdict.Refusal(spec.CauseUnsafe, "the env values, arguments and ConfigMaps of each rollout would be stored in Temporal in clear: "+
			"set "+seal.KeyVariable+" to the output of `openssl rand -base64 32`, or accept that with --plaintext-history")
	}
	return options, err
}

func (s *settings) credentials() (*sharedConnections, error) {
	own, err := newSharedConnections(s.namespaces, s.urls, s.secrets)
	if err != nil {
		return nil, err
	}
	config, err := s.kubernetes.Config()
	if err != nil {
		return nil, verdict.Refusal(spec.CauseInvalid, err.Error())
	}
	prefix := ""
	if server, err := url.Parse(config.Host); err == nil {
		prefix = strings.TrimSuffix(server.Path, "/")
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return namespaceFilter{s.namespaces, s.except, next, prefix}
	})
	own.client, err = kube.NewClient(config)
	return own, err
}

package commands

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
)

const (
	idleFor     = spec.Duration(15 * time.Minute)
	stopTimeout = 30 * time.Second
)

func (a *app) serverCommand() *cobra.Command {
	var background bool
	command := &cobra.Command{
		Use:   "server",
		Short: "Run the embedded Temporal server, its web UI and a worker",
		Long: `Run the embedded Temporal server, its web UI and a worker, in the foreground and on loopback.

You need not: other commands start it in the background, where it ends after ` + idleFor.String() + ` without a rollout.
Rollouts that are started from Temporal's UI or CLI act with this command's kubeconfig.`,
		Example: "  serin server\n  eval \"$(serin server env)\" && temporal workflow list\n  serin server stop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Find()
			if err != nil {
				return err
			}
			options := home.ServeOptions{Home: h, Logger: logs.New(a.err, zap.InfoLevel)}
			if background {
				options.IdleFor = time.Duration(idleFor)
			} else if err := a.takeOver(h); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return a.embedded.Serve(ctx, options)
		},
	}
	command.Flags().BoolVar(&background, "background", false, "")
	command.Flags().Lookup("background").Hidden = true
	command.AddCommand(
		&cobra.Command{Use: "stop", Short: "Stop it; running rollouts wait for the next command to start it again", Args: cobra.NoArgs, RunE: a.stopServer},
		&cobra.Command{Use: "env", Short: "Print the settings that let the temporal CLI reach it", Args: cobra.NoArgs, RunE: a.printServerEnv},
	)
	return command
}

// takeOver readies a foreground server, which must not pass its own environment to callers' credential plugins.
func (a *app) takeOver(h home.Home) error {
	if running, err := h.Running(); err != nil {
		return err
	} else if running != nil {
		return invalid("a server is already running for %s, as process %d: use it, or end it with `serin server stop`", h, running.PID)
	}
	if err := a.offerConnection(h); err != nil {
		return err
	}
	neutral := home.NeutralEnvironment()
	os.Clearenv()
	for _, variable := range neutral {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return nil
}

// offerConnection saves the caller's connection for rollouts that come with none.
func (a *app) offerConnection(h home.Home) error {
	config, err := a.kubernetes.Config()
	if errors.Is(err, connect.ErrNoCluster) {
		a.say("Rollouts cannot be started from Temporal's UI or CLI: %v", err)
		return nil
	}
	if err != nil {
		return invalid("%v", err)
	}
	kubeconfig, err := connect.Portable(config)
	if err != nil {
		return invalid("%v", err)
	}
	a.say("Rollouts that are started from Temporal's UI or CLI go to %s, on task queue %s.", config.Host, protocol.TaskQueue(""))
	connections := h.Connections()
	return errors.Join(connections.Save(home.DefaultKey, kubeconfig), connections.SaveVariables(home.DefaultKey, nil))
}

func (a *app) stopServer(cmd *cobra.Command, _ []string) error {
	h, err := home.Find()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), stopTimeout)
	defer cancel()
	stopped, err := h.Stop(ctx)
	if err == nil {
		err = a.embedded.Serve(ctx, home.ServeOptions{Home: h, OnlyTidy: true})
	}
	if err != nil {
		return err
	}
	return a.print(struct {
		Stopped bool `json:"stopped"`
	}{stopped}, func() error {
		if stopped {
			a.say("Stopped. Any running rollout stays as it is, unwatched, until a command starts the server again.")
		} else {
			a.say("No server is running for %s.", h)
		}
		return nil
	})
}

type serverAddresses struct {
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
	UI        string `json:"ui"`
	// TLS is a file with the certificate to trust and to show, and its key.
	TLS string `json:"tls"`
}

// openServer starts the embedded server for use from Temporal's own tools.
func (a *app) openServer(ctx context.Context) (serverAddresses, error) {
	h, err := home.Find()
	if err != nil {
		return serverAddresses{}, err
	}
	server, err := h.Ensure(ctx)
	if err != nil {
		return serverAddresses{}, err
	}
	return serverAddresses{server.Temporal, home.TemporalNamespace, server.UI, h.Key()}, a.offerConnection(h)
}

func (a *app) printServerEnv(cmd *cobra.Command, _ []string) error {
	server, err := a.openServer(cmd.Context())
	if err != nil {
		return err
	}
	return a.print(server, func() error {
		key := "'" + strings.ReplaceAll(server.TLS, "'", `'\''`) + "'"
		_, err := fmt.Fprintf(a.out, `export TEMPORAL_ADDRESS=%s
export TEMPORAL_NAMESPACE=%s
export TEMPORAL_TLS_SERVER_CA_CERT_PATH=%[3]s
export TEMPORAL_TLS_CLIENT_CERT_PATH=%[3]s
export TEMPORAL_TLS_CLIENT_KEY_PATH=%[3]s
`, server.Address, server.Namespace, key)
		return err
	})
}

package commands

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

const idleTimeout, stopTimeout = spec.Duration(15 * time.Minute), 30 * time.Second

func serverCommand(a app, embedded *Embedded) *cobra.Command {
	var background, watch bool
	var namespaces []string
	command := &cobra.Command{
		Use:   "server",
		Short: "Run the embedded Temporal server, its web UI and a worker",
		Long: `Run the embedded Temporal server, its web UI and a worker, in the foreground and on loopback.

You need not: other commands start it in the background, where it ends after ` + idleTimeout.String() + ` without a rollout.
Rollouts that are started from Temporal's UI or CLI act with this command's kubeconfig.`,
		Example: "  serin server\n  eval \"$(serin server env)\" && temporal workflow list\n  serin server stop",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			h, err := home.Find()
			if err != nil {
				return err
			}
			options := home.ServeOptions{Home: h, Logger: logs.New(a.out.stderr, zap.InfoLevel), Watch: watch, Namespaces: namespaces}
			if len(namespaces) > 0 && !watch {
				return invalid("--namespaces is for --watch: give that too")
			}
			if background {
				options.IdleFor = time.Duration(idleTimeout)
			} else if err := prepareForeground(a, h, watch); err != nil {
				return err
			}
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			return embedded.Serve(ctx, options)
		},
	}
	command.Flags().BoolVar(&watch, "watch", false, "Start a rollout for each new template of a Deployment labelled serin.dev/canary=auto")
	command.Flags().StringSliceVar(&namespaces, "namespaces", nil, "Watch only these `NAMESPACES`; by default, all")
	command.Flags().BoolVar(&background, "background", false, "")
	command.Flags().Lookup("background").Hidden = true
	command.AddCommand(&cobra.Command{
		Use: "stop", Short: "Stop it; running rollouts wait for the next command to start it again", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return stopServer(cmd.Context(), a.out, embedded) },
	}, &cobra.Command{
		Use: "env", Short: "Print the settings that let the temporal CLI reach it", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return printServerEnv(cmd.Context(), a) },
	})
	return command
}

// prepareForeground clears the environment, which a server must not pass on to other callers' credential plugins.
func prepareForeground(a app, h home.Home, watch bool) error {
	running, err := h.Running()
	if running != nil {
		return invalid("a server is already running for %s, as process %d: use it, or end it with `serin server stop`", h, running.PID)
	}
	if err == nil {
		err = saveDefaultConnection(a, h)
	}
	if err == nil && watch {
		err = saveWatcherConnection(h)
	}
	if err != nil {
		return err
	}
	neutral := home.NeutralEnvironment()
	os.Clearenv()
	for _, variable := range neutral {
		name, value, _ := strings.Cut(variable, "=")
		err = errors.Join(err, os.Setenv(name, value))
	}
	return err
}

// saveDefaultConnection saves the caller's connection for rollouts that come with none.
func saveDefaultConnection(a app, h home.Home) error {
	config, err := a.clients.kubernetes.Config()
	if errors.Is(err, connect.ErrNoCluster) {
		a.out.say("Rollouts cannot be started from Temporal's UI or CLI: %v", err)
		return nil
	}
	if err != nil {
		return invalid("%v", err)
	}
	kubeconfig, err := connect.Portable(config)
	if err != nil {
		return invalid("%v", err)
	}
	a.out.say("Rollouts that are started from Temporal's UI or CLI go to %s, on task queue %s.", config.Host, protocol.TaskQueue(""))
	return h.Connections().SaveWithVariables(home.DefaultKey, kubeconfig, nil)
}

// saveWatcherConnection copies the default one, which a later `serin ui` may replace with that of another cluster.
func saveWatcherConnection(h home.Home) error {
	kubeconfig, err := h.Connections().Read(home.DefaultKey)
	if errors.Is(err, os.ErrNotExist) {
		return invalid("--watch needs a cluster: %v", connect.ErrNoCluster)
	}
	if err != nil {
		return err
	}
	return h.Connections().SaveWithVariables(home.WatcherKey, kubeconfig, nil)
}

func stopServer(ctx context.Context, out *printer, embedded *Embedded) error {
	h, err := home.Find()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	stopped, err := home.StopServer(ctx, h)
	if err == nil {
		err = embedded.Serve(ctx, home.ServeOptions{Home: h, OnlyTidy: true})
	}
	if err != nil {
		return err
	}
	return out.print(map[string]bool{"stopped": stopped}, func() error {
		if stopped {
			out.say("Stopped. Any running rollout stays as it is, unwatched, until a command starts the server again.")
		} else {
			out.say("No server is running for %s.", h)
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

// withServer starts the embedded server for use from Temporal's own tools.
func withServer(ctx context.Context, a app, use func(home.Home, serverAddresses) error) error {
	h, err := home.Find()
	if err != nil {
		return err
	}
	server, err := home.EnsureServer(ctx, h)
	if err != nil {
		return err
	}
	if err := saveDefaultConnection(a, h); err != nil {
		return err
	}
	return use(h, serverAddresses{server.Temporal, home.TemporalNamespace, server.UI, h.Key()})
}

func printServerEnv(ctx context.Context, a app) error {
	return withServer(ctx, a, func(_ home.Home, server serverAddresses) error {
		return a.out.printf(server, `export TEMPORAL_ADDRESS=%s
export TEMPORAL_NAMESPACE=%s
export TEMPORAL_TLS_SERVER_CA_CERT_PATH='%[3]s'
export TEMPORAL_TLS_CLIENT_CERT_PATH='%[3]s'
export TEMPORAL_TLS_CLIENT_KEY_PATH='%[3]s'
`, server.Address, server.Namespace, strings.ReplaceAll(server.TLS, "'", `'\''`))
	})
}

func uiCommand(a app) *cobra.Command {
	return &cobra.Command{
		Use:     "ui",
		Short:   "Open the embedded server's web UI",
		Long:    "Print the link to the embedded server's web UI, and on a terminal open it. Whoever has the link can act as you.",
		Example: "  serin ui",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if s, err := session.Open(a.clients.kubernetes, a.clients.temporal, true); err == nil && !s.Temporal.Embedded() {
				return invalid("commands here use an external Temporal, which has its own UI: " +
					"unset TEMPORAL_ADDRESS and the profile to see the embedded one")
			}
			return withServer(cmd.Context(), a, func(h home.Home, server serverAddresses) error {
				err := a.out.printf(server, "%s\n", server.UI)
				if file, ok := a.out.stdout.(*os.File); ok && a.out.format == "" && term.IsTerminal(int(file.Fd())) {
					if err := openInBrowser(h, server.UI); err != nil {
						a.out.say("No browser could be opened: %v", err)
					}
				}
				return err
			})
		},
	}
}

func openInBrowser(h home.Home, link string) error {
	page, err := h.RedirectPage(link)
	if err != nil {
		return err
	}
	browser.Stdout, browser.Stderr = nil, nil // its own logging would bury the link
	return browser.OpenFile(page)
}

// Package commands is the serin command line: flags in, text out. Its names are exported for Serin's own programs.
package commands

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/serin-rollouts/serin/internal/connect"
	"github.com/serin-rollouts/serin/internal/home"
	"github.com/serin-rollouts/serin/internal/logs"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/github"
)

// Embedded is the Temporal server and the worker, which only the whole program links. The slim starter passes nil.
type Embedded struct {
	Serve         func(context.Context, home.ServeOptions) error
	WorkerCommand func(*connect.Kubernetes, *connect.Temporal) *cobra.Command
}

// app is what every command is given.
type app struct {
	stdin   io.Reader
	out     *printer
	clients *clients
}

// Main runs the command line, and returns the exit code.
func Main(embedded *Embedded) int {
	out := &printer{stdout: os.Stdout, stderr: os.Stderr}
	if github.Running() {
		out.stdout, out.stderr = github.Log{Writer: out.stdout}, github.Log{Writer: out.stderr}
	}
	logs.New(io.Discard, zap.ErrorLevel) // client-go would log what the commands report anyway
	root, parsed := rootCommand(os.Stdin, out, embedded), false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }
	command, err := root.ExecuteC()
	if err != nil && !parsed {
		err = invalid("%s", strings.TrimSpace(err.Error()))
		out.subject.Next = []string{"See `" + command.CommandPath() + " --help`"}
	}
	if err != nil {
		return out.printError(err, command.Annotations[returnsAdjustment] != "")
	}
	return out.exitCode
}

func rootCommand(stdin io.Reader, out *printer, embedded *Embedded) *cobra.Command {
	a := app{stdin, out, &clients{connect.NewKubernetes(), connect.NewTemporal(), embedded != nil}}
	root := &cobra.Command{
		Use:   "serin",
		Short: "Canary releases for Kubernetes, with nothing to install in the cluster",
		Long: `Serin releases a new version of a Deployment as a canary, judges it, and promotes or removes it.

Exit codes: 0 as asked, 1 cluster or Temporal unreachable, 2 refused, 3 failed, 4 inconclusive,
5 aborted, 6 needs attention, 7 still running or timed out, 8 done for only some targets.`,
		Example: `  serin rollout shop --image shop:v2 --dry-run   # see the plan
  serin rollout shop --image shop:v2             # release it
  serin abort shop                               # or change your mind`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-") {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl serin"}
	}
	root.PersistentFlags().VarP(&out.format, "output", "o", "Print the result as json or yaml")
	root.PersistentFlags().AddFlagSet(a.clients.kubernetes.Flags)
	root.PersistentFlags().AddFlagSet(a.clients.temporal.Flags)
	shortenGlobalFlags(root)

	addGroup(root, "Release:", rolloutCommand(a), undoCommand(a), initCommand(a))
	addGroup(root, "Follow:", statusCommand(a), watchCommand(a), listCommand(a), reportCommand(a))
	addGroup(root, "Steer:", append(controlCommands(a), abortCommand(a), cleanupCommand(a))...)
	addGroup(root, "Size:", scaleCommand(a), hpaCommand(a))
	if embedded != nil {
		addGroup(root, "Temporal:", serverCommand(a, embedded), uiCommand(a), embedded.WorkerCommand(a.clients.kubernetes, a.clients.temporal))
	}
	root.AddCommand(versionCommand(out), optionsCommand())
	completeWith(root, "output", "json", "yaml")
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}

func invalid(format string, args ...any) error {
	return verdict.New(spec.Refused, spec.CauseInvalid, format, args...)
}

// refuse reports all problems at once. It is nil if there are none.
func refuse(problems ...string) error { return verdict.Refusal(spec.CauseInvalid, problems...).Err() }

package commands

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// shortenGlobalFlags keeps two dozen connection flags from burying each command's own.
func shortenGlobalFlags(root *cobra.Command) {
	everyday := pflag.NewFlagSet("everyday", pflag.ContinueOnError)
	for _, name := range []string{"namespace", "context", "output"} {
		everyday.AddFlag(root.PersistentFlags().Lookup(name))
	}
	everyday.Lookup("namespace").Usage = "The namespace, if not the kubeconfig's"
	usages := everyday.FlagUsages() + "`serin options` lists the other connection flags."
	const inherited, local = "{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}", "{{.LocalFlags.FlagUsages | trimTrailingWhitespaces}}"
	shorten := strings.NewReplacer(inherited, usages, local, "{{if .HasParent}}"+local+"{{else}}"+usages+"{{end}}")
	root.SetUsageTemplate(shorten.Replace(root.UsageTemplate()))
}

func optionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "options",
		Short: "List the flags that every command takes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), cmd.Root().PersistentFlags().FlagUsages())
			return err
		},
	}
}

func completeWith(command *cobra.Command, flag string, choices ...string) {
	// This fails only for a flag that does not exist, which every test would show.
	cobra.CheckErr(command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}

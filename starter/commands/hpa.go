package commands

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

func (a *app) hpaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "hpa",
		Short: "Show, explain, set and delete HorizontalPodAutoscalers",
		Long:  "Show, explain, set and delete HorizontalPodAutoscalers. Wherever an HPA is named, its target will do: deployment/shop.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(a.hpaGetCommand(), a.hpaExplainCommand(), a.hpaSetCommand(), a.hpaWaitCommand(), a.hpaDeleteCommand())
	return command
}

func (a *app) hpaDeleteCommand() *cobra.Command {
	var r protocol.DeleteHPARequest
	var selectors []string
	command := adjusts(&cobra.Command{
		Use:     "delete (NAME... | -l SELECTOR)",
		Short:   "Delete HPAs; their targets keep the size that they have",
		Example: "  serin hpa delete shop-hpa\n  serin hpa delete deployment/shop --ignore-not-found",
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Names, r.Selector = args, strings.Join(selectors, ",")
			if err := verdict.Refusal(spec.CauseInvalid, r.Problems()...).Err(); err != nil {
				return err
			}
			order := session.Order{Workflow: protocol.DeleteHPAWorkflow, Summary: cmp.Or(r.Selector, strings.Join(args, ", ")), Request: &r, Connection: &r.Connection}
			return a.adjust(cmd.Context(), order, &r.Namespace, nil)
		},
	})
	command.Flags().StringArrayVarP(&selectors, "selector", "l", nil, "Delete those that match this label `SELECTOR`")
	command.Flags().BoolVar(&r.IgnoreNotFound, "ignore-not-found", false, "Succeed if there is nothing to delete")
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "Print what would go, and change nothing")
	return command
}

package commands

import (
	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

func cleanupCommand(a app) *cobra.Command {
	var r protocol.CleanupRequest
	command := adjustmentCommand(&cobra.Command{
		Use:   "cleanup [DEPLOYMENT...]",
		Short: "Clear what abandoned rollouts have left in the cluster",
		Long: `Clear what abandoned rollouts have left: restore routes and HPAs, and remove canaries. It goes by their
Leases alone, so it works from any machine. A rollout is abandoned two minutes after its worker was last heard of.`,
		Example:           "  serin cleanup -A --dry-run\n  serin cleanup shop",
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			for _, argument := range args {
				name, err := deploymentName(argument)
				if err != nil {
					return err
				}
				r.Deployments = append(r.Deployments, name)
			}
			return adjust(cmd.Context(), a, cleanupWorkflow(&r), &r.Namespace, spec.Judging{})
		},
	})
	command.Flags().BoolVarP(&r.AllNamespaces, "all-namespaces", "A", false, "Look in every namespace")
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "Print what would go, and change nothing")
	command.Flags().BoolVar(&r.Force, "force", false,
		"Also clear live rollouts, canaries whose Deployment is short of pods, and canaries that a gateway may still send to")
	return command
}

func cleanupWorkflow(r *protocol.CleanupRequest) session.Workflow {
	return session.Workflow{Type: protocol.CleanupWorkflow, Summary: "Clear abandoned rollouts", Input: r, Connection: &r.Connection}
}

package commands

import "github.com/spf13/cobra"

func (a *app) undoCommand() *cobra.Command {
	var what requestFlags
	var how runFlags
	var revision int64
	command := &cobra.Command{
		Use:   "undo DEPLOYMENT",
		Short: "Go straight back to the last version that was not withdrawn",
		Long: `Go straight back to the last version that was not withdrawn, with no canary: to its pod template, and to the content
of the ConfigMaps that Serin has promoted since. A second undo goes further back.`,
		Example:           "  serin undo shop --dry-run\n  serin undo shop\n  serin undo shop --to-revision 7",
		Args:              oneDeployment(false),
		ValidArgsFunction: a.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			request, err := what.request(a, args, nil)
			if err != nil {
				return err
			}
			request.Undo, request.ToRevision = true, revision
			return a.runRollout(cmd.Context(), request, &what, how)
		},
	}
	command.Flags().Int64Var(&revision, "to-revision", 0, "Go to the revision of this `NUMBER` in kubectl rollout history")
	what.defineShared(command)
	how.define(command)
	command.PreRun = a.reportToJob
	return command
}

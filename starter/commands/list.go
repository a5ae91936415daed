package commands

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

func listCommand(a app) *cobra.Command {
	var allNamespaces bool
	var limit int
	command := &cobra.Command{
		Use:               "list [DEPLOYMENT]",
		Short:             "List rollouts and scalings, running ones first",
		Example:           "  serin list\n  serin list shop --limit 5\n  serin list -A -o json",
		Args:              oneDeployment(true),
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 1 {
				return invalid("--limit is %d: use 1 or more", limit)
			}
			name, err := deploymentName(cmp.Or(args...))
			if err != nil {
				return err
			}
			return a.clients.withSession(func(s *session.Session) error {
				filter := session.Filter{Deployment: name}
				if !allNamespaces {
					filter.Cluster, filter.Namespace = s.Cluster, s.Namespace
				}
				local, err := s.Temporal.Summaries(cmd.Context(), filter, limit)
				if err != nil {
					return err
				}
				all := mergeSummaries(local, listRemote(cmd.Context(), a.out, s.Reader(), remote.Filter{Namespace: filter.Namespace, Deployment: name}))
				all = all[:min(len(all), limit)]
				return a.out.printList(list[spec.Summary]{Items: all}, len(all), "rollouts", view.List(all, allNamespaces, time.Now()))
			})
		},
	}
	command.Flags().BoolVarP(&allNamespaces, "all-namespaces", "A", false, "List those of every namespace and cluster")
	command.Flags().IntVar(&limit, "limit", 50, "List at most so many")
	return command
}

// listRemote has the rollouts that Leases and Events tell of. Without a cluster, or the rights, there are none.
func listRemote(ctx context.Context, out *printer, reader *kube.Client, filter remote.Filter) []spec.Status {
	if reader == nil {
		return nil
	}
	running, err := remote.Running(ctx, reader, filter)
	if err != nil {
		out.say("Rollouts that run elsewhere are not listed: %v", reader.Refusal("", err))
		return nil
	}
	ended, _ := remote.Ended(ctx, reader, filter) // the right to list Events is optional
	return append(running, ended...)
}

// mergeSummaries prefers what this Temporal knows of a rollout. The running ones come first, and then the others from the latest on.
func mergeSummaries(local []spec.Summary, inCluster []spec.Status) []spec.Summary {
	all := nonNil(local)
	for _, status := range inCluster {
		if !slices.ContainsFunc(all, func(known spec.Summary) bool { return known.ID == status.ID }) {
			all = append(all, status.Summary())
		}
	}
	now := time.Now()
	slices.SortStableFunc(all, func(a, b spec.Summary) int {
		return cmp.Or(cmp.Or(b.EndedAt, now).Compare(cmp.Or(a.EndedAt, now)), b.StartedAt.Compare(a.StartedAt))
	})
	return all
}

package commands

import (
	"cmp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

func (a *app) listCommand() *cobra.Command {
	var everywhere bool
	var limit int
	command := &cobra.Command{
		Use:               "list [DEPLOYMENT]",
		Short:             "List rollouts and scalings, running ones first",
		Example:           "  serin list\n  serin list shop --limit 5\n  serin list -A -o json",
		Args:              oneDeployment(true),
		ValidArgsFunction: a.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 1 {
				return invalid("--limit is %d: use 1 or more", limit)
			}
			s, err := a.open()
			if err != nil {
				return err
			}
			defer s.Close()
			var filter session.Filter
			if !everywhere {
				filter.Cluster, filter.Namespace = s.Cluster, s.Namespace
			}
			if len(args) > 0 {
				if filter.Deployment, err = deploymentName(args[0]); err != nil {
					return err
				}
			}
			here, err := s.Summaries(cmd.Context(), filter, limit)
			if err != nil {
				return err
			}
			away := a.listElsewhere(cmd.Context(), s, remote.Filter{Namespace: filter.Namespace, Deployment: filter.Deployment})
			all := mergeSummaries(here, away)
			return a.printList(all[:min(len(all), limit)], everywhere)
		},
	}
	command.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "List those of every namespace and cluster")
	command.Flags().IntVar(&limit, "limit", 50, "List at most so many")
	return command
}

// mergeSummaries prefers what this Temporal knows of a rollout. The running ones come first, and then the others from the latest on.
func mergeSummaries(here, away []spec.Summary) []spec.Summary {
	all := append([]spec.Summary{}, here...)
	for _, summary := range away {
		if !slices.ContainsFunc(all, func(known spec.Summary) bool { return known.ID == summary.ID }) {
			all = append(all, summary)
		}
	}
	now := time.Now()
	slices.SortStableFunc(all, func(a, b spec.Summary) int {
		return cmp.Or(cmp.Or(b.EndedAt, now).Compare(cmp.Or(a.EndedAt, now)), b.StartedAt.Compare(a.StartedAt))
	})
	return all
}

func (a *app) printList(summaries []spec.Summary, everywhere bool) error {
	return a.print(list[spec.Summary]{summaries}, func() error {
		if len(summaries) == 0 {
			a.say("No rollouts found.")
			return nil
		}
		return view.List(a.out, summaries, everywhere, time.Now())
	})
}

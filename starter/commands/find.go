package commands

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/remote"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// rolloutAction is what a command does with the rollout that its argument names.
type rolloutAction struct {
	// local is for a rollout or a release that this Temporal knows.
	local func(context.Context, *session.Handle) error
	// remote is for a rollout that only its Lease tells of, and remoteEnded for one that only Events do. Both are nil, or neither.
	remote      func(context.Context, *session.Session, *remote.Rollout) error
	remoteEnded func(spec.Status) error
	// skipsRefusals is for commands whose exit code is no verdict, so that a mistyped request does not hide the rollout before it.
	skipsRefusals bool
	// oneRolloutOnly refuses a release.
	oneRolloutOnly bool
	// clearsLeftovers acts on a Lease even if its rollout has ended here.
	clearsLeftovers bool
	// first runs before a Deployment's rollout is looked for, unless that has an ID. It reports whether it has given the answer itself.
	first func(ctx context.Context, s *session.Session, name string) (answered bool, _ error)
}

// onRollout makes a command act on a Deployment's running rollout, or else on its latest.
func onRollout(a app, command *cobra.Command, action rolloutAction) *cobra.Command {
	command.Args, command.ValidArgsFunction = oneDeployment(false), a.clients.completeDeployment
	id := command.Flags().String("id", "", "Act only on the rollout with this `ID`")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		if name, isRelease := strings.CutPrefix(args[0], protocol.ReleaseID("")); isRelease {
			a.out.subject.Release, a.out.subject.Deployment = name, args[0]
			if action.oneRolloutOnly {
				return invalid("%s is for one rollout: name one of the release's Deployments", cmd.Name())
			}
			return a.clients.withSession(func(s *session.Session) error { return action.onRelease(cmd.Context(), a.out, s, name, *id) })
		}
		name, err := deploymentName(args[0])
		if err != nil {
			return err
		}
		return a.clients.withSession(func(s *session.Session) error { return action.onDeployment(cmd.Context(), a.out, s, name, *id) })
	}
	return command
}

func (action rolloutAction) onRelease(ctx context.Context, out *printer, s *session.Session, name, id string) error {
	run, err := s.FindRelease(ctx, name, id)
	if err != nil {
		return err
	}
	out.subject.ID = run.Memo.ID
	return action.local(ctx, s.Handle(run))
}

func (action rolloutAction) onDeployment(ctx context.Context, out *printer, s *session.Session, name, id string) error {
	out.subject.Namespace, out.subject.Deployment = s.Namespace, name
	if name == "" {
		return invalid("the Deployment's name is empty: check for an unset variable")
	}
	if action.first != nil && id == "" {
		if answered, err := action.first(ctx, s, name); answered || err != nil {
			return err
		}
	}
	run, err := s.Find(ctx, name, id)
	if action.skipsRefusals && id == "" && run.Memo.Outcome == spec.Refused {
		if earlier, found := s.BeforeRefusals(ctx, run); found {
			out.subject.Warnings = []string{fmt.Sprintf("a later request, for %s, was refused and changed nothing: `serin watch %s` says why",
				cmp.Or(run.Memo.Change, "no change"), commandArgs(out.subject))}
			run = earlier
		}
	}
	handled, remoteErr := action.tryRemote(ctx, s, remote.Filter{Namespace: s.Namespace, Deployment: name, ID: id}, run)
	if handled {
		return remoteErr
	}
	if missing := verdict.In(err); missing != nil && action.remote == nil {
		missing.Reason += ". This command works only with the Temporal that ran the rollout"
	}
	if err != nil {
		return cmp.Or(remoteErr, err)
	}
	out.subject.ID = run.Memo.ID
	return action.local(ctx, s.Handle(run))
}

// tryRemote prefers a rollout that runs on another Temporal, or has ended there since, to the one that has ended on this.
func (action rolloutAction) tryRemote(ctx context.Context, s *session.Session, f remote.Filter, local session.Run) (handled bool, _ error) {
	reader := s.Reader()
	if local.Open || action.remote == nil || reader == nil {
		return false, nil
	}
	rollout, err := remote.Find(ctx, reader, f.Namespace, f.Deployment)
	if err != nil {
		return false, err
	}
	if rollout != nil && cmp.Or(f.ID, rollout.ID) == rollout.ID && (rollout.ID != local.Memo.ID || action.clearsLeftovers) {
		return true, action.remote(ctx, s, rollout)
	}
	ended, _ := remote.Ended(ctx, reader, f) // the right to list Events is optional
	if len(ended) > 0 && ended[0].ID != local.Memo.ID && cmp.Or(ended[0].EndedAt, ended[0].StartedAt).After(local.EndedAt) {
		return true, action.remoteEnded(ended[0])
	}
	return false, nil
}

func oneDeployment(optional bool) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("%s takes one Deployment, and was given %d arguments", cmd.Name(), len(args))
		}
		if len(args) == 0 && !optional {
			return fmt.Errorf("name the Deployment, as in `%s shop`", cmd.CommandPath())
		}
		return nil
	}
}

func deploymentName(argument string) (string, error) {
	kind, name, hasKind := strings.Cut(argument, "/")
	if !hasKind {
		return argument, nil
	}
	if !slices.Contains([]string{"deploy", "deployment", "deployments"}, strings.TrimSuffix(strings.ToLower(kind), ".apps")) {
		return "", invalid("%s is not a Deployment: write NAME or deployment/NAME, and give the namespace with -n", argument)
	}
	return name, nil
}

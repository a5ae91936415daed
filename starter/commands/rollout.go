package commands

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/delivery"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// runFlags say how the command itself behaves.
type runFlags struct {
	detach, dryRun bool
	timeout        time.Duration
}

func (f *runFlags) define(command *cobra.Command) {
	command.Flags().BoolVar(&f.dryRun, "dry-run", false, "Print the plan, and change nothing")
	command.Flags().BoolVar(&f.detach, "detach", false, "Return once it has started")
	defineTimeout(command, &f.timeout)
}

func rolloutCommand(a app) *cobra.Command {
	var what requestFlags
	var how runFlags
	var all bool
	command := &cobra.Command{
		Use:   "rollout (DEPLOYMENT [--image IMAGE] | -f FILE)",
		Short: "Release a new version through a canary",
		Long: `Release a new version through a canary: a second Deployment, with its own HPA, that takes a growing
share of traffic. If it passes, the Deployment gets its template. If not, the Deployment is never touched.

Ctrl-C rolls back. The same command again attaches to the running rollout, so CI may retry it.
With no image, it releases the template that is held in a Deployment with the label serin.dev/canary.`,
		Example: `  serin rollout shop --image shop:v2
  serin rollout shop --image app=shop:v2 --image migrate=shop:v2 --steps 5,20 --hold 10m
  serin rollout shop --image shop:v2 --route shop --steps 1,10,50,100
  serin rollout shop --env CACHE=on --promote manual
  serin rollout -f rollout.yaml --dry-run
  serin rollout -f release.yaml
  helm template shop ./chart | serin rollout -f -
  helm template shop ./chart --is-upgrade | serin rollout -f - --all --secrets release --hooks run`,
		Args:              oneDeployment(true),
		ValidArgsFunction: a.clients.completeDeployment,
		PreRun:            a.out.reportToJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			documents, err := input.Read(what.files, a.stdin)
			switch {
			case err != nil:
				return err
			case all && (len(args) > 0 || len(documents.Deployments()) == 0):
				return invalid("--all releases every Deployment of the manifests: give those with -f, and name no Deployment")
			case all && (cmd.Flags().Changed("image") || cmd.Flags().Changed("env")):
				return invalid("--image and --env are for one Deployment: leave out --all, or put the change into the manifests")
			case all && len(documents.Deployments()) > 1:
				return a.clients.withSession(func(s *session.Session) error { return runAll(cmd.Context(), a, s, documents, &what, how) })
			case documents.HasRelease() && len(args) > 0:
				return invalid("a Release names its own Deployments: leave out %s", args[0])
			case documents.HasRelease():
				return a.clients.withSession(func(s *session.Session) error { return runRelease(cmd.Context(), a, s, documents, &what, how) })
			}
			given, err := readRollout(args, a.clients.namespaceFlag(), documents)
			if err != nil {
				return err
			}
			return runRollout(cmd.Context(), a, given, &what, how)
		},
	}
	what.define(command)
	command.Flags().BoolVar(&all, "all", false, "Release every changed Deployment of the manifests together, as one Release")
	how.define(command)
	return command
}

func undoCommand(a app) *cobra.Command {
	var what requestFlags
	var how runFlags
	var revision int64
	command := &cobra.Command{
		Use:   "undo DEPLOYMENT",
		Short: "Go straight back to the last version that was not withdrawn",
		Long: `Go straight back to the last version that was not withdrawn, with no canary: to its pod template, and to the content
of the ConfigMaps and Secrets that Serin has promoted since. A second undo goes further back.`,
		Example:           "  serin undo shop --dry-run\n  serin undo shop\n  serin undo shop --to-revision 7",
		Args:              oneDeployment(false),
		ValidArgsFunction: a.clients.completeDeployment,
		PreRun:            a.out.reportToJob,
		RunE: func(cmd *cobra.Command, args []string) error {
			given, err := readRollout(args, a.clients.namespaceFlag(), nil)
			if err != nil {
				return err
			}
			given.Request.Undo, given.Request.ToRevision = true, revision
			return runRollout(cmd.Context(), a, given, &what, how)
		},
	}
	command.Flags().Int64Var(&revision, "to-revision", 0, "Go to the revision of this `NUMBER` in kubectl rollout history")
	what.defineForUndo(command)
	how.define(command)
	return command
}

func runRollout(ctx context.Context, a app, given *input.Rollout, what *requestFlags, how runFlags) error {
	request := &given.Request
	a.out.subject.Namespace, a.out.subject.Deployment = request.Namespace, request.Deployment
	request.Waiting = !request.Undo && !request.HasChange() && !what.flags.Changed("image") && !what.flags.Changed("env")
	given.WithSettings = func(request protocol.Request) protocol.Request { return a.clients.withSettings(ctx, request) }
	if err := what.apply(given); err != nil {
		return err
	}
	return a.clients.withSession(func(s *session.Session) error {
		request.Namespace = cmp.Or(request.Namespace, s.Namespace)
		a.out.subject.Namespace = request.Namespace
		embedded := s.Temporal.Embedded()
		if err := s.ResolvePaths(request.Rollout); err != nil {
			return err
		}
		if mayBeStranded(embedded, request.Request, how) {
			if err := refuseStrandedRoute(embedded, given.WithSettings(*request).Request, how); err != nil {
				return err
			}
			request.Origin.Warnings = append(request.Origin.Warnings, strandedWarning)
		}
		parcels, err := prepare(ctx, s, []*input.Rollout{given}, what.modes)
		if err != nil {
			return err
		}
		if how.dryRun {
			return printPlan(ctx, a.out, how.timeout, s.Plan, *request, parcels)
		}
		return startAndFollow(ctx, a.out, how, s.Start, *request, parcels)
	})
}

// runRelease is `serin rollout -f` for a Release. Flags apply to every target.
func runRelease(ctx context.Context, a app, s *session.Session, documents input.Documents, what *requestFlags, how runFlags) error {
	request, err := documents.Release(func(target *spec.WaveTarget) []string {
		if err := s.ResolveTarget(a.clients.kubernetes, target); err != nil {
			return []string{err.Error()}
		}
		var one input.Rollout
		one.Request.Request = spec.Request{Namespace: target.Namespace, Deployment: target.Deployment, Rollout: target.Rollout}
		err := what.apply(&one)
		target.Rollout = one.Request.Rollout
		return problemsIn(cmp.Or(err, s.ResolvePaths(target.Rollout)))
	})
	a.out.subject.Release, a.out.subject.Deployment = request.Name, protocol.ReleaseID(request.Name)
	if err != nil {
		return err
	}
	return startRelease(ctx, a, s, request, how, nil)
}

func startRelease(
	ctx context.Context, a app, s *session.Session, request protocol.ReleaseRequest, how runFlags, parcels []*delivery.Parcel,
) error {
	if err := cmp.Or(protocol.CheckReleaseSize(request), refuseStrandedRoutes(s.Temporal.Embedded(), request.Release, how)); err != nil {
		return err
	}
	if mayBeStranded(s.Temporal.Embedded(), spec.Request{}, how) {
		a.out.say("Warning: %s", strandedWarning)
	}
	if how.dryRun {
		request.DryRun = true
		return printPlan(ctx, a.out, how.timeout, s.StartRelease, request, parcels)
	}
	return startAndFollow(ctx, a.out, how, s.StartRelease, request, parcels)
}

func problemsIn(err error) []string {
	if refusal, ok := errors.AsType[*verdict.Verdict](err); ok && len(refusal.Details) > 0 {
		return refusal.Details
	}
	if err != nil {
		return []string{err.Error()}
	}
	return nil
}

package commands

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

type scaleFlags struct {
	judgingFlags
	request           protocol.ScaleRequest
	files, selectors  []string
	replicas, current int32
	by                string
	hold, timeout     time.Duration
	wait              bool
}

func (a *app) scaleCommand() *cobra.Command {
	var f scaleFlags
	command := adjusts(&cobra.Command{
		Use:   "scale (KIND/NAME... | KIND -l SELECTOR | -f FILE) --replicas N",
		Short: "Give workloads a size, at once or in judged steps",
		Long: `Give workloads a size, and wait until their pods are ready. It takes Deployments, ReplicaSets,
ReplicationControllers, StatefulSets, custom resources with a scale subresource, and a Job's parallelism.

With --by or --hold, each step is watched like a canary. A failure, or Ctrl-C, goes back to the starting size.`,
		Example: `  serin scale deployment/shop --replicas 6
  serin scale statefulset -l tier=cache --replicas 0 --continue-on-error
  serin scale deployment/shop --replicas 5 --current-replicas 20 --by 25% --hold 2m
  serin scale -f app.yaml --replicas 3 --dry-run`,
		ValidArgsFunction: a.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(a, cmd, args); err != nil {
				return err
			}
			r := &f.request
			order := session.Order{Workflow: protocol.ScaleWorkflow, Summary: fmt.Sprintf("%s → %d", describeTargets(r.Targets), *r.Replicas), Request: r, Connection: &r.Connection}
			return a.adjust(cmd.Context(), order, &r.Namespace, r.Prometheus)
		},
	})
	flags := command.Flags()
	flags.Int32Var(&f.replicas, "replicas", 0, "The new size, in `PODS`")
	flags.StringArrayVarP(&f.selectors, "selector", "l", nil, "Scale those of the kind that match this label `SELECTOR`; if it is repeated, all must match")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "Scale the workloads in this `FILE`, or - for stdin; a Rollout also brings its checks")
	flags.Int32Var(&f.current, "current-replicas", 0, "Leave alone a target that does not have so many `PODS`")
	flags.StringVar(&f.request.ResourceVersion, "resource-version", "", "Leave alone a target that is not at this `VERSION`")
	flags.BoolVar(&f.wait, "wait", true, "Wait until the pods are ready")
	flags.DurationVar(&f.timeout, "timeout", time.Duration(*defaults.ReadyTimeout), "How long each size may take to be ready")
	flags.BoolVar(&f.request.ContinueOnError, "continue-on-error", false, "Go on past a target that fails")
	flags.BoolVar(&f.request.DryRun, "dry-run", false, "Print the diff, and change nothing")
	flags.StringVar(&f.by, "by", "", "Go in steps of `N|P%`: so many pods, or that part of the starting size")
	flags.DurationVar(&f.hold, "hold", time.Duration(*defaults.Hold), "How long each step is watched")
	f.define(command, spec.ChecksHealth)
	return command
}

func (f *scaleFlags) complete(a *app, cmd *cobra.Command, args []string) error {
	r, given := &f.request, cmd.Flags().Changed
	if len(f.files) > 0 && len(args)+len(f.selectors) > 0 {
		return invalid("-f names the targets: leave out the arguments and -l, or leave out -f")
	}
	if r.Targets = workloads(args, f.selectors); len(f.files) > 0 {
		documents, err := input.Read(f.files, a.in)
		if err == nil {
			err = documents.AddTargets(&r.ScaleRequest, *a.kubernetes.Namespace)
		}
		if err != nil {
			return err
		}
	}
	r.Replicas, r.CurrentReplicas, r.Hold = ifGiven(given("replicas"), f.replicas), ifGiven(given("current-replicas"), f.current), ifGiven(given("hold"), spec.Duration(f.hold))
	if r.By, r.NoWait, r.Timeout = spec.Stride(f.by), !f.wait, new(spec.Duration(f.timeout)); r.By == "" && r.Hold == nil {
		r.Judging = spec.Judging{} // those of a Rollout file are for steps
	}
	problems := f.apply(&r.Judging)
	for _, flag := range []string{"by", "resource-version"} {
		if given(flag) && cmd.Flag(flag).Value.String() == "" {
			problems = append(problems, "--"+flag+" is empty: check for an unset variable")
		}
	}
	return verdict.Refusal(spec.CauseInvalid, append(problems, r.Problems()...)...).Err()
}

func ifGiven[T any](given bool, value T) *T {
	if !given {
		return nil
	}
	return &value
}

// workloads reads kubectl's forms: KIND/NAME..., KIND NAME... and KIND,KIND -l SELECTOR. A name alone is a Deployment's.
func workloads(args, selectors []string) (targets []spec.Workload) {
	kind := "deployment"
	if _, isKind := workload.BuiltIn("", cmp.Or(args...)); len(args) > 0 && !strings.Contains(args[0], "/") && (isKind || len(args) > 1 || len(selectors) > 0) {
		kind, args = args[0], args[1:]
	}
	if len(args) == 0 && (len(selectors) > 0 || kind != "deployment") {
		args = []string{""}
	}
	for _, argument := range args {
		kinds, name, hasKind := strings.Cut(argument, "/")
		if !hasKind {
			kinds, name = kind, argument
		}
		for one := range strings.SplitSeq(kinds, ",") {
			targets = append(targets, spec.Workload{Kind: one, Name: name, Selector: strings.Join(selectors, ",")})
		}
	}
	return targets
}

func describeTargets(targets []spec.Workload) string {
	text := targets[0].Kind + "/" + cmp.Or(targets[0].Name, targets[0].Selector)
	if len(targets) > 1 {
		text += fmt.Sprintf(" and %d more", len(targets)-1)
	}
	return text
}

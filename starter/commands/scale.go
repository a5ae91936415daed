package commands

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/workload"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

type scaleFlags struct {
	request           protocol.ScaleRequest
	judging           overrides
	files, selectors  []string
	replicas, current int32
	hold              *spec.Duration
	wait              bool
}

func scaleCommand(a app) *cobra.Command {
	var f scaleFlags
	r := &f.request
	command := adjustmentCommand(&cobra.Command{
		Use:   "scale (KIND/NAME... | KIND -l SELECTOR | -f FILE) --replicas N",
		Short: "Give workloads a size, at once or in judged steps",
		Long: `Give workloads a size, and wait until their pods are ready. It takes Deployments, ReplicaSets,
ReplicationControllers, StatefulSets, custom resources with a scale subresource, and a Job's parallelism.

With --by or --hold, each step is watched like a canary. A failure, or Ctrl-C, goes back to the starting size.`,
		Example: `  serin scale deployment/shop --replicas 6
  serin scale statefulset -l tier=cache --replicas 0 --continue-on-error
  serin scale deployment/shop --replicas 5 --current-replicas 20 --by 25% --hold 2m
  serin scale -f app.yaml --replicas 3 --dry-run`,
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.fillRequest(a, cmd.Flags(), args); err != nil {
				return err
			}
			summary := fmt.Sprintf("%s → %d", describeTargets(r.Targets), *r.Replicas)
			workflow := session.Workflow{Type: protocol.ScaleWorkflow, Summary: summary, Input: r, Connection: &r.Connection}
			return adjust(cmd.Context(), a, workflow, &r.Namespace, r.Judging)
		},
	})
	flags := command.Flags()
	flags.Int32Var(&f.replicas, "replicas", 0, "The new size, in `PODS`")
	flags.StringArrayVarP(&f.selectors, "selector", "l", nil,
		"Scale those of the kind that match this label `SELECTOR`; if it is repeated, all must match")
	flags.StringArrayVarP(&f.files, "filename", "f", nil,
		"Scale the workloads in this `FILE`, or - for stdin; a Rollout also brings its checks")
	flags.Int32Var(&f.current, "current-replicas", 0, "Leave alone a target that does not have so many `PODS`")
	flags.StringVar(&r.ResourceVersion, "resource-version", "", "Leave alone a target that is not at this `VERSION`")
	flags.BoolVar(&f.wait, "wait", true, "Wait until the pods are ready")
	r.Timeout = durationFlag(flags, "timeout", defaults.ReadyTimeout, "How long each size may take to be ready")
	flags.BoolVar(&r.ContinueOnError, "continue-on-error", false, "Go on past a target that fails")
	flags.BoolVar(&r.DryRun, "dry-run", false, "Print the diff, and change nothing")
	flags.StringVar((*string)(&r.By), "by", "", "Go in steps of `N|P%`: so many pods, or that part of the starting size")
	f.hold = durationFlag(flags, "hold", defaults.Hold, "How long each step is watched")
	defineJudging(command, &f.judging, spec.ChecksHealth)
	return command
}

func (f *scaleFlags) fillRequest(a app, flags *pflag.FlagSet, args []string) error {
	r := &f.request
	if len(f.files) > 0 && len(args)+len(f.selectors) > 0 {
		return invalid("-f names the targets: leave out the arguments and -l, or leave out -f")
	}
	r.Targets = workloads(args, f.selectors)
	documents, err := input.Read(f.files, a.stdin)
	if err == nil && len(documents) > 0 {
		err = documents.AddTargets(&r.ScaleRequest, a.clients.namespaceFlag())
	}
	if err != nil {
		return err
	}
	r.Replicas, r.CurrentReplicas = ifGiven(flags, "replicas", &f.replicas), ifGiven(flags, "current-replicas", &f.current)
	r.Hold, r.NoWait = ifGiven(flags, "hold", f.hold), !f.wait
	var judged spec.Rollout
	hasSteps := r.By != "" || r.Hold != nil
	if hasSteps { // a Rollout file's checks are only for steps
		judged.Judging = r.Judging
	}
	problems := f.judging.apply(flags, &judged)
	r.Judging = judged.Judging
	for _, flag := range []string{"by", "resource-version"} {
		if flags.Changed(flag) && flags.Lookup(flag).Value.String() == "" {
			problems = append(problems, "--"+flag+" is empty: check for an unset variable")
		}
	}
	for _, flag := range []string{"warmup", "evidence-timeout"} {
		if flags.Changed(flag) && !hasSteps {
			problems = append(problems, "--"+flag+" applies only while a step is held: add --by or --hold")
		}
	}
	return refuse(append(problems, r.Problems()...)...)
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if !flags.Changed(name) {
		return nil
	}
	return value
}

// workloads reads kubectl's forms: KIND/NAME..., KIND NAME... and KIND,KIND -l SELECTOR. A name alone is a Deployment's.
func workloads(args, selectors []string) (targets []spec.Workload) {
	kind := "deployment"
	_, isKind := workload.BuiltIn("", cmp.Or(args...))
	if len(args) > 0 && !strings.Contains(args[0], "/") && (isKind || len(args) > 1 || len(selectors) > 0) {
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

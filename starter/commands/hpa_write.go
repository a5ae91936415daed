package commands

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// An hpaFlag is a flag of `serin hpa set`. The flag's help says what a new HPA gets without it.
type hpaFlag struct {
	name, usage string
	set         func(settings *spec.HPASettings, value string) error
}

func hpaFlags() []hpaFlag {
	flags := []hpaFlag{
		{"min", "The fewest `PODS` (new: 1)", func(s *spec.HPASettings, v string) error { return parseInto(&s.MinReplicas, wholeNumber, v) }},
		{"max", "The most `PODS` (new: 10)", func(s *spec.HPASettings, v string) error { return parseInto(&s.MaxReplicas, wholeNumber, v) }},
		{"cpu", "The `TARGET` for CPU: a part of the request, as in 70%, or an amount, as in 200m (new: 80%)", resourceSetter("cpu")},
		{"memory", "The `TARGET` for memory: 70%, or 512Mi", resourceSetter("memory")},
		{"name", "The `NAME` of a new HPA (new: the target's, with -hpa)",
			func(s *spec.HPASettings, v string) error { s.Name = v; return nil }},
		{"label", "Set `KEY=VALUE` on the HPA; repeat it for several", func(s *spec.HPASettings, v string) error {
			given, err := labels.ConvertSelectorToLabelsMap(v)
			s.Labels = labels.Merge(s.Labels, given)
			return err
		}},
	}
	return slices.Concat(flags, directionFlags("up", "0s"), directionFlags("down", "300s"))
}

func directionFlags(direction, window string) []hpaFlag {
	rules := func(s *spec.HPASettings) *autoscalingv2.HPAScalingRules {
		field := &s.ScaleDown
		if direction == "up" {
			field = &s.ScaleUp
		}
		*field = cmp.Or(*field, &autoscalingv2.HPAScalingRules{})
		return *field
	}
	policy := func(kind autoscalingv2.HPAScalingPolicyType) func(*spec.HPASettings, string) error {
		return func(s *spec.HPASettings, value string) error { return addPolicy(rules(s), kind, value) }
	}
	prefix, limit := "scale-"+direction+"-", "Scale "+direction+" by at most %s, as `N[/PERIOD]`; 0 removes the policy"
	return []hpaFlag{
		{prefix + "window", "The stabilization window for scaling " + direction + ", as a `DURATION` up to 1h (new: " + window + ")",
			func(s *spec.HPASettings, v string) error {
				return parseInto(&rules(s).StabilizationWindowSeconds, wholeSeconds, v)
			}},
		{prefix + "percent", fmt.Sprintf(limit, "this part of the pods"), policy(autoscalingv2.PercentScalingPolicy)},
		{prefix + "pods", fmt.Sprintf(limit, "so many pods"), policy(autoscalingv2.PodsScalingPolicy)},
		{prefix + "select", "`WHICH` policy counts: max for the larger change, min, or disabled",
			func(s *spec.HPASettings, v string) error { return parseInto(&rules(s).SelectPolicy, selectPolicy, v) }},
	}
}

func parseInto[T any](field **T, parse func(string) (T, error), text string) error {
	value, err := parse(text)
	if err == nil {
		*field = &value
	}
	return err
}

func selectPolicy(text string) (autoscalingv2.ScalingPolicySelect, error) {
	for _, choice := range []autoscalingv2.ScalingPolicySelect{"Max", "Min", "Disabled"} {
		if strings.EqualFold(text, string(choice)) {
			return choice, nil
		}
	}
	return "", errors.New("use max, min or disabled")
}

func hpaSetCommand(a app) *cobra.Command {
	var r protocol.SetHPARequest
	var files []string
	command := adjustmentCommand(&cobra.Command{
		Use:   "set (KIND/NAME | -f FILE)",
		Short: "Create a workload's HPA, or change the one that it has",
		Long:  "Create a workload's HPA, or change the one that it has, whatever its name. What is not mentioned stays as it is.",
		Example: `  serin hpa set deployment/shop --min 2 --max 20 --cpu 70%
  serin hpa set deployment/shop --scale-down-window 10m --scale-down-percent 10/1m --dry-run
  serin hpa set -f hpa.yaml --wait`,
		ValidArgsFunction: a.clients.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			r.HPAs, err = hpaTargets(a, args, files)
			if err != nil {
				return err
			}
			if err := refuse(append(applyHPAFlags(cmd.Flags(), r.HPAs), r.Problems()...)...); err != nil {
				return err
			}
			summary := describeTargets([]spec.Workload{r.HPAs[0].Target})
			workflow := session.Workflow{Type: protocol.SetHPAWorkflow, Summary: summary, Input: &r, Connection: &r.Connection}
			return adjust(cmd.Context(), a, workflow, &r.Namespace, spec.Judging{})
		},
	})
	flags := command.Flags()
	for _, flag := range hpaFlags() {
		flags.StringArray(flag.name, nil, flag.usage)
	}
	flags.StringArrayVarP(&files, "filename", "f", nil, "Set the HPAs, of any version, in this `FILE`, or - for stdin; flags override it")
	flags.BoolVar(&r.Wait, "wait", false, "Wait until the target's ready pods are within the range")
	r.Timeout = durationFlag(flags, "timeout", defaults.ReadyTimeout, "How long --wait lasts")
	flags.BoolVar(&r.DryRun, "dry-run", false, "Print the diff, and change nothing")
	return command
}

func hpaDeleteCommand(a app) *cobra.Command {
	var r protocol.DeleteHPARequest
	var selectors []string
	command := adjustmentCommand(&cobra.Command{
		Use:     "delete (NAME... | -l SELECTOR)",
		Short:   "Delete HPAs; their targets keep the size that they have",
		Example: "  serin hpa delete shop-hpa\n  serin hpa delete deployment/shop --ignore-not-found",
		RunE: func(cmd *cobra.Command, args []string) error {
			r.Names, r.Selector = args, strings.Join(selectors, ",")
			if err := refuse(r.Problems()...); err != nil {
				return err
			}
			summary := cmp.Or(r.Selector, strings.Join(args, ", "))
			workflow := session.Workflow{Type: protocol.DeleteHPAWorkflow, Summary: summary, Input: &r, Connection: &r.Connection}
			return adjust(cmd.Context(), a, workflow, &r.Namespace, spec.Judging{})
		},
	})
	command.Flags().StringArrayVarP(&selectors, "selector", "l", nil, "Delete those that match this label `SELECTOR`")
	command.Flags().BoolVar(&r.IgnoreNotFound, "ignore-not-found", false, "Succeed if there is nothing to delete")
	command.Flags().BoolVar(&r.DryRun, "dry-run", false, "Print what would go, and change nothing")
	return command
}

func hpaTargets(a app, args, files []string) (all []spec.HPASettings, _ error) {
	if len(files) == 0 {
		for _, target := range workloads(args, nil) {
			all = append(all, spec.HPASettings{Target: target, KeepOtherPolicies: true})
		}
		return all, nil
	}
	if len(args) > 0 {
		return nil, invalid("-f names the targets: leave out the arguments, or leave out -f")
	}
	documents, err := input.Read(files, a.stdin)
	if err != nil {
		return nil, err
	}
	return documents.HPAs(a.clients.namespaceFlag())
}

func applyHPAFlags(given *pflag.FlagSet, all []spec.HPASettings) (problems []string) {
	if given.Changed("name") && len(all) > 1 {
		problems = append(problems, "--name is for one HPA: name one target")
	}
	for _, flag := range hpaFlags() {
		for _, value := range given.Lookup(flag.name).Value.(pflag.SliceValue).GetSlice() {
			for i := range all {
				if err := flag.set(&all[i], value); err != nil {
					problems = append(problems, fmt.Sprintf("--%s: %v", flag.name, err))
				}
			}
		}
	}
	return slices.Compact(problems)
}

func wholeNumber(text string) (int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return int32(number), nil
}

func wholeSeconds(text string) (int32, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration%time.Second != 0 || math.Abs(duration.Seconds()) > math.MaxInt32 {
		return 0, fmt.Errorf("%q is not whole seconds: give a number and its unit, such as 30s or 5m", text)
	}
	return int32(duration / time.Second), nil
}

func addPolicy(rules *autoscalingv2.HPAScalingRules, kind autoscalingv2.HPAScalingPolicyType, text string) error {
	amount, period, hasPeriod := strings.Cut(text, "/")
	if kind == autoscalingv2.PercentScalingPolicy {
		amount = strings.TrimSuffix(amount, "%")
	}
	value, err := wholeNumber(amount)
	if err != nil {
		return err
	}
	policy := autoscalingv2.HPAScalingPolicy{Type: kind, Value: value}
	if hasPeriod {
		policy.PeriodSeconds, err = wholeSeconds(period)
		if policy.PeriodSeconds == 0 {
			return cmp.Or(err, errors.New("a period is from 1s to 1800s"))
		}
	}
	sameKind := func(other autoscalingv2.HPAScalingPolicy) bool { return other.Type == kind }
	rules.Policies = append(slices.DeleteFunc(rules.Policies, sameKind), policy)
	return nil
}

// resourceSetter takes a bare whole number for a percentage, as kubectl does.
func resourceSetter(name corev1.ResourceName) func(*spec.HPASettings, string) error {
	return func(settings *spec.HPASettings, text string) error {
		target := autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType}
		if percent, err := wholeNumber(strings.TrimSuffix(text, "%")); err == nil {
			target.AverageUtilization = &percent
		} else {
			amount, err := resource.ParseQuantity(text)
			if _, numberErr := strconv.ParseFloat(text, 64); err != nil || numberErr == nil { // an amount needs its unit
				return fmt.Errorf("%q is not a target: write a whole percentage, as in 70%%, or an amount with its unit, as in 200m or 512Mi", text)
			}
			target = autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: &amount}
		}
		settings.Resources = append(settings.Resources, autoscalingv2.ResourceMetricSource{Name: name, Target: target})
		return nil
	}
}

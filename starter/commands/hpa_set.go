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
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/input"
	"github.com/serin-rollouts/serin/starter/internal/session"
)

// An hpaFlag sets one thing.
type hpaFlag struct {
	name, usage string
	set         func(settings *spec.HPASettings, value string) error
}

func hpaFlags() []hpaFlag {
	flags := []hpaFlag{
		{"min", "The fewest `PODS` (new: 1)", func(s *spec.HPASettings, v string) (err error) { s.MinReplicas, err = wholeNumber(v); return err }},
		{"max", "The most `PODS` (new: 10)", func(s *spec.HPASettings, v string) (err error) { s.MaxReplicas, err = wholeNumber(v); return err }},
		{"cpu", "The `TARGET` for CPU: a part of the request, as in 70%, or an amount, as in 200m (new: 80%)", resourceSetter(corev1.ResourceCPU)},
		{"memory", "The `TARGET` for memory: 70%, or 512Mi", resourceSetter(corev1.ResourceMemory)},
		{"name", "The `NAME` of a new HPA (new: the target's, with -hpa)", func(s *spec.HPASettings, v string) error { s.Name = v; return nil }},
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
	prefix := "scale-" + direction + "-"
	return []hpaFlag{
		{prefix + "window", "The stabilization window for scaling " + direction + ", as a `DURATION` up to 1h (new: " + window + ")", func(s *spec.HPASettings, v string) (err error) {
			rules(s).StabilizationWindowSeconds, err = wholeSeconds(v)
			return err
		}},
		{prefix + "percent", "Scale " + direction + " by at most this part of the pods, as `N[/PERIOD]`; 0 removes the policy", policy(autoscalingv2.PercentScalingPolicy)},
		{prefix + "pods", "Scale " + direction + " by at most so many pods, as `N[/PERIOD]`; 0 removes the policy", policy(autoscalingv2.PodsScalingPolicy)},
		{prefix + "select", "`WHICH` policy counts: max for the larger change, min, or disabled", func(s *spec.HPASettings, v string) error {
			for _, choice := range []autoscalingv2.ScalingPolicySelect{autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect, autoscalingv2.DisabledPolicySelect} {
				if strings.EqualFold(v, string(choice)) {
					rules(s).SelectPolicy = &choice
					return nil
				}
			}
			return errors.New("use max, min or disabled")
		}},
	}
}

func (a *app) hpaSetCommand() *cobra.Command {
	var r protocol.SetHPARequest
	var files []string
	var timeout time.Duration
	command := adjusts(&cobra.Command{
		Use:   "set (KIND/NAME | -f FILE)",
		Short: "Create a workload's HPA, or change the one that it has",
		Long:  "Create a workload's HPA, or change the one that it has, whatever its name. What is not mentioned stays as it is.",
		Example: `  serin hpa set deployment/shop --min 2 --max 20 --cpu 70%
  serin hpa set deployment/shop --scale-down-window 10m --scale-down-percent 10/1m --dry-run
  serin hpa set -f hpa.yaml --wait`,
		ValidArgsFunction: a.completeDeployment,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if r.HPAs, err = a.hpaTargets(args, files); err != nil {
				return err
			}
			r.Timeout = new(spec.Duration(timeout))
			if err := verdict.Refusal(spec.CauseInvalid, append(applyHPAFlags(cmd.Flags(), r.HPAs), r.Problems()...)...).Err(); err != nil {
				return err
			}
			order := session.Order{Workflow: protocol.SetHPAWorkflow, Summary: describeTargets([]spec.Workload{r.HPAs[0].Target}), Request: &r, Connection: &r.Connection}
			return a.adjust(cmd.Context(), order, &r.Namespace, nil)
		},
	})
	flags := command.Flags()
	for _, flag := range hpaFlags() {
		flags.StringArray(flag.name, nil, flag.usage)
	}
	flags.StringArrayVarP(&files, "filename", "f", nil, "Set the HPAs, of any version, in this `FILE`, or - for stdin; flags override it")
	flags.BoolVar(&r.Wait, "wait", false, "Wait until the target's ready pods are within the range")
	flags.DurationVar(&timeout, "timeout", time.Duration(*defaults.ReadyTimeout), "How long --wait lasts")
	flags.BoolVar(&r.DryRun, "dry-run", false, "Print the diff, and change nothing")
	return command
}

func (a *app) hpaTargets(args, files []string) (all []spec.HPASettings, _ error) {
	if len(files) == 0 {
		for _, target := range workloads(args, nil) {
			all = append(all, spec.HPASettings{Target: target, KeepOtherPolicies: true})
		}
		return all, nil
	}
	if len(args) > 0 {
		return nil, invalid("-f names the targets: leave out the arguments, or leave out -f")
	}
	documents, err := input.Read(files, a.in)
	if err != nil {
		return nil, err
	}
	return documents.HPAs(*a.kubernetes.Namespace)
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

func wholeNumber(text string) (*int32, error) {
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%q is not a whole number", text)
	}
	return new(int32(number)), nil
}

func wholeSeconds(text string) (*int32, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration%time.Second != 0 || math.Abs(duration.Seconds()) > math.MaxInt32 {
		return nil, fmt.Errorf("%q is not whole seconds: give a number and its unit, such as 30s or 5m", text)
	}
	return new(int32(duration / time.Second)), nil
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
	policy := autoscalingv2.HPAScalingPolicy{Type: kind, Value: *value}
	if hasPeriod {
		seconds, err := wholeSeconds(period)
		if err != nil {
			return err
		}
		if policy.PeriodSeconds = *seconds; policy.PeriodSeconds == 0 {
			return errors.New("a period is from 1s to 1800s")
		}
	}
	rules.Policies = append(slices.DeleteFunc(rules.Policies, func(other autoscalingv2.HPAScalingPolicy) bool { return other.Type == kind }), policy)
	return nil
}

// resourceSetter takes a bare whole number for a percentage, as kubectl does.
func resourceSetter(name corev1.ResourceName) func(*spec.HPASettings, string) error {
	return func(settings *spec.HPASettings, text string) error {
		target := autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType}
		var err error
		if target.AverageUtilization, err = wholeNumber(strings.TrimSuffix(text, "%")); err != nil {
			amount, err := resource.ParseQuantity(text)
			if _, bare := strconv.ParseFloat(text, 64); err != nil || bare == nil {
				return fmt.Errorf("%q is not a target: write a whole percentage, as in 70%%, or an amount with its unit, as in 200m or 512Mi", text)
			}
			target = autoscalingv2.MetricTarget{Type: autoscalingv2.AverageValueMetricType, AverageValue: &amount}
		}
		settings.Resources = append(settings.Resources, autoscalingv2.ResourceMetricSource{Name: name, Target: target})
		return nil
	}
}

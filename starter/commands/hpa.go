package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

const hpaPollInterval = 5 * time.Second

func hpaCommand(a app) *cobra.Command {
	command := &cobra.Command{
		Use:   "hpa",
		Short: "Show, explain, set and delete HorizontalPodAutoscalers",
		Long:  "Show, explain, set and delete HorizontalPodAutoscalers. Wherever an HPA is named, its target will do: deployment/shop.",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	command.AddCommand(hpaGetCommand(a), hpaExplainCommand(a), hpaSetCommand(a), hpaWaitCommand(a), hpaDeleteCommand(a))
	return command
}

// hpaQuery is the flags that choose HPAs.
type hpaQuery struct {
	selectors     []string
	allNamespaces bool
}

func (q *hpaQuery) define(command *cobra.Command) {
	command.Flags().StringArrayVarP(&q.selectors, "selector", "l", nil, "Only those that match this label `SELECTOR`")
	command.Flags().BoolVarP(&q.allNamespaces, "all-namespaces", "A", false, "Those of every namespace")
}

func (q *hpaQuery) run(ctx context.Context, c *clients, names []string) (*kube.Client, survey.Found, error) {
	client, namespace, err := c.cluster()
	if err != nil {
		return nil, survey.Found{}, err
	}
	query := survey.Query{Names: names, Selector: strings.Join(q.selectors, ","), OrTarget: true}
	if !q.allNamespaces {
		query.Namespace = namespace
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	found, err := query.Run(ctx, client)
	return client, found, client.Refusal("", err)
}

func hpaGetCommand(a app) *cobra.Command {
	var query hpaQuery
	command := &cobra.Command{
		Use:     "get [NAME...]",
		Short:   "List HPAs, or with -o print them whole",
		Example: "  serin hpa get -A\n  serin hpa get deployment/shop -o yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, found, err := query.run(cmd.Context(), a.clients, args)
			if err != nil {
				return err
			}
			for _, hpa := range found.Chosen {
				hpa.APIVersion, hpa.Kind, hpa.ManagedFields = "autoscaling/v2", "HorizontalPodAutoscaler", nil
			}
			whole := list[*autoscale.HPA]{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, nonNil(found.Chosen)}
			return a.out.printList(whole, len(found.Chosen), "HPAs", view.HPAs(found.Chosen, query.allNamespaces, time.Now()))
		},
	}
	query.define(command)
	return command
}

func hpaExplainCommand(a app) *cobra.Command {
	var query hpaQuery
	var watch bool
	controller := autoscale.DefaultController
	command := &cobra.Command{
		Use:   "explain [NAME...]",
		Short: "Show an HPA's arithmetic, and why it is not scaling",
		Long: "Go through HPAs as their controller does, and show each pod's usage, the arithmetic, and what keeps one from scaling.\n" +
			"It changes nothing, and exits 0 whatever it finds.",
		Example: "  serin hpa explain deployment/shop --watch\n  serin hpa explain -A -o json | jq '.items[] | select(.obstacles != [])'",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := interruptible(cmd.Context())
			defer stop()
			shown := ""
			err := wait.PollUntilContextCancel(ctx, hpaPollInterval, true, func(ctx context.Context) (done bool, _ error) {
				explained, err := query.explain(ctx, a.clients, args, controller)
				switch text := cmp.Or(view.Explanations(a.out.stdout, explained), "No HPAs found.\n"); {
				case watch && ctx.Err() != nil, err != nil && shown == "":
					return true, err
				case err != nil:
					a.out.say("%v", err)
				case text != shown:
					shown = text
					return !watch, printExplanations(a.out, explained, text, watch)
				}
				return false, nil
			})
			if watch && ctx.Err() != nil {
				return nil
			}
			return err
		},
	}
	query.define(command)
	flags := command.Flags()
	flags.BoolVarP(&watch, "watch", "w", false, "Look again every "+hpaPollInterval.String()+", and print what has changed")
	flags.Float64Var(&controller.Tolerance, "tolerance", controller.Tolerance, "The controller's flag of that name, if your cluster sets it")
	flags.DurationVar(&controller.CPUInitialization, "cpu-initialization-period", controller.CPUInitialization, "Likewise")
	flags.DurationVar(&controller.InitialReadinessDelay, "initial-readiness-delay", controller.InitialReadinessDelay, "Likewise")
	return command
}

func (q *hpaQuery) explain(ctx context.Context, c *clients, names []string, config autoscale.Controller) ([]autoscale.Explanation, error) {
	if config.Tolerance < 0 || config.Tolerance >= 1 {
		return nil, invalid("--tolerance is %g: write it as a fraction, such as 0.1", config.Tolerance)
	}
	client, found, err := q.run(ctx, c, names)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return survey.Explain(ctx, client, found.All, sets.New(found.Chosen...).Has, config), nil
}

func printExplanations(out *printer, explained []autoscale.Explanation, text string, watch bool) error {
	if watch && out.format == "yaml" {
		if _, err := fmt.Fprintln(out.stdout, "---"); err != nil {
			return err
		}
	}
	if watch {
		text = time.Now().Format(time.TimeOnly) + "\n" + text + "\n"
	}
	return out.printf(list[autoscale.Explanation]{Items: explained}, "%s", text)
}

func hpaWaitCommand(a app) *cobra.Command {
	var timeout time.Duration
	command := adjustmentCommand(&cobra.Command{
		Use:     "wait NAME",
		Short:   "Wait until the target's ready pods are within the HPA's range",
		Example: "  serin hpa wait deployment/shop --timeout 2m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return invalid("--timeout must be above 0s, such as 5m")
			}
			client, found, err := new(hpaQuery).run(cmd.Context(), a.clients, args)
			if err != nil {
				return err
			}
			began, hpa := time.Now(), found.Chosen[0]
			ending, err := awaitRange(cmd.Context(), client, hpa, timeout)
			if err != nil {
				return client.Refusal("HPA "+hpa.Name, err)
			}
			took := spec.Duration(time.Since(began).Round(time.Millisecond))
			return a.out.printAdjustment(spec.Adjustment{Outcome: ending.Outcome, Cause: ending.Cause, Reason: ending.Reason, Duration: took})
		},
	})
	command.Flags().DurationVar(&timeout, "timeout", time.Duration(*defaults.ReadyTimeout), "Give up after this long, and exit 7")
	return command
}

// awaitRange waits through an outage, since the watches resume by themselves.
func awaitRange(ctx context.Context, client *kube.Client, hpa *autoscale.HPA, timeout time.Duration) (*verdict.Verdict, error) {
	followed, err := survey.FollowRange(ctx, client, hpa.Namespace, hpa.Name)
	if err != nil {
		return nil, err
	}
	defer followed.WatchSet.Close()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		within, err := followed.WatchSet.Current()
		if within {
			within, err = followed.Within(ctx)
		}
		if _, isVerdict := errors.AsType[*verdict.Verdict](err); isVerdict || apierrors.IsForbidden(err) {
			return nil, err
		}
		if within {
			return verdict.New(spec.Verified, spec.CausePassed, "%s", followed.State), nil
		}
		select {
		case <-ctx.Done():
			return verdict.New(spec.TimedOut, spec.CauseNotReady, "after %s %s: see `serin hpa explain %s -n %s`",
				spec.Duration(timeout), followed.State, hpa.Name, hpa.Namespace), nil
		case <-followed.WatchSet.Changed:
		case <-time.After(hpaPollInterval):
		}
	}
}

package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/autoscale"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/survey"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
	"github.com/serin-rollouts/serin/starter/internal/view"
)

const (
	readTimeout  = time.Minute
	explainEvery = 5 * time.Second
)

// hpaQuery is the arguments and flags that choose HPAs.
type hpaQuery struct {
	survey.Query
	selectors  []string
	everywhere bool
}

func (q *hpaQuery) define(command *cobra.Command) {
	command.Flags().StringArrayVarP(&q.selectors, "selector", "l", nil, "Only those that match this label `SELECTOR`")
	command.Flags().BoolVarP(&q.everywhere, "all-namespaces", "A", false, "Those of every namespace")
}

func (q *hpaQuery) run(ctx context.Context, a *app, names []string) (*kube.Client, survey.Found, error) {
	client, namespace, err := a.cluster()
	if err != nil {
		return nil, survey.Found{}, err
	}
	if q.Names, q.Selector, q.OrTarget = names, strings.Join(q.selectors, ","), true; !q.everywhere {
		q.Namespace = namespace
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	found, err := q.Run(ctx, client)
	return client, found, client.Refusal("", err)
}

func (a *app) hpaGetCommand() *cobra.Command {
	var query hpaQuery
	command := &cobra.Command{
		Use:     "get [NAME...]",
		Short:   "List HPAs, or with -o print them whole",
		Example: "  serin hpa get -A\n  serin hpa get deployment/shop -o yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			_, found, err := query.run(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			for _, hpa := range found.Chosen {
				hpa.APIVersion, hpa.Kind, hpa.ManagedFields = "autoscaling/v2", "HorizontalPodAutoscaler", nil
			}
			whole := struct {
				metav1.TypeMeta
				list[*autoscale.HPA]
			}{metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, list[*autoscale.HPA]{append([]*autoscale.HPA{}, found.Chosen...)}}
			return a.print(whole, func() error {
				if len(found.Chosen) == 0 {
					a.say("No HPAs found.")
					return nil
				}
				return view.HPAs(a.out, found.Chosen, query.everywhere, time.Now())
			})
		},
	}
	query.define(command)
	return command
}

func (a *app) hpaExplainCommand() *cobra.Command {
	var query hpaQuery
	var watch bool
	controller := autoscale.DefaultController
	command := &cobra.Command{
		Use:     "explain [NAME...]",
		Short:   "Show an HPA's arithmetic, and why it is not scaling",
		Long:    "Go through HPAs as their controller does, and show each pod's usage, the arithmetic, and what keeps one from scaling.\nIt changes nothing, and exits 0 whatever it finds.",
		Example: "  serin hpa explain deployment/shop --watch\n  serin hpa explain -A -o json | jq '.items[] | select(.obstacles != [])'",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			for shown := ""; ; {
				explained, err := query.explain(ctx, a, args, controller)
				text := cmp.Or(view.Explanations(a.out, explained), "No HPAs found.\n")
				switch {
				case watch && ctx.Err() != nil:
					return nil
				case err != nil && shown == "":
					return err
				case err != nil:
					a.say("%v", err)
				case text != shown:
					if err := a.printExplanations(explained, text, watch); err != nil || !watch {
						return err
					}
					shown = text
				}
				select {
				case <-ctx.Done():
				case <-time.After(explainEvery):
				}
			}
		},
	}
	query.define(command)
	flags := command.Flags()
	flags.BoolVarP(&watch, "watch", "w", false, "Look again every "+explainEvery.String()+", and print what has changed")
	flags.Float64Var(&controller.Tolerance, "tolerance", controller.Tolerance, "The controller's flag of that name, if your cluster sets it")
	flags.DurationVar(&controller.CPUInitialization, "cpu-initialization-period", controller.CPUInitialization, "Likewise")
	flags.DurationVar(&controller.InitialReadinessDelay, "initial-readiness-delay", controller.InitialReadinessDelay, "Likewise")
	return command
}

func (q *hpaQuery) explain(ctx context.Context, a *app, names []string, controller autoscale.Controller) ([]autoscale.Explanation, error) {
	if controller.Tolerance < 0 || controller.Tolerance >= 1 {
		return nil, invalid("--tolerance is %g: write it as a fraction, such as 0.1", controller.Tolerance)
	}
	client, found, err := q.run(ctx, a, names)
	if err != nil {
		return nil, err
	}
	chosen := map[*autoscale.HPA]bool{}
	for _, hpa := range found.Chosen {
		chosen[hpa] = true
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return survey.Explain(ctx, client, found.All, func(hpa *autoscale.HPA) bool { return chosen[hpa] }, controller), nil
}

func (a *app) printExplanations(explained []autoscale.Explanation, text string, watch bool) error {
	if watch && a.format == "yaml" {
		if _, err := fmt.Fprintln(a.out, "---"); err != nil {
			return err
		}
	}
	return a.print(list[autoscale.Explanation]{explained}, func() error {
		if watch {
			text = time.Now().Format(time.TimeOnly) + "\n" + text + "\n"
		}
		_, err := io.WriteString(a.out, text)
		return err
	})
}

func (a *app) hpaWaitCommand() *cobra.Command {
	var timeout time.Duration
	command := adjusts(&cobra.Command{
		Use:     "wait NAME",
		Short:   "Wait until the target's ready pods are within the HPA's range",
		Example: "  serin hpa wait deployment/shop --timeout 2m",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if timeout <= 0 {
				return invalid("--timeout must be above 0s, such as 5m")
			}
			client, found, err := new(hpaQuery).run(cmd.Context(), a, args)
			if err != nil {
				return err
			}
			began, hpa := time.Now(), found.Chosen[0]
			ending, err := awaitRange(cmd.Context(), client, hpa, timeout)
			if err != nil {
				return client.Refusal("HPA "+hpa.Name, err)
			}
			a.exitCode = ending.Outcome.ExitCode()
			return a.printAdjustment(spec.Adjustment{
				Outcome: ending.Outcome, Cause: ending.Cause, Reason: ending.Reason, Duration: spec.Duration(time.Since(began).Round(time.Millisecond)),
			})
		},
	})
	command.Flags().DurationVar(&timeout, "timeout", time.Duration(*defaults.ReadyTimeout), "Give up after this long, and exit 7")
	return command
}

// awaitRange sits out an outage, since the watches resume by themselves.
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
			return verdict.New(spec.TimedOut, spec.CauseNotReady, "after %s %s: see `serin hpa explain %s -n %s`", spec.Duration(timeout), followed.State, hpa.Name, hpa.Namespace), nil
		case <-followed.WatchSet.Changed:
		case <-time.After(explainEvery):
		}
	}
}

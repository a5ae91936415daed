package plan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/observe"
	"github.com/serin-rollouts/serin/internal/owned"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// dryRuns asks the API server whether it would accept each of the rollout's writes.
type dryRuns struct{ *draft }

// planExpiry goes on with a warning if the Job cannot be created.
func (p dryRuns) planExpiry(ctx context.Context) error {
	if p.result.Canary == nil {
		return nil
	}
	job := p.target.Expiry(p.result.Canary)
	lacking, err := p.client.Lacking(ctx, p.target.Namespace,
		[]kube.Need{{Group: "batch", Resource: "jobs", Name: job.Name, Verbs: strings.Fields("get create patch delete")}})
	if err != nil {
		return err
	}
	why := "it lacks the permissions " + strings.Join(lacking, "; ")
	if len(lacking) == 0 {
		err := tryCreate(ctx, p.client.BatchV1().Jobs(p.target.Namespace), job)
		if !kube.Permanent(err) {
			p.result.Expiry = job.Name
			return kube.FailedTo("try to create Job "+job.Name, err)
		}
		why = "the cluster rejects it: " + p.quote(err.Error())
	}
	p.warnings = append(p.warnings, "if this rollout loses its worker, the canary serves on unwatched: "+
		"Serin cannot create the Job that would remove it, as "+why)
	return nil
}

// tryRoutes returns what the server has against any step's rules, such as there being too many.
func (p dryRuns) tryRoutes(ctx context.Context) (rejections []string, _ error) {
	for _, routed := range p.result.Routes {
		if routed.IsOwn() { // tryCreates has tried it
			continue
		}
		live := p.cluster.Routes[slices.IndexFunc(p.cluster.Routes, func(r *route.Route) bool { return r.Ref() == routed.Ref })]
		for _, split := range trialSplits(p.result.Stages) {
			rules, _ := live.Apply(routed.Backends, split) // canary.NewPlan has refused a route that does not send to stable
			before, after := live.Document(live.Current()), live.Document(rules)
			stored, err := kube.TryPatchTo(ctx, observe.Routes(p.client, routed.Ref), routed.Name, before, after)
			switch {
			case kube.Permanent(err):
				rejections = append(rejections, fmt.Sprintf("the cluster rejects the canary in %s: %s", routed, p.quote(err.Error())))
			case err != nil:
				return nil, kube.FailedTo("try to change "+routed.String(), err)
			case !stored.InForce(routed.Backends, split):
				rejections = append(rejections,
					fmt.Sprintf("an admission webhook changes the weights in %s: exempt the field manager serin, or use --traffic pods", routed))
			}
		}
	}
	return slices.Compact(rejections), nil
}

// trialSplits are the first and the last weight, and each header.
func trialSplits(stages []Stage) (splits []route.Split) {
	for i, stage := range stages {
		if stage.Split.Header.Name != "" || i == 0 || i == len(stages)-1 {
			splits = append(splits, stage.Split)
		}
	}
	return splits
}

// storedForm is the template after the server's defaults and webhooks: what is tested, and what is promoted.
func (p dryRuns) storedForm(ctx context.Context, edited corev1.PodTemplateSpec) (corev1.PodTemplateSpec, error) {
	stable, deployments := p.cluster.Stable, p.client.AppsV1().Deployments(p.target.Namespace)
	var stored *appsv1.Deployment
	var err error
	if p.request.Promote.UpdatesStable() {
		stored, err = kube.TryPatch(ctx, deployments, stable.Name, kube.Set(edited, "spec", "template"))
	} else { // the caller may have no right to write stable
		twin := &appsv1.Deployment{ObjectMeta: p.target.Metadata(p.target.CanaryName(), stable.Labels), Spec: *stable.Spec.DeepCopy()}
		twin.Annotations, twin.Spec.Template = stable.Annotations, edited
		stored, err = deployments.Create(ctx, twin, kube.DryRun)
	}
	if kube.Answered(err) && kube.Permanent(err) {
		message := template.Pair{Old: stable.Spec.Template, New: edited}.Redact(err.Error())
		return edited, verdict.Refusal(spec.CauseInvalid, "the cluster rejects the new template: "+words.Line(message, kube.LongestMessage))
	}
	if err != nil {
		return edited, kube.FailedTo("try the new template", err)
	}
	return stored.Spec.Template, nil
}

// tryCreates returns what the server has against the rollout's objects.
func (p dryRuns) tryCreates(ctx context.Context, lease *coordinationv1.Lease) (rejections []string, failure error) {
	plan, namespace := p.result.Plan, p.target.Namespace
	ctx = kube.WithWarnings(ctx, func(text string) {
		if warning := "the cluster warns: " + p.quote(text); !slices.Contains(p.warnings, warning) {
			p.warnings = append(p.warnings, warning)
		}
	})
	note := func(kind, name string, err error) {
		switch {
		case apierrors.IsAlreadyExists(err):
			rejections = append(rejections, fmt.Sprintf("%s %s exists and is not this rollout's, so Serin will not touch it: rename or delete it",
				kind, name))
		case kube.Permanent(err):
			rejections = append(rejections, fmt.Sprintf("the cluster rejects %s %s: %s", kind, name, p.quote(err.Error())))
		case err != nil:
			failure = kube.FailedTo("try to create "+kind+" "+name, err)
		}
	}
	note("Lease", lease.Name, tryCreate(ctx, p.client.CoordinationV1().Leases(namespace), lease))
	if plan.Canary != nil {
		note("Deployment", plan.Canary.Name, tryCreate(ctx, p.client.AppsV1().Deployments(namespace), plan.Canary))
	}
	if plan.HPA != nil {
		note("HPA", plan.HPA.Name, tryCreate(ctx, p.client.AutoscalingV2().HorizontalPodAutoscalers(namespace), plan.HPA))
	}
	for _, object := range plan.Objects {
		note(object.Kind, object.Name, owned.TryObject(ctx, p.client, namespace, object))
	}
	for i, config := range plan.Configs[:len(p.cluster.Configs)] { // the command tries those of Secrets
		copied := config.CopyFor(p.target, p.result.Labels, p.cluster.Configs[i].Wanted)
		note("ConfigMap", config.Copy, tryCreate(ctx, p.client.CoreV1().ConfigMaps(namespace), copied))
	}
	for _, job := range plan.Jobs {
		note("Job", job.Name, tryCreate(ctx, p.client.BatchV1().Jobs(namespace), &job))
	}
	for _, hook := range plan.Hooks {
		if err := tryCreate(ctx, p.client.BatchV1().Jobs(namespace), &hook.Job); !apierrors.IsAlreadyExists(err) {
			note("hook", hook.Name, err)
		}
	}
	return rejections, failure
}

func tryCreate[T metav1.Object](ctx context.Context, objects kube.Objects[T], object T) error {
	_, err := objects.Create(ctx, object, kube.DryRun)
	return err
}

// quote makes a message of the API server safe to show.
func (p dryRuns) quote(message string) string {
	return words.Line(p.result.Stable.Templates.Redact(message), kube.LongestMessage)
}

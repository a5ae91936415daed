package activities

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/ownership"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

var dryRun = metav1.CreateOptions{FieldManager: ownership.Manager, DryRun: []string{metav1.DryRunAll}}

func (p *planning) writesStable() bool {
	return p.request.Promote == spec.PromoteAuto || p.request.Promote == spec.PromoteManual
}

// needs covers the whole rollout, so that no permission turns out to be missing in the rollback.
func (p *planning) needs(plan canary.Plan) []kube.Need {
	need := func(group, resource, name, verbs string) kube.Need {
		return kube.Need{Group: group, Resource: resource, Name: name, Verbs: strings.Fields(verbs)}
	}
	const hpas = "horizontalpodautoscalers"
	needs := []kube.Need{
		need("apps", "deployments", "", "get list watch"),
		need("apps", "replicasets", "", "list watch"),
		need("", "pods", "", "list watch"),
		need("coordination.k8s.io", "leases", p.target.LockName(), "get list watch create patch delete"),
	}
	if p.writesStable() {
		needs = append(needs, need("apps", "deployments", p.target.Deployment, "patch"))
	}
	for _, config := range plan.Configs {
		needs = append(needs, need("", "configmaps", "", "get create delete"))
		if p.writesStable() {
			needs = append(needs, need("", "configmaps", config.Name, "patch"), need("", "configmaps", p.target.SavedName(config.Name), "patch"))
		}
	}
	if p.request.Undo {
		return needs
	}
	needs = append(needs, need("apps", "deployments", p.target.CanaryName(), "create patch delete"), need("", "services", "", "list"), need("autoscaling", hpas, "", "list"))
	if plan.HPA != nil {
		needs = append(needs, need("autoscaling", hpas, p.target.CanaryName(), "get watch create patch delete"))
	}
	if plan.HoldFloor {
		needs = append(needs, need("autoscaling", hpas, plan.Stable.HPA, "get patch"))
	}
	for _, service := range plan.Services {
		needs = append(needs, need("", "services", service.Name, "get create delete"))
	}
	for _, policy := range plan.Policies {
		needs = append(needs, need("networking.k8s.io", "networkpolicies", policy.Name, "get create delete"))
	}
	for _, grant := range plan.Grants {
		needs = append(needs, need(route.Grants.Group, route.Grants.Resource, grant.Name, "get create delete"))
	}
	if len(plan.Jobs) > 0 {
		needs = append(needs, need("batch", "jobs", "", "get list watch create delete"))
	}
	return needs
}

func (p *planning) checkPermissions(ctx context.Context, plan canary.Plan, otherProblems []string) error {
	needs := map[string][]kube.Need{p.target.Namespace: p.needs(plan)}
	for _, routed := range plan.Routes {
		needs[routed.Namespace] = append(needs[routed.Namespace], kube.Need{
			Group: routed.Resource().Group, Resource: routed.Resource().Resource, Name: routed.Name, Verbs: strings.Fields("get list watch patch"),
		})
	}
	var problems []string
	for _, namespace := range slices.Sorted(maps.Keys(needs)) {
		lacking, err := p.client.Lacking(ctx, namespace, needs[namespace])
		if err != nil {
			return err
		}
		if len(lacking) > 0 {
			problems = append(problems, fmt.Sprintf("%s lacks these permissions in namespace %s: %s: %s",
				cmp.Or(p.result.User, "this user"), namespace, strings.Join(slices.Compact(lacking), "; "), kube.PermissionsHint))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return verdict.Refusal(spec.CauseForbidden, append(problems, otherProblems...)...)
}

// storedForm is the template after the server's defaults and webhooks: what is tested, and what is promoted.
func (p *planning) storedForm(ctx context.Context, edited corev1.PodTemplateSpec) (corev1.PodTemplateSpec, error) {
	stable, deployments := p.around.Stable, p.client.AppsV1().Deployments(p.target.Namespace)
	var stored *appsv1.Deployment
	var err error
	if p.writesStable() {
		stored, err = kube.TryPatch(ctx, deployments, stable.Name, kube.Set(edited, "spec", "template"))
	} else { // the caller may have no right to write stable
		twin := &appsv1.Deployment{ObjectMeta: p.target.Metadata(p.target.CanaryName(), stable.Labels), Spec: *stable.Spec.DeepCopy()}
		twin.Annotations, twin.Spec.Template = stable.Annotations, edited
		stored, err = deployments.Create(ctx, twin, dryRun)
	}
	if kube.Answered(err) && kube.Permanent(err) {
		message := template.Pair{Old: stable.Spec.Template, New: edited}.Redact(err.Error())
		return edited, verdict.Refusal(spec.CauseInvalid, "the cluster rejects the new template: "+words.Line(message, longestMessage))
	}
	if err != nil {
		return edited, failedTo("try the new template", err)
	}
	return stored.Spec.Template, nil
}

// tryCreates returns what the server has against the rollout's objects.
func (p *planning) tryCreates(ctx context.Context, lease *coordinationv1.Lease) (rejections []string, failure error) {
	plan, namespace := p.result.Plan, p.target.Namespace
	ctx = kube.WithWarnings(ctx, func(text string) {
		if text = "the cluster warns: " + words.Line(plan.Stable.Templates.Redact(text), longestMessage); !slices.Contains(p.warnings, text) {
			p.warnings = append(p.warnings, text)
		}
	})
	note := func(kind, name string, err error) {
		switch {
		case apierrors.IsAlreadyExists(err):
			rejections = append(rejections, fmt.Sprintf("%s %s exists and is not this rollout's, so Serin will not touch it: rename or delete it", kind, name))
		case kube.Permanent(err):
			rejections = append(rejections, fmt.Sprintf("the cluster rejects %s %s: %s", kind, name, words.Line(plan.Stable.Templates.Redact(err.Error()), longestMessage)))
		case err != nil:
			failure = failedTo("try to create "+kind+" "+name, err)
		}
	}
	note("Lease", lease.Name, tryCreate(ctx, p.client.CoordinationV1().Leases(namespace), lease))
	if plan.Canary != nil {
		note("Deployment", plan.Canary.Name, tryCreate(ctx, p.client.AppsV1().Deployments(namespace), plan.Canary))
	}
	if plan.HPA != nil {
		note("HPA", plan.HPA.Name, tryCreate(ctx, p.client.AutoscalingV2().HorizontalPodAutoscalers(namespace), plan.HPA))
	}
	for _, service := range plan.Services {
		note("Service", service.Name, tryCreate(ctx, p.client.CoreV1().Services(namespace), &service))
	}
	for _, policy := range plan.Policies {
		note("NetworkPolicy", policy.Name, tryCreate(ctx, p.client.NetworkingV1().NetworkPolicies(namespace), &policy))
	}
	for _, grant := range plan.Grants {
		note("ReferenceGrant", grant.Name, tryCreate(ctx, grants(p.client, namespace), grant))
	}
	for i, config := range plan.Configs {
		note("ConfigMap", config.Copy, tryCreate(ctx, p.client.CoreV1().ConfigMaps(namespace), copyOf(p.target, p.result.Labels, config, p.around.Configs[i].Wanted)))
	}
	for _, job := range plan.Jobs {
		note("Job", job.Name, tryCreate(ctx, p.client.BatchV1().Jobs(namespace), &job))
	}
	return rejections, failure
}

func tryCreate[T metav1.Object](ctx context.Context, objects kube.Objects[T], object T) error {
	_, err := objects.Create(ctx, object, dryRun)
	return err
}

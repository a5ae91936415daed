package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/route"
	"github.com/serin-rollouts/serin/internal/settings"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// missesFreezes reports that the namespace's freezes cannot be read, and nobody has chosen to go on without them.
func (d *draft) missesFreezes() bool { return d.settings.Hidden && !d.own.Force }

// needs covers the whole rollout, so that no permission turns out to be missing in the rollback.
func (d *draft) needs(plan canary.Plan) []kube.Need {
	need := func(group, resource, name, verbs string) kube.Need {
		return kube.Need{Group: group, Resource: resource, Name: name, Verbs: strings.Fields(verbs)}
	}
	const hpas = "horizontalpodautoscalers"
	needs := []kube.Need{
		need("apps", "deployments", "", "get list watch"),
		need("apps", "replicasets", "", "list watch"),
		need("", "pods", "", "list watch"),
		need("coordination.k8s.io", "leases", d.target.LockName(), "get list watch create patch delete"),
	}
	if d.request.Promote.UpdatesStable() {
		needs = append(needs, need("apps", "deployments", d.target.Deployment, "patch"))
	}
	if d.held != nil && !d.request.Undo {
		needs = append(needs, need("apps", "deployments", d.target.Deployment, "patch"), need("apps", "replicasets", "", "patch delete"))
	}
	if d.request.Promote.UpdatesStable() && !d.request.Undo && ptr.Deref(d.request.Bake, 0) > 0 { // to mark a revision that fails its bake
		needs = append(needs, need("apps", "replicasets", "", "patch"))
	}
	if d.missesFreezes() {
		needs = append(needs, need("", "configmaps", settings.ConfigMap, "get"))
	}
	for _, config := range plan.Configs {
		resource := strings.ToLower(config.KindName()) + "s"
		needs = append(needs, need("", resource, "", "get create delete"))
		if d.request.Promote.UpdatesStable() {
			needs = append(needs, need("", resource, config.Name, "patch"), need("", resource, d.target.SavedName(config.Name), "patch"))
		}
		if d.request.Promote.UpdatesStable() && config.Kind == template.Secret {
			needs = append(needs, need("", "configmaps", d.target.SavedSecretsName(), "get create patch"))
		}
	}
	if len(d.request.Origin.Delivery.New) > 0 {
		needs = append(needs, need("", "configmaps", d.target.HolderName(), "get create delete"))
	}
	if d.request.Undo {
		return needs
	}
	needs = append(needs, need("apps", "deployments", d.target.CanaryName(), "create patch delete"),
		need("", "services", "", "list"), need("autoscaling", hpas, "", "list"))
	if plan.HPA != nil {
		needs = append(needs, need("autoscaling", hpas, d.target.CanaryName(), "get watch create patch delete"))
	}
	if plan.HoldsMinReplicas {
		needs = append(needs, need("autoscaling", hpas, plan.Stable.HPA, "get patch"))
	}
	for _, object := range plan.Objects {
		kind, _ := object.FindKind() // the planner has made it from a known one
		needs = append(needs, need(kind.Resource.Group, kind.Resource.Resource, object.Name, "get create delete"))
	}
	if len(plan.Jobs)+len(plan.Hooks) > 0 {
		needs = append(needs, need("batch", "jobs", "", "get list watch create delete"))
	}
	return needs
}

func (d *draft) checkPermissions(ctx context.Context, plan canary.Plan, otherProblems []string) error {
	needs := map[string][]kube.Need{d.target.Namespace: d.needs(plan)}
	for _, routed := range plan.Routes {
		needs[routed.Namespace] = append(needs[routed.Namespace], kube.Need{
			Group: routed.Resource().Group, Resource: routed.Resource().Resource, Name: routed.Name, Verbs: strings.Fields("get list watch patch"),
		})
		if bindings := route.TargetGroupBindings; routed.HasTargetGroups() {
			needs[routed.Namespace] = append(needs[routed.Namespace],
				kube.Need{Group: bindings.Group, Resource: bindings.Resource, Verbs: strings.Fields("list watch")})
		}
	}
	var problems []string
	for _, namespace := range slices.Sorted(maps.Keys(needs)) {
		lacking, err := d.client.Lacking(ctx, namespace, needs[namespace])
		if err != nil {
			return err
		}
		fix := kube.PermissionsHint
		if d.missesFreezes() && namespace == d.target.Namespace {
			fix += ". To go on without the freezes and checks of ConfigMap " + settings.ConfigMap + ", give --force"
		}
		if len(lacking) > 0 {
			problems = append(problems, fmt.Sprintf("%s lacks these permissions in namespace %s: %s: %s",
				cmp.Or(d.result.User, "this user"), namespace, strings.Join(slices.Compact(lacking), "; "), fix))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	return verdict.Refusal(spec.CauseForbidden, append(problems, otherProblems...)...)
}

package plan

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// planUndo chooses the revision, and what becomes of its configuration.
func (p reader) planUndo(ctx context.Context) (template.Edited, error) {
	sets, err := p.replicaSets(ctx)
	if err != nil {
		return template.Edited{}, kube.FailedTo("list ReplicaSets", err)
	}
	to, err := chooseRevision(p.cluster.Stable, sets, p.request)
	if err != nil {
		return template.Edited{}, err
	}
	p.result.UndoesTo = to.Number
	edited := template.Edited{Template: template.Of(to.Set)}
	if unused := unusedAfter(p.cluster.Stable.Spec.Template.Spec, edited.Template.Spec); len(unused) > 0 {
		p.warn("revision %d does not use %s, which an undo leaves in place. If a rollout has created them, and Helm has not adopted them since, "+
			"delete them, with their Roles and RoleBindings, or Helm 3 would later adopt their present content", to.Number, words.List(unused))
	}
	used, err := p.readSavedConfigs(ctx, edited.Template.Spec)
	var checksums *corev1.ConfigMap
	if err == nil && len(template.Checksums(edited.Template)) > 0 {
		checksums, err = kube.GetIfThere(ctx, p.client.CoreV1().ConfigMaps(p.target.Namespace), p.target.SavedChecksumsName())
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return edited, kube.FailedTo("read the saved configuration", err)
	}
	p.undo = p.target.UndoConfigs(p.cluster.Stable, to, used, canary.SameChecksumsIn(checksums, p.cluster.Stable))
	if err != nil {
		p.undo.Risks = append(p.undo.Risks,
			"without the right to get its ConfigMaps or Secrets, Serin cannot tell whether that revision had other content in them")
	}
	for _, risk := range p.undo.Risks {
		if p.request.Force {
			p.warnings = append(p.warnings, risk)
		} else {
			p.undo.Problems = append(p.undo.Problems, risk+": release that revision's manifests, or restore only its template with --force")
		}
	}
	return edited, nil
}

// unusedAfter names the Secrets and the ServiceAccount that the pods have now, and will not have then.
func unusedAfter(now, then corev1.PodSpec) (unused []string) {
	for _, name := range template.Names(&now, template.Secret) {
		if !template.Uses(then, template.Secret, *name) && !slices.Contains(unused, "Secret "+*name) {
			unused = append(unused, "Secret "+*name)
		}
	}
	if account := now.ServiceAccountName; account != "" && account != "default" && account != then.ServiceAccountName {
		unused = append(unused, "ServiceAccount "+account)
	}
	return unused
}

// readForUndo reads what the earlier version must still fit.
func (p reader) readForUndo(ctx context.Context) error {
	services, err := p.client.CoreV1().Services(p.target.Namespace).List(ctx, metav1.ListOptions{})
	p.cluster.Services, p.cluster.Restored = services.Items, p.undo.Live
	switch {
	case apierrors.IsForbidden(err):
		p.warnings = append(p.warnings, "without the right to list Services, Serin did not check that they still fit that revision")
	case err != nil:
		return kube.FailedTo("list Services", err)
	}
	if len(p.cluster.Restored) == 0 {
		return nil
	}
	return p.readUsers(ctx)
}

func chooseRevision(stable *appsv1.Deployment, sets []appsv1.ReplicaSet, request protocol.Request) (template.Revision, error) {
	undoes := request.Member.Undoes
	all := template.Revisions(stable, sets)
	slices.Reverse(all)
	latest := func(matches func(template.Revision) bool) (template.Revision, bool) {
		if i := slices.IndexFunc(all, matches); i >= 0 {
			return all[i], true
		}
		return template.Revision{}, false
	}
	chosen, found := template.Previous(stable, sets)
	missing := stable.Name + " has no earlier ReplicaSet to go back to"
	switch number := request.ToRevision; {
	case undoes.To != "" && !template.PromotedIn(template.SetsOf(all), undoes.To).Has(stable.Spec.Template):
		return chosen, verdict.Refusal(spec.CauseStableChanged, "someone has changed "+stable.Name+" since its release promoted it")
	case undoes.To != "":
		chosen, found = latest(func(r template.Revision) bool { return template.Digest(template.Of(r.Set)) == undoes.From })
	case number != 0:
		chosen, found = latest(func(r template.Revision) bool { return r.Number == number })
		missing = fmt.Sprintf("%s has no ReplicaSet of revision %d", stable.Name, number)
	case !found:
		if _, others := latest(func(r template.Revision) bool { return !template.IsCurrent(stable, r.Set) }); others {
			missing += " that was not withdrawn"
		}
	}
	if !found {
		return chosen, verdict.New(spec.Refused, spec.CauseNotFound, "%s: name one of `kubectl -n %s rollout history deployment/%s` "+
			"with --to-revision, or release the version that you want with `serin rollout`", missing, stable.Namespace, stable.Name)
	}
	return chosen, nil
}

// readSavedConfigs reads only those Secrets that a promotion has listed as saved.
func (p reader) readSavedConfigs(ctx context.Context, pod corev1.PodSpec) (used []canary.UsedConfig, err error) {
	for _, name := range template.Names(&pod, template.ConfigMap) {
		if config := (canary.UsedConfig{Kind: template.ConfigMap, Name: *name}); !slices.Contains(used, config) {
			used = append(used, config)
		}
	}
	if len(template.Names(&pod, template.Secret)) > 0 {
		list, err := kube.GetIfThere(ctx, p.client.CoreV1().ConfigMaps(p.target.Namespace), p.target.SavedSecretsName())
		if err != nil {
			return nil, err
		}
		for _, name := range canary.SavedSecretsIn(list, p.cluster.Stable) {
			if template.Uses(pod, template.Secret, name) {
				used = append(used, canary.UsedConfig{Kind: template.Secret, Name: name})
			}
		}
	}
	for i := range used {
		config, configs := &used[i], kube.Configs(p.client, used[i].Kind, p.target.Namespace)
		config.Saved, err = kube.GetIfThere(ctx, configs, p.target.SavedName(config.Name))
		if err == nil && config.Saved != nil {
			config.Live, err = kube.GetIfThere(ctx, configs, config.Name)
		}
		if err != nil {
			return used[:i], err
		}
	}
	return used, nil
}

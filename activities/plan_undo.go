package activities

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
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// planUndo chooses the revision, and what becomes of its configuration.
func (p *planning) planUndo(ctx context.Context) (template.Edited, error) {
	sets, err := p.replicaSets(ctx)
	if err != nil {
		return template.Edited{}, failedTo("list ReplicaSets", err)
	}
	to, err := p.chooseRevision(sets)
	if err != nil {
		return template.Edited{}, err
	}
	p.result.UndoesTo = to.Number
	edited := template.Edited{Template: template.Of(to.Set)}
	used, err := p.readSavedConfigs(ctx, edited.Template.Spec)
	var checksums *corev1.ConfigMap
	if err == nil && len(template.Checksums(edited.Template)) > 0 {
		checksums, err = configIfThere(ctx, p.client.CoreV1().ConfigMaps(p.target.Namespace), p.target.SavedChecksumsName())
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return edited, failedTo("read the saved configuration", err)
	}
	p.undo = p.target.UndoConfigs(p.around.Stable, to, used, canary.SameChecksumsIn(checksums, p.around.Stable))
	if err != nil {
		p.undo.Risks = append(p.undo.Risks, "without the right to get ConfigMaps, Serin cannot tell whether that revision had other content in them")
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

// readAroundUndo reads what the earlier version must still fit.
func (p *planning) readAroundUndo(ctx context.Context) error {
	services, err := p.client.CoreV1().Services(p.target.Namespace).List(ctx, metav1.ListOptions{})
	switch p.around.Services, p.around.Restored = services.Items, p.undo.Live; {
	case apierrors.IsForbidden(err):
		p.warnings = append(p.warnings, "without the right to list Services, Serin did not check that they still fit that revision")
	case err != nil:
		return failedTo("list Services", err)
	}
	if len(p.around.Restored) == 0 {
		return nil
	}
	return p.readUsers(ctx)
}

func (p *planning) chooseRevision(sets []appsv1.ReplicaSet) (template.Revision, error) {
	stable, undoes := p.around.Stable, p.request.Member.Undoes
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
	switch number := p.request.ToRevision; {
	case undoes.To != "" && template.Digest(stable.Spec.Template) != undoes.To:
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

func (p *planning) readSavedConfigs(ctx context.Context, pod corev1.PodSpec) (used []canary.UsedConfig, err error) {
	configs := p.client.CoreV1().ConfigMaps(p.target.Namespace)
	for _, name := range template.ConfigMaps(&pod) {
		if slices.ContainsFunc(used, func(config canary.UsedConfig) bool { return config.Name == *name }) {
			continue
		}
		config := canary.UsedConfig{Name: *name}
		if config.Saved, err = configIfThere(ctx, configs, p.target.SavedName(*name)); err == nil && config.Saved != nil {
			config.Live, err = configIfThere(ctx, configs, *name)
		}
		if err != nil {
			return nil, err
		}
		used = append(used, config)
	}
	return used, nil
}

func configIfThere(ctx context.Context, configs kube.Objects[*corev1.ConfigMap], name string) (*corev1.ConfigMap, error) {
	config, err := configs.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return config, err
}

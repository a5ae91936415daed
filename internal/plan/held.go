package plan

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/gitops"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// readHold takes the running ReplicaSet for stable, if the Deployment is held. All that follows then plans as for any other.
func (p reader) readHold(ctx context.Context) error {
	live, name := p.cluster.Stable, p.target.Deployment
	if watched := p.request.Origin.Watched; watched != "" {
		if template.Digest(live.Spec.Template) != watched || !gitops.StateOf(live).WantsRollout() {
			return verdict.New(spec.Unchanged, spec.CauseNoChange, "the template of %s that the watcher saw no longer waits", name)
		}
	}
	if gitops.OptedIn(live) && p.request.Promote == spec.PromoteExternal {
		return verdict.New(spec.Refused, spec.CauseInvalid, "%s has the label %s=%s, so the template that your tool applies is held "+
			"for a canary anyway: leave out --promote external", name, gitops.Label, gitops.Auto)
	}
	if p.request.Waiting && live.Spec.Paused && !gitops.IsHeld(live) {
		return verdict.New(spec.Refused, spec.CauseUnsafe, "someone has paused %s, and Serin leaves that pause alone: "+
			"give it to Serin with `kubectl -n %s annotate --overwrite deployment/%[1]s %[3]s=%[4]s`",
			name, live.Namespace, gitops.StatusKey, gitops.Waiting)
	}
	if p.request.Waiting && !gitops.HoldsTemplate(live) {
		return verdict.Refusal(spec.CauseInvalid, spec.NothingToRelease)
	}
	if !gitops.IsHeld(live) {
		return nil
	}
	sets, err := p.replicaSets(ctx)
	if err != nil {
		return kube.FailedTo("list ReplicaSets", err)
	}
	p.held, p.cluster.Stable = live, gitops.AsItRuns(live, gitops.RunningSet(live, sets))
	neverRan := gitops.HoldsTemplate(live) && template.Digest(p.cluster.Stable.Spec.Template) != template.Digest(live.Spec.Template)
	if neverRan && p.request.Undo && p.request.ToRevision == 0 {
		return verdict.New(spec.Refused, spec.CauseUnsafe, "%s holds a template that was never promoted, and an undo would take back "+
			"revision %d, which serves: to drop the held template, revert it where it was made; to go further back, give --to-revision",
			name, template.RevisionOf(p.cluster.Stable))
	}
	if neverRan && !p.request.Waiting {
		p.warn("%s holds a template that its pods do not run, and a promotion replaces that: `serin rollout %[1]s` alone would test it", name)
	}
	return nil
}

// warnOfHold lists what the hold cannot protect. The rollout posts that on the Deployment, where such teams look.
func (p reader) warnOfHold(ctx context.Context, tested corev1.PodTemplateSpec) error {
	templates := template.Pair{Old: p.cluster.Stable.Spec.Template, New: tested}
	p.result.HoldWarnings = gitops.TemplateWarnings(p.held, templates)
	for _, name := range gitops.Dropped(templates) {
		config, err := kube.GetIfThere(ctx, p.client.CoreV1().ConfigMaps(p.target.Namespace), name)
		if apierrors.IsForbidden(err) {
			continue
		}
		if err != nil {
			return kube.FailedTo("read ConfigMap "+name, err)
		}
		if warning := gitops.PruningWarning(p.held, name, config); warning != "" {
			p.result.HoldWarnings = append(p.result.HoldWarnings, warning)
		}
	}
	p.warnings = append(p.warnings, p.result.HoldWarnings...)
	return nil
}

package plan

import (
	"context"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// planCreation is for a target that is missing, and whose file says how to make it.
func (p planning) planCreation(ctx context.Context) error {
	if problems := p.request.Problems(); len(problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, problems...)
	}
	if err := p.checkCalendar(ctx, false); err != nil {
		return err
	}
	wanted := p.request.Origin.Create.DeepCopy()
	edited := template.Edit(wanted.Spec.Template, p.request.Rollout)
	if len(edited.Problems) > 0 {
		return verdict.Refusal(spec.CauseInvalid, edited.Problems...)
	}
	wanted.Name, wanted.Namespace, wanted.Spec.Template = p.target.Deployment, p.target.Namespace, edited.Template
	if err := p.read.readConfigs(ctx, edited.Template); err != nil {
		return err
	}
	switch {
	case p.request.Promote != spec.PromoteAuto:
		return verdict.New(spec.Refused, spec.CauseNotFound,
			"namespace %s has no Deployment %s, and --promote %s, or noUpdate, forbids creating it: "+
				"check --namespace and --context", wanted.Namespace, wanted.Name, p.request.Promote)
	case len(p.cluster.Configs) > 0:
		return verdict.New(spec.Refused, spec.CauseInvalid,
			"%s does not exist yet, so no canary can test ConfigMap %s: apply that first", wanted.Name, p.cluster.Configs[0].Wanted.Name)
	}
	if err := p.checkPermissions(ctx, canary.Plan{}, nil); err != nil {
		return err
	}
	if err := p.checkLock(ctx); err != nil {
		return err
	}
	stored, err := p.client.AppsV1().Deployments(p.target.Namespace).Create(ctx, wanted, kube.DryRun)
	if refusal := verdict.In(p.client.Refusal("namespace "+p.target.Namespace, err)); refusal != nil {
		refusal.Reason = template.Pair{New: edited.Template}.Redact(refusal.Reason)
		return refusal
	} else if err != nil {
		return kube.FailedTo("try to create "+wanted.Name, err)
	}
	p.result.Create, p.result.Labels, p.result.Stable = wanted, wanted.Labels, canary.StableOf(stored,
		template.Pair{New: stored.Spec.Template})
	p.result.Stable.UID = "" // that of a dry run
	p.result.Notes = []string{wanted.Name + " does not exist, so it is created, with no canary"}
	for _, container := range stored.Spec.Template.Spec.Containers {
		p.result.Changes = append(p.result.Changes, spec.Change{Field: "containers[" + container.Name + "].image", To: container.Image})
	}
	return nil
}

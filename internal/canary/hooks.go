package canary

import (
	"k8s.io/apimachinery/pkg/labels"

	"github.com/serin-rollouts/serin/internal/protocol"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/words"
)

const (
	// HooksLabel is on a hook's Job and pods, and has their group. They have no label of a rollout, since they outlast it.
	HooksLabel = "serin.dev/hooks-of"
	// AttemptKey is the annotation that holds the attempt by which a hook's Job was created.
	AttemptKey = "serin.dev/attempt"
)

// HookName names the Job of a hook by a digest of the release.
func HookName(group, digest string) string { return derive(group, "hook-"+digest) }

// HookCopyName names the copy of a hook's own ConfigMap or Secret. The chart's name may be in use by stable.
func (t Target) HookCopyName(name string) string { return derive(name, t.ID+"-hook") }

// deriveHooks leaves each Job to stable as its owner, as the record that it has run.
func deriveHooks(p *planner) {
	hooks := p.request.Origin.Hooks
	var names []string
	for _, hook := range hooks.Jobs {
		job, group := hook.Job.DeepCopy(), labels.Set{HooksLabel: derive(hooks.Group, "chart")}
		job.ObjectMeta = ownedBy(p.Stable, job.Name)
		job.Labels = labels.Merge(withoutTracking(hook.Job.Labels), group)
		job.Annotations = labels.Merge(withoutTracking(hook.Job.Annotations), labels.Set{AttemptKey: hooks.Attempt})
		job.Spec.Template.Labels = labels.Merge(job.Spec.Template.Labels, group)
		job.Spec.TTLSecondsAfterFinished = nil
		for _, object := range p.request.Origin.Delivery.ForHooks {
			template.Rename(&job.Spec.Template.Spec, object.Kind, object.Name, p.target.HookCopyName(object.Name))
		}
		p.plan.Hooks, names = append(p.plan.Hooks, protocol.Hook{Name: hook.Name, Job: *job}), append(names, hook.Name)
	}
	if len(names) > 0 {
		p.note("Before the canary, Serin runs %s, which no rollback undoes: %s", words.Count(len(names), "pre-upgrade hook"), words.List(names))
		p.note("%s", HooksRunAgain)
	}
}

// HooksRunAgain is said in the plan, and again in the result.
const HooksRunAgain = "The later `helm upgrade` runs the pre-upgrade hooks again, unless you give it --no-hooks, " +
	"which skips its post-upgrade hooks too"

package plan

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// unchanged is the verdict on a request for the template that stable has. If its pods do not all run that yet, the plan says so too.
func (p planning) unchanged() error {
	stable := p.cluster.Stable
	if tags := p.pulledAnew(); len(tags) > 0 && !p.request.Force {
		return verdict.New(spec.Refused, spec.CauseUnsafe,
			"%s already has this template, and pulls %s at each start, so Serin cannot tell whether "+
				"there is new content to release: name it by digest, as IMAGE@sha256:…, or accept it as unchanged with --force",
			stable.Name, words.List(tags))
	}
	if health.Desired(stable) > 0 && !health.RolledOut(stable, 0) {
		p.result.RollingOut = true
		p.result.Stable = canary.StableOf(stable, template.Pair{Old: stable.Spec.Template, New: stable.Spec.Template})
	}
	for _, object := range p.request.Origin.Delivery.New {
		p.warn("%s is not created, as no pod changes: apply it with your own tool", object)
	}
	if len(p.request.Origin.Hooks.Jobs) > 0 {
		p.warn("no hook is run for %s, as no pod changes", stable.Name)
	}
	p.warnings = append(p.warnings, canary.UnchangedWarnings(stable)...)
	return verdict.New(spec.Unchanged, spec.CauseNoChange, "%s already has this template, so no pod was restarted", stable.Name)
}

// pulledAnew lists the images that the request names by a tag which the next pod may find moved.
func (p planning) pulledAnew() (tags []string) {
	request := p.request
	for _, container := range template.Containers(&p.cluster.Stable.Spec.Template.Spec) {
		isNamed := request.Template != nil || request.Image == container.Image || request.Images[container.Name] != ""
		if isNamed && container.ImagePullPolicy == corev1.PullAlways && !strings.Contains(container.Image, "@") {
			tags = append(tags, container.Image)
		}
	}
	return tags
}

package activities

import (
	"context"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/serin-rollouts/serin/internal/canary"
	"github.com/serin-rollouts/serin/internal/health"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/internal/words"
	"github.com/serin-rollouts/serin/spec"
)

// unchanged is the verdict on a request for the template that stable has. If its pods do not all run that yet, the plan says so too.
func (p *planning) unchanged() error {
	stable := p.around.Stable
	if tags := p.pulledAnew(); len(tags) > 0 && !p.request.Force {
		return verdict.New(spec.Refused, spec.CauseUnsafe, "%s already has this template, and pulls %s at each start, so Serin cannot tell whether "+
			"there is new content to release: name it by digest, as IMAGE@sha256:…, or accept it as unchanged with --force", stable.Name, words.List(tags))
	}
	if health.Desired(stable) > 0 && !health.RolledOut(stable, 0) {
		p.result.RollingOut = true
		p.result.Stable = canary.Stable{
			UID: stable.UID, Selector: metav1.FormatLabelSelector(stable.Spec.Selector), Replicas: health.Desired(stable), Ready: stable.Status.ReadyReplicas,
			Templates: template.Pair{Old: stable.Spec.Template, New: stable.Spec.Template},
		}
	}
	p.warnings = append(p.warnings, canary.UnchangedWarnings(stable)...)
	return verdict.New(spec.Unchanged, spec.CauseNoChange, "%s already has this template, so no pod was restarted", stable.Name)
}

// pulledAnew lists the images that the request names by a tag which the next pod may find moved.
func (p *planning) pulledAnew() (tags []string) {
	request := p.request
	for _, container := range template.Containers(&p.around.Stable.Spec.Template.Spec) {
		isNamed := request.Template != nil || request.Image == container.Image || request.Images[container.Name] != ""
		if isNamed && container.ImagePullPolicy == corev1.PullAlways && !strings.Contains(container.Image, "@") {
			tags = append(tags, container.Image)
		}
	}
	return tags
}

// AwaitRolledOut waits for an update that Serin did not begin. It fails if the pods are at fault, or none becomes ready for the ready timeout.
func (a *Activities) AwaitRolledOut(ctx context.Context, subject Subject) error {
	_, err := a.awaitReplacement(ctx, subject, 0, func(r *replacement, stable *appsv1.Deployment) (bool, error) {
		if _, err := r.sight(stable); err != nil {
			return false, err
		}
		// The restarts of a pod that serves again are no news.
		if fault := health.FirstFault(slices.DeleteFunc(r.newest(stable), health.Serving)); fault != nil {
			return false, r.explain(ctx, fault)
		}
		return false, nil
	})
	return err
}

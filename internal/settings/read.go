// Package settings reads what a namespace and a Deployment say about their rollouts, and lays a request over that.
package settings

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/serin-rollouts/serin/internal/kube"
	"github.com/serin-rollouts/serin/internal/manifest"
	"github.com/serin-rollouts/serin/internal/verdict"
	"github.com/serin-rollouts/serin/spec"
)

// The places of settings, each a Rollout's spec in YAML.
const (
	ConfigMap    = "serin-defaults"
	ConfigMapKey = "spec"
	Annotation   = "serin.dev/spec"
)

// Source is one place with its settings.
type Source struct {
	Name    string
	Rollout spec.Rollout
}

// Sources are in the order in which they apply: a later one counts only where the earlier ones are silent.
type Sources struct {
	List []Source
	// Hidden is set if the caller may not read the ConfigMap.
	Hidden bool
}

// Read refuses settings that are wrong, so that a typing error never turns a check off.
func Read(ctx context.Context, client *kube.Client, deployment *appsv1.Deployment) (sources Sources, _ error) {
	var problems []string
	add := func(name, text string) {
		rollout, found := parse(name, text)
		sources.List, problems = append(sources.List, Source{name, rollout}), append(problems, found...)
	}
	if text, has := deployment.Annotations[Annotation]; has {
		add("annotation "+Annotation, text)
	}
	defaults, err := kube.GetIfThere(ctx, client.CoreV1().ConfigMaps(deployment.Namespace), ConfigMap)
	sources.Hidden = apierrors.IsForbidden(err)
	if err != nil && !sources.Hidden {
		return sources, kube.FailedTo("read ConfigMap "+ConfigMap, err)
	}
	if err == nil && defaults != nil {
		text, has := defaults.Data[ConfigMapKey]
		add("ConfigMap "+ConfigMap, text)
		if !has {
			problems = append(problems, fmt.Sprintf("ConfigMap %s has no key %s: put the settings under that key", ConfigMap, ConfigMapKey))
		}
	}
	return sources, verdict.Refusal(spec.CauseInvalid, problems...).Err()
}

func parse(name, text string) (rollout spec.Rollout, _ []string) {
	document, problems := manifest.ReadValue(name, text)
	if document != nil {
		problems = document.Decode(&rollout)
	}
	if rollout.HasChange() || !rollout.At.IsZero() {
		problems = append(problems, manifest.Problem{File: name, Text: "settings say how to release, and not what or when: " +
			"leave out image, images, env, template, configMaps and at"})
	}
	if slices.ContainsFunc(rollout.Notify, spec.Notification.HasSecretURL) {
		problems = append(problems, manifest.Problem{File: name, Text: "a notification's url is a secret: name a variable under urlFrom"})
	}
	return rollout, problems.Lines()
}

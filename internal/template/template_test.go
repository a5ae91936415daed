package template_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/fixture"
	"github.com/serin-rollouts/serin/internal/template"
	"github.com/serin-rollouts/serin/spec"
)

func pod(t *testing.T, containers string) (parsed corev1.PodTemplateSpec) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte("spec: {containers: ["+containers+"]}"), &parsed))
	return parsed
}

func TestBareImageAndEnvGoToTheContainerOfThatRepository(t *testing.T) {
	current := pod(t, `{name: proxy, image: "host:5000/proxy"},
		{name: app, image: "host:5000/app@sha256:1", env: [{name: A, valueFrom: {}}, {name: B, value: $(A)}]}`)
	untouched := *current.DeepCopy()

	edited := template.Edit(current, spec.Rollout{Image: "host:5000/app:2", Env: map[string]string{"A": "1", "C": "3"}})

	assert.Empty(t, edited.Problems)
	assert.Equal(t, pod(t, `{name: proxy, image: "host:5000/proxy"},
		{name: app, image: "host:5000/app:2", env: [{name: A, value: "1"}, {name: B, value: $(A)}, {name: C, value: "3"}]}`), edited.Template)
	assert.Equal(t, untouched, current)
}

func TestAmbiguousEditsAreRefused(t *testing.T) {
	twins := pod(t, `{name: web, image: "app:1"}, {name: jobs, image: "app:1"}, {name: proxy, image: "proxy:1"}`)
	for want, rollout := range map[string]spec.Rollout{
		"which container gets app:2": {Image: "app:2"},
		"which container gets --env": {Env: map[string]string{"A": "1"}},
		"is given two images":        {Image: "proxy:2", Images: map[string]string{"proxy": "proxy:3"}},
	} {
		problems := template.Edit(twins, rollout).Problems
		require.Len(t, problems, 1, want)
		assert.Contains(t, problems[0], want)
	}
}

func TestChangesHideEnvValuesWhereverTheyAppear(t *testing.T) {
	pair := template.Pair{
		Old: pod(t, `{name: app, image: "app:1", env: [{name: PIN, value: "1"}]}`),
		New: pod(t,
			`{name: app, image: "app:2", args: [--key=hunter2hunter2], env: [{name: PIN, value: "2"}, {name: KEY, value: hunter2hunter2}]}`),
	}

	changes, err := pair.Changes()

	require.NoError(t, err)
	assert.Equal(t, []spec.Change{
		{Field: "containers[app].image", From: "app:1", To: "app:2"},
		{Field: "containers[app].args", To: `["--key=(hidden)"]`},
		{Field: "containers[app].env[KEY].value", To: "(hidden)"},
		{Field: "containers[app].env[PIN].value", From: "(hidden)", To: "(hidden)"},
	}, changes)
}

func TestWhichTellsTheTestedTemplateFromSomeoneElses(t *testing.T) {
	stamped := func(template corev1.PodTemplateSpec, value string) corev1.PodTemplateSpec {
		template.Annotations = map[string]string{"stamp": value}
		return template
	}
	v1, v2 := pod(t, `{name: app, image: "app:1"}`), pod(t, `{name: app, image: "app:2"}`)
	pair := template.Pair{Old: v1, New: v2}

	assert.Equal(t, template.Old, pair.Which(v1))
	assert.Equal(t, template.New, pair.Which(stamped(v2, "by a chart")))
	assert.Equal(t, template.Other, pair.Which(stamped(v1, "restarted")))
	assert.Equal(t, template.Other, template.Pair{Old: v1, New: stamped(v1, "a")}.Which(stamped(v1, "b")))
}

func TestUnnamedImageGoesToTheSidecarThatRunsItsRepository(t *testing.T) {
	pod := fixture.Parse[corev1.PodTemplateSpec](t, `spec: {containers: [{name: shop, image: "shop:v1"}],
		initContainers: [{name: proxy, image: "proxy:1", restartPolicy: Always}, {name: migrate, image: "shop:v1"}]}`)

	for image, want := range map[string][]string{
		"proxy:2": {"shop:v1", "proxy:2"}, "shop:v2": {"shop:v2", "proxy:1"}, "till:1": {"till:1", "proxy:1"},
	} {
		edited := template.Edit(pod, spec.Rollout{Image: image}).Template.Spec

		assert.Equal(t, want, []string{edited.Containers[0].Image, edited.InitContainers[0].Image})
	}
}

func TestUnnamedImageReplacesOneWhoseTagIsNotValid(t *testing.T) {
	for _, placeholder := range []string{"shop:${TAG}", "shop:"} {
		edited := template.Edit(pod(t, `{name: proxy, image: "proxy:1"}, {name: app, image: "`+placeholder+`"}`), spec.Rollout{Image: "shop:v2"})
		assert.Equal(t, pod(t, `{name: proxy, image: "proxy:1"}, {name: app, image: "shop:v2"}`), edited.Template, placeholder)
	}
}

package commands

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/starter/internal/input"
)

const (
	argoRollout = `{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: shop}, spec: {restartAt: now,
  selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: shop}]}},
  strategy: {canary: {analysis: {templates: [{templateName: up, clusterScope: true}]}}}}}`
	argoTemplate = `{apiVersion: argoproj.io/v1alpha1, kind: ClusterAnalysisTemplate, metadata: {name: up},
  spec: {metrics: [{name: up, provider: {web: {url: "http://status"}}}]}}`
	flaggerCanary = `{apiVersion: flagger.app/v1beta1, kind: Canary, metadata: {name: blog-release, namespace: prod},
  spec: {targetRef: {kind: Deployment, name: blog}, analysis: {stepWeights: [5]}}}`
	blogDeployment = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: blog},
  spec: {template: {spec: {containers: [{name: app, image: blog}]}}}}`
)

func joined(documents ...string) string { return strings.Join(documents, "\n---\n") }

func runInit(stdin string, args ...string) (stdout, stderr string, _ error) {
	var out, remarks strings.Builder
	root := rootCommand(strings.NewReader(stdin), &printer{stdout: &out, stderr: &remarks}, nil)
	root.SetArgs(append([]string{"init", "-f", "-"}, args...))
	err := root.Execute()
	return out.String(), remarks.String(), err
}

func load(t *testing.T, text, name string) (*input.Rollout, error) {
	t.Helper()
	documents, err := input.Read([]string{"-"}, strings.NewReader(text))
	require.NoError(t, err)
	return documents.Rollout(name, "")
}

func TestInitFindsTemplatesInAFolder(t *testing.T) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "up.yaml"), []byte(argoTemplate), 0o600))

	for _, format := range []string{"yaml", "json"} {
		stdout, stderr, err := runInit(argoRollout, "-f", folder, "-o", format)

		require.NoError(t, err)
		assert.Contains(t, stderr, "Note: stdin:1: spec.restartAt left out")
		assert.Equal(t, format == "json", json.Valid([]byte(stdout)))
		rollout, err := load(t, stdout, "")
		require.NoError(t, err)
		assert.Empty(t, rollout.Problems())
		assert.Equal(t, "http://status", rollout.Request.Checks[0].HTTP.URL)
		assert.Equal(t, "shop", rollout.Request.Template.Spec.Containers[0].Image)
	}
}

func TestInitChoosesByName(t *testing.T) {
	for name, source := range map[string]string{"shop": "Rollout shop", "blog": "Canary blog-release", "blog-release": "Canary blog-release"} {
		stdout, _, err := runInit(joined(argoRollout, argoTemplate, flaggerCanary), name)

		require.NoError(t, err)
		assert.Contains(t, stdout, "# Converted from "+source+".")
	}
}

func TestInitPrintsNothingWhenItRefuses(t *testing.T) {
	for _, test := range []struct{ stdin, args, problem string }{
		{argoRollout, "", "ClusterAnalysisTemplate up is not in the input"},
		{joined(argoRollout, flaggerCanary), "", "name one, as in `serin init shop -f …`"},
		{flaggerCanary, "shop", "nothing to convert for shop"},
		{joined(flaggerCanary, flaggerCanary), "blog", "a second Canary for blog"},
		{flaggerCanary, "-n test", "is in namespace prod"},
		{blogDeployment, "", "there is no Argo Rollout, Flagger Canary or KanaryDeployment"},
	} {
		stdout, stderr, err := runInit(test.stdin, strings.Fields(test.args)...)

		assert.ErrorContains(t, err, test.problem)
		assert.Empty(t, stdout+stderr)
	}
}

func TestInitStillConvertsKanary(t *testing.T) {
	stdout, _, err := runInit(readFile(t, repository+"examples/kanary.yaml"))

	require.NoError(t, err)
	assert.Contains(t, stdout, "keeps Kanary's names")
}

func TestRolloutSaysToConvertAnotherToolsObject(t *testing.T) {
	for _, text := range []string{argoRollout, joined(blogDeployment, flaggerCanary)} {
		_, err := load(t, text, "")
		assert.ErrorContains(t, err, "convert it with `serin init -f`")
	}

	_, err := load(t, joined(argoRollout, blogDeployment), "blog")
	assert.NoError(t, err, "the Rollout is for another workload")
	converted, _, err := runInit(flaggerCanary)
	require.NoError(t, err)
	_, err = load(t, joined(converted, blogDeployment, flaggerCanary), "")
	assert.NoError(t, err, "the converted file is given too")
}

package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/serin-rollouts/serin/spec"
)

func TestIdenticalManifestIsUnchangedAndOtherDifferencesAreListed(t *testing.T) {
	s := openShop(t)
	s.patch(`{"spec": {"template": {"metadata": {"annotations": {"restarted": "today"}},
		"spec": {"containers": [{"name": "shop", "env": [{"name": "DEBUG", "value": "1"}]}]}}}}`)
	s.awaitRolledOut()
	export, err := json.Marshal(s.before)
	require.NoError(t, err)
	s.manifest.Spec.Replicas = new(int32(9))

	status := s.release(s.asFile(
		`{apiVersion: v1, kind: Service, metadata: {name: shop},
			spec: {selector: {app: shop}, ports: [{name: http, port: 80, targetPort: http}]}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: added}}`,
		`{apiVersion: v1, kind: Service, metadata: {name: added}}`,
		`{apiVersion: v1, kind: Secret, metadata: {name: db}}`,
	)).ends(spec.Unchanged, spec.CauseNoChange)

	assert.Equal(t, []spec.Unapplied{
		{
			Object: spec.Object{APIVersion: "v1", Kind: "ServiceAccount", Namespace: s.namespace, Name: "added"},
			State:  "not compared: no right to read it",
		},
		{Object: spec.Object{APIVersion: "v1", Kind: "Service", Namespace: s.namespace, Name: "added"}, State: "new"},
		{
			Object: spec.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: s.namespace, Name: "shop"},
			State:  "differs", Fields: []string{"spec.replicas"},
		},
	}, status.NotApplied)
	assert.NotContains(t, lines(status.Warnings), "Secret", "the pods do not use it")
	assert.Empty(t, s.release(s.file("export.json", `{"apiVersion": "apps/v1", "kind": "DeploymentList", "items": [`+string(export)+`]}`)).
		ends(spec.Unchanged, spec.CauseNoChange).NotApplied)
	s.assertUntouched()
	s.manifest.Name = "new"
	s.release(s.asFile()).isRefused(spec.CauseNotFound, "Helm could not adopt")
}

const chart = `
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Values.config }}}
data: {DELAY_MS: "{{ .Values.delay }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: shop, image: "{{ .Values.image }}", envFrom: [{configMapRef: {name: {{ .Values.config }}}}]}]
`

func TestHelmGoesOnAfterAPromotion(t *testing.T) {
	takesLong(t)
	s := newShop(t)
	if _, err := exec.LookPath("helm"); err != nil {
		t.Skip("needs helm")
	}
	folder := filepath.Dir(s.file("Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"))
	require.NoError(t, os.Mkdir(filepath.Join(folder, "templates"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "templates", "all.yaml"), []byte(chart), 0o600))
	with := func(verb, values string) string { return runHelm(s, verb, "shop", folder, "--set", values) }
	with("install", "config=a,delay=0,image="+image("v1"))

	for _, values := range []string{
		"config=a,delay=1,image=" + image("v2"), "config=a,delay=2,image=" + image("v2"), "config=b,delay=2,image=" + image("v2"),
	} {
		s.awaitRolledOut()
		rendered := s.file("rendered.yaml", with("template", values))
		assert.Empty(t, s.release(rendered).isPromoted().NotApplied)
		s.assertNoPodRestartsAt(func() { with("upgrade", values) })
		s.release(rendered).ends(spec.Unchanged, spec.CauseNoChange)
	}

	with("upgrade", "config=b,delay=3,image="+image("v3"))
	s.awaitRolledOut()
	s.release(s.file("rendered.yaml", with("template", "config=b,delay=4,image="+image("v2")))).isPromoted()
	runHelm(s, "rollback", "shop", "1")
	s.assertRuns("v1")
}

func TestInitWritesARolloutThatFits(t *testing.T) {
	r := openRoutedShop(t)
	r.autoscale(4, 8)

	file := r.serin("init", "shop").exits(0).stdout.String()

	for _, found := range []string{"httproute/shop", "HPA production", "http_requests_total"} {
		assert.Contains(t, file, found)
	}
	dryRun := r.serin("rollout", "-f", r.file("rollout.yaml", file), "--image", image("v2"), "--dry-run", "-o", "json")
	assert.Equal(t, spec.TrafficRoute, dryRun.ends(spec.Planned, spec.CausePassed).Traffic)
}

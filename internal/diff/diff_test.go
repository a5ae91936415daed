package diff_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/diff"
	"github.com/serin-rollouts/serin/spec"
)

func podWithPasswords(t *testing.T) (pod corev1.PodSpec) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(`containers:
- name: app
  command: [/bin/shop, hunter2]
  args: [--password=hunter2, --token, hunter2, -v, -phunter2, -Ddb.key=hunter2, "--key hunter2", KEY=hunter2]
  env: [{name: KEY, value: hunter2}]
  lifecycle: {preStop: {exec: {command: ["leave hunter2"]}}}
  livenessProbe: {exec: {command: [sh, -c, "ping hunter2"]}}
  readinessProbe: {httpGet: {port: 80, httpHeaders: [{name: Authorization, value: hunter2}]}}
`), &pod))
	return pod
}

func TestCommandLinesShowOnlyTheProgramAndItsFlags(t *testing.T) {
	changes, err := diff.Between(corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}, podWithPasswords(t))

	require.NoError(t, err)
	assert.Equal(t, []spec.Change{
		{
			Field: "containers[app].args",
			To:    `["--password=(hidden)","--token","(hidden)","-v","-p(hidden)","-Ddb.key=(hidden)","(hidden)","(hidden)"]`,
		},
		{Field: "containers[app].command", To: `["/bin/shop","(hidden)"]`},
		{Field: "containers[app].env[KEY].value", To: "(hidden)"},
		{Field: "containers[app].lifecycle.preStop.exec.command", To: `["(hidden)"]`},
		{Field: "containers[app].livenessProbe.exec.command", To: `["sh","-c","(hidden)"]`},
		{Field: "containers[app].readinessProbe.httpGet.httpHeaders[Authorization].value", To: "(hidden)"},
		{Field: "containers[app].readinessProbe.httpGet.port", To: "80"},
	}, changes)
}

func TestAChangeOfAHiddenValueAloneIsListed(t *testing.T) {
	changes, err := diff.Between(corev1.Container{Args: []string{"--pin=1"}}, corev1.Container{Args: []string{"--pin=2"}})

	require.NoError(t, err)
	assert.Equal(t, []spec.Change{{Field: "args", From: `["--pin=(hidden)"]`, To: `["--pin=(hidden)"]`}}, changes)
}

func TestAWholeObjectIsShownWithoutItsPasswords(t *testing.T) {
	shown, err := diff.WithoutEnvValues(podWithPasswords(t))

	require.NoError(t, err)
	assert.NotContains(t, string(shown), "hunter2")
	assert.Contains(t, string(shown), "--password=(hidden)")
}

package template_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/serin-rollouts/serin/internal/template"
)

func TestSecretsAreFoundWhereverAPodNamesThem(t *testing.T) {
	var pod corev1.PodSpec
	require.NoError(t, yaml.UnmarshalStrict([]byte(`
imagePullSecrets: [{name: a}]
initContainers: [{envFrom: [{secretRef: {name: b}}, {configMapRef: {name: other}}]}]
containers: [{env: [{valueFrom: {secretKeyRef: {name: c}}}, {valueFrom: {secretKeyRef: {name: a}}}, {value: other}]}]
volumes:
- secret: {secretName: d}
- projected: {sources: [{secret: {name: e}}, {configMap: {name: other}}]}
- csi: {nodePublishSecretRef: {name: f}}
- csi: {}
- azureFile: {secretName: g}
- iscsi: {secretRef: {name: h}}
`), &pod))

	var names []string
	for _, name := range template.Names(&pod, template.Secret) {
		names = append(names, *name)
	}
	assert.Equal(t, strings.Fields("a b c d e f g h"), slices.Compact(slices.Sorted(slices.Values(names))))
}
